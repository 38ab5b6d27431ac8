"""What to use in place of the parts of TVM that tvmlite lacks."""

_SCHEDULES = "the primitives of a te schedule, or te.auto_schedule"
_ONE_MACHINE = "rpc.LocalSession() under tvmlite.compat, or copy the file of export_library to the other machine"
_NO_ADTS = "tuples, relay.If and relay.loops.while_loop, since there are no algebraic data types"
_BOUNDS = "lower, with a pass in phase 0 to see the loops before flattening"
_OWN_GRADIENTS = "a gradient that you write with te.compute, or one from JAX as StableHLO"

# What to use in place of a name and of all below it. The longest name that fits counts.
_ADVICE = {
    "script": "te.hybrid.script or tir.ir_builder, since there is no TVMScript",
    "te.create_prim_func": "lower(te.create_schedule(op), tensors)",
    **dict.fromkeys(["tir.schedule", "tir.Schedule"], _SCHEDULES),
    **dict.fromkeys(["te.schedule.InferBound", "te.schedule.ScheduleOps"], _BOUNDS),
    "meta_schedule": "te.auto_schedule(outputs, tune=seconds)",
    **dict.fromkeys(["te.gradient", "te.autodiff", "relay.transform.gradient"], _OWN_GRADIENTS),
    "relay.testing.check_grad": _OWN_GRADIENTS,
    "tvmc": "the commands of `python -m tvmlite`, or tvmlite.compile",
    "relay.quantize": "relay.qnn, or a model that ONNX Runtime or TensorFlow Lite has quantized",
    **dict.fromkeys(["rpc", "exec", "autotvm.RPCRunner", "auto_scheduler.RPCRunner"], _ONE_MACHINE),
    **{f"relay.{name}": _NO_ADTS for name in ("adt", "prelude", "Prelude", "Constructor", "Match", "Clause")},
    **{f"relay.{name}": _NO_ADTS for name in ("TypeData", "TypeCall", "TypeVar", "GlobalTypeVar")},
    **{f"relay.Pattern{name}": _NO_ADTS for name in ("Constructor", "Tuple", "Var", "Wildcard")},
    "relay.frontend": "an export to ONNX, and from_onnx",
    **dict.fromkeys(["parser", "relay.fromtext"], "relay's functions to build a graph, and ir.save_json to store it"),
    "relax": "relay, or tvmlite.compile",
    "micro": "tvmlite.aot.export, which writes plain C",
    "topi": "the operators that docs/operators.md lists, and te.auto_schedule",
}


def advice_for(name: str) -> str:
    """Return a sentence about a name such as "tvm.te.gradient" or "tvmlite.te.gradient", or else nothing."""
    known = [key for key in _ADVICE if f"{name.partition('.')[2]}.".startswith(f"{key}.")]
    return f"Use {_ADVICE[max(known, key=len)]}. " if known else ""
