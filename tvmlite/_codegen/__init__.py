"""From loop IR to code: the walks that back ends share, a folder for each back end, and `build`."""
