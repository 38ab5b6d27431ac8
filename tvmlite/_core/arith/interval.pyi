# Only Cython modules use this one: see interval.pxd.
