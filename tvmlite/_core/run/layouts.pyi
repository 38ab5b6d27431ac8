# Only other Cython modules use this one: see layouts.pxd.
