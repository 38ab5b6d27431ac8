"""Relay's passes that compiling does not run by itself."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform.passes import ModulePass, Pass, PassContext, PassInfo
from tvmlite._graph.ir.build import call, shape
from tvmlite._graph.ir.infer_types import callees_first, graph_functions, require_function, type_of
from tvmlite._graph.ir.nodes import Call, Expr, Function, Op, as_expr, is_operator_call, unwrapped
from tvmlite._graph.ir.traverse import as_function, rewrite_graph
from tvmlite._graph.ir.types import may_fit
from tvmlite._graph.passes import pipeline
from tvmlite._graph.passes.layouts.requested import change_layouts, convert_layouts
from tvmlite._graph.passes.mixed_precision import to_mixed_precision
from tvmlite._graph.passes.pipeline import Params, each_function, pass_of
from tvmlite._runtime.ndarray import NDArray
from tvmlite._targets.target import TargetLike, as_target
from tvmlite._te.declare import placeholder

ALTER_LAYOUT, LEGALIZE = "FTVMAlterOpLayout", "FTVMLegalize"


def _keeping_type(name: str, opt_level: int, change: Callable[[Function], Function]) -> Pass:
    """Return the pass of a change that users' rules or layouts decide."""

    def checked(function: Function) -> Function:
        changed = change(function)
        if changed is not function and not may_fit(type_of(changed.body), type_of(function.body)):
            raise TVMTypeError(f"{name} changed a result of {type_of(function.body)} into {type_of(changed.body)}")
        return changed

    return pass_of(name, opt_level, checked)


def ConvertLayout(desired_layouts: Mapping[str, Sequence[str]] | str) -> Pass:
    """Run some operators in other layouts, as in `{"nn.conv2d": ["NHWC", "default"]}`: for the data and the weight.

    One name alone is the layout for `nn.conv2d`. The function's parameters and result keep their layouts, and so
    does a call with an axis that the new blocks do not divide.
    """
    desired = {"nn.conv2d": [desired_layouts]} if isinstance(desired_layouts, str) else dict(desired_layouts)
    for name, layouts in desired.items():
        if isinstance(layouts, str) or not layouts or layouts[0] == "default":
            raise TVMValueError(f'ConvertLayout: {name} needs a list such as ["NHWC", "default"], got {layouts!r}')
    return _keeping_type("ConvertLayout", 3, partial(convert_layouts, desired=desired))


def _by_rule(key: str, node: Call, describe: Callable[[Call], list[object]]) -> Expr | None:
    """Return what the operator's attribute `key` makes of a call. An older rule takes fewer arguments."""
    rule = node.op.get_attr(key)
    if rule is None:
        return None
    arguments = [node.attrs, node.args, *describe(node)]
    parameters = inspect.signature(rule).parameters.values()
    takes_all = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    replacement = rule(*(arguments if takes_all else arguments[: len(parameters)]))
    return None if replacement is None else as_expr(unwrapped(replacement))


def AlterOpLayout() -> Pass:
    """Apply the rules of `op.register_alter_op_layout`, and move data to and from the layouts that they name."""

    def describe(node: Call) -> list[object]:
        tensors = [tensor for argument in node.args for tensor in type_of(argument).tensors()]
        return [[placeholder(tensor.shape, tensor.dtype) for tensor in tensors], type_of(node)]

    replace = partial(_by_rule, ALTER_LAYOUT, describe=describe)
    return _keeping_type("AlterOpLayout", 3, partial(change_layouts, replace=replace))


def Legalize(legalize_map_attr_name: str = LEGALIZE) -> Pass:
    """Apply the rules of `op.register_legalize`, or those that operators have under another attribute."""

    def replace(node: Expr) -> Expr | None:
        if not is_operator_call(node):
            return None
        return _by_rule(legalize_map_attr_name, node, lambda call: [list(map(type_of, [*call.args, call]))])

    return _keeping_type("Legalize", 1, partial(rewrite_graph, change=replace))


def _register_rule(key: str, op_name: str, rule: Callable[..., object] | None, level: int) -> Callable[..., object]:
    def store(given: Callable[..., object]) -> Callable[..., object]:
        Op.get(op_name).set_attr(key, given, level)
        return given

    return store if rule is None else store(rule)


def register_alter_op_layout(
    op_name: str, alter_layout: Callable[..., object] | None = None, level: int = 10
) -> Callable[..., object]:
    """Give `AlterOpLayout` a function of `(attrs, inputs, tinfos, out_type)` that returns a call. Also a decorator."""
    return _register_rule(ALTER_LAYOUT, op_name, alter_layout, level)


def register_legalize(
    op_name: str, legal_op: Callable[..., object] | None = None, level: int = 10
) -> Callable[..., object]:
    """Give `Legalize` a function of `(attrs, inputs, types)` that returns a replacement or None. Also a decorator."""
    return _register_rule(LEGALIZE, op_name, legal_op, level)


def CanonicalizeOps() -> Pass:
    """Write `nn.bias_add` as `add`."""

    def replace(node: Expr) -> Expr | None:
        if not is_operator_call(node, "nn.bias_add"):
            return None
        data, bias = node.args
        later_axes = (-1 - node.attrs.axis) % len(shape(data))
        return data + (call("expand_dims", bias, axis=1, num_newaxis=later_axes) if later_axes else bias)

    return pass_of("CanonicalizeOps", 3, partial(rewrite_graph, change=replace))


def ToMixedPrecision(mixed_precision_type: str = "float16", missing_op_mode: int = 1) -> Pass:
    """Run the products and convolutions of "main", and the harmless operators after them, on 16-bit floats.

    A result that is computed so stays narrow, unless the option "relay.ToMixedPrecision.keep_orig_output_dtype" is set.
    """
    if mixed_precision_type not in ("float16", "bfloat16"):
        raise TVMValueError(f'ToMixedPrecision takes "float16" or "bfloat16", got {mixed_precision_type!r}')

    def transform(mod: IRModule, context: PassContext) -> IRModule:
        keeps_result = context.config.get("relay.ToMixedPrecision.keep_orig_output_dtype", False)
        # A function that another calls must keep its type.
        is_alone = len(graph_functions(mod)) == 1 and not callees_first(graph_functions(mod), ["main"])[1]
        change = partial(to_mixed_precision, dtype=mixed_precision_type, keeps_result=keeps_result or not is_alone)
        return each_function(change, mod)

    return ModulePass(transform, PassInfo(0, "ToMixedPrecision"))


def RemoveUnusedFunctions(entry_functions: Sequence[str] | None = None) -> Pass:
    """Remove the graph functions that "main", or those of `entry_functions`, never reach."""

    def transform(mod: IRModule, context: PassContext) -> IRModule:
        entries = list(entry_functions or ["main"])
        for name in entries:
            require_function(mod, name)
        for name in graph_functions(mod).keys() - set(callees_first(graph_functions(mod), entries)[0]):
            del mod[name]
        return mod

    return ModulePass(transform, PassInfo(1, "RemoveUnusedFunctions"))


def _unneeded(name: str, opt_level: int) -> Pass:
    return pass_of(name, opt_level, lambda function: function)


def FoldScaleAxis() -> Pass:
    """Change nothing. A scale after a product is free in that kernel, and would round differently in the weights."""
    return _unneeded("FoldScaleAxis", 2)


def FastMath() -> Pass:
    """Change nothing. `exp`, `tanh` and `erf` are inline vector code already."""
    return _unneeded("FastMath", 4)


def SimplifyExpr() -> Pass:
    """Change nothing. Reshapes are free, and chains of moves and casts fuse into one kernel."""
    return _unneeded("SimplifyExpr", 0)


def CombineParallelConv2D(min_num_branches: int = 3) -> Pass:
    """Change nothing. Each convolution fills the vectors and the threads by itself."""
    return _unneeded("CombineParallelConv2d", 4)


def CombineParallelDense(min_num_branches: int = 3, to_batch: bool = True) -> Pass:
    """Change nothing. Each product fills the vectors and the threads by itself."""
    return _unneeded("CombineParallelDense", 4)


def CombineParallelBatchMatmul(min_num_branches: int = 3) -> Pass:
    """Change nothing. Each product fills the vectors and the threads by itself."""
    return _unneeded("CombineParallelBatchMatmul", 4)


BackwardFoldScaleAxis = ForwardFoldScaleAxis = FoldScaleAxis


def optimize(
    mod: IRModule | Function, target: TargetLike | None = None, params: Params | None = None
) -> tuple[IRModule, dict[str, NDArray]]:
    """Return "main" simplified and fused, with `params` as its constants, and so with no parameters left to give."""
    module = mod if isinstance(mod, IRModule) else IRModule({"main": as_function(mod)})
    return pipeline.FuseOps()(pipeline.optimize(module, params, as_target(target), layouts=False)), {}
