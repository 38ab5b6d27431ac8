"""Devices, modules, executors, `contrib` and `rpc`."""

from tvmlite._compat.names.sources import Source, parts_of, taken_from

GPUS = "cuda opencl rocm vulkan metal"
DEVICES = taken_from("_compat.old_api", GPUS, gpu="cuda") | taken_from("", context="device")

ALIASES = {
    # TVM 0.6
    "tvm.ndarray": "tvm.nd",
    "tvm.contrib.util": "tvm.contrib.utils",
    "tvm.contrib.graph_runtime": "tvm.contrib.graph_executor",
    "tvm.contrib.debugger.debug_runtime": "tvm.contrib.debugger.debug_executor",
    # TVM 0.10
    **parts_of("tvm.runtime", "module packed_func params"),
    **parts_of("tvm.relay.backend", "executor runtime"),
    **parts_of("tvm.rpc", "client"),
    "tvm.runtime.ndarray": "tvm.nd",
}

_EXECUTORS, _GPUS, _TOOLS = (f"_compat.contrib.{name}" for name in ("executors", "gpus", "tools"))
_CONTAINERS = {"String": "builtins:str", "ShapeTuple": "builtins:tuple"}

ADDITIONS: dict[str, list[Source]] = {
    "tvm": [taken_from("ir", "load_json save_json")],
    "tvm.contrib.cblas": [taken_from("_compat.contrib.cblas", "batch_matmul matmul")],
    "tvm.contrib.cc": [taken_from(_TOOLS, "cross_compiler")],
    "tvm.contrib.cudnn": [taken_from(_GPUS, "exists")],
    "tvm.contrib.debugger": [taken_from(_EXECUTORS, "GraphModuleDebug")],
    "tvm.contrib.debugger.debug_executor": [taken_from(_EXECUTORS, "GraphModuleDebug", create="create_debug")],
    "tvm.contrib.download": [taken_from("_compat.contrib.download", "TEST_DATA_ROOT_PATH download download_testdata")],
    "tvm.contrib.graph_executor": [taken_from(_EXECUTORS, "GraphModule create")],
    "tvm.contrib.nnpack": [taken_from(_GPUS, is_available="exists")],
    "tvm.contrib.nvcc": [taken_from(_GPUS, "have_bf16 have_fp16 have_int8 have_tensorcore parse_compute_version")],
    "tvm.contrib.tar": [taken_from("_runtime.exporting.tar_files", "tar untar")],
    "tvm.contrib.utils": [taken_from(_TOOLS, "FileLock which", filelock="FileLock")],
    "tvm.module": [taken_from("runtime", "Module enabled", load="load_module")],
    "tvm.nd": [DEVICES],
    "tvm.relay.backend": [taken_from(_EXECUTORS, Executor="Choice", Runtime="Choice")],
    "tvm.relay.build_module": [taken_from(_EXECUTORS, "GraphExecutor")],
    "tvm.relay.vm": [taken_from(_EXECUTORS, "VMExecutor")],
    "tvm.rpc": [taken_from("_compat.rpc", "LocalSession")],
    "tvm.runtime": [DEVICES | _CONTAINERS],
    "tvm.runtime.container": [_CONTAINERS],
    "tvm.runtime.profiler_vm": [taken_from(_EXECUTORS, "VirtualMachineProfiler")],
}
