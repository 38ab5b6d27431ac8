"""TVM 0.6's node constructors, IR builder and `ir_pass` functions."""

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import tvmlite
from tvmlite import ir, tir
from tvmlite._compat.old_api import as_statement
from tvmlite._core.arith.simplify_stmt import simplify_stmt
from tvmlite._core.ir.calls import get_op
from tvmlite._core.ir.node import Op as Intrinsic
from tvmlite._core.ir.operators import cast as cast_expression
from tvmlite._core.ir.protocols import ExprLike, StmtLike
from tvmlite._core.ir.walk import uses
from tvmlite._core.transform.stmt_functor import Callback
from tvmlite._te.ir_builder import view_of_pointer

add, subtract, multiply = operator.add, operator.sub, operator.mul
divide, floordiv = operator.truediv, operator.floordiv
range_by_min_extent = ir.Range.from_min_extent


def cast(src: ExprLike, dtype: str) -> ExprLike:
    return src.astype(dtype) if isinstance(src, tvmlite.te.Tensor) else cast_expression(src, dtype)


def call_intrin(dtype: str, func_name: str, *args: ExprLike) -> tir.PrimExpr:
    """Call an intrinsic by its name, with or without "tir."."""
    name = func_name.removeprefix("tir.").replace("tvm_if_then_else", "if_then_else")
    return tir.call_intrin(dtype, f"tir.{name}", *args)


class _OldClass(type):
    """The class of classes that build one of today's nodes from the old arguments, and recognise it."""

    _today: type

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls._today)


class For(metaclass=_OldClass):
    _today = tir.For
    Serial, Parallel, Vectorized, Unrolled = range(4)

    def __new__(
        cls, loop_var: tir.Var, min_val: ExprLike, extent: ExprLike, for_type: int, device_api: int, body: StmtLike
    ) -> Any:
        return tir.For(loop_var, min_val, extent, for_type, body)


class Block(metaclass=_OldClass):
    _today = tir.SeqStmt

    def __new__(cls, first: StmtLike, rest: StmtLike) -> Any:
        return tir.SeqStmt([first, rest])


def _always(predicate: ExprLike | None) -> bool:
    """Return whether the predicate of an access masks nothing. TVM 0.6 spelled that as a constant."""
    value = predicate.value if isinstance(predicate, tir.Broadcast) else predicate
    return value is None or (isinstance(value, int | tir.IntImm) and bool(value))


class Load(metaclass=_OldClass):
    _today = tir.BufferLoad

    def __new__(cls, dtype: str, buffer_var: tir.Var, index: ExprLike, predicate: ExprLike | None = None) -> Any:
        load: Any = view_of_pointer(buffer_var, dtype.partition("x")[0]).vload(index, dtype)
        return load if _always(predicate) else tir.BufferLoad(load.buffer, load.indices, predicate)


class Store(metaclass=_OldClass):
    _today = tir.BufferStore

    def __new__(cls, buffer_var: tir.Var, value: ExprLike, index: ExprLike, predicate: ExprLike | None = None) -> Any:
        stored = tvmlite.runtime.convert(value)
        store: Any = view_of_pointer(buffer_var, stored.dtype.partition("x")[0]).vstore(index, stored)
        return store if _always(predicate) else tir.BufferStore(store.buffer, store.value, store.indices, predicate)


class Call(metaclass=_OldClass):
    _today = tir.Call
    Extern, ExternCPlusPlus, PureExtern, Halide, Intrinsic, PureIntrinsic = range(6)

    def __new__(
        cls, dtype: str, name: str, args: Iterable[ExprLike], call_type: int, func: Any = None, value_index: int = 0
    ) -> Any:
        if call_type == cls.Halide:
            return func.output(value_index)(*args)
        by_type: dict[int, Callable[..., tir.PrimExpr]] = {
            cls.Extern: tir.call_extern,
            cls.ExternCPlusPlus: tir.call_extern,
            cls.PureExtern: tir.call_pure_extern,
        }
        return by_type.get(call_type, call_intrin)(dtype, name, *args)


class _OpClass(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Intrinsic | type(tvmlite.relay.op.get("add")))


class Op(metaclass=_OpClass):
    """TVM has one class for the intrinsics of loop IR and the operators of graphs."""

    @staticmethod
    def get(op_name: str) -> object:
        return get_op(op_name) if op_name.startswith("tir.") else tvmlite.relay.op.get(op_name)


class IRBuilder(tir.ir_builder.IRBuilder):
    def for_range(
        self,
        begin: ExprLike,
        end: ExprLike,
        name: str = "i",
        dtype: str | None = None,
        kind: str = "serial",
        for_type: str = "",
    ) -> AbstractContextManager[tir.Var]:
        return super().for_range(begin, end, name, dtype, for_type or kind)


def Simplify(node: object, vrange: Mapping[Any, Any] | None = None) -> Any:
    """Simplify an expression or a statement, given the ranges of some variables."""
    analyzer, node = tvmlite.arith.Analyzer(), tvmlite.runtime.convert(as_statement(node))
    for variable, values in (vrange or {}).items():
        analyzer.bind(variable, values)
    return simplify_stmt(node, analyzer) if isinstance(node, tir.Stmt) else analyzer.simplify(node)


def simplify_pass() -> tir.transform.PrimFuncPass:
    return tir.transform.prim_func_pass(lambda func, mod, ctx: func.with_body(Simplify(func.body)), 0, "tir.Simplify")


def Apply(ftransform: Callable[[tir.PrimFunc], tir.PrimFunc]) -> tir.transform.PrimFuncPass:
    return tir.transform.prim_func_pass(lambda func, mod, ctx: ftransform(func), 0, "Apply")


def Equal(lhs: object, rhs: object) -> bool:
    return ir.structural_equal(as_statement(lhs), as_statement(rhs))


def PostOrderVisit(node: object, fvisit: Callback) -> None:
    tir.stmt_functor.post_order_visit(as_statement(node), fvisit)


def IRTransform(
    node: object, preorder: Callback | None, postorder: Callback | None, only_enable: Iterable[str] = ()
) -> Any:
    renamed = {old.__name__: old._today.__name__ for old in (Block, Load, Store)}
    classes = [renamed.get(name, name) for name in only_enable]
    return tir.stmt_functor.ir_transform(as_statement(node), preorder, postorder, classes)


def Substitute(node: object, value_map: Mapping[Any, Any]) -> Any:
    return tir.stmt_functor.substitute(as_statement(node), value_map)


def ExprUseVar(expr: ExprLike, var: tir.Var) -> bool:
    return uses(tvmlite.runtime.convert(expr), var)
