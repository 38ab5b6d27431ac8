# Only other Cython modules use this one: see scalars.pxd.
