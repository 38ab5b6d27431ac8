"""Arrays in .npy and .npz files, and arrays made up for timing."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._deploy.vm.interface import TensorInfo
from tvmlite._frontends.common.imported import DeclaredShape, Shapes, apply_shapes
from tvmlite._runtime.disk import write_atomically


def read_arrays(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    """Return the array of a .npy file, or those of a .npz file by name."""
    try:
        with path.open("rb") as stream:
            head = stream.read(24)
            if not head.startswith((b"\x93NUMPY", b"PK")):
                found = "a Git LFS pointer" if head.startswith(b"version https://git-lfs") else "another format"
                found = found if head else "an empty file"
                raise ValueError(f"expected what numpy.save or numpy.savez writes, got {found}")
            stream.seek(0)
            loaded = np.load(stream, allow_pickle=False)
            return _native(loaded) if isinstance(loaded, np.ndarray) else {key: _native(loaded[key]) for key in loaded}
    except (SyntaxError, TokenError):
        raise TVMValueError(f"cannot read arrays from {path}: the header of an array is damaged") from None
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise TVMValueError(f"cannot read arrays from {path}: {getattr(error, 'strerror', None) or error}") from None


def _native(array: object) -> np.ndarray:
    if not isinstance(array, np.ndarray):
        raise ValueError("the archive holds something other than arrays")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def gather_inputs(words: Sequence[str], names: Sequence[str]) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """Return the arrays that the command line gives by position, and by name, for a model whose inputs are `names`."""
    by_position: list[np.ndarray] = []
    by_name: dict[str, np.ndarray] = {}
    for word in words:
        name, _, file = ("", "", word) if Path(word).exists() else word.partition("=")
        found = read_arrays(Path(file or word))
        arrays = found if isinstance(found, dict) else {"arr_0": found}
        if name and file:
            if name not in arrays and len(arrays) != 1:
                raise TVMValueError(f"{file} must hold one array, or one named {name!r}; it holds {list(arrays)}")
            arrays = {name: arrays.get(name, next(iter(arrays.values())))}
        for key, array in arrays.items():
            # These are the names that numpy.savez gives to arrays passed by position.
            if key.startswith("arr_") and key not in names:
                by_position.append(array)
            elif by_name.setdefault(key, array) is not array:
                raise TVMValueError(f"the input {key!r} is given twice")
    return by_position, by_name


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write one array as .npy, or any number as .npz, as the suffix of `path` says."""
    content = io.BytesIO()
    if path.suffix == ".npy":
        (only,) = arrays.values()
        np.save(content, only)
    else:
        # numpy.savez takes names as keywords, and so cannot write an array named "file".
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)
    write_atomically(path, content.getbuffer())


def made_up_inputs(inputs: Sequence[TensorInfo], shapes: Shapes | None) -> dict[str, np.ndarray]:
    """Return random floats, and zeros where integers may be indices. A size that `shapes` leaves open is 1."""
    declared: dict[str, DeclaredShape] = {
        info.name: tuple(None if size == "?" else size for size in info.shape) for info in inputs
    }
    generator, arrays = np.random.default_rng(0), {}
    for info, shape in zip(inputs, apply_shapes(declared, shapes).values()):
        sizes = [size if isinstance(size, int) else 1 for size in shape]
        try:
            values = generator.standard_normal(sizes) if info.dtype.startswith("float") else np.zeros(sizes)
        except ValueError:
            raise TVMValueError(f"the input {info.name!r} of shape {tuple(sizes)} is too large to make up") from None
        arrays[info.name] = np.asarray(values, info.dtype)
    return arrays
