"""A node of any operator and opset that the importer takes gives what ONNX Runtime gives.

Set TVMLITE_FUZZ to a number of nodes for a longer run.
"""

import os
import warnings
from collections import Counter
from functools import cache
from itertools import chain, repeat
from random import Random

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from support.node_recipes import recipe_of
from support.random_nodes import RandomNode

import tvmlite
from tvmlite._frontends.onnx.schemas import NEWEST_OPSET, OLDEST_OPSET, find_schema
from tvmlite._frontends.onnx.table import CONVERTERS

SLICES = 10


def is_crop_in_place(node):
    """Return whether a Resize crops, and some axis that it crops keeps its size."""
    if node.attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        return False
    (output,) = onnx.shape_inference.infer_shapes(node.model(node.opset, constants=node.inputs)[0]).graph.output
    return any(np.equal([dim.dim_value for dim in output.type.tensor_type.shape.dim][-2:], node.inputs["X"].shape[-2:]))


# Nodes that ONNX Runtime gets wrong, with the reason. ONNX's reference judges these.
RUNTIME_FAULTS = {
    "The mean of nothing is NaN to the reference, NumPy and PyTorch, and 0 to it": lambda node: (
        node.op in ("ReduceMean", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss") and node.is_empty
    ),
    "It leaves out the standard's epsilon, so flat data gives NaN": lambda node: node.op == "MeanVarianceNormalization",
    "Its old Dropout drops nothing, yet gives a mask of zeros": lambda node: (
        node.op == "Dropout" and node.since < 12 and node.outputs == 2
    ),
    "It takes log(exp(n)) for a little less than n": lambda node: (
        node.op == "ReduceLogSumExp" and node.dtype("data").kind != "f"
    ),
    "It ignores a policy for the aspect ratio if the axes are negative": lambda node: (
        "keep_aspect_ratio_policy" in node.attributes and min(node.attributes.get("axes", [0])) < 0
    ),
    "It misplaces some blocks of three axes": lambda node: node.op == "Col2Im" and len(node.inputs["block_shape"]) == 3,
    "It crashes on an empty image": lambda node: node.op == "InstanceNormalization" and node.is_empty,
    "It ignores the region of a crop that keeps its size": lambda node: node.op == "Resize" and is_crop_in_place(node),
    "It masks with the least float16, where the standard has minus infinity": lambda node: (
        node.op == "Attention" and node.attributes.get("qk_matmul_output_mode") == 2
    ),
}
# Nodes that the reference gets wrong. Where ONNX Runtime cannot run them either, nothing judges them.
REFERENCE_FAULTS = {
    "It wraps an optional value in a list": lambda node: node.op == "Optional",
    "It gives running statistics the data's dtype": lambda node: node.op == "BatchNormalization" and node.outputs > 1,
    "It takes the float32 0.9 for less than 9/10, unlike PyTorch and ONNX Runtime": lambda node: (
        node.op in ("Resize", "Upsample") and np.any(node.inputs.get("scales", 0) % 0.25)
    ),
    "It aligns the corners of the size before rounding, unlike PyTorch and ONNX Runtime": lambda node: (
        node.attributes.get("coordinate_transformation_mode") == "align_corners"
    ),
    "It takes erf(4) for 1, and makes an integer of NaN": lambda node: (
        node.op in ("Erf", "ReduceMean")
        and node.dtype(node.input_names[0]).kind != "f"
        and (node.op == "Erf" or node.is_empty)
    ),
    "It takes every image for one of two axes when channels have their own scales": lambda node: (
        node.op == "QLinearConv" and node.inputs["w_scale"].ndim > 0 and node.inputs["x"].ndim != 4
    ),
    "It widens unsigned sums": lambda node: node.op == "ReduceSumSquare" and node.dtype("data") == "uint32",
    "It gives SAME too few windows, or a negative padding": lambda node: (
        node.op.endswith("Pool") and node.attributes.get("auto_pad", "").startswith("SAME")
    ),
    "Its epsilon vanishes in float16": lambda node: (
        node.op == "MeanVarianceNormalization" and node.dtype("X") == "float16"
    ),
    "It ignores the options of recurrent layers": lambda node: (
        node.op in ("RNN", "GRU", "LSTM") and "layout" not in node.attributes
    ),
    "Its old Dropout gives a mask of the wrong type": lambda node: node.op == "Dropout" and node.since < 10,
}


@cache
def versions():
    """Return each version of each operator that we take, as its schema and the opsets that hold it."""
    found = {}
    for name in sorted({schema.name for schema in onnx.defs.get_all_schemas()}):
        for opset in range(OLDEST_OPSET, min(NEWEST_OPSET, onnx.defs.onnx_opset_version()) + 1):
            schema = find_schema("", name, opset)
            # No oracle draws the same numbers.
            if schema is None or name.startswith(("Random", "Bernoulli", "Multinomial")):
                continue
            if not (name in CONVERTERS or schema.is_function):
                continue
            # Exporters wrote the first GroupNormalization, which was withdrawn later.
            if not schema.standard.deprecated or name == "GroupNormalization":
                found.setdefault((name, schema.since), (schema.standard, []))[1].append(opset)
    return list(found.values())


def draw(number):
    schema, opsets = versions()[number % len(versions())]
    random = Random(number)
    return RandomNode(random, schema, random.choice(opsets), recipe_of(schema.name))


def by_runtime(node, retyped=None):
    options = onnxruntime.SessionOptions()
    onnxruntime.set_default_logger_severity(4)
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model, feeds = node.model(max(node.since, OLDEST_OPSET), retyped=retyped)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def by_runtime_in_float32(node):
    """Most of its kernels know no other floats, and the drawn values are the same in all."""
    assert not node.is_extreme and node.op not in ("BitCast", "CastLike", "EyeLike")
    results = by_runtime(node, {"float16": "float32", "float64": "float32"})
    assert not any(np.isinf(result).any() for result in results)
    dtypes = [node.types.get(formal.type_str) for formal in node.schema.outputs]
    assert all(dtype or result.dtype != "float32" for result, dtype in zip(results, dtypes))
    return [result.astype(dtype or result.dtype) for result, dtype in zip(results, chain(dtypes, repeat(dtypes[-1])))]


def by_reference(node):
    model, feeds = node.model(node.opset)
    return ReferenceEvaluator(model).run(None, feeds)


def is_listed(node, faults):
    return any(applies(node) for applies in faults.values())


def answers(node):
    """Yield the results of each oracle that can run `node`, the most trusted first."""
    oracles = [] if is_listed(node, RUNTIME_FAULTS) else [by_runtime, by_runtime_in_float32]
    for oracle in oracles + ([] if is_listed(node, REFERENCE_FAULTS) else [by_reference]):
        try:
            with warnings.catch_warnings(action="ignore"):
                results = [np.asarray(result) for result in oracle(node)]
        except Exception:  # There is a class for each way to refuse a model, and no common one.
            continue
        yield results


def difference(node, results, expected):
    """Return how `results` differ from `expected`, or None."""
    is_coarse = "float16" in node.types.values() or any(result.dtype == "float16" for result in results)
    try:
        for result, wanted in zip(results, expected, strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), f"{result!r} is not {wanted!r}"
            if wanted.dtype.kind == "f":
                tolerance = 1e-2 if is_coarse else 1e-4
                scale = 1 if node.is_extreme else np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
                np.testing.assert_allclose(result, wanted, tolerance, tolerance * float(scale) / 4)
            elif is_coarse and node.op.startswith(("Q", "DynamicQ")):
                np.testing.assert_allclose(result.astype("int64"), wanted, atol=1)
            else:
                np.testing.assert_array_equal(result, wanted)
    except AssertionError as error:
        return str(error)
    return None


def strains_float32(node):
    """Return whether ONNX Runtime's shortcuts may show, so that the reference may overrule it.

    Its approximations lose infinities and NaN, and its ratio of two sizes can move a position that is exactly whole.
    """
    return node.is_extreme or (node.op == "Resize" and "sizes" in node.inputs)


def outcome(number):
    node = draw(number)
    (model, feeds), oracles = node.as_users_have_it(), answers(node)
    expected = next(oracles, None)
    try:
        results = tvmlite.compile(model)(**feeds)
    except tvmlite.TVMError as error:
        problem = expected and f"is refused: {error}"
    else:
        results = results if isinstance(results, tuple) else (results,)
        problem = expected and difference(node, results, expected)
        if problem and strains_float32(node) and any(not difference(node, results, other) for other in oracles):
            problem = None
    if problem:
        return f"node {number}: {onnx.printer.to_text(model)}\n{feeds}\n{problem}"
    return "unjudged" if expected is None else "same"


@pytest.mark.parametrize("first", range(SLICES))
def test_a_node_gives_what_onnx_runtime_gives(first):
    numbers = range(first, int(os.environ.get("TVMLITE_FUZZ", len(versions()))), SLICES)
    outcomes = Counter(map(outcome, numbers))
    assert set(outcomes) <= {"same", "unjudged"}
    assert outcomes["same"] >= 0.85 * len(numbers)
