"""A tensor compiler with Apache TVM's classic API. Each part loads on first use."""

import time as _time
from typing import TYPE_CHECKING

from tvmlite._core.errors import TVMError
from tvmlite._core.lazy import lazy_names

__version__ = "0.1.0"
# The cache on disk trusts only the files of tvmlite that are older.
_IMPORTED_AT = _time.time()

__all__ = [
    "IRModule", "TVMError", "aot", "arith", "auto_scheduler", "autotvm", "build", "compat", "compile", "contrib", "cpu",
    "device", "error", "get_global_func", "ir", "load", "lower", "nd", "register_func", "relay", "runtime", "target",
    "te", "testing", "tir", "topi", "transform", "uma",
]  # fmt: skip

if TYPE_CHECKING:
    from tvmlite import (
        aot,
        arith,
        auto_scheduler,
        autotvm,
        compat,
        contrib,
        error,
        ir,
        nd,
        relay,
        runtime,
        target,
        te,
        testing,
        tir,
        topi,
        transform,
        uma,
    )
    from tvmlite._codegen.build import build, lower
    from tvmlite._core.ir.ir_module import IRModule
    from tvmlite._deploy.vm.model import load
    from tvmlite._frontends.entry import compile
    from tvmlite._runtime.device import cpu, device
    from tvmlite._runtime.global_functions import get_global_func, register_func
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            **dict.fromkeys(["build", "lower"], "tvmlite._codegen.build"),
            **dict.fromkeys(["cpu", "device"], "tvmlite._runtime.device"),
            **dict.fromkeys(["get_global_func", "register_func"], "tvmlite._runtime.global_functions"),
            "IRModule": "tvmlite._core.ir.ir_module",
            "compile": "tvmlite._frontends.entry",
            "load": "tvmlite._deploy.vm.model",
        },
    )
