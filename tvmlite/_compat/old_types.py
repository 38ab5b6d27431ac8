"""TVM's names for what a graph's type leaves open."""

from tvmlite import te, tir


def IncompleteType(kind: object = None) -> None:
    """Return the annotation that leaves a type to inference, which is none."""


def ShapeVar(name: str) -> tir.Var:
    """Return an unknown size, which is one length wherever it stands."""
    return te.size_var(name)
