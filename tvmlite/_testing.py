"""Helpers for users' tests. pytest is imported only by those that need it."""

import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy

from tvmlite._runtime.device import cpu
from tvmlite._targets.kinds import KINDS

ENABLED_TARGETS = ("llvm",)


def assert_allclose(actual: object, desired: object, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    """Raise an AssertionError unless two arrays have one shape and `|actual - desired| <= atol + rtol * |desired|`."""
    actual, desired = numpy.asanyarray(actual), numpy.asanyarray(desired)
    if actual.shape != desired.shape:
        raise AssertionError(f"expected an array of shape {desired.shape}, got {actual.shape}")
    numpy.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol)


def device_enabled(target: Any) -> bool:
    """Return whether kernels can be built for `target`, which is a Target or its string."""
    return str(target).partition(" ")[0] in KINDS


def enabled_targets() -> list[tuple[str, Any]]:
    """Return the (target, device) pairs that a test should cover."""
    return [(target, cpu()) for target in ENABLED_TARGETS]


def requires_llvm(func: Any = None) -> Any:
    """Mark a test that needs LLVM. It always runs, since LLVM comes with tvmlite."""
    return requires_llvm if func is None else func


def _target_cases(names: list[str], targets: Iterable[object]) -> list[object]:
    import pytest

    return [
        pytest.param(
            *({"target": target, "dev": cpu()}[name] for name in names),
            id=str(target),
            marks=pytest.mark.skipif(not device_enabled(target), reason=f"tvmlite has no target {target}"),
        )
        for target in targets
    ]


def parametrize_targets(*targets: object) -> Any:
    """Run a test once for each of `targets`, or for each enabled one, giving it the arguments `target` and `dev`."""
    import pytest

    if len(targets) == 1 and inspect.isfunction(targets[0]):
        return parametrize_targets()(targets[0])

    def decorate(test: Callable[..., Any]) -> Any:
        names = [name for name in ("target", "dev") if name in inspect.signature(test).parameters]
        return pytest.mark.parametrize(names, _target_cases(names, targets or ENABLED_TARGETS))(test) if names else test

    return decorate


def parameter(*values: object, ids: Any = None) -> Any:
    """Return a fixture to assign to a name. A test with an argument of that name runs once for each value."""
    import pytest

    return pytest.fixture(params=values, ids=ids, scope="session")(lambda *self, request: request.param)


class TargetPlugin:
    """A pytest plugin that gives `target` and `dev` to the tests that ask for them without `parametrize_targets`."""

    def pytest_generate_tests(self, metafunc: Any) -> None:
        given = set(metafunc._arg2fixturedefs)
        for mark in metafunc.definition.iter_markers("parametrize"):
            names = mark.args[0] if mark.args else mark.kwargs["argnames"]
            given.update(names.replace(",", " ").split() if isinstance(names, str) else names)
        names = [name for name in ("target", "dev") if name in metafunc.fixturenames and name not in given]
        if names:
            metafunc.parametrize(names, _target_cases(names, ENABLED_TARGETS))


def main() -> None:
    """Run pytest on the file that calls this, with the command line's options, and exit."""
    import pytest

    caller = sys._getframe(1).f_code.co_filename
    sys.exit(pytest.main([caller, *sys.argv[1:]], plugins=[TargetPlugin()]))
