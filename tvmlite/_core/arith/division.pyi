# Only Cython modules use this one: see division.pxd.
