"""TVM 0.6's forms of `lower`, `build`, options and devices."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import tvmlite
from tvmlite import te, tir, transform

# Scripts test this to choose between spellings.
__version__ = "0.10.0"

float32, int8, int32, handle = "float32", "int8", "int32", "handle"
Array, Map = list, dict
cuda, opencl, rocm, vulkan, metal = (
    partial(tvmlite.device, kind) for kind in ("cuda", "opencl", "rocm", "vulkan", "metal")
)


class IRModule(tvmlite.IRModule):
    """What `lower` gives with `simple_mode`: a module, as in 0.10, that also passes for its body, as in 0.6."""

    @property
    def _statement(self) -> Any:
        return next(iter(self.functions.values())).body

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # isinstance tries this after the real class.
        return type(self._statement)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._statement, name)

    def __getitem__(self, key: Any) -> Any:
        return self._statement[key] if isinstance(key, int) else super().__getitem__(key)

    def __reduce__(self) -> tuple[object, ...]:
        return tvmlite.IRModule, (self.functions,)


def as_statement(value: Any) -> Any:
    return value._statement if type(value) is IRModule else value


def lower(
    inp: Any, args: Any = None, name: str = "main", binds: Any = None, simple_mode: bool = False
) -> tvmlite.IRModule:
    module = tvmlite.lower(inp, args, name, binds, simple_mode)
    return IRModule(module.functions) if simple_mode else module


def build(
    inputs: Any, args: Any = None, target: Any = None, target_host: Any = None, *rest: Any, **options: Any
) -> Any:
    # 0.10 put `runtime` before `name`.
    if rest and isinstance(rest[0], str):
        rest = (None, *rest)
    return tvmlite.build(inputs, args, target, target_host, *rest, **options)


class _BuildConfig(transform.PassContext):
    buffer_params: dict[str, int]


def _statement_pass(function: Callable[[tir.Stmt], tir.Stmt]) -> transform.Pass:
    return tir.transform.prim_func_pass(lambda func, mod, ctx: func.with_body(function(func.body)), opt_level=0)


def build_config(
    add_lower_pass: Iterable[tuple[int, Callable[[tir.Stmt], tir.Stmt]]] = (),
    offset_factor: int = 0,
    data_alignment: int = -1,
    **tuning: object,
) -> transform.PassContext:
    """Return a context whose passes map statements to statements. Options that only tune TVM's passes are ignored."""
    passes = [(phase, _statement_pass(function)) for phase, function in add_lower_pass or ()]
    context = _BuildConfig(config={"tir.add_lower_pass": passes})
    context.buffer_params = {"offset_factor": offset_factor, "data_alignment": data_alignment}
    return context


def relay_build_config(
    opt_level: int = 2,
    fallback_device: object = None,
    required_pass: Iterable[str] | None = None,
    disabled_pass: Iterable[str] | None = None,
) -> transform.PassContext:
    return transform.PassContext(opt_level, required_pass, disabled_pass)


def decl_tensor_intrin(*args: Any, **options: Any) -> te.TensorIntrin:
    """Declare an intrinsic whose default buffers follow the current `build_config`."""
    context = transform.PassContext.current()
    if isinstance(context, _BuildConfig):
        options.setdefault("default_buffer_params", context.buffer_params)
    return te.decl_tensor_intrin(*args, **options)
