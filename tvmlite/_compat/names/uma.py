"""UMA, and the helpers that run its C on the host."""

from tvmlite._compat.names.sources import Source, parts_of, taken_from

_UMA = "tvm.relay.backend.contrib.uma"

ALIASES = parts_of("tvm.relay.op.strategy", "generic") | parts_of("tvm.tir.schedule", "schedule")

_BACKEND, _BLOCKS = "_compat.uma.backend", "_compat.uma.blocks"
_STRATEGIES, _TESTING = "_compat.uma.strategies", "_compat.uma.testing"
_AVAILABLE = taken_from(_BACKEND, "uma_available")
_STRATEGY = taken_from(_STRATEGIES, "OpImplementation OpStrategy")
_OVERRIDE = taken_from(_STRATEGIES, "override_native_generic_func")
_BLOCK, _SCHEDULE = taken_from(_BLOCKS, "Block BufferRegion"), taken_from(_BLOCKS, "Schedule")

ADDITIONS: dict[str, list[Source]] = {
    **{package: [] for package in ("tvm.micro", "tvm.micro.testing", "tvm.relay.backend.contrib")},
    _UMA: [_AVAILABLE | taken_from(_BACKEND, "UMABackend")],
    f"{_UMA}.backend": [taken_from(_BACKEND, "PassPhase UMABackend")],
    f"{_UMA}.api": [_AVAILABLE],
    f"{_UMA}.api.utils": [_AVAILABLE | taken_from(_BACKEND, "PassPhase add_llvm_to_block")],
    "tvm.micro.testing.aot_test_utils": [taken_from(_TESTING, "AOT_DEFAULT_RUNNER AOTTestRunner")],
    "tvm.relay.op": [_STRATEGY],
    "tvm.relay.op.op": [_STRATEGY],
    "tvm.relay.op.strategy": [
        _OVERRIDE,
        taken_from(_STRATEGIES, "wrap_compute_conv2d wrap_compute_dense wrap_topi_compute wrap_topi_schedule"),
    ],
    "tvm.target": [_OVERRIDE],
    "tvm.testing.aot": [
        taken_from(_TESTING, "AOTTestModel AOTTestRunner compile_and_run generate_ref_data"),
        taken_from(_TESTING, "create_relay_module_and_inputs_from_tflite_file"),
    ],
    "tvm.tir": [_BLOCK | _SCHEDULE],
    "tvm.tir.schedule": [_SCHEDULE],
    "tvm.tir.stmt": [_BLOCK],
    "tvm.tir.stmt_functor": [taken_from(_BLOCKS, "ir_transform post_order_visit")],
}
