"""TVM's `from_pytorch`: a traced or scripted module becomes an exported program, and that a graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import torch
from torch.export.graph_signature import OutputKind
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import IntImm
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._frontends.common.imported import UnsupportedOperators, abridged
from tvmlite._frontends.torch.entry import decomposed, weights_of
from tvmlite._frontends.torch.importer import import_graph
from tvmlite._frontends.torch.script import Replay, Scope
from tvmlite._frontends.torch.splices import CustomConverter, Splices
from tvmlite._frontends.torch.tensors import copied, dtype_name
from tvmlite._graph.ir.build import dtype, fields_of, shape
from tvmlite._graph.ir.infer_types import infer_types, type_of
from tvmlite._graph.ir.nodes import Expr, Function, Tuple, Var
from tvmlite._graph.ir.traverse import free_vars, replace_nodes
from tvmlite._graph.ir.types import TensorType, TupleType, Type
from tvmlite._runtime.ndarray import NDArray

_NUMBERS = {"BoolType": "bool", "IntType": "int64", "FloatType": "float64"}


def import_script(
    script: Any, input_infos: Any, converters: Mapping[str, CustomConverter], default_dtype: str
) -> tuple[IRModule, dict[str, NDArray]]:
    """Return what `relay.frontend.from_pytorch` does."""
    if not isinstance(script, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise TVMTypeError(f"from_pytorch takes the result of torch.jit.trace or script, got {type(script).__name__}")
    splices = Splices(default_dtype)
    module = _Script(script, Replay({kind: partial(splices.call, convert) for kind, convert in converters.items()}))
    inputs = module.declare_inputs(input_infos, default_dtype)
    params = {name: copied(weight).data for name, weight in module.weights.items()}
    if taken := [var.name_hint for var in inputs if var.name_hint in params]:
        raise TVMValueError(f"input_infos names an input {taken[0]!r}, which is the name of a weight")
    weights = [Var(name, TensorType(array.shape, array.dtype)) for name, array in params.items()]
    values = list(map(_unpacked, inputs)), weights
    program = _exported(module.call, values)
    splices.attach_to(program.graph_module)
    main = import_graph(program.graph_module, weights_of(program))
    given = dict(zip(main.params, tree_leaves(values), strict=True))
    if any(spec.kind is not OutputKind.USER_OUTPUT for spec in program.graph_signature.output_specs):
        raise TVMValueError("the module updates its own tensors: call eval() first, or compile it with torch.export")
    body = _packed(module.result, iter(fields_of(replace_nodes(main.body, given))))
    read = set(free_vars(body))
    weights = [var for var in weights if var in read]
    mod = infer_types(IRModule.from_expr(Function([*inputs, *weights], body)))
    return mod, {var.name_hint: params[var.name_hint] for var in weights}


class _Script:
    """A script as a function of its inputs and its `weights`. After a call, `result` has the form of what it gives."""

    def __init__(self, script: Any, replay: Replay) -> None:
        self._replay, self._itself = replay, [script._c] if isinstance(script, torch.jit.ScriptModule) else []
        if self._itself and not script._c._has_method("forward"):
            raise TVMTypeError("from_pytorch needs a module with one method `forward`: trace a call of this one")
        function = script._c._get_method("forward") if self._itself else script
        self._graph = function.inlined_graph
        self._formals = list(zip(self._graph.inputs(), function.schema.arguments))[len(self._itself) :]
        self._attributes: Scope = {}
        self.weights: dict[str, Any] = {}
        self.result: Any = None
        if self._itself:
            self._read_attributes()

    def _read_attributes(self) -> None:
        paths, seen = {next(self._graph.inputs()).unique(): ""}, set()
        self._attributes = dict(zip(paths, self._itself))
        for node in self._graph.findAllNodes("prim::GetAttr"):
            owner, number, name = node.input().unique(), node.output().unique(), node.s("name")
            if owner not in paths:
                raise UnsupportedOperators({"An attribute of an object that is no module": [name]})
            self._attributes[number] = value = self._attributes[owner].getattr(name)
            paths[number] = f"{paths[owner]}.{name}".removeprefix(".")
            for position, leaf in enumerate(tree_leaves(value)):
                if torch.is_tensor(leaf) and id(leaf) not in seen:
                    seen.add(id(leaf))
                    self.weights[paths[number] if leaf is value else f"{paths[number]}.{position}"] = leaf

    def declare_inputs(self, infos: Any, default_dtype: str) -> list[Var]:
        if not isinstance(infos, list | tuple) or not all(_is_pair(row) and isinstance(row[0], str) for row in infos):
            raise TVMTypeError(f"input_infos must be a list of (name, shape) or (name, (shape, dtype)), got {infos!r}")
        if len(infos) > len(self._formals) or not all(f.has_default_value() for _, f in self._formals[len(infos) :]):
            names = abridged([formal.name for _, formal in self._formals])
            raise TVMValueError(f"input_infos has {len(infos)} inputs, but the module takes ({names})")
        if len(dict(infos)) < len(infos):
            raise TVMValueError(f"input_infos must name each input once, got {[name for name, _ in infos]}")
        pairs = zip(infos, self._formals)
        return [Var(name, _type(name, info, variable.type(), default_dtype)) for (name, info), (variable, _) in pairs]

    def call(self, inputs: list[Any], weights: list[Any]) -> list[Any]:
        stand_ins = dict(zip(map(id, self.weights.values()), weights))
        scope = tree_map_only(torch.Tensor, lambda weight: stand_ins[id(weight)], self._attributes)
        # The script may write to its inputs, which the caller of a graph never sees.
        pairs = zip(tree_map(torch.clone, inputs), self._formals)
        arguments = [value.item() if formal.type.kind() in _NUMBERS else value for value, (_, formal) in pairs]
        defaults = [formal.default_value for _, formal in self._formals[len(inputs) :]]
        (self.result,) = self._replay.run(self._graph, scope, [*self._itself, *arguments, *defaults])
        return [leaf for leaf in tree_leaves(self.result) if leaf is not None]


def _is_pair(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _type(name: str, info: Any, formal: Any, default_dtype: str) -> Type:
    """Return the type of an input. What `info` does not say of its dtype, a trace may."""
    if isinstance(formal, torch.OptionalType):
        formal = formal.getElementType()
    if isinstance(formal, torch.TupleType | torch.ListType) and isinstance(info, list | tuple):
        parts = formal.containedTypes() * (len(info) if isinstance(formal, torch.ListType) else 1)
        if len(parts) != len(info):
            raise TVMValueError(f"the input {name!r} is {formal}, but input_infos gives {info!r}")
        return TupleType([_type(name, *pair, default_dtype) for pair in zip(info, parts)])
    traced = formal.dtype() if isinstance(formal, torch.TensorType) else None
    element = dtype_name(traced) if traced else _NUMBERS.get(formal.kind(), default_dtype)
    sizes, element = info if _is_pair(info) and isinstance(info[1], str) else (info, element)
    if not isinstance(sizes, Iterable) or not all(isinstance(n, Integral | IntImm) and int(n) >= 0 for n in sizes):
        advice = "For open sizes, give tvmlite.compile the result of torch.export"
        raise TVMValueError(f"the input {name!r} needs a shape of fixed sizes, got {sizes!r}. {advice}")
    return TensorType(list(map(int, sizes)), element)


def _unpacked(value: Expr) -> Any:
    return list(map(_unpacked, fields_of(value))) if isinstance(type_of(value), TupleType) else value


def _packed(form: Any, results: Iterator[Expr]) -> Expr:
    """Return the next `results` in tuples, where `form` has containers."""
    parts = list(form.values()) if isinstance(form, dict) else form
    if isinstance(parts, list | tuple):
        return Tuple([_packed(part, results) for part in parts if part is not None])
    return Tuple([]) if form is None else next(results)


def _exported(function: Callable[..., Any], values: tuple[object, ...]) -> Any:
    """Return the program of a function, for tensors with the types of `values`."""
    module = torch.nn.Module()
    module.forward = function
    try:
        samples = tree_map(lambda x: torch.empty(shape(x), dtype=getattr(torch, dtype(x))), values)
        with torch.no_grad():
            return decomposed(torch.export.export(module, samples, strict=False))
    except TVMError:
        raise
    except Exception as error:
        raise TVMValueError(f"torch cannot trace the module on these inputs: {error}") from error
