# Only Cython modules use this one: see linear.pxd.
