# Only Cython modules use this one: see prover.pxd.
