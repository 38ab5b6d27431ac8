"""From object code to functions that this process can call."""
