"""Shares the trials of a tuning among the workers of a Dask cluster. Needs dask[distributed].

This cluster is local. For one of many machines, give `Client` its address; each needs the same tvmlite.
"""

import numpy as np
from dask.distributed import Client, LocalCluster

import tvmlite
from tvmlite import te


def main():
    X, W = te.placeholder((260, 260), name="X"), te.placeholder((5, 5), name="W")
    i, j = te.reduce_axis((0, 5)), te.reduce_axis((0, 5))
    Y = te.compute((256, 256), lambda y, x: te.sum(X[y + i, x + j] * W[i, j], axis=[i, j]), name="filtered")
    # Two workers share this machine, so each trial keeps to one thread. A machine of its own needs no such care.
    tvmlite.runtime.set_num_threads(1)
    workers = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**workers) as cluster, Client(cluster) as client:
        schedule = te.auto_schedule(Y, tune=4, executor=client.get_executor())
    tvmlite.runtime.set_num_threads(None)
    print(schedule.tuning)

    x, w, y = (np.random.rand(*map(int, tensor.shape)).astype("float32") for tensor in (X, W, Y))
    tvmlite.build(schedule, [X, W, Y])(x, w, y)
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape)
    np.testing.assert_allclose(y, np.einsum("yxij,ij->yx", windows, w), rtol=1e-5)


if __name__ == "__main__":
    main()
