"""Takes the graphs that a user's converters build through torch's tracing, each as one opaque operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.torch.tensors import dtype_of
from tvmlite._frontends.torch.view import NodeView
from tvmlite._graph.ir.build import dtype, fields_of, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr, Var, unwrapped
from tvmlite._graph.ir.traverse import replace_nodes
from tvmlite._graph.ir.types import TensorType, TupleType

# It takes the inputs of a TorchScript node, with an Expr for each tensor, and their dtypes.
CustomConverter = Callable[[list[Any], list[str | None]], Any]

torch.library.define("tvmlite::splice", "(Tensor[] inputs, int number, int[] shape, ScalarType dtype) -> Tensor")


@torch.library.register_fake("tvmlite::splice")
def _empty_result(inputs: list[Any], number: int, sizes: list[int], element: Any) -> Any:
    return torch.empty([torch.library.get_ctx().new_dynamic_size() if n < 0 else n for n in sizes], dtype=element)


class Splices:
    """The graphs of one import."""

    def __init__(self, default_dtype: str) -> None:
        self._dtypes = {bool: "bool", int: "int64", float: default_dtype, list: "ListType", str: "str"}
        self._graphs: list[tuple[list[Var], Expr]] = []

    def call(self, convert: CustomConverter, *arguments: Any) -> Any:
        """Return fake tensors that stand for what `convert` builds."""
        if any(isinstance(leaf, torch.SymBool | torch.SymInt | torch.SymFloat) for leaf in tree_leaves(arguments)):
            raise TVMValueError("a converter of custom_convert_map cannot take a number that the data decides")
        tensors, params = [], []

        def variable(tensor: Any) -> Var:
            tensors.append(tensor)
            sizes = [size if isinstance(size, int) else -1 for size in tensor.shape]
            params.append(Var("input", TensorType(sizes, dtype_of(tensor))))
            return params[-1]

        def stand_in(result: Any) -> Any:
            result = unwrapped(result)
            if not isinstance(result, Expr):
                raise TVMTypeError(f"a converter of custom_convert_map must return expressions, got {result!r}")
            if isinstance(type_of(result), TupleType):
                return list(map(stand_in, fields_of(result)))
            self._graphs.append((params, result))
            sizes = [size if isinstance(size, int) else -1 for size in shape(result)]
            return torch.ops.tvmlite.splice(tensors, len(self._graphs) - 1, sizes, getattr(torch, dtype(result)))

        inputs = tree_map_only(torch.Tensor, variable, list(arguments))
        dtypes = [dtype(value) if isinstance(value, Expr) else self._dtypes.get(type(value)) for value in inputs]
        return tree_map(stand_in, convert(inputs, dtypes))

    def attach_to(self, module: GraphModule) -> None:
        """Tell the importer how to convert the stand-ins."""
        for part in module.modules():
            for node in part.graph.find_nodes(op="call_function", target=torch.ops.tvmlite.splice.default):
                node.meta["converter"] = self._convert

    def _convert(self, node: NodeView, inputs: list[Expr], number: int, *kind: object) -> Expr:
        params, result = self._graphs[number]
        return replace_nodes(result, dict(zip(params, inputs)))
