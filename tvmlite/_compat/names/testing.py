"""`tvm.testing`."""

from tvmlite._compat.names.runtime import GPUS
from tvmlite._compat.names.sources import Source, parts_of, taken_from

ALIASES = parts_of("tvm.testing", "utils")

_OLD_TESTING = "_compat.old_testing"
_ABSENT = (
    f"gpu {GPUS} cmsisnn corstone300 cublas cuda_compute_version cudagraph cudnn cutlass ethosn hexagon libtorch "
    "matrixcore micro nvcc_version nvptx openclml rpc tensorcore vitis_ai"
)

ADDITIONS: dict[str, list[Source]] = {
    "tvm.testing": [
        taken_from(_OLD_TESTING, "assert_prim_expr_equal fixture parameter parameters uses_gpu"),
        taken_from(_OLD_TESTING, "exclude_targets install_request_hook known_failing_targets skip_if_32bit"),
        taken_from(_OLD_TESTING, "requires_package requires_x86", skip_if_wheel_test="uses_gpu", slow="uses_gpu"),
        taken_from(_OLD_TESTING, "requires_arm_dot requires_cascadelake"),
        taken_from("testing", requires_cpu="requires_llvm"),
        taken_from(_OLD_TESTING, **{f"requires_{kind}": "requires_absent" for kind in _ABSENT.split()}),
    ],
}
