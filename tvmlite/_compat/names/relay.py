"""Graphs."""

from tvmlite._compat.names.sources import Source, parts_of, taken_from

ALIASES = {**parts_of("tvm.relay", "function module"), "tvm.relay.op.nn": "tvm.relay.nn"}

_CONFIG = taken_from("_compat.old_api", build_config="relay_build_config")
_OP = taken_from("_compat.old_ir", "Op")

ADDITIONS: dict[str, list[Source]] = {
    "tvm.relay.backend": [taken_from("relay", "vm")],
    "tvm.relay": [
        _CONFIG | _OP | taken_from("ir", Module="IRModule"),
        taken_from("transform", "PassContext Sequential module_pass"),
    ],
    "tvm.relay.analysis": [taken_from("ir", "structural_hash", alpha_equal="structural_equal")],
    "tvm.relay.build_module": [_CONFIG],
    "tvm.relay.nn": [taken_from("_compat.old_layouts", "conv1d_transpose conv3d_transpose")],
    "tvm.relay.op": [_OP],
    "tvm.relay.transform": ["tvmlite.transform", _CONFIG],
}
