"""The passes that users can run, and the order in which compiling a graph runs them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform import passes
from tvmlite._core.transform.passes import FunctionPass, ModulePass, Pass, PassContext, PassInfo
from tvmlite._graph.ir.donation import hand_over
from tvmlite._graph.ir.infer_types import graph_functions, infer_types, require_function, type_of, with_functions
from tvmlite._graph.ir.nodes import USER_OPERATORS, Constant, Expr, Function, Var, is_operator_call
from tvmlite._graph.ir.traverse import replace_nodes
from tvmlite._graph.ir.types import may_fit
from tvmlite._graph.passes import simplify
from tvmlite._graph.passes.attention import fuse_attention
from tvmlite._graph.passes.canonicalize_qnn import canonicalize_qnn
from tvmlite._graph.passes.fold_constants import fold_constants
from tvmlite._graph.passes.fuse import fuse_ops
from tvmlite._graph.passes.inline import inline
from tvmlite._graph.passes.layouts.channels_last import channels_last
from tvmlite._graph.passes.layouts.dot_layers import use_dot_layers
from tvmlite._graph.passes.layouts.narrow_weights import pack_narrow_matrices, pack_narrow_weights
from tvmlite._graph.passes.layouts.pack_weights import pack_transposed_weights, pack_weights
from tvmlite._graph.passes.layouts.phases import convolve_by_phases
from tvmlite._graph.passes.layouts.quantized import prepare_quantized
from tvmlite._graph.passes.layouts.winograd import use_winograd
from tvmlite._graph.passes.sharing import share_weights
from tvmlite._graph.passes.wide_calls import narrow_wide_calls
from tvmlite._graph.passes.widening import repeat_widenings
from tvmlite._targets.target import Target

# They see folded constants, and what they add is folded after them.
LAYOUT_PASSES = (
    prepare_quantized,
    convolve_by_phases,
    channels_last,
    use_dot_layers,
    use_winograd,
    pack_weights,
    pack_narrow_weights,
)

FUSE_OPS = PassInfo(0, "FuseOps")
# Arrays or constants for the parameters of a function, by name or by variable.
Params = Mapping[Any, object]


def host_functions(mod: IRModule) -> dict[str, Function]:
    """Return the functions that no accelerator has taken."""
    return {name: function for name, function in graph_functions(mod).items() if "Compiler" not in function.attrs}


def each_function(change: Callable[[Function], Function], mod: IRModule) -> IRModule:
    typed = infer_types(mod)
    changed = {name: change(function) for name, function in host_functions(typed).items()}
    hand_over(graph_functions(typed).values(), (graph_functions(typed) | changed).values())
    is_same = all(function is typed[name] for name, function in changed.items())
    return typed if is_same else infer_types(with_functions(typed, changed))


def pass_of(name: str, opt_level: int, change: Callable[[Function], Function]) -> Pass:
    return ModulePass(lambda mod, context: each_function(change, mod), PassInfo(opt_level, name))


def InferType() -> Pass:
    """Give each node its `checked_type`, or report where the types do not fit."""
    return ModulePass(lambda mod, context: infer_types(mod), PassInfo(0, "InferType"))


def SimplifyInference() -> Pass:
    """Drop dropout, and write batch norm as elementwise arithmetic."""
    return pass_of("SimplifyInference", 0, simplify.simplify_inference)


def DeadCodeElimination(inline_once: bool = False, ignore_impurity: bool = False) -> Pass:
    """Remove the lets that nothing uses."""
    return pass_of("DeadCodeElimination", 1, simplify.eliminate_dead_code)


def DynamicToStatic() -> Pass:
    """Make attributes of constant tensor arguments, such as the shape of a reshape."""
    return pass_of("DynamicToStatic", 2, simplify.dynamic_to_static)


def FoldConstant(fold_qnn: bool = False) -> Pass:
    """Compute the calls whose arguments are constants."""
    return pass_of("FoldConstant", 2, fold_constants)


def EliminateCommonSubexpr(fskip: Callable[[Expr], bool] | None = None) -> Pass:
    """Compute equal calls once, except those for which `fskip` is true."""
    return pass_of("EliminateCommonSubexpr", 3, partial(simplify.eliminate_common_subexpressions, skips=fskip))


def _merge_library_calls() -> Pass:
    """Return that pass as compiling runs it: from level 2, but for users' operators, which may have effects."""

    def is_users(node: Expr) -> bool:
        return is_operator_call(node) and node.op.name in USER_OPERATORS

    skips = is_users if PassContext.current().opt_level < 3 else None
    return pass_of("EliminateCommonSubexpr", 2, partial(simplify.eliminate_common_subexpressions, skips=skips))


def FuseOps(fuse_opt_level: int = -1) -> Pass:
    """Put the calls that make one kernel into a function with the attribute Primitive.

    At level 0 each call is a kernel. -1 is the level of the context.
    """

    def transform(mod: IRModule, context: PassContext) -> IRModule:
        level = context.opt_level if fuse_opt_level == -1 else fuse_opt_level
        return each_function(partial(fuse_ops, fuse=level > 0), mod)

    return ModulePass(transform, FUSE_OPS)


function_pass = passes.pass_decorator("relay.transform.function_pass", "transform_function", FunctionPass, Function)


def is_fusion_on() -> bool:
    context = PassContext.current()
    return context.opt_level > 0 and context.enables(FUSE_OPS)


def bind(expr: Expr, binds: Mapping[Var, Expr]) -> Any:
    """Replace variables with expressions. A function loses the parameters that are replaced."""
    if not isinstance(expr, Function):
        return replace_nodes(expr, binds)
    remaining = [param for param in expr.params if param not in binds]
    return Function(remaining, replace_nodes(expr.body, binds), expr.declared_result, attrs=expr.attrs)


def by_name(params: Params) -> dict[str, object]:
    if not isinstance(params, Mapping):
        raise TVMTypeError(f"params must be a dictionary from names to arrays, got {type(params).__name__}")
    return {name.name_hint if isinstance(name, Var) else name: value for name, value in params.items()}


def bind_params_by_name(func: Function, params: Params) -> Function:
    """Replace parameters with copies of these arrays. As in TVM, a name that no parameter has is ignored."""
    values, binds = by_name(params), {}
    names = [param.name_hint for param in func.params]
    for param in func.params:
        if param.name_hint in values:
            if names.count(param.name_hint) > 1:
                raise TVMValueError(f"several parameters are named {param.name_hint!r}, so params cannot name one")
            given = values[param.name_hint]
            binds[param] = value = given if isinstance(given, Constant) else Constant(Constant(given).array.copy())
            if param.type_annotation is not None and not may_fit(type_of(value), param.type_annotation):
                raise TVMTypeError(f"parameter {param.name_hint!r} is {param.type_annotation}, got {type_of(value)}")
    return bind(func, binds)


def optimize(
    mod: IRModule, params: Params | None, target: Target, layouts: bool = True, entries: Sequence[str] = ("main",)
) -> IRModule:
    """Return the typed functions that `entries` need, ready for fusion. `params` are bound in the first entry."""
    require_function(mod, entries[0])
    functions = graph_functions(mod)
    if params:
        functions[entries[0]] = bind_params_by_name(functions[entries[0]], params)

    def layout(*changes: Callable[..., Function]) -> list[Pass]:
        return [pass_of("AlterOpLayout", 2, partial(change, target=target)) for change in changes if layouts]

    steps = [pass_of("NarrowWideCalls", 0, narrow_wide_calls), SimplifyInference(), DynamicToStatic()]
    # Without `layouts`, offload patterns are yet to see the qnn operators.
    steps += [_merge_library_calls(), *([pass_of("QnnCanonicalize", 0, canonicalize_qnn)] if layouts else [])]
    steps += [*layout(use_dot_layers, pack_transposed_weights, pack_narrow_matrices)]
    steps += [FoldConstant(), DynamicToStatic()]
    steps += [pass_of("FuseAttention", 2, fuse_attention)] if layouts else []
    steps += [*layout(*LAYOUT_PASSES), FoldConstant()]
    steps += [pass_of("ShareWeights", 2, share_weights)] if layouts else []
    steps += [pass_of("RepeatWidenings", 2, repeat_widenings)] if layouts else []
    return passes.Sequential(steps)(inline(IRModule(functions), entries))
