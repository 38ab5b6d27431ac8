"""The modules and names that TVM has and tvmlite spells otherwise. The rest need no entry."""

Source = str | dict[str, str]


def _from(module: str, names: str = "", /, **renamed: str) -> dict[str, str]:
    """Map names, and each keyword, to an attribute of one of tvmlite's modules."""
    attributes = {name: name for name in names.split()} | renamed
    path = f"tvmlite.{module}" if module else "tvmlite"
    return {name: f"{path}:{attribute}" for name, attribute in attributes.items()}


ALIASES: dict[str, str] = {
    # TVM 0.6
    "topi": "tvm.topi",
    "tvm.api": "tvm",
    "tvm.intrin": "tvm",
    "tvm.build_module": "tvm",
    "tvm.hybrid": "tvm.te.hybrid",
    "tvm.schedule": "tvm.te.schedule",
    "tvm.tensor": "tvm.te.tensor",
    "tvm.tag": "tvm.te",
    "tvm.ir_builder": "tvm.tir.ir_builder",
    "tvm.ndarray": "tvm.nd",
    "tvm.container": "tvm.ir.container",
    "tvm.codegen": "tvm.target.codegen",
    "tvm.topi.util": "tvm.topi.utils",
    "tvm.topi.nn.util": "tvm.topi.nn.utils",
    "tvm.contrib.util": "tvm.contrib.utils",
    "tvm.contrib.graph_runtime": "tvm.contrib.graph_executor",
    "tvm.relay.module": "tvm.relay",
    # TVM 0.10 has these names in smaller modules too.
    "tvm.driver": "tvm",
    "tvm._ffi": "tvm",
    "tvm.base": "tvm",
    "tvm.instrument": "tvm.transform",
    "tvm.ir.instrument": "tvm.transform",
    "tvm.ir.transform": "tvm.transform",
    "tvm.runtime.ndarray": "tvm.nd",
    "tvm.runtime.module": "tvm.runtime",
    "tvm.target.target": "tvm.target",
    "tvm.testing.utils": "tvm.testing",
    **{f"tvm.ir.{part}": "tvm.ir" for part in ("base", "expr", "module", "op")},
    **{f"tvm.te.{part}": "tvm.te" for part in ("operation", "tag", "tensor_intrin")},
    **{f"tvm.tir.{part}": "tvm.tir" for part in ("buffer", "function", "op")},
    **{f"tvm.topi.{part}": "tvm.topi" for part in ("broadcast", "math", "reduction", "tensor", "transform")},
    **{f"tvm.topi.nn.{part}": "tvm.topi.nn" for part in ("bnn", "depthwise_conv2d", "elemwise", "pooling")},
    **{f"tvm.topi.generic.{part}": "tvm.topi.generic" for part in ("injective", "nn")},
    **{f"tvm.topi.x86.{part}": "tvm.topi.x86" for part in ("binarize_pack", "binary_dense", "injective", "nn")},
    **{f"tvm.relay.{part}": "tvm.relay" for part in ("backend", "function")},
    "tvm.relay.op.nn": "tvm.relay.nn",
    "tvm.autotvm.env": "tvm.autotvm",
    **dict.fromkeys(("tvm.autotvm.util", "tvm.autotvm.utils", "tvm.auto_scheduler.utils"), "tvm.topi.utils"),
    **{f"tvm.autotvm.measure.{part}": "tvm.autotvm.measure" for part in ("measure", "measure_methods")},
    **{f"tvm.autotvm.task.{part}": "tvm.autotvm.task" for part in ("dispatcher", "relay_integration")},
    **{f"tvm.autotvm.tuner.{kind}tuner": "tvm.autotvm.tuner" for kind in ("", "ga_", "index_based_", "xgboost_")},
    **{
        f"tvm.auto_scheduler.{part}": "tvm.auto_scheduler"
        for part in ("compute_dag", "cost_model", "dispatcher", "relay_integration", "search_policy", "search_task")
    },
    "tvm.auto_scheduler.xgb_model": "tvm.auto_scheduler",
}

# Modules that give way to a function of their own name. Each has the names of its package.
NAMED_AFTER_A_FUNCTION = frozenset(
    [
        *(f"tvm.topi.{name}" for name in ("einsum", "searchsorted", "sort", "unique")),
        *(f"tvm.topi.nn.{name}" for name in ("batch_matmul", "conv1d", "conv2d", "dense", "dilate", "pad", "softmax")),
    ]
)

_OLD_OPERATORS, _OLD_TESTING = "_compat.old_operators", "_compat.old_testing"
_OLD_IR, _OLD_API = "_compat.old_ir", "_compat.old_api"
_RELAY_CONFIG = _from(_OLD_API, build_config="relay_build_config")
_CALLS = _from(_OLD_IR, "call_intrin", call_pure_intrin="call_intrin")
_GPUS = "cuda opencl rocm vulkan metal"
_DEVICES = _from(_OLD_API, _GPUS, gpu="cuda") | _from("", context="device")
_EXPRESSIONS = _from(_OLD_IR, "Call Load") | _from("tir", Expr="PrimExpr", UIntImm="IntImm")
_EXPRESSIONS |= _from("_core.ir.expr", BinaryOpExpr="BinaryOp", CmpExpr="Comparison", ConstExpr="Constant")
_STATEMENTS = _from(_OLD_IR, "For Block Store")

# What each module has besides the names of its counterpart in tvmlite: whole modules, and single names.
ADDITIONS: dict[str, list[Source]] = {
    "tvm": [
        "tvmlite.te",
        _from("tir", "decl_buffer call_extern call_pure_extern call_llvm_intrin call_packed"),
        _from("runtime", "convert DataType") | _from("ir", "Range") | _from("", "__file__"),
        _from(_OLD_API, "__version__ build build_config decl_tensor_intrin lower float32 int8 int32 handle"),
        _CALLS | _DEVICES,
    ],
    "tvm.expr": ["tvmlite.tir.expr", _EXPRESSIONS],
    "tvm.stmt": ["tvmlite.tir.stmt", _STATEMENTS],
    "tvm.make": [
        "tvmlite.tir.expr",
        "tvmlite.tir.stmt",
        _EXPRESSIONS | _STATEMENTS | _from(_OLD_IR, "range_by_min_extent"),
    ],
    "tvm.ir_pass": [
        _from(_OLD_IR, "Simplify Equal PostOrderVisit IRTransform Substitute ExprUseVar", CanonicalSimplify="Simplify")
    ],
    "tvm.module": [_from("runtime", "Module enabled", load="load_module")],
    "tvm.generic": [_from(_OLD_IR, "add subtract multiply cast")],
    "tvm.nd": [_DEVICES],
    "tvm.target": [_from("_compat.old_targets", "current_target generic_func", create="Target")],
    "tvm.target.codegen": [_from("_compat.old_targets", "llvm_version_major")],
    "tvm.te": [_from(_OLD_IR, "add subtract multiply")],
    "tvm.testing": [
        _from(_OLD_TESTING, "assert_prim_expr_equal fixture parameters uses_gpu requires_gpu"),
        _from(_OLD_TESTING, "exclude_targets known_failing_targets"),
        _from(_OLD_TESTING, **{f"requires_{kind}": "requires_gpu" for kind in _GPUS.split()}),
    ],
    "tvm.testing.autotvm": ["tvmlite._compat.autotvm_testing"],
    "tvm.ir": [_from(_OLD_IR, "Op") | _from(_OLD_API, "Array Map") | _from("relay", "FuncType TensorType TupleType")],
    "tvm.ir.container": [_from(_OLD_API, "Array Map") | _from("ir", "Range")],
    "tvm.runtime": [_DEVICES],
    "tvm.tir": [_CALLS | _from(_OLD_IR, "add subtract multiply")],
    "tvm.tir.analysis": [_from(_OLD_IR, expr_deep_equal="Equal")],
    "tvm.tir.generic": [_from(_OLD_IR, "add subtract multiply cast")],
    "tvm.tir.ir_builder": [_from(_OLD_IR, "IRBuilder", create="IRBuilder")],
    "tvm.tir.transform": [_from(_OLD_IR, Simplify="simplify_pass")],
    "tvm.topi": [_from(_OLD_OPERATORS, "elemwise_sum take")],
    "tvm.topi.generic": [_from(_OLD_OPERATORS, "default_schedule")],
    "tvm.topi.nn": [_from(_OLD_OPERATORS, "conv2d conv2d_transpose_nchw get_pad_tuple pool")],
    "tvm.topi.nn.utils": [_from(_OLD_OPERATORS, "get_pad_tuple") | _from("topi.utils", "get_const_int")],
    "tvm.topi.testing": ["tvmlite._compat.topi_testing"],
    "tvm.topi.utils": [
        _from(_OLD_OPERATORS, "get_const_float prod"),
        _from("_ops.base.shapes", ravel_index="flatten_index", unravel_index="unflatten_index"),
    ],
    "tvm.relay": [
        _RELAY_CONFIG | _from(_OLD_IR, "Op") | _from("ir", Module="IRModule"),
        _from("transform", "PassContext Sequential module_pass"),
    ],
    "tvm.relay.build_module": [_RELAY_CONFIG],
    "tvm.relay.nn": [_from("_compat.old_layouts", "conv1d_transpose conv3d_transpose")],
    "tvm.relay.op": [_from(_OLD_IR, "Op")],
    "tvm.relay.transform": ["tvmlite.transform", _RELAY_CONFIG],
    "tvm.relay.analysis": [_from("ir", "structural_hash", alpha_equal="structural_equal")],
}
