"""Apply the arguments of `tvmlite.compile` to a source that is a graph already."""

from collections.abc import Mapping
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import SizeVar
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._frontends.common.imported import DeclaredShape, Shapes, apply_shapes, tensor_type
from tvmlite._graph.ir.infer_types import graph_functions, infer_types, with_functions
from tvmlite._graph.ir.nodes import Function, Var
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.ir.types import TensorType, is_unknown
from tvmlite._graph.passes.pipeline import bind_params_by_name


def with_entry(module: IRModule, entry: str | None) -> IRModule:
    """Return `module` with the function `entry` as "main". By default that is "main", or the only function."""
    functions = graph_functions(module)
    name = entry if entry is not None else next(iter(functions)) if len(functions) == 1 else "main"
    if name not in functions:
        raise TVMValueError(f"the module has no graph function {name!r}; it has {list(functions)}")
    if name == "main":
        return module
    names = {old: GlobalVar({name: "main", "main": name}.get(old, old)) for old in functions}

    def renamed(node: Any) -> GlobalVar | None:
        return names.get(node.name_hint) if isinstance(node, GlobalVar) else None

    return IRModule({names[old]: rewrite_graph(function, renamed) for old, function in functions.items()})


def with_shapes(module: IRModule, shapes: Shapes | None) -> IRModule:
    """Return `module` with a "main" whose parameters have `shapes`."""
    if shapes is None:
        return module
    main = infer_types(module)["main"]
    tensors = {
        param.name_hint: param.checked_type for param in main.params if isinstance(param.checked_type, TensorType)
    }
    symbols: dict[str, SizeVar] = {}
    merged = apply_shapes({name: _declared(kind) for name, kind in tensors.items()}, shapes)
    kinds = {name: tensor_type(shape, tensors[name].dtype, symbols) for name, shape in merged.items()}
    params = [Var(param.name_hint, kinds.get(param.name_hint, param.type_annotation)) for param in main.params]
    return with_functions(module, {"main": Function(params, main(*params), attrs=main.attrs)})


def _declared(kind: TensorType) -> DeclaredShape:
    return tuple(size if isinstance(size, int) else None if is_unknown(size) else str(size) for size in kind.sizes)


def with_params(module: IRModule, params: Mapping[str, Any] | None) -> IRModule:
    """Return `module` with constants for some parameters of "main"."""
    return with_functions(module, {"main": bind_params_by_name(module["main"], params)}) if params else module
