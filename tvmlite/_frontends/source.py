"""Turn any source of a model into a graph."""

import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import SizeVar
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._frontends.common.imported import DeclaredShape, Imported, Shapes, abridged, apply_shapes, tensor_type
from tvmlite._frontends.formats import Format, recognise
from tvmlite._graph.ir.infer_types import graph_functions, infer_types, with_functions
from tvmlite._graph.ir.nodes import Constant, Function, Var
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.ir.types import TensorType, is_unknown
from tvmlite._graph.passes.pipeline import bind_params_by_name


def import_source(
    source: Any, params: Mapping[str, Any] | None = None, *, shapes: Shapes | None = None, entry: str | None = None
) -> Imported:
    """Return the graph of an IRModule, an onnx.ModelProto or a model file, with `params` bound as constants."""
    if params is not None:
        _check_params(params)
    if isinstance(source, IRModule):
        return Imported(with_params(with_shapes(with_entry(source, entry), shapes), params))
    if isinstance(source, str | os.PathLike):
        path = Path(os.fsdecode(source))
        with naming(path):
            return _import_file(path, params, shapes, entry)
    # Whoever holds a ModelProto has imported onnx.
    if (onnx := sys.modules.get("onnx")) and isinstance(source, onnx.ModelProto):
        from tvmlite._frontends.onnx.entry import import_onnx

        _refuse_entry(entry, Format.ONNX)
        return import_onnx(source, params, shapes)
    raise TVMTypeError(f"a model must be a path, an onnx.ModelProto or an IRModule, got {type(source).__name__}")


def _check_params(params: Any) -> None:
    if not isinstance(params, Mapping):
        raise TVMTypeError(f"params must be a dict from input names to arrays, got {type(params).__name__}")
    for name, value in params.items():
        if not isinstance(value, Constant):
            with naming(f"params[{name!r}]"):
                Constant(value)


@contextmanager
def naming(subject: Path | str) -> Iterator[None]:
    """Put `subject` in front of the message of any TVMError."""
    try:
        yield
    except TVMError as error:
        error.args = (f"{subject}: {error}",)
        raise


def read_model_file(path: Path) -> tuple[bytes, Format]:
    """Return the content of a model file, and its format."""
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise TVMValueError(f"expected a model file, got {'a folder' if stat.S_ISDIR(mode) else 'a special file'}")
        data = path.read_bytes()
    except TVMError:
        raise
    except (OSError, ValueError) as error:
        raise TVMValueError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None
    found = recognise(data, path.suffix.lower())
    if found is Format.ONNX:
        require_onnx()
    return data, found


def require_onnx() -> None:
    """Raise unless the onnx package, which is an extra, can be imported."""
    try:
        import_module("onnx")
    except ImportError as error:
        raise TVMError("reading ONNX needs the onnx package: pip install 'tvmlite[onnx]'") from error


def _import_file(path: Path, params: Mapping[str, Any] | None, shapes: Shapes | None, entry: str | None) -> Imported:
    data, found = read_model_file(path)
    if found is Format.STABLEHLO:
        from tvmlite._frontends.stablehlo.entry import import_stablehlo

        imported = import_stablehlo(data, shapes=shapes, entry=entry)
        return Imported(_with_inputs_bound(imported.module, params), imported.output_names)
    _refuse_entry(entry, found)
    if found is Format.TFLITE:
        from tvmlite._frontends.tflite.entry import read_tflite

        module = read_tflite(data, shapes)
        return Imported(_with_inputs_bound(module, params), tuple(module["main"].attrs["output_names"]))
    from tvmlite._frontends.onnx.entry import import_onnx
    from tvmlite._frontends.onnx.reading import parse_model

    model = parse_model(data)
    del data  # The parsed model holds a copy of the weights, and the graph will hold another.
    return import_onnx(model, params, shapes, path)


def _with_inputs_bound(module: IRModule, params: Mapping[str, Any] | None) -> IRModule:
    """As `with_params`, which ignores other names as TVM does. For a file such a name is a mistake."""
    names = [param.name_hint for param in module["main"].params]
    for name in params or ():
        if name not in names:
            inputs = abridged(list(map(repr, names))) or "none"
            raise TVMValueError(f"params names {name!r}, which is not an input of the model; its inputs are {inputs}")
    return with_params(module, params)


def _refuse_entry(entry: str | None, found: Format) -> None:
    if entry not in (None, "main"):
        raise TVMValueError(f"entry picks one of several functions, but {found.value} has one graph; got {entry!r}")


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
