"""Devices, modules and `contrib`."""

from tvmlite._compat.names.sources import Source, taken_from

GPUS = "cuda opencl rocm vulkan metal"
DEVICES = taken_from("_compat.old_api", GPUS, gpu="cuda") | taken_from("", context="device")

ALIASES = {
    # TVM 0.6
    "tvm.ndarray": "tvm.nd",
    "tvm.contrib.util": "tvm.contrib.utils",
    "tvm.contrib.graph_runtime": "tvm.contrib.graph_executor",
    # TVM 0.10
    "tvm.runtime.ndarray": "tvm.nd",
    "tvm.runtime.module": "tvm.runtime",
}

ADDITIONS: dict[str, list[Source]] = {
    "tvm.module": [taken_from("runtime", "Module enabled", load="load_module")],
    "tvm.nd": [DEVICES],
    "tvm.runtime": [DEVICES],
}
