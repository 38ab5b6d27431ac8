"""`install` puts this folder on `sys.path`, which spawned processes inherit, so that they find `tvm` too."""
