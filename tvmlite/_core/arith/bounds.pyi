# Only Cython modules use this one: see bounds.pxd.
