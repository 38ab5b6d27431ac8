"""The parts of `tvm.testing` that only TVM's own style of tests needs."""

import platform
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from inspect import Parameter, Signature
from itertools import count
from typing import Any

from tvmlite import arith, testing
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.protocols import ExprLike
from tvmlite._targets.target import Target

# A class sees the fixtures of its bases and of its module, so no two tables may share a name.
_TABLE_NUMBERS = count()


def uses_gpu(func: Any = None) -> Any:
    """Keep a test that would also cover GPUs if there were any."""
    return uses_gpu if func is None else func


def _skip_unless(is_met: bool, reason: str) -> Any:
    import pytest

    return pytest.mark.skipif(not is_met, reason=reason)


def requires_package(*packages: str) -> Any:
    return _skip_unless(all(map(find_spec, packages)), f"the test needs {', '.join(packages)}")


def requires_x86(func: Any) -> Any:
    return _skip_unless(platform.machine() == "x86_64", "the test needs an x86 CPU")(func)


def requires_cascadelake(func: Any) -> Any:
    return _skip_unless(Target("llvm").machine.has("avx512vnni"), "the test needs a CPU with VNNI")(func)


def requires_arm_dot(func: Any) -> Any:
    return _skip_unless(Target("llvm").machine.has("dotprod"), "the test needs a CPU with Arm's dot products")(func)


def requires_absent(*version: Any, **options: Any) -> Any:
    """Skip a test of a device or a library that tvmlite lacks, whichever version it asks for."""
    mark = _skip_unless(False, "the test needs a device or a library that tvmlite lacks")
    return mark(*version) if version and callable(version[0]) else mark


def skip_if_32bit(reason: str) -> Any:
    return _skip_unless(sys.maxsize > 1 << 32, reason)


def install_request_hook(depth: int) -> None:
    """Do nothing, as TVM does outside its own CI, where this redirected the downloads of a tutorial."""


def fixture(func: Any = None, *, cache_return_value: bool = False) -> Any:
    import pytest

    return pytest.fixture(func)


def parameter(*values: object, ids: Any = None, by_dict: Mapping[str, object] | None = None) -> Any:
    """Return `testing.parameter`, whose values and their names may also come as one dict."""
    if by_dict is None:
        return testing.parameter(*values, ids=ids)
    if values or ids:
        raise TVMValueError("by_dict gives the values and their ids, so no others may come with it")
    return testing.parameter(*by_dict.values(), ids=list(by_dict))


def parameters(*value_sets: Sequence[object], ids: Any = None) -> list[Any]:
    """Return a fixture for each column of `value_sets`. A test that takes some of them runs once for each row."""
    import pytest

    # pytest finds a fixture only by a name in the module or the class.
    namespace = sys._getframe(1).f_locals
    row = f"_parameters_{next(_TABLE_NUMBERS)}_"
    namespace[row] = testing.parameter(*value_sets, ids=ids)
    takes_the_row = Signature([Parameter("self", Parameter.VAR_POSITIONAL), Parameter(row, Parameter.KEYWORD_ONLY)])

    def column(position: int) -> Any:
        def value(*self: Any, **given: Any) -> Any:
            return given[row][position]

        vars(value)["__signature__"] = takes_the_row
        return pytest.fixture(value, scope="session")

    return [column(position) for position in range(len(value_sets[0]))]


def exclude_targets(*targets: str) -> Any:
    """Skip a test if "llvm", the one target that is enabled, is among `targets`."""
    return _skip_unless("llvm" not in targets, "the test excludes llvm")


def known_failing_targets(*targets: str) -> Any:
    import pytest

    return pytest.mark.xfail("llvm" in targets, reason="the test is known to fail on llvm")


def assert_prim_expr_equal(lhs: ExprLike, rhs: ExprLike) -> None:
    if not arith.Analyzer().can_prove_equal(lhs, rhs):
        raise TVMValueError(f"{lhs} and {rhs} are not equal")
