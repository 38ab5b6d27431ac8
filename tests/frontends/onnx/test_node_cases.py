"""ONNX's own tests of single nodes. A seeded sample runs by default, and all of them if TVMLITE_FULL is set."""

import os
import random
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from support.onnx_models import assert_same, session

import tvmlite
from tvmlite._frontends.imported import UnsupportedOperators

IS_FULL = bool(os.environ.get("TVMLITE_FULL"))
SLICES, SAMPLE_SIZE = 20, 80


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


def runtime_passes(case):
    try:
        reference = session(case.model)
        names = [formal.name for formal in reference.get_inputs()]
        return failure(case, lambda inputs: tuple(reference.run(None, dict(zip(names, inputs))))) is None
    except Exception:  # It has a class for each way to refuse a model, and no common one.
        return False


def outcome(case):
    try:
        model = tvmlite.compile(case.model)
    except UnsupportedOperators:
        return "refused"
    problem = failure(case, lambda inputs: model(*inputs))
    if problem is None:
        return "passed"
    return f"{case.name} is wrong: {problem}" if runtime_passes(case) else "differs, as ONNX Runtime does"


@pytest.mark.parametrize("number", range(SLICES if IS_FULL else 1))
def test_each_case_passes_or_is_refused_by_name(cases, number):
    chosen = cases[number::SLICES] if IS_FULL else random.Random(0).sample(cases, SAMPLE_SIZE)
    outcomes = Counter(map(outcome, chosen))
    assert set(outcomes) <= {"passed", "refused", "differs, as ONNX Runtime does"}
    assert outcomes["passed"] >= 0.7 * len(chosen)
