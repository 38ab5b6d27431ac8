"""Relay's way in. Unlike its neighbours, this file can be imported without torch."""

from collections.abc import Callable, Mapping, Sequence

from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._frontends.common.extras import import_extra
from tvmlite._runtime.ndarray import NDArray


@insulated
def from_pytorch(
    script_module: object,
    input_infos: Sequence[tuple[str, object]],
    custom_convert_map: Mapping[str, Callable[..., object]] | None = None,
    default_dtype: str = "float32",
) -> tuple[IRModule, dict[str, NDArray]]:
    """Return the module and the parameters of what `torch.jit.trace` or `torch.jit.script` gave.

    `input_infos` has `(name, shape)` or `(name, (shape, dtype))` for each input, in order. `default_dtype` serves where
    neither that nor a trace tells. `custom_convert_map` has functions for operators such as "aten::relu", which take a
    list of inputs and a list of their dtypes, and return an expression.
    """
    import_extra("torch", "PyTorch")
    from tvmlite._frontends.torch.traced import import_script

    return import_script(script_module, input_infos, custom_convert_map or {}, default_dtype)
