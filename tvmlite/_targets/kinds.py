"""The kinds of target. Each has a row here, and a back end in the folder of `_codegen` that has its name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tvmlite._runtime.device import kind_of


@dataclass(frozen=True)
class TargetKind:
    """What the layers below a back end must know of it. Code that `is_portable` counts on nothing of any CPU."""

    name: str
    is_portable: bool = field(default=False, repr=False)
    needs_c_compiler: bool = field(default=False, repr=False)
    # A user's accelerator has no back end, and may have options of its own. These are their defaults.
    is_accelerator: bool = field(default=False, repr=False)
    options: Mapping[str, object] = field(default_factory=dict, repr=False, compare=False)
    keys: tuple[str, ...] = field(default=("cpu",), repr=False)

    def __str__(self) -> str:
        return self.name


KINDS = {
    "llvm": TargetKind("llvm"),
    "c": TargetKind("c", is_portable=True, needs_c_compiler=True),
}
# These have no back end. A script can name one, and lower a schedule for it.
GPU_KINDS = {
    name: TargetKind(name, keys=(family, "gpu"), options={"max_num_threads": threads, "thread_warp_size": warp})
    for name, family, threads, warp in [
        ("cuda", "cuda", 1024, 32),
        ("nvptx", "cuda", 1024, 32),
        ("rocm", "rocm", 256, 64),
        *((name, name, 256, 1) for name in ("opencl", "metal", "vulkan", "webgpu")),
    ]
}


def enabled(target: object) -> bool:
    """Tell whether tvmlite can build and run kernels for a target or a kind of device."""
    name = kind_of(target)
    if name in KINDS and KINDS[name].needs_c_compiler:
        from tvmlite._runtime.toolchain import find_compiler

        return find_compiler() is not None
    return name in KINDS or name == "cpu"
