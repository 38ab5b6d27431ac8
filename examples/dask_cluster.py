"""Maps a kernel over a dask array, on a cluster of processes. Needs dask[array,distributed].

The kernel travels to the workers as a pickle. A worker whose CPU cannot run its code builds it again.
"""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import tvmlite as tvm
from tvmlite import te


def build_row_norms():
    """Return a kernel for the length of each row. Its sizes are symbolic, so it serves chunks of any shape."""
    rows, columns = te.size_var("rows"), te.size_var("columns")
    X, k = te.placeholder((rows, columns), "float64", "X"), te.reduce_axis((0, columns), "k")
    squares = te.compute((rows,), lambda i: te.sum(X[i, k] * X[i, k], axis=k), name="squares")
    norms = te.compute((rows,), lambda i: te.sqrt(squares[i]), name="norms")
    s = te.create_schedule(norms.op)
    s[squares].compute_at(s[norms], norms.op.axis[0])
    s[norms].parallel(norms.op.axis[0])
    return tvm.build(s, [X, norms], name="row_norms")


def run_on_chunk(chunk, kernel):
    out = np.empty(len(chunk))
    kernel(chunk, out)
    return out


def main():
    kernel = build_row_norms()
    x = da.random.default_rng(0).random((10_000, 64), chunks=(3_000, 64))
    norms = x.map_blocks(run_on_chunk, kernel=kernel, drop_axis=1, meta=np.empty(0))
    # Two workers share this machine, so each keeps to one thread.
    workers = {"n_workers": 2, "threads_per_worker": 1, "env": {"TVMLITE_NUM_THREADS": "1"}}
    with LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers) as cluster, Client(cluster):
        result, expected = da.compute(norms, da.linalg.norm(x, axis=1))
    np.testing.assert_allclose(result, expected)
    print(f"{len(result)} norms from {x.npartitions} chunks on 2 worker processes: equal to dask's own")


if __name__ == "__main__":
    main()
