"""A compiled graph as TVM's scripts hold it: something to instantiate, to export and to load."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._deploy.executors.functions import NamedFunctions
from tvmlite._deploy.executors.graph_module import GraphInstance, GraphModule
from tvmlite._deploy.executors.weights import BuiltInWeight
from tvmlite._deploy.vm.executable import Executable, model_chunks, read_model
from tvmlite._deploy.vm.interface import leaves
from tvmlite._runtime.device import Device, check_device
from tvmlite._runtime.disk import AnyPath
from tvmlite._runtime.exporting.tar_files import wants_tar, write_tar
from tvmlite._runtime.module import Module
from tvmlite._runtime.ndarray import NDArray

_GRAPH_JSON_VERSION = 1


class GraphFactory(NamedFunctions):
    """What `relay.build` returns. `lib["default"](device)` gives what a `GraphModule` takes.

    As in TVM 0.6, it also unpacks to `graph, lib, params`. The parameters are inside `lib`, so the last is empty.
    """

    def __init__(self, executable: Executable, entry: str) -> None:
        self.executable, self._entry = executable, entry
        self.libmod_name: str = executable.notes.get("name", "default")
        stored = executable.notes.get("weights", {})
        self._weights = {name: fields and BuiltInWeight(*fields) for name, fields in stored.items()}

    def get_graph_json(self) -> str:
        """Return the graph in the outline of TVM's JSON: a node for each input, and one for all that is computed."""
        _, interface = self.executable.exported[self._entry]
        inputs, outputs = leaves(interface.params), leaves(interface.result)
        count, tensors = len(inputs), inputs + outputs
        attrs = {"func_name": self._entry, "num_inputs": str(count), "num_outputs": str(len(outputs))}
        call = {"op": "tvm_op", "name": self._entry, "attrs": attrs, "inputs": [[i, 0, 0] for i in range(count)]}
        shapes = [[size if isinstance(size, int) else -1 for size in info.shape] for info in tensors]
        graph = {
            "tvmlite_version": _GRAPH_JSON_VERSION,
            "nodes": [*({"op": "null", "name": info.name, "inputs": []} for info in inputs), call],
            "arg_nodes": list(range(count)),
            "heads": [[count, index, 0] for index in range(len(outputs))],
            "node_row_ptr": [*range(count + 1), len(tensors)],
            "attrs": {"dltype": ["list_str", [info.dtype for info in tensors]], "shape": ["list_shape", shapes]},
        }
        return json.dumps(graph)

    def get_lib(self) -> "GraphFactory":
        """Return the compiled code."""
        return self

    def get_params(self) -> dict[str, NDArray]:
        """Return the parameters that are left to set: none."""
        return {}

    graph_json, params = property(get_graph_json), property(get_params)
    lib = module = property(get_lib)

    @property
    def imported_modules(self) -> list[Module]:
        """Always empty. TVM keeps the code for a GPU here."""
        return []

    def get_source(self, fmt: str = "") -> str:
        """Return the source of each kernel in turn, as `Module.get_source` does."""
        return "\n".join(Module(program).get_source(fmt) for program in self.executable.programs)

    def export_library(
        self,
        file_name: AnyPath,
        fcompile: Callable[..., object] | None = None,
        addons: Sequence[AnyPath] | None = None,
        **kwargs: object,
    ) -> None:
        """Write code, graph and weights to a shared library or a ".tar", with the options of a module's export."""
        from tvmlite._deploy.vm.library.export import export_without_header

        if not wants_tar(file_name, fcompile):
            export_without_header(self.executable, self._entry, file_name, fcompile, addons or (), kwargs)
        elif addons:
            raise TVMValueError("export_library: nothing is linked into a graph's tar file, so it takes no addons")
        else:
            write_tar(file_name, {"model.tvmlite": model_chunks(self.executable, self._entry)})

    def instantiate(self, *devices: Device) -> GraphInstance:
        for device in devices:
            check_device(device)
        return GraphInstance(self.executable, self._entry, self._weights)

    def _functions(self) -> Mapping[str, Callable[..., Any]]:
        return {
            "get_graph_json": self.get_graph_json,
            "get_graph_params": self.get_params,
            "debug_create": lambda name, *devices: self[name](*devices),
            self.libmod_name: self.instantiate,
        }

    def __iter__(self) -> Iterator[Any]:
        return iter((self.get_graph_json(), self.get_lib(), self.get_params()))


def load_graph(path: AnyPath) -> GraphFactory:
    return GraphFactory(*read_model(path))


def instance_of(graph_json_str: str, libmod: GraphFactory, device: Any) -> GraphInstance:
    """The library holds its graph, so the text only has to agree with it."""
    if not isinstance(libmod, GraphFactory):
        raise TVMTypeError(f"expected the library of a relay.build, got {type(libmod).__name__}")
    try:
        graph = json.loads(graph_json_str)
    except (TypeError, ValueError, RecursionError) as error:
        raise TVMValueError(f"expected the JSON text of a graph: {error}") from None
    if graph != json.loads(libmod.get_graph_json()):
        raise TVMValueError("the JSON is not the graph of this library: it was edited, or is from another build or TVM")
    return libmod.instantiate(*(device if isinstance(device, list | tuple) else [device]))


def create(graph_json_str: str, libmod: GraphFactory, device: object = None, *, ctx: object = None) -> GraphModule:
    """Return the `GraphModule` for the first two results of `relay.build`. `ctx` is the old name of `device`."""
    return GraphModule(instance_of(graph_json_str, libmod, ctx or device))
