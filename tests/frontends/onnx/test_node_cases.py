"""ONNX's own tests of single nodes. A seeded sample runs by default, and all of them if TVMLITE_FULL is set."""

import os
import random
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from support.onnx_models import assert_same

import tvmlite
from tvmlite._frontends.common.imported import UnsupportedOperators

IS_FULL = bool(os.environ.get("TVMLITE_FULL"))
SLICES, SAMPLE_SIZE = 20, 80
DISPUTED = {
    # These expect the numbers of NumPy's generator.
    *(f"test_bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")),
    *(f"test_training_dropout{ratio}{mask}" for ratio in ("", "_default") for mask in ("", "_mask")),
    # These expect the rounding errors of a float32 transform, where the exact result is 0.
    "test_dft_inverse",
    "test_dft_inverse_opset19",
    # This counts cells beyond the padding, which PyTorch and ONNX Runtime do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        # Making the cases overflows and divides by zero on purpose.
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def arrays(values):
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]


def failure(case, run):
    """Return how `run(inputs)` fails the case, or None if it passes."""
    try:
        for inputs, outputs in case.data_sets:
            assert_same(run(arrays(inputs)), arrays(outputs), case.rtol, case.atol)
    except AssertionError as error:
        return str(error)
    return None


def reference_passes(case):
    """Some cases spell out a function whose own rounding errors exceed their tolerance."""
    reference = ReferenceEvaluator(case.model)
    with warnings.catch_warnings(action="ignore"):
        return not failure(case, lambda inputs: tuple(reference.run(None, dict(zip(reference.input_names, inputs)))))


def outcome(case):
    try:
        model = tvmlite.compile(case.model)
    except UnsupportedOperators:
        return "refused"
    problem = failure(case, lambda inputs: model(*inputs))
    if problem is None:
        return "passed"
    return "excused" if case.name in DISPUTED or not reference_passes(case) else f"{case.name} is wrong: {problem}"


@pytest.mark.parametrize("number", range(SLICES if IS_FULL else 1))
def test_each_case_passes_or_is_refused_by_name(cases, number):
    chosen = cases[number::SLICES] if IS_FULL else random.Random(0).sample(cases, SAMPLE_SIZE)
    outcomes = Counter(map(outcome, chosen))
    assert set(outcomes) <= {"passed", "refused", "excused"}
    assert outcomes["passed"] >= 0.7 * len(chosen)
