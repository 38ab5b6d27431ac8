"""torch's own sample inputs: each is computed as in eager mode, or refused. TVMLITE_FULL tries all the operators."""

import os
import random

import pytest
from support.torch_samples import OPERATORS, cases, judge

IS_FULL = bool(os.environ.get("TVMLITE_FULL"))
NAMES = sorted(OPERATORS) if IS_FULL else random.Random(0).sample(sorted(OPERATORS), 30)
COMMON = ["add", "cat", "gather", "matmul", "mean", "nn.functional.conv2d", "nn.functional.layer_norm", "softmax"]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", NAMES)
def test_no_result_is_wrong(name):
    for case in cases(name, 6 if IS_FULL else 2):
        judge(case)


@pytest.mark.parametrize("name", NAMES if IS_FULL else NAMES[:10])
def test_no_gradient_is_wrong(name):
    for case in cases(name, 2 if IS_FULL else 1, is_gradient=True):
        judge(case)


@pytest.mark.parametrize("name", COMMON)
def test_a_common_operator_is_not_refused(name):
    assert [judge(case) for case in cases(name, 1)] == ["right"]
