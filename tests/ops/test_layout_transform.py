import numpy as np
import pytest
from support.operators import both_ways, check, refused, refused_when_called, sample

from tvmlite import topi

x = sample((2, 8, 3, 5))
blocked = x.reshape(2, 2, 4, 3, 5).transpose(0, 1, 3, 4, 2)
padded = np.pad(x, [(0, 1), (0, 1), (0, 0), (0, 0)])
CASES = [
    ("NCHW", "NHWC", x, x.transpose(0, 2, 3, 1)),
    ("NCHW", "NCHW", x, x),
    ("NCHW", "NCHW4c", x, blocked),
    ("NCHW4c", "NHWC", blocked, x.transpose(0, 2, 3, 1)),
    ("NCHW4c", "N2cCHW", blocked, x.reshape(2, 4, 2, 3, 5).transpose(0, 2, 1, 3, 4)),
    ("OIHW", "OIHW3i3o", x, padded.reshape(1, 3, 3, 3, 3, 5).transpose(0, 2, 4, 5, 3, 1)),
    ("OIHW", "OIHW2i2o2i", x, x.reshape(1, 2, 2, 2, 2, 3, 5).transpose(0, 2, 5, 6, 3, 1, 4)),
    ("NC", "NC4c", x[:, :0, 0, 0], np.zeros((2, 0, 4), "float32")),
]


@both_ways
@pytest.mark.parametrize("source, target, data, expected", CASES, ids=[f"{case[0]}-{case[1]}" for case in CASES])
def test_layout_transform(source, target, data, expected, symbolic):
    check(lambda a: topi.layout_transform(a, source, target), expected, np.ascontiguousarray(data), symbolic=symbolic)


@pytest.mark.parametrize(
    "source, target, text",
    [
        ("NC", "NCc", "capitals and blocks"),
        ("NC", "NC0c", "capitals and blocks"),
        ("NC", "N4c", "must name the axis C once"),
        ("NN", "NC", "must name the axis N once"),
        ("NC", "NW", "the same axes"),
        ("NCW", "NWC", "rank 3"),
        ("C4c", "C", "the size and the factor of axis 1"),
    ],
)
def test_a_wrong_layout_is_refused(source, target, text):
    refused(text, lambda a: topi.layout_transform(a, source, target), (2, 3))


def test_the_size_of_a_block_is_checked_at_run_time():
    refused_when_called("factor of axis 1", lambda a: topi.layout_transform(a, "C4c", "C"), sample((2, 3)))
