"""Writes small .tflite files, and runs them in TFLite Micro."""

import flatbuffers
import numpy as np
import tflite

import tvmlite
from support.peers import require
from tvmlite._frontends.tflite.entry import read_tflite

_OPTIONS = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "L2_POOL_2D": "Pool2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "MUL": "MulOptions",
    "PACK": "PackOptions",
    "RESHAPE": "ReshapeOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SQUEEZE": "SqueezeOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "SUB": "SubOptions",
}
_ENUMERATIONS = {"padding": tflite.Padding, "fused_activation_function": tflite.ActivationFunctionType}


class Model:
    """A model under construction. Tensors are numbers; `tensors` and `operators` hold the schema's fields."""

    def __init__(self):
        self.tensors, self.operators, self.codes, self.buffers = [], [], [], [{}]
        self.inputs, self.outputs = [], []

    def tensor(self, shape, dtype="float32", scale=None, zero_point=0, axis=0, name=None):
        fields = {"name": name or f"t{len(self.tensors)}", "shape": np.array(shape, "int32")}
        fields["type"] = getattr(tflite.TensorType, dtype.upper())
        if scale is not None:
            scales = np.array(scale, "float32").reshape(-1)
            zero_points = np.full(scales.shape, zero_point, "int64")
            quantization = {"scale": scales, "zero_point": zero_points, "quantized_dimension": axis}
            fields["quantization"] = ("QuantizationParameters", quantization)
        self.tensors.append(fields)
        return len(self.tensors) - 1

    def input(self, *args, **keywords):
        self.inputs.append(self.tensor(*args, **keywords))
        return self.inputs[-1]

    def constant(self, values, dtype="int32", *args, **keywords):
        array = np.array(values, dtype)
        index = self.tensor(array.shape, dtype, *args, **keywords)
        self.tensors[index]["buffer"] = len(self.buffers)
        self.buffers.append({"data": np.frombuffer(array.tobytes(), "uint8")})
        return index

    def add(self, kind, inputs, output, **options):
        """Append an operator, whose result becomes the model's output. An unknown kind is a custom operator."""
        code = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        self.codes.append({"builtin_code": code, "deprecated_builtin_code": min(code, 127), "version": 1})
        if code == tflite.BuiltinOperator.CUSTOM:
            self.codes[-1]["custom_code"] = kind
        fields = {"opcode_index": len(self.operators), "inputs": np.int32(inputs), "outputs": np.int32([output])}
        if options:
            values = {k: getattr(_ENUMERATIONS[k], v) if k in _ENUMERATIONS else v for k, v in options.items()}
            fields["builtin_options_type"] = getattr(tflite.BuiltinOptions, _OPTIONS[kind])
            fields["builtin_options"] = (_OPTIONS[kind], values)
        self.operators.append(fields)
        self.outputs = [output]
        return output

    def to_bytes(self):
        graph = {
            "tensors": [("Tensor", fields) for fields in self.tensors],
            "operators": [("Operator", fields) for fields in self.operators],
            "inputs": np.int32(self.inputs),
            "outputs": np.int32(self.outputs),
        }
        model = {
            "version": 3,
            "operator_codes": [("OperatorCode", fields) for fields in self.codes],
            "subgraphs": [("SubGraph", graph)],
            "buffers": [("Buffer", fields) for fields in self.buffers],
        }
        builder = flatbuffers.Builder()
        builder.Finish(_write(builder, ("Model", model)), b"TFL3")
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.to_bytes())
        return path

    def random_inputs(self, seed=0):
        rng, names = np.random.default_rng(seed), {code: name for name, code in vars(tflite.TensorType).items()}
        fields = [self.tensors[index] for index in self.inputs]
        return [random_array(rng, tuple(field["shape"]), names[field["type"]].lower()) for field in fields]

    def run_in_tflite_micro(self, *inputs):
        runtime = require("tflite_micro.python.tflite_micro.runtime")
        interpreter = runtime.Interpreter.from_bytes(self.to_bytes(), arena_size=1 << 22)
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        return interpreter.get_output(0).copy()


def compiled(model, target=None):
    return tvmlite.compile(read_tflite(model.to_bytes()), target=target)


def assert_same(actual, expected):
    """Integers must be equal, and floats close."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-5 if actual.dtype.kind == "f" else 0, atol=1e-5)


def random_array(rng, shape, dtype):
    if dtype == "float32":
        return np.array(3 * rng.standard_normal(shape), dtype)
    limits = np.iinfo("int16" if dtype == "int32" else dtype)
    return np.array(rng.integers(limits.min, limits.max + 1, shape), dtype)


def _write(builder, value):
    """Write a string, an array, a list of tables or a table (name, fields), and return its offset."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if not isinstance(value, tuple):
        return value
    name, fields = value
    written = {field: _write(builder, item) for field, item in fields.items()}
    getattr(tflite, f"{name}Start")(builder)
    for field, item in written.items():
        getattr(tflite, f"{name}Add{field.title().replace('_', '')}")(builder, item)
    return getattr(tflite, f"{name}End")(builder)
