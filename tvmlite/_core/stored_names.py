"""The names by which pickles know classes, fields and operators, and where each of them is today.

A stored name never changes, and never comes to mean something else. To move or rename a thing, change its right side
here. The order of a node's children, and the layout of its payload, are stored too.
"""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import NamedTuple, cast

from tvmlite._core.errors import TVMValueError

# The attributes of an object, as `object.__getstate__` gives them: the second dictionary holds slots.
State = dict[str, object] | tuple[dict[str, object] | None, dict[str, object]] | None


class StoredClass(NamedTuple):
    """`fields` maps the stored name of each attribute that the class adds to its base's, to the name it has today."""

    module: str
    name: str
    fields: Mapping[str, str]


def _class(path: str, fields: str = "", **renamed: str) -> StoredClass:
    module, _, name = f"tvmlite.{path}".rpartition(".")
    return StoredClass(module, name, {field: field for field in fields.split()} | renamed)


def _public(fields: str) -> dict[str, str]:
    """Return fields whose stored names begin with an underscore."""
    return {f"_{field}": field for field in fields.split()}


def _classes(prefix: str, module: str, names: str) -> dict[str, StoredClass]:
    return {f"{prefix}.{name}": _class(f"{module}.{name}") for name in names.split()}


CLASSES = {
    **_classes("tir", "_core.ir.expr", "IntImm FloatImm StringImm Var SizeVar Add Sub Mul Div Mod FloorDiv FloorMod"),
    **_classes("tir", "_core.ir.expr", "Min Max EQ NE LT LE GT GE And Or Not Cast Select Ramp Broadcast Shuffle Let"),
    **_classes("tir", "_core.ir.expr", "Call ProducerLoad BufferLoad Reduce"),
    **_classes("tir", "_core.ir.stmt", "BufferStore LetStmt For ForKind While IfThenElse Evaluate SeqStmt AssertStmt"),
    **_classes("tir", "_core.ir.stmt", "AttrStmt Allocate"),
    **_classes("tir", "_core.ir.iteration", "Range IterVar CommReducer"),
    "tir.Buffer": _class("_core.ir.buffer.Buffer"),
    "tir.PrimFunc": _class("_core.ir.function.PrimFunc"),
    "tir.GlobalVar": _class("_core.ir.ir_module.GlobalVar"),
    "tir.IRModule": _class("_core.ir.ir_module.IRModule", "attrs _entries"),
    "tir.PassInfo": _class("_core.transform.passes.PassInfo", "opt_level name required"),
    "tir.PassContext": _class(
        "_core.transform.passes.PassContext", "opt_level required_pass disabled_pass instruments config _lower_passes"
    ),
    **_classes("arith", "_core.arith.analyzer", "ConstIntBound ModularSet"),
    "runtime.BenchmarkResult": _class("_runtime.measuring.timing.BenchmarkResult", "results mean median min max std"),
    "te.Tensor": _class("_te.tensor.Tensor", "op value_index dtype"),
    "te.TensorSlice": _class("_te.tensor.TensorSlice", "tensor indices"),
    "te.Operation": _class("_te.tensor.Operation", "name tag attrs _outputs", **_public("shapes dtypes requirements")),
    "te.PlaceholderOp": _class("_te.operations.PlaceholderOp"),
    "te.ComputeOp": _class("_te.operations.ComputeOp", "_axis _body _inputs", **_public("predicate substitutions")),
    "te.TensorComputeOp": _class("_te.operations.TensorComputeOp", "intrin _intrinsic_axes _scalars"),
    "te.ScanOp": _class("_te.operations.ScanOp", "scan_axis init update state_placeholder inputs"),
    "te.ExternOp": _class("_te.operations.ExternOp", "inputs body input_placeholders output_placeholders"),
    "te.HybridOp": _class("_te.operations.HybridOp", "axis"),
    "te.TensorIntrin": _class(
        "_te.tensor_intrinsics.TensorIntrin", "name op inputs buffers scalar_params body reduce_init reduce_update"
    ),
    "te.Layout": _class("_te.layout.Layout"),
    "te.CallSite": _class("_te.call_sites.CallSite"),
    "te.Split": _class("_te.relations.Split", "parent outer inner factor nparts"),
    "te.Fuse": _class("_te.relations.Fuse", "outer inner fused"),
    "te.Merge": _class("_te.relations.Merge"),
    "te.Singleton": _class("_te.relations.Singleton", "iter"),
    "te.Replacement": _class("_te.relations.Replacement", "leaves relations op origins"),
    "te.IterVarAttr": _class(
        "_te.stage.IterVarAttr",
        "iter_type tensor_intrin pragma_keys pragma_values prefetch_data prefetch_offset dim_align_factor "
        "dim_align_offset bind_thread",
        **_public("site streams"),
    ),
    "te.Stage": _class(
        "_te.stage.Stage",
        "op origin_op scope is_output group attach_stage attach_ivar all_iter_vars relations iter_var_attrs "
        "_leaves _replacements store_predicate predicated_at launched_threads num_child_stages",
        **_public("is_inlined is_added placed_at reordered_at defined_by layouts versions imports"),
    ),
    "runtime.KernelGain": _class("_runtime.measuring.tuning_report.KernelGain"),
    "runtime.TuningReport": _class("_runtime.measuring.tuning_report.TuningReport", "kernels seconds history"),
    "te.Schedule": _class(
        "_te.schedule.Schedule", "outputs stage_map stages groups tuning", _alternative="alternative"
    ),
    **_classes("relay", "_graph.ir.types", "TensorType TupleType FuncType"),
    **_classes("relay", "_graph.ir.attributes", "Attrs SourcedSize ScalarFunction _Array"),
    **_classes("relay", "_graph.ir.nodes", "Var Constant Call Tuple TupleGetItem If Let Function"),
    "relay.Op": _class("_graph.ir.nodes.Op", "_unlisted"),
    "relay.UserOp": _class("_graph.relay.user_operators.UserOp"),
    "relay.TupleWrapper": _class("_graph.ir.nodes.TupleWrapper", "tuple_value size"),
    "relay.TensorInfo": _class("_deploy.vm.interface.TensorInfo", "name shape dtype"),
    "relay.KernelTime": _class("_deploy.vm.model.KernelTime"),
    "relay.Profile": _class("_deploy.vm.model.Profile", "kernels seconds nodes"),
    "relay.ADT": _class("_deploy.executors.virtual_machine.ADT", "tag _fields"),
    "relay.Accelerator": _class("_deploy.firmware.offload.Accelerator", "name source _rules"),
    "relay.Offload": _class("_deploy.firmware.offload.Offload"),
    "relay.ExportReport": _class(
        "_deploy.firmware.export.ExportReport", "files workspace_bytes constant_bytes offloaded"
    ),
    **_classes("relay", "_frontends.common.imported", "UnsupportedOperators AmbiguousEntry"),
}

# Format 1 left these classes to pickle, which named each by the module where it was then.
MODULES_OF_FORMAT_1 = {
    "tvmlite._core.analyzer": ("arith.ConstIntBound", "arith.ModularSet"),
    "tvmlite._core.passes": ("tir.PassInfo", "tir.PassContext"),
    "tvmlite._runtime.timing": ("runtime.BenchmarkResult",),
    "tvmlite._te.tensor": ("te.TensorSlice",),
    "tvmlite._graph.nodes": ("relay.TupleWrapper",),
    "tvmlite._deploy.interface": ("relay.TensorInfo",),
    "tvmlite._deploy.model": ("relay.KernelTime", "relay.Profile"),
    "tvmlite._deploy.virtual_machine": ("relay.ADT",),
    "tvmlite._deploy.offload": ("relay.Accelerator", "relay.Offload"),
    "tvmlite._deploy.aot": ("relay.ExportReport",),
    "tvmlite._frontends.imported": ("relay.UnsupportedOperators", "relay.AmbiguousEntry"),
}
# It named a function or a class itself by its module too. These had the ones that programs keep, such as an activation.
PUBLIC_MODULES_OF_FORMAT_1 = {
    "tvmlite._core": ("expr intrinsics operators stmt", "tir"),
    "tvmlite._graph": ("nn_operators nodes operators types", "relay relay.nn"),
    "tvmlite._ops": (
        "create cumulative elementwise indexing nn padding products reduce reshape search sort topi_signatures topk "
        "transform",
        "topi topi.nn topi.image",
    ),
}


class StoredOperator(NamedTuple):
    """The operator that stands for a stored one, the attributes that it has other names for, and those that it adds."""

    name: str
    renamed: Mapping[str, str] = {}
    added: Mapping[str, str] = {}


# An operator is stored under the name that it is registered by. These have had another name since.
OPERATORS = {
    "hlo.bitcast": StoredOperator("elementwise.bitcast"),
    "hlo.dot": StoredOperator("products.contract"),
    "hlo.fold": StoredOperator("fold.axes"),
    "hlo.fold_window": StoredOperator("fold.windows"),
    "hlo.iota": StoredOperator("create.iota"),
    "hlo.map": StoredOperator("elementwise.map"),
    "hlo.pad": StoredOperator("padding.interior"),
    "hlo.reduce": StoredOperator("reduce.axes"),
    "hlo.reduce_window": StoredOperator("reduce.windows"),
    "hlo.scan": StoredOperator("reduce.running"),
    "hlo.skip_gaps": StoredOperator("windows.skip_gaps"),
    "hlo.slice": StoredOperator("slicing.exact"),
    "hlo.sort": StoredOperator("sorting.by_comparator"),
    "onnx.as_sizes": StoredOperator("sizes.from_values"),
    "onnx.col2im": StoredOperator("windows.col2im"),
    "onnx.dft": StoredOperator("fourier.dft"),
    "onnx.drop_sizes": StoredOperator("sizes.drop"),
    "onnx.expand": StoredOperator("broadcast.expand"),
    "onnx.grid_sample": StoredOperator("sampling.grid"),
    "onnx.insert_ones": StoredOperator("sizes.insert_ones"),
    "onnx.log_sum_exp": StoredOperator("reduce.log_sum_exp"),
    "onnx.max_pool_indices": StoredOperator("windows.max_indices"),
    "onnx.roi_align": StoredOperator("boxes.roi_align"),
    "onnx.split": StoredOperator("split_by_lengths"),
    "onnx.spread": StoredOperator("sizes.spread"),
    "onnx.squeeze_all": StoredOperator("reshape.squeeze_all"),
    "onnx.suppress_boxes": StoredOperator("boxes.suppress"),
    "onnx.top_k": StoredOperator("sorting.top_k"),
    "onnx.within": StoredOperator("indexing.within"),
    "top_k_by": StoredOperator("sorting.by_comparator"),
    "hlo.assert_sizes": StoredOperator("check_shape", added={"subject": "the input"}),
    "onnx.max": StoredOperator("reduce.axes", {"axis": "axes"}, added={"reducer": "maximum"}),
    "onnx.min": StoredOperator("reduce.axes", {"axis": "axes"}, added={"reducer": "minimum"}),
}

_STORED_NAMES = {(entry.module, entry.name): name for name, entry in CLASSES.items()}


def stored_name(cls: type) -> str | None:
    """Return what stands for a class in a pickle, or None if it stands for itself, as a user's own class does."""
    return _STORED_NAMES.get((cls.__module__, cls.__name__))


@cache
def find_class(name: str) -> type:
    """Undo `stored_name`."""
    if name not in CLASSES:
        raise TVMValueError(f"the pickle holds a {name}, which this version of tvmlite does not have")
    return getattr(import_module(CLASSES[name].module), CLASSES[name].name)


def fields_of(cls: type) -> dict[str, str]:
    """Return the stored name of each attribute of a class, its bases' too, and the name that it has today."""
    names = filter(None, map(stored_name, cls.__mro__))
    return {stored: today for name in names for stored, today in CLASSES[name].fields.items()}


def _merged(state: State) -> dict[str, object]:
    parts = state if isinstance(state, tuple) else (state,)
    return {name: value for part in parts if part for name, value in part.items()}


def stored_state(item: object) -> dict[str, object]:
    """Return the attributes of an object under their stored names."""
    names = {today: stored for stored, today in fields_of(type(item)).items()}
    state = _merged(cast(State, object.__getstate__(item)))
    return {names.get(name, name): value for name, value in state.items()}


def restore_state(item: object, state: State) -> None:
    """Undo `stored_state`."""
    names = fields_of(type(item))
    for name, value in _merged(state).items():
        object.__setattr__(item, names.get(name, name), value)
