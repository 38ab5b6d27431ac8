"""Running compiled code: modules, arrays, devices and threads."""

from typing import TYPE_CHECKING

from tvmlite._core.lazy import lazy_names

__all__ = [
    "BenchmarkResult", "DataType", "DataTypeCode", "Device", "Module", "NDArray", "PackedFunc", "const", "container",
    "convert", "cpu", "device", "enabled", "load_module", "load_param_dict", "load_param_dict_from_file", "ndarray",
    "num_threads", "restore_model", "restore_module", "save_param_dict", "save_param_dict_to_file", "set_num_threads",
    "vm",
]  # fmt: skip

if TYPE_CHECKING:
    from tvmlite._core.ir.convert import convert
    from tvmlite._core.ir.operators import const
    from tvmlite._core.run.thread_pool import num_threads, set_num_threads
    from tvmlite._deploy.vm.model import restore_model
    from tvmlite._runtime.data_type import DataType, DataTypeCode
    from tvmlite._runtime.device import Device, cpu, device
    from tvmlite._runtime.exporting.param_dict import (
        load_param_dict,
        load_param_dict_from_file,
        save_param_dict,
        save_param_dict_to_file,
    )
    from tvmlite._runtime.measuring.timing import BenchmarkResult
    from tvmlite._runtime.module import Module, PackedFunc, load_module, restore_module
    from tvmlite._runtime.ndarray import NDArray
    from tvmlite._targets.kinds import enabled
    from tvmlite.runtime import container, ndarray, vm
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            **dict.fromkeys(["DataType", "DataTypeCode"], "tvmlite._runtime.data_type"),
            **dict.fromkeys(["num_threads", "set_num_threads"], "tvmlite._core.run.thread_pool"),
            **dict.fromkeys(["Device", "cpu", "device"], "tvmlite._runtime.device"),
            **dict.fromkeys(["Module", "PackedFunc", "load_module", "restore_module"], "tvmlite._runtime.module"),
            **dict.fromkeys(["load_param_dict", "load_param_dict_from_file"], "tvmlite._runtime.exporting.param_dict"),
            **dict.fromkeys(["save_param_dict", "save_param_dict_to_file"], "tvmlite._runtime.exporting.param_dict"),
            "BenchmarkResult": "tvmlite._runtime.measuring.timing",
            "NDArray": "tvmlite._runtime.ndarray",
            "const": "tvmlite._core.ir.operators",
            "convert": "tvmlite._core.ir.convert",
            "enabled": "tvmlite._targets.kinds",
            "restore_model": "tvmlite._deploy.vm.model",
        },
    )
