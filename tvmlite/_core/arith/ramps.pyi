# Only Cython modules use this one: see ramps.pxd.
