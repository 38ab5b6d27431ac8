"""NonMaxSuppression at the sizes of detectors, against ONNX Runtime."""

import numpy as np
import pytest
from support.onnx_models import assert_matches_runtime, parse

import tvmlite

INPUTS = "float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap, float[1] least"


def detections(count, objects, most, least, classes=3):
    """Return boxes that crowd around some objects, with scores of which many are equal."""
    rng = np.random.default_rng(count)
    centres = rng.uniform(0, 640, (objects, 2))[rng.integers(0, objects, (2, count))] + rng.normal(0, 3, (2, count, 2))
    boxes = np.float32(np.concatenate([centres, centres + rng.uniform(-10, 50, centres.shape)], axis=-1))
    scores = np.float32(rng.integers(-99, 1000, (2, classes, count)) / 1000)
    limits = {"most": np.int64([most]), "overlap": np.float32([0.3]), "least": np.float32([least])}
    return {"boxes": boxes, "scores": scores, **limits}


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("threshold", ["", ", least"])
def test_boxes_are_those_of_onnx_runtime(centred, threshold):
    node = f"NonMaxSuppression <center_point_box = {centred}> (boxes, scores, most, overlap{threshold})"
    sizes = [(1, 1), (33, 4), (3000, 2), (3000, 500)]
    limits = [(1, 0.5), (20, -1), (150, 0.99), (2**63 - 1, 0.25), (5, 2), (0, 0)]
    calls = [detections(*size, *limit).values() for size in sizes for limit in limits]
    assert_matches_runtime(parse(f"({INPUTS}) => (y) {{ y = {node} }}"), *calls)


def test_a_score_that_is_no_number_is_not_above_the_threshold():
    model = tvmlite.compile(
        parse(f"({INPUTS}) => (y) {{ y = NonMaxSuppression (boxes, scores, most, overlap, least) }}")
    )
    inputs = detections(100, 50, 100, 0.5)
    inputs["scores"][..., ::2] = np.nan
    assert (model(**inputs)[:, 2] % 2 == 1).all()
    assert model(**detections(0, 1, 10, 0)).shape == (0, 3)
