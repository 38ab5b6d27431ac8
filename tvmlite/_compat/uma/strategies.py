"""Operator strategies, by which a back end gives its own definition of an operator."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tvmlite._compat.old_targets import generic_func
from tvmlite._core.errors import TVMTypeError
from tvmlite._graph.ir.attributes import Attrs
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call
from tvmlite._graph.ir.types import TensorType, TupleType, Type
from tvmlite._targets.target import Target
from tvmlite._te.tensor import Tensor, as_list

_Compute = Callable[[Attrs, list[Tensor], Type], Any]


class OpImplementation(NamedTuple):
    compute: _Compute
    schedule: object
    name: str
    plevel: int


class OpStrategy:
    """Ways to compute an operator. The one of the highest level is used, and as in TVM's UMA its schedule is not."""

    def __init__(self) -> None:
        self.implementations: list[OpImplementation] = []

    def add_implementation(self, compute: _Compute, schedule: object, name: str = "default", plevel: int = 10) -> None:
        self.implementations.append(OpImplementation(compute, schedule, name, plevel))


def define_by_strategy(strategy: Callable[..., Any], call: Call, arguments: list[Any], target: Target) -> Any:
    """Return the result of `call` as the strategy computes it."""
    inputs, wanted = [tensor for argument in arguments for tensor in as_list(argument)], type_of(call)
    offered = strategy(call.attrs, inputs, wanted, target)
    if not isinstance(offered, OpStrategy) or not offered.implementations:
        raise TVMTypeError(f"the strategy for {call.op.name} must return an OpStrategy that has an implementation")
    best = max(offered.implementations, key=lambda implementation: implementation.plevel)
    results = as_list(best.compute(call.attrs, inputs, wanted))
    found = [TensorType(item.shape, item.dtype) if isinstance(item, Tensor) else item for item in results]
    if found != wanted.tensors():
        raise TVMTypeError(f"the implementation {best.name!r} of {call.op.name} must give {wanted}, got {found}")
    return results if isinstance(wanted, TupleType) else results[0]


def override_native_generic_func(func_name: str) -> Callable[..., Any]:
    return generic_func


def wrap_topi_schedule(topi_schedule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda attrs, outs, target: topi_schedule(outs)


def wrap_topi_compute(topi_compute: Callable[..., Tensor]) -> _Compute:
    return lambda attrs, inputs, out_type: [topi_compute(*inputs)]


def wrap_compute_dense(topi_compute: Callable[..., Tensor]) -> _Compute:
    return lambda attrs, inputs, out_type: [topi_compute(*inputs[:2], None, out_type.tensors()[0].dtype)]


def wrap_compute_conv2d(
    topi_compute: Callable[..., Tensor], need_data_layout: bool = False, need_out_layout: bool = False,
    has_groups: bool = False, need_kernel_layout: bool = False,
) -> _Compute:  # fmt: skip
    passed = {"strides": True, "padding": True, "dilation": True, "groups": has_groups}
    passed |= {"data_layout": need_data_layout, "kernel_layout": need_kernel_layout, "out_layout": need_out_layout}

    def compute(attrs: Attrs, inputs: list[Tensor], out_type: Type) -> list[Tensor]:
        values = [attrs[name] for name, is_passed in passed.items() if is_passed]
        return [topi_compute(*inputs, *values, out_type.tensors()[0].dtype)]

    return compute
