"""Compile or export a model, from any source. The compiler is imported when it is needed, and so not for the cache."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from tvmlite._core.errors import TVMValueError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.run.thread_pool import num_threads
from tvmlite._core.transform.passes import PassContext
from tvmlite._deploy.store import Store
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.model import Model
from tvmlite._frontends.common.extras import import_extra
from tvmlite._runtime.disk import AnyPath
from tvmlite._runtime.ndarray import NDArray
from tvmlite._targets.target import TargetLike
from tvmlite._tuning.request import Request, tuning_request

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tvmlite._deploy.firmware.export import ExportReport
    from tvmlite._deploy.firmware.offload import Accelerator
    from tvmlite._frontends.common.imported import Params, Shapes


def compile(
    source: object,
    params: "Params | None" = None,
    *,
    shapes: "Shapes | None" = None,
    target: TargetLike | None = None,
    entry: str | None = None,
    outputs: Sequence[str] | None = None,
    tune: float | None = None,
    samples: Mapping[str, object] | None = None,
    executor: "Executor | None" = None,
) -> Model:
    """Compile a model into a function that takes arrays by position or name, and returns an array or a tuple.

    `source` is the path of an ONNX, TFLite or StableHLO file, its bytes, an `onnx.ModelProto` or an `IRModule`; or
    a `torch.export.ExportedProgram`, or the path of one that ends in .pt2.
    `params` binds inputs, by name, to constant arrays. `shapes` gives shapes for inputs, by name: each size is a
    number, the name of a size that is decided at the call, or None for what the model says. `entry` picks one of
    several functions. `outputs` names the tensors of an ONNX or TFLite model to return, in place of its own outputs.

    `tune` is the seconds to spend on timing other schedules, on inputs like the `samples`, which are arrays by name.
    An `executor` of `concurrent.futures` may share those trials among machines.

    If `TVMLITE_CACHE_DIR` names a folder, the result is kept there for later calls, also of other processes.
    """
    tuning = tuning_request(tune, samples, executor)
    return compile_source(source, params, shapes, target, entry, tuning, outputs=outputs)


@insulated
def compile_source(
    source: object,
    params: "Params | None",
    shapes: "Shapes | None",
    target: TargetLike | None,
    entry: str | None,
    tuning: Request | None = None,
    progress: Callable[[int, int], object] | None = None,
    outputs: Sequence[str] | None = None,
) -> Model:
    """Do what `compile` says. `progress` is told how many kernels are done, and how many there are."""

    def compile_anew(source: object) -> Executable:
        from tvmlite._deploy.vm.compile import Draft, compile_executable, without_garbage_collection
        from tvmlite._frontends.source import import_source
        from tvmlite._graph.ir.donation import donate
        from tvmlite._graph.ir.nodes import Constant

        with without_garbage_collection():
            module, output_names, state = import_source(source, params, shapes=shapes, entry=entry, outputs=outputs)
        if not isinstance(source, IRModule) and not PassContext.current().instruments:
            donate(module["main"], but={value for value in (params or {}).values() if isinstance(value, Constant)})
        if tuning is None:
            return compile_executable(module, None, target, ["main"], output_names, progress, state)
        from tvmlite._tuning.models import tune_model

        return tune_model(Draft(module, None, target, ["main"], output_names, state), tuning)

    # With no time to tune, a model takes what is known by now, so an earlier result is stale.
    if (store := Store.from_environment()) is None or (tuning and not tuning.seconds):
        return Model(compile_anew(source), "main")
    from tvmlite._frontends.cache import load_or_compile

    options = [params, shapes, entry, outputs, tuning and [tuning.seconds, tuning.samples, num_threads()]]
    return Model(load_or_compile(store, compile_anew, source, options, target), "main")


@insulated
def export(
    source: object,
    folder: AnyPath,
    name: str = "net",
    accelerators: Sequence["Accelerator"] = (),
    *,
    params: "Params | None" = None,
    shapes: "Shapes | None" = None,
    entry: str | None = None,
    sample_inputs: object = None,
) -> "ExportReport":
    """Write a model of fixed shapes as `name`.c and `name`.h in `folder`, and return a report of its needs.

    `source`, `params`, `shapes` and `entry` are as in `tvmlite.compile`. `accelerators` take over the operators that
    they match. With `sample_inputs` a main.c is written too, which checks the model's results on them.
    """
    from tvmlite._deploy.firmware.export import export_module
    from tvmlite._frontends.source import import_source

    module, output_names, state = import_source(source, params, shapes=shapes, entry=entry)
    if state:
        raise TVMValueError("firmware keeps no state, but the model has one: make it inputs and outputs")
    return export_module(module, folder, name, accelerators, output_names=output_names, sample_inputs=sample_inputs)


@insulated
def from_onnx(
    model: object,
    shape: "Shapes | None" = None,
    dtype: str | Mapping[str, str] = "float32",
    opset: int | None = None,
    freeze_params: bool = True,
) -> tuple[IRModule, dict[str, NDArray]]:
    """Return the module and the parameters of an `onnx.ModelProto`.

    `shape`, and `dtype` if it is a dict, override what the model says of its inputs; `opset` overrides its opset.
    With `freeze_params` the weights are constants of the module. Otherwise they are variables, and are returned;
    short int64 vectors stay constants even then, since they decide shapes.
    """
    import_extra("onnx", "ONNX")
    from tvmlite._frontends.onnx.entry import import_with_params

    return import_with_params(model, shape, dtype if isinstance(dtype, Mapping) else {}, opset, freeze_params)
