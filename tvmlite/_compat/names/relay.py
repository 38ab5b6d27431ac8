"""Graphs."""

from tvmlite._compat.names.sources import Source, parts_of, taken_from

ALIASES = {
    **parts_of("tvm.relay", "base function module param_dict"),
    **parts_of("tvm.relay.analysis", "analysis"),
    **parts_of("tvm.relay.op", "algorithm reduce tensor transform"),
    **parts_of("tvm.relay.testing", "config init temp_op_attr"),
    **parts_of("tvm.relay.transform", "transform"),
    **parts_of("tvm.relay.nn", "nn"),
    **{f"tvm.relay.op.{part}": f"tvm.relay.{part}" for part in ("annotation", "image", "nn", "vision")},
    "tvm.relay.backend.compile_engine": "tvm.relay.backend.te_compiler",
    "tvm.relay.backend.vm": "tvm.relay.vm",
    "tvm.relay.nn.utils": "tvm.topi.nn.utils",
}

_CONFIG = taken_from("_compat.old_api", build_config="relay_build_config")
_OP = taken_from("_compat.old_ir", "Op")
_TYPES = taken_from("_compat.old_relay", "IncompleteType ShapeVar")
_TESTING = "_compat.relay_testing"
_NETWORKS = {
    "classifiers": "densenet mlp mobilenet resnet squeezenet vgg",
    "inception": "inception_v3",
    "other_networks": "dcgan dqn lstm",
}

ADDITIONS: dict[str, list[Source]] = {
    "tvm.error": [taken_from("_core.errors", DiagnosticError="TVMTypeError")],
    "tvm.ir.diagnostics": [taken_from("_compat.old_relay", "get_renderer")],
    "tvm.relay": [
        _CONFIG | _OP | _TYPES | taken_from("ir", Module="IRModule"),
        taken_from("transform", "PassContext Sequential module_pass"),
    ],
    "tvm.relay.analysis": [taken_from("ir", "structural_hash", alpha_equal="structural_equal")],
    "tvm.relay.backend": [taken_from("relay", "vm")],
    "tvm.relay.backend.te_compiler": [taken_from("_compat.old_relay", get="compile_engine")],
    "tvm.relay.build_module": [_CONFIG | taken_from("relay", "optimize")],
    "tvm.relay.expr": [taken_from("relay", "Any", ExprWithOp="Expr", RelayExpr="Expr")],
    "tvm.relay.frontend.common": [
        taken_from("_compat.old_relay", "infer_shape") | taken_from(f"{_TESTING}.helpers", infer_type="run_infer_type")
    ],
    "tvm.relay.nn": [taken_from("_compat.old_layouts", "conv1d_transpose conv3d_transpose")],
    "tvm.relay.op": [_OP],
    "tvm.relay.testing": [
        taken_from(f"{_TESTING}.helpers", "TempOpAttr count_ops rand run_infer_type run_opt_pass"),
        taken_from(f"{_TESTING}.weights", "Constant Initializer Xavier create_workload"),
        taken_from("testing", "enabled_targets", ctx_list="enabled_targets"),
    ],
    "tvm.relay.testing.layers": [
        taken_from(f"{_TESTING}.layers", "batch_norm_infer conv2d conv2d_transpose conv3d"),
        taken_from(f"{_TESTING}.layers", "conv_kernel_layout dense_add_bias"),
    ],
    **{
        f"tvm.relay.testing.{network}": [taken_from(f"{_TESTING}.{home}", get_workload=network)]
        for home, networks in _NETWORKS.items()
        for network in networks.split()
    },
    "tvm.relay.transform": ["tvmlite.transform", _CONFIG | taken_from("_compat.old_relay", "InferTypeLocal")],
    "tvm.relay.ty": [_TYPES],
}
