# Only Cython modules use this one: see matcher.pxd.
