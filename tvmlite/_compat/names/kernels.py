"""The top of the package, tensor expressions, loop IR and targets."""

from tvmlite._compat.names.runtime import DEVICES
from tvmlite._compat.names.sources import Source, parts_of, taken_from

ALIASES = {
    # TVM 0.6
    **parts_of("tvm", "api intrin build_module"),
    "tvm.hybrid": "tvm.te.hybrid",
    "tvm.schedule": "tvm.te.schedule",
    "tvm.tensor": "tvm.te.tensor",
    "tvm.tag": "tvm.te",
    "tvm.ir_builder": "tvm.tir.ir_builder",
    "tvm.container": "tvm.ir.container",
    "tvm.codegen": "tvm.target.codegen",
    # TVM 0.10
    **parts_of("tvm", "driver _ffi base"),
    "tvm.instrument": "tvm.ir.instrument",
    "tvm.ir.transform": "tvm.transform",
    **parts_of("tvm.ir", "base expr module op"),
    **parts_of("tvm.target", "target"),
    **parts_of("tvm.te.hybrid", "module"),
    **parts_of("tvm.te", "operation tag tensor_intrin"),
    **parts_of("tvm.tir", "buffer function op"),
}

_OLD_IR, _OLD_API = "_compat.old_ir", "_compat.old_api"
_INTRINSICS = "_compat.kernels.intrinsics"
_CALLS = taken_from(_OLD_IR, "call_intrin", call_pure_intrin="call_intrin")
_EXPRESSIONS = taken_from(_OLD_IR, "Call Load") | taken_from("tir", Expr="PrimExpr", UIntImm="IntImm")
_BASES = taken_from("_core.ir.expr", BinaryOpExpr="BinaryOp", CmpExpr="Comparison", ConstExpr="Constant")
_BASES |= taken_from("tir", PrimExprWithOp="PrimExpr")
_EXPRESSIONS |= _BASES
_ARITHMETIC = taken_from(_OLD_IR, "add subtract multiply divide floordiv cast")
_STATEMENTS = taken_from(_OLD_IR, "For Block Store")
_GPU_SCHEDULES = {
    f"schedule_{name}": "schedule_for_gpu"
    for name in ["broadcast", "conv2d_nchw", "elemwise", "injective", "reduce", "softmax"]
}

ADDITIONS: dict[str, list[Source]] = {
    "tvm": [
        "tvmlite.te",
        taken_from("tir", "decl_buffer call_extern call_pure_extern call_llvm_intrin call_packed"),
        taken_from("runtime", "convert DataType") | taken_from("ir", "Range") | taken_from("", "__file__"),
        taken_from(_OLD_API, "__version__ build build_config decl_tensor_intrin lower float32 int8 int32 handle"),
        _CALLS | DEVICES | taken_from(_INTRINSICS, "register_intrin_rule"),
    ],
    "tvm.expr": ["tvmlite.tir.expr", _EXPRESSIONS],
    "tvm.stmt": ["tvmlite.tir.stmt", _STATEMENTS],
    "tvm.make": [
        "tvmlite.tir.expr",
        "tvmlite.tir.stmt",
        _EXPRESSIONS | _STATEMENTS | taken_from(_OLD_IR, "range_by_min_extent"),
    ],
    "tvm.ir_pass": [
        taken_from(_OLD_IR, "Simplify Equal PostOrderVisit IRTransform Substitute ExprUseVar"),
        taken_from(_OLD_IR, CanonicalSimplify="Simplify"),
    ],
    "tvm.generic": [_ARITHMETIC],
    "tvm.target": [
        taken_from("_compat.old_targets", "cuda current_target generic_func rocm", create="Target"),
        taken_from(_INTRINSICS, "register_intrin_rule"),
    ],
    "tvm.target.codegen": [taken_from("_compat.old_targets", "llvm_version_major")],
    "tvm.te": [taken_from(_OLD_IR, "add subtract multiply")],
    "tvm.te.schedule": [taken_from("te.schedule", AutoInlineElemWise="AutoInlineInjective")],
    "tvm.te.tensor": [taken_from("_te.tensor_intrinsics", "TensorIntrinCall")],
    "tvm.te.hybrid": [taken_from("_compat.kernels.hybrid_module", "HybridModule build")],
    "tvm.te.hybrid.runtime": [taken_from("_te.hybrid.script", HYBRID_GLOBALS="PYTHON_NAMES")],
    "tvm.topi.cuda": [
        taken_from("_compat.kernels.gpu_schedules", **_GPU_SCHEDULES),
        taken_from("topi.nn", "conv2d_nchw"),
    ],
    "tvm.ir": [
        taken_from(_INTRINSICS, "register_intrin_lowering register_op_attr"),
        taken_from(_OLD_IR, "Op") | taken_from(_OLD_API, "Array Map"),
        taken_from("relay", "FuncType TensorType TupleType"),
    ],
    "tvm.ir.container": [taken_from(_OLD_API, "Array Map") | taken_from("ir", "Range")],
    "tvm.tir": [
        _CALLS | taken_from(_OLD_IR, "add subtract multiply Load Store") | taken_from("relay", "Any"),
        taken_from(_INTRINSICS, "CallEffectKind"),
    ],
    "tvm.tir.analysis": [taken_from(_OLD_IR, expr_deep_equal="Equal")],
    "tvm.tir.expr": [_BASES | taken_from("relay", "Any") | taken_from(_INTRINSICS, "CallEffectKind")],
    "tvm.tir.generic": [_ARITHMETIC],
    "tvm.tir.ir_builder": [taken_from(_OLD_IR, "IRBuilder", create="IRBuilder")],
    "tvm.tir.transform": [taken_from(_OLD_IR, "Apply", Simplify="simplify_pass")],
}
