"""Relay's lesser names."""

from types import SimpleNamespace

from tvmlite import relay, te, tir
from tvmlite._compat.relay_testing.helpers import run_infer_type
from tvmlite._graph.ir.definitions import define
from tvmlite._ops.base.registry import Size


def IncompleteType(kind: object = None) -> None:
    """Return the annotation that leaves a type to inference, which is none."""


def ShapeVar(name: str) -> tir.Var:
    """Return an unknown size, which is one length wherever it stands."""
    return te.size_var(name)


def InferTypeLocal(expr: relay.Expr) -> relay.Type:
    return run_infer_type(expr).checked_type


def infer_shape(inputs: relay.Expr) -> tuple[Size, ...]:
    return run_infer_type(inputs).checked_type.sizes


def get_renderer() -> None:
    """Return what prints diagnostics, which is nothing here: an error carries its own text."""


def compile_engine() -> SimpleNamespace:
    """Return what scripts clear between builds. No kernel outlives its build here, only operators' definitions."""
    return SimpleNamespace(clear=define.cache_clear)
