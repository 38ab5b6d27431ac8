"""Compile or export a model, from any source."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._deploy.vm.compile import compile_module
from tvmlite._deploy.vm.model import Model
from tvmlite._frontends.common.imported import Shapes
from tvmlite._frontends.source import import_source, require_onnx
from tvmlite._runtime.ndarray import NDArray

if TYPE_CHECKING:
    from tvmlite._deploy.firmware.export import ExportReport
    from tvmlite._deploy.firmware.offload import Accelerator


@insulated
def compile(
    source: Any,
    params: Mapping[str, Any] | None = None,
    *,
    shapes: Shapes | None = None,
    target: Any = None,
    entry: str | None = None,
) -> Model:
    """Compile a model into a function that takes arrays by position or name, and returns an array or a tuple.

    `source` is the path of an ONNX, TFLite or StableHLO file, an `onnx.ModelProto` or an `IRModule`. `params` binds
    inputs, by name, to constant arrays. `shapes` gives shapes for inputs, by name: each size is a number, the name of
    a size that is decided at the call, or None for what the model says. `entry` picks one of several functions.
    """
    imported = import_source(source, params, shapes=shapes, entry=entry)
    return compile_module(imported.module, None, target, output_names=imported.output_names)


@insulated
def export(
    source: Any,
    folder: str | os.PathLike[str],
    name: str = "net",
    accelerators: Sequence["Accelerator"] = (),
    *,
    params: Mapping[str, Any] | None = None,
    shapes: Shapes | None = None,
    entry: str | None = None,
    sample_inputs: Any = None,
) -> "ExportReport":
    """Write a model of fixed shapes as `name`.c and `name`.h in `folder`, and return a report of its needs.

    `source`, `params`, `shapes` and `entry` are as in `tvmlite.compile`. `accelerators` take over the operators that
    they match. With `sample_inputs` a main.c is written too, which checks the model's results on them.
    """
    from tvmlite._deploy.firmware.export import export_module

    imported = import_source(source, params, shapes=shapes, entry=entry)
    return export_module(
        imported.module, folder, name, accelerators, output_names=imported.output_names, sample_inputs=sample_inputs
    )


@insulated
def from_onnx(
    model: Any,
    shape: Shapes | None = None,
    dtype: Any = "float32",
    opset: int | None = None,
    freeze_params: bool = True,
) -> tuple[IRModule, dict[str, NDArray]]:
    """Return the module and the parameters of an `onnx.ModelProto`.

    `shape`, and `dtype` if it is a dict, override what the model says of its inputs; `opset` overrides its opset.
    With `freeze_params` the weights are constants of the module. Otherwise they are variables, and are returned;
    short int64 vectors stay constants even then, since they decide shapes.
    """
    require_onnx()
    from tvmlite._frontends.onnx.entry import import_with_params

    return import_with_params(model, shape, dtype if isinstance(dtype, Mapping) else {}, opset, freeze_params)
