"""What each stage computes, before it has loops: its reads are checked, and its inlined producers expanded."""
