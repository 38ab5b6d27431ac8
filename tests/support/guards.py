"""Arrays between guard values, so that a stray write shows, and a stray read gives a wrong result."""

from contextlib import contextmanager

import numpy as np

GUARD, MARGIN = 77, 96


@contextmanager
def guarded_like(array):
    """Yield an array like `array`, full of the guard value. Fail afterwards if anything around it was written."""
    memory = np.full(array.size + 2 * MARGIN, GUARD, array.dtype)
    yield memory[MARGIN : MARGIN + array.size].reshape(array.shape)
    assert (memory[:MARGIN] == GUARD).all(), "a write before the array"
    assert (memory[MARGIN + array.size :] == GUARD).all(), "a write after the array"
