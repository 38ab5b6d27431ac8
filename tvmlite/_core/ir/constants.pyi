# Only Cython modules use this one: see constants.pxd.
