# Only Cython modules use this one: see folding.pxd.
