import numpy as np
import pytest

import tvmlite as tvm
from tvmlite import testing


def test_assert_allclose_compares_values_and_shapes():
    testing.assert_allclose(tvm.nd.array(np.float32([1, np.nan])), [1 + 1e-8, np.nan])
    for actual, desired in ([1.0], [1.001]), ([1.0, 1.0], 1.0), ([[1.0]], [1.0]):
        with pytest.raises(AssertionError):
            testing.assert_allclose(actual, desired)


@testing.requires_llvm
@testing.parametrize_targets
def test_a_bare_decorator_gives_the_enabled_targets(target, dev):
    assert (target, dev) in testing.enabled_targets()


@testing.parametrize_targets("llvm -opt-level=1")
def test_a_test_may_take_the_target_alone(target):
    assert target == "llvm -opt-level=1" and testing.device_enabled(target) and not testing.device_enabled("cuda")
