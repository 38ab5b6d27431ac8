# Only Cython modules use this one: see simplify.pxd.
