"""A DLPack producer whose every field a test can set, and which counts the calls of its deleter."""

import ctypes as c

import numpy as np

Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p), ("device_type", c.c_int32), ("device_id", c.c_int32), ("ndim", c.c_int32),
        ("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16),
        ("shape", c.c_void_p), ("strides", c.c_void_p), ("byte_offset", c.c_uint64),
    ]  # fmt: skip


class Legacy(c.Structure):
    _fields_ = [("tensor", Tensor), ("manager", c.c_void_p), ("deleter", Deleter)]


class Versioned(c.Structure):
    _fields_ = [
        ("major", c.c_uint32), ("minor", c.c_uint32), ("manager", c.c_void_p), ("deleter", Deleter),
        ("flags", c.c_uint64), ("tensor", Tensor),
    ]  # fmt: skip


new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))


class Producer:
    """Describes `memory` as float32 of `shape`, unless `fields` say otherwise. Without `major`, in a legacy capsule."""

    def __init__(self, memory, shape, strides=None, major=None, flags=0, **fields):
        self.deletions = 0
        self.memory, self.shape, self.strides = memory, np.array(shape, "int64"), np.array(strides or (), "int64")
        defaults = {"data": memory.ctypes.data, "device_type": 1, "ndim": len(shape), "code": 2, "bits": 32, "lanes": 1}
        tensor = Tensor(shape=self.shape.ctypes.data, strides=strides and self.strides.ctypes.data, **defaults | fields)
        self.deleter = Deleter(self.delete)
        if major is None:
            self.name, self.managed = b"dltensor", Legacy(tensor, None, self.deleter)
        else:
            self.name, self.managed = b"dltensor_versioned", Versioned(major, 0, None, self.deleter, flags, tensor)

    def delete(self, managed):
        self.deletions += 1

    def __dlpack__(self):
        return new_capsule(c.addressof(self.managed), self.name, None)
