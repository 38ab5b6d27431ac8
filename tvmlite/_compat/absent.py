"""What a script gets for a name of TVM's that tvmlite lacks: an error where it is used, with what to use instead.

Scripts import much that they never use on a CPU, so an import gives a placeholder. A script that asks whether a name
exists, with `hasattr` or under a `try`, is told the truth.
"""

import dis
import sys
from types import ModuleType
from typing import NoReturn

from tvmlite._core.errors import TVMAttributeError, TVMError

_IMPORTS = ("IMPORT_NAME", "IMPORT_FROM")
_SCHEDULES = "the primitives of a te schedule, or te.auto_schedule"
_ONE_MACHINE = "rpc.LocalSession(), or copy the file of export_library to the other machine"
_NO_ADTS = "tuples, relay.If and relay.loops.while_loop, since there are no algebraic data types"
_OWN_GRADIENTS = "a gradient that you write with te.compute, or one from JAX as StableHLO"

# What to use in place of a name and of all below it. The longest name that fits counts.
_ADVICE = {
    "tvm.script": "te.hybrid.script or tir.ir_builder, since there is no TVMScript",
    "tvm.te.create_prim_func": "tvm.lower(te.create_schedule(op), tensors)",
    "tvm.tir.schedule": _SCHEDULES,
    "tvm.meta_schedule": "te.auto_schedule(outputs, tune=seconds)",
    **dict.fromkeys(["tvm.te.gradient", "tvm.te.autodiff", "tvm.relay.transform.gradient"], _OWN_GRADIENTS),
    "tvm.relay.testing.check_grad": _OWN_GRADIENTS,
    "tvm.tvmc": "the commands of `python -m tvmlite`, or tvmlite.compile",
    "tvm.relay.quantize": "relay.qnn, or a model that ONNX Runtime or TensorFlow Lite has quantized",
    **dict.fromkeys(["tvm.rpc", "tvm.exec", "tvm.autotvm.RPCRunner", "tvm.auto_scheduler.RPCRunner"], _ONE_MACHINE),
    **dict.fromkeys([f"tvm.relay.{name}" for name in ("adt", "prelude", "Prelude", "Constructor", "Match")], _NO_ADTS),
    **dict.fromkeys([f"tvm.relay.{name}" for name in ("TypeData", "TypeCall", "GlobalTypeVar", "Clause")], _NO_ADTS),
    "tvm.relay.frontend": "an export to ONNX, and from_onnx",
    "tvm.parser": "relay's functions to build a graph, and ir.save_json to store it",
    "tvm.relax": "relay, or tvmlite.compile",
    "tvm.micro": "tvmlite.aot.export, which writes plain C",
    "tvm.topi": "the operators that docs/operators.md lists, and te.auto_schedule",
}


class MissingModuleError(TVMError, ModuleNotFoundError):
    """A script needs a part of TVM that tvmlite lacks."""


def absence(name: str, canonical: str) -> str:
    """Return the message about `name`. `canonical` is its usual spelling."""
    known = [key for key in _ADVICE if f"{canonical}.".startswith(f"{key}.")]
    advice = f"Use {_ADVICE[max(known, key=len)]}. " if known else ""
    return (
        f"tvmlite, which stands in for TVM here, has no {name!r}. {advice}The porting page, docs/porting.md, lists "
        "what is absent and what to use in its place"
    )


def is_only_fetched(canonical: str) -> bool:
    """Return whether the script's present instruction merely takes a name, and is not ready for a failure.

    It takes a name by importing it. Those of `topi` also stand in tables by target, as `topi.cuda.dense` does.
    """
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("tvmlite._compat.", "importlib._bootstrap")):
        frame = frame.f_back
    instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    if instruction not in _IMPORTS and not (instruction == "LOAD_ATTR" and canonical.startswith("tvm.topi.")):
        return False
    handlers = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    return not any(handler.start <= frame.f_lasti < handler.end for handler in handlers)


def fetch_absent(name: str, canonical: str) -> "Absent":
    """Answer for an attribute that does not exist."""
    if name.endswith("__") or not is_only_fetched(canonical):
        raise TVMAttributeError(absence(name, canonical))
    return Absent(name, canonical)


class Absent(ModuleType):
    """Stands for a module, a class or a function until it is used."""

    def __init__(self, name: str, canonical: str) -> None:
        super().__init__(name)
        self._canonical = canonical

    def __getattr__(self, name: str) -> "Absent":
        return fetch_absent(f"{self.__name__}.{name}", f"{self._canonical}.{name}")

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise MissingModuleError(absence(self.__name__, self._canonical))

    __call__ = __bool__ = __getitem__ = __iter__ = __enter__ = __exit__ = _refuse
    __instancecheck__ = __subclasscheck__ = __mro_entries__ = _refuse

    def __repr__(self) -> str:
        return f"<{self.__name__}, which tvmlite lacks>"
