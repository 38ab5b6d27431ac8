"""Calls the library of a model as a C program does."""

import ctypes
import re

import numpy as np


class Library:
    """`path` and `name` are those of the export."""

    def __init__(self, path, name="net"):
        header, library = path.with_name(f"{name}.h").read_text(), ctypes.CDLL(str(path))
        macros = {key: int(value) for key, value in re.findall(rf"#define {name.upper()}_(\w+) (\d+)", header)}

        class Tensor(ctypes.Structure):
            _fields_ = [("data", ctypes.c_void_p), ("shape", ctypes.c_int64 * macros["MAX_RANK"])]

        self.Inputs, self.Outputs = Tensor * macros["INPUT_COUNT"], Tensor * macros["OUTPUT_COUNT"]
        self.run, self.free, self.error, self.set_num_threads = (
            library[f"{name}_{function}"] for function in ("run", "free", "error", "set_num_threads")
        )
        self.free.argtypes, self.error.restype = [ctypes.c_void_p], ctypes.c_char_p

    def inputs(self, *arrays):
        """The arrays must outlive the result."""
        return self.Inputs(*((array.ctypes.data, array.shape) for array in arrays))

    def __call__(self, *arrays, like):
        """Return copies of the outputs, which have the dtypes and the ranks of `like`."""
        outputs, results = self.Outputs(), []
        assert self.run(self.inputs(*arrays), outputs) == 0, self.error()
        assert len({output.data for output in outputs} - {array.ctypes.data for array in arrays}) == len(like)
        for output, sample in zip(outputs, like):
            results.append(np.empty(output.shape[: sample.ndim], sample.dtype))
            ctypes.memmove(results[-1].ctypes.data, output.data, results[-1].nbytes)
            self.free(output.data)
        return tuple(results)

    def failure(self, inputs):
        """Return the status and the message of a call that fails."""
        outputs = self.Outputs(*[(1,)] * self.Outputs._length_)
        status = self.run(inputs, outputs)
        assert [output.data for output in outputs] == [None] * len(outputs)
        return status, self.error().decode()
