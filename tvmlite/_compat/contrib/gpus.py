"""What scripts ask of `contrib.nvcc`, `cudnn` and `nnpack` before they decide to do without."""

from tvmlite._core.errors import TVMValueError


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    """Return the two numbers of a version such as "7.5"."""
    major, _, minor = str(compute_version).partition(".")
    if not (major.isdecimal() and minor.isdecimal()):
        raise TVMValueError(f'expected a compute version such as "7.5", got {compute_version!r}')
    return int(major), int(minor)


def have_fp16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (5, 3)


def have_int8(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (6, 1)


def have_bf16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (8, 0)


def have_tensorcore(compute_version: str | None = None, target: object = None) -> bool:
    return compute_version is not None and parse_compute_version(compute_version) >= (7, 0)


def exists() -> bool:
    """tvmlite links no vendor's library of kernels."""
    return False
