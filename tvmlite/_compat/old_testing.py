"""The parts of `tvm.testing` that only TVM's own style of tests needs."""

from typing import Any

from tvmlite import arith


def requires_gpu(func: Any = None) -> Any:
    """Skip a test."""
    import pytest

    mark = pytest.mark.skip(reason="tvmlite has no GPU targets")
    return mark if func is None else mark(func)


def uses_gpu(func: Any = None) -> Any:
    """Keep a test that would also cover GPUs if there were any."""
    return uses_gpu if func is None else func


def fixture(func: Any = None, *, cache_return_value: bool = False) -> Any:
    import pytest

    return pytest.fixture(func)


def assert_prim_expr_equal(lhs: Any, rhs: Any) -> None:
    if not arith.Analyzer().can_prove_equal(lhs, rhs):
        raise ValueError(f"{lhs} and {rhs} are not equal")
