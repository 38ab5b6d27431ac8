"""Turn any source of a model into a graph."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._frontends.common.files import ModelFile
from tvmlite._frontends.common.imported import Imported, Options, Params, Shapes, declared_sizes, input_shapes
from tvmlite._frontends.formats import Format, format_of, read_model
from tvmlite._graph.ir.infer_types import graph_functions, infer_types, type_of, with_functions
from tvmlite._graph.ir.nodes import Constant, Function, Var
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.pipeline import bind_params_by_name


def import_source(
    source: object,
    params: Params | None = None,
    *,
    shapes: Shapes | None = None,
    entry: str | None = None,
    outputs: Sequence[str] | None = None,
) -> Imported:
    """Return the graph of an IRModule, a parsed model, a model file or its bytes, with `params` bound as constants."""
    if params is not None and not isinstance(params, Mapping):
        raise TVMTypeError(f"params must be a dict from input names to arrays, got {type(params).__name__}")
    for name, value in (params or {}).items():
        if not isinstance(value, Constant):
            with naming(f"params[{name!r}]"):
                Constant(value)
    if outputs is not None:
        _check_outputs(outputs)
    if isinstance(source, IRModule):
        if outputs:
            raise TVMValueError("outputs names tensors, but those of an IRModule have no names: return them from main")
        module = _with_shapes(_with_entry(source, entry), shapes)
        if params:
            module = with_functions(module, {"main": bind_params_by_name(module["main"], params)})
        return Imported(module)
    options = Options(params, shapes, entry, outputs=outputs)
    if isinstance(source, bytes | bytearray | memoryview):
        with naming("the model's bytes"):
            return convert(*read_model(bytes(source)), options)
    if isinstance(source, str | os.PathLike):
        source = ModelFile(Path(os.fsdecode(source)))
    if not isinstance(source, ModelFile):
        return convert(format_of(source), source, options)
    with naming(source.path):
        return convert(*read_model(source), options._replace(file=source))


def _check_outputs(outputs: object) -> None:
    if not isinstance(outputs, list | tuple) or not all(isinstance(name, str) for name in outputs):
        raise TVMTypeError(f"outputs must be a list of the names of tensors, got {outputs!r}")
    if not outputs or len(set(outputs)) < len(outputs):
        raise TVMValueError(f"outputs must name one or more tensors, each once, got {outputs!r}")


def convert(row: Format, model: object, options: Options) -> Imported:
    """Return the graph of a parsed model in the format `row`."""
    if (entry := options.entry) not in (None, "main") and not row.has_entries:
        raise TVMValueError(f"entry picks one of several functions, but {row.name} has one graph; got {entry!r}")
    if options.outputs and not row.names_tensors:
        raise TVMValueError(f"outputs names tensors, but those of {row.name} have no names: return them from the model")
    return row.convert(model, options)


@contextmanager
def naming(subject: Path | str) -> Iterator[None]:
    """Put `subject` in front of the message of any TVMError."""
    try:
        yield
    except TVMError as error:
        error.args = (f"{subject}: {error}",)
        raise


def _with_entry(module: IRModule, entry: str | None) -> IRModule:
    """Return `module` with the function `entry` as "main". By default that is "main", or the only function."""
    functions = graph_functions(module)
    if entry is None:
        entry = next(iter(functions)) if len(functions) == 1 else "main"
    if entry not in functions:
        raise TVMValueError(f"the module has no graph function {entry!r}; it has {list(functions)}")
    if entry == "main":
        return module
    names = {old: GlobalVar({entry: "main", "main": entry}.get(old, old)) for old in functions}

    def renamed(node: object) -> GlobalVar | None:
        return names.get(node.name_hint) if isinstance(node, GlobalVar) else None

    return IRModule({names[old]: rewrite_graph(function, renamed) for old, function in functions.items()})


def _with_shapes(module: IRModule, shapes: Shapes | None) -> IRModule:
    """Return `module` with a "main" whose parameters have `shapes`."""
    if shapes is None:
        return module
    main = infer_types(module)["main"]
    tensors = {param.name_hint: type_of(param) for param in main.params if isinstance(type_of(param), TensorType)}
    merged = input_shapes({name: declared_sizes(kind) for name, kind in tensors.items()}, shapes)
    kinds = {name: TensorType(sizes, tensors[name].dtype) for name, sizes in merged.items()}
    params = [Var(param.name_hint, kinds.get(param.name_hint, param.type_annotation)) for param in main.params]
    return with_functions(module, {"main": Function(params, main(*params), attrs=main.attrs)})
