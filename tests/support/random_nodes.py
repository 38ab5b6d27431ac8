"""Random ONNX nodes. A schema gives the inputs, dtypes and attributes, and a recipe says how their sizes relate."""

import re
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

DTYPES = {
    "float": "float32", "double": "float64", "float16": "float16", "bool": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}  # fmt: skip
FLAGS = {
    "align_corners", "antialias", "ceil_mode", "center_point_box", "count_include_pad", "detect_negative",
    "detect_positive", "exclude_outside", "exclusive", "fmod", "input_forget", "interleaved", "inverse", "is_causal",
    "keepdims", "largest", "linear_before_reset", "new_axis", "noop_with_empty_axes", "periodic", "reverse", "saturate",
    "select_last_index", "storage_order", "upper",
}  # fmt: skip
EXTREMES = (np.inf, -np.inf, np.nan, 0.0, -0.0, 1e-30, -1e-30, 1e-6, -1e-6, 30, -30, 100, -100, 1e4, -1e4, 1e30, -1e30)
_Option = onnx.defs.OpSchema.FormalParameterOption


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@cache
def _dtypes_of(name, since, type_str):
    allowed = {c.type_param_str: c.allowed_type_strs for c in onnx.defs.get_schema(name, since).type_constraints}
    elements = {re.search(r"(\w+)\)", kind)[1] for kind in allowed.get(type_str, [type_str])}
    return sorted(DTYPES[element] for element in elements if element in DTYPES)


class RandomNode:
    """One node of `schema`. Recipes name values as the schema does, which decides if each is an input or attribute."""

    def __init__(self, random, schema, opset, recipe):
        self.random, self.schema, self.opset, self.op = random, schema, opset, schema.name
        self.since = schema.since_version
        self.formals = {formal.name: formal for formal in (*schema.outputs, *schema.inputs)}
        self.input_names = [formal.name for formal in schema.inputs]
        self.types, self.inputs, self.attributes, self.decided = {}, {}, {}, set()
        self.outputs = random.randint(schema.min_output, len(schema.outputs))
        # Ranks must be known when compiling, so some sizes cannot be symbolic.
        self.fixed, self.constant = set(), set()
        self.may_be_empty, self.is_extreme = self.chance(0.12), False
        recipe(self)
        self._draw_other_attributes()

    @property
    def is_empty(self):
        return any(0 in np.shape(self.inputs.get(name, ())) for name in self.input_names[:1])

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def between(self, least, most):
        return self.random.randint(least, most)

    def size(self):
        return 0 if self.may_be_empty and self.chance(0.3) else self.pick(1, 1, 2, 2, 3, 3, 4, 5, 7, 9)

    def shape(self, least=0, most=4):
        sizes = [self.size() for _ in range(self.between(least, most))]
        if sizes and self.chance(0.1):
            sizes[-1] = self.pick(16, 17, 35)
        return sizes

    def broadcastable(self, shape):
        """Return a shape that broadcasts to `shape`."""
        return [self.pick(1, size, size) for size in shape[self.pick(0, self.between(0, len(shape))) :]]

    def signed(self, position, count):
        """Return `position`, perhaps counted from the end."""
        return position - count if self.chance(0.4) else position

    def axis(self, rank):
        return self.signed(self.between(0, rank - 1), rank)

    def axes(self, rank, least=1):
        return [self.signed(axis, rank) for axis in self.random.sample(range(rank), self.between(least, rank))]

    def has(self, name):
        return name in self.input_names or name in self.schema.attributes

    def dtype(self, name, among=None):
        type_str = self.formals[name].type_str
        if type_str not in self.types:
            options = [dtype for dtype in _dtypes_of(self.op, self.since, type_str) if not among or dtype in among]
            is_usual = "float32" in options and self.chance(0.4)
            self.types[type_str] = "float32" if is_usual else self.pick(*options)
        return np.dtype(self.types[type_str])

    def array(self, dtype, shape, least=-4, most=4):
        """Return random values from `least` to `most`, which every float type holds exactly."""
        generator, dtype = np.random.default_rng(self.random.getrandbits(32)), np.dtype(dtype)
        if dtype.kind != "f":
            least, most = (0, 1) if dtype.kind == "b" else (max(least, np.iinfo(dtype).min), most)
            return np.asarray(generator.integers(np.ceil(least), min(most, 2**62), shape, endpoint=True)).astype(dtype)
        values = np.asarray(generator.uniform(least, most, shape)).astype("float16")
        if self.is_extreme:
            with np.errstate(over="ignore"):
                return np.where(generator.random(shape) < 0.5, generator.choice(EXTREMES, shape), values).astype(dtype)
        return values.astype(dtype)

    def tensor(self, name, shape, least=-4, most=4):
        """Give the input `name` random values, if this opset has it."""
        if name in self.input_names:
            self.inputs[name] = self.array(self.dtype(name), shape, least, most)
        return shape

    def give(self, **values):
        """Set those of the inputs and attributes that this opset has. Their shapes are fixed."""
        for name, value in values.items():
            self.decided.add(name)
            if name in self.input_names:
                self.inputs[name] = np.asarray(value).astype(self.dtype(name))
                self.fixed.add(name)
            elif name in self.schema.attributes:
                self.attributes[name] = value

    def wants(self, name):
        """Decide whether an input or an attribute is there."""
        self.decided.add(name)
        if name in self.input_names:
            return self.formals[name].option != _Option.Optional or self.chance(0.6)
        return name in self.schema.attributes and (self.schema.attributes[name].required or self.chance(0.7))

    def maybe(self, name, value, default=None):
        """Perhaps give a value, and return the one that then holds."""
        if not self.wants(name):
            return default
        self.give(**{name: value})
        return value

    def maybe_tensor(self, name, shape, least=-4, most=4):
        if self.wants(name):
            self.tensor(name, shape, least, most)

    def _draw_other_attributes(self):
        for name, attribute in sorted(self.schema.attributes.items()):
            if name in self.decided:
                continue
            if name in FLAGS:
                self.maybe(name, self.between(0, 1))
            elif name == "epsilon":
                self.maybe(name, self.pick(1e-3, 0.25))
            elif attribute.type == attribute.type.FLOAT:
                self.maybe(name, self.pick(0.25, 0.5, 1.0, 1.5, 3.0, -0.75))

    def model(self, opset, symbolic=(), constants=(), retyped=None):
        """Return the node as a model, and its inputs. `retyped` maps dtypes to those that stand in for them."""
        nodes, inputs, initializers, feeds = [], [], [], {}

        def declare(label, name, array):
            array = array.astype((retyped or {}).get(array.dtype.name, array.dtype))
            if name in constants:
                initializers.append(numpy_helper.from_array(array, label))
                return label
            sizes = [f"n{n}" if name in symbolic and n % 4 else n for n in array.shape]
            sizes = [f"{label}{axis}" for axis in range(array.ndim)] if f"{name}!" in symbolic else sizes
            inputs.append(helper.make_tensor_value_info(label, type_code(array.dtype), sizes))
            feeds[label] = array
            return label

        arguments = []
        for name in self.input_names:
            value = self.inputs.get(name)
            if not isinstance(value, list):
                arguments.append("" if value is None else declare(f"in_{name}", name, value))
                continue
            parts = [declare(f"in_{name}_{number}", name, array) for number, array in enumerate(value)]
            if self.formals[name].option != _Option.Variadic:
                nodes.append(helper.make_node("SequenceConstruct", parts, [name]))
                parts = [name]
            arguments += parts
        while arguments and not arguments[-1]:
            arguments.pop()
        results = [f"out{number}" for number in range(self.outputs)]
        nodes.append(helper.make_node(self.op, arguments, results))
        for name, value in self.attributes.items():
            kind = onnx.AttributeProto.AttributeType.Value(self.schema.attributes[name].type.name)
            nodes[-1].attribute.append(helper.make_attribute(name, value, attr_type=kind))
        results = self._as_tensors(results, nodes)
        graph = helper.make_graph(nodes, "g", inputs, map(helper.make_empty_tensor_value_info, results), initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), feeds

    def _as_tensors(self, results, nodes):
        """Return outputs that show `results`, since a model cannot give a sequence or an optional value."""
        readers = []
        if self.op == "Optional":
            readers = [helper.make_node("OptionalGetElement", results, ["element"])]
        elif self.schema.outputs[0].type_str == "S":
            readers = [helper.make_node("SequenceLength", results, ["length"])]
            if self.op != "SequenceEmpty":
                stacks = not self.attributes.get("keepdims", 1)
                options = {"axis": 0 if stacks else self.attributes.get("axis", 0), "new_axis": int(stacks)}
                readers.append(helper.make_node("ConcatFromSequence", results, ["all"], **options))
        nodes += readers
        return [reader.output[0] for reader in readers] or results

    def as_users_have_it(self):
        """Return the model, with some inputs made constants and some sizes symbolic, and its other inputs."""
        share = self.pick(0, 0, 0.5, 0.5, 1)
        constants = {name for name in self.inputs if name in self.constant or self.chance(share)}
        constants |= self.fixed if self.chance(0.4) else set()
        # With the mark, each size has a name of its own. Otherwise equal sizes share one, and some stay numbers.
        mark = self.pick(None, None, "", "!")
        symbolic = () if mark is None else {name + mark for name in self.inputs if name not in self.fixed}
        return self.model(self.opset, symbolic, constants)
