"""Suppression, against a greedy search in Python."""

import numpy as np
import pytest
from support.operators import both_ways, check, refused, refused_when_called

from tvmlite import relay
from tvmlite.topi import vision


def detections(batch=2, count=24):
    """Return rows of (class, score, corners, a spare field), with many overlaps and ties."""
    rng = np.random.default_rng(count)
    corners = rng.integers(0, 3, (batch, count, 4)) + [0, 0, 3, 3]
    labels, scores = rng.integers(-1, 2, (batch, count, 1)), rng.integers(0, 9, (batch, count, 1)) / 8
    return np.concatenate([labels, scores, corners, rng.random((batch, count, 1))], 2).astype("float32")


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def greedy(boxes, order, labels, threshold, most):
    kept = []
    for box in order:
        if len(kept) != most and all(
            labels[k] != labels[box] or overlap(boxes[k], boxes[box]) < threshold for k in kept
        ):
            kept.append(box)
    return kept


def filled(rows, count, value=-1):
    return np.stack([np.concatenate([r, np.full((count - len(r), *r.shape[1:]), value, r.dtype)]) for r in rows])


def valid_boxes(data, least):
    places = [np.flatnonzero((rows[:, 0] >= 0) & (rows[:, 1] > least)).astype("int32") for rows in data]
    boxes = filled([rows[chosen] for rows, chosen in zip(data, places)], data.shape[1])
    return [np.int32(list(map(len, places))), boxes, filled(places, data.shape[1])]


@both_ways
def test_valid_boxes_move_to_the_front(symbolic):
    data = detections()
    check(lambda x: vision.get_valid_counts(x, 0.25), valid_boxes(data, 0.25), data, symbolic=symbolic)


@pytest.mark.parametrize(
    "force, top_k, most, symbolic", [(False, -1, -1, True), (True, 9, -1, False), (False, 0, 3, False)]
)
def test_suppression_keeps_what_a_greedy_search_keeps(force, top_k, most, symbolic):
    counts, data, places = valid_boxes(detections(), 0.1)
    gapped, kept = np.full_like(data, -1), []
    for rows, count, result in zip(data, counts, gapped):
        order = list(np.argsort(-rows[:count, 1], kind="stable"))[: top_k if top_k > 0 else None]
        kept.append(greedy(rows[:, 2:6], order, rows[:, 0] * (not force), 0.5, most))
        result[[order.index(box) for box in kept[-1]]] = rows[kept[-1]]
    assert all(1 < len(boxes) < count for boxes, count in zip(kept, counts))
    packed, chosen = (filled([rows[boxes] for rows, boxes in zip(x, kept)], data.shape[1]) for x in (data, places))

    def every_form(*inputs):
        def suppress(**form):
            return vision.non_max_suppression(*inputs, most, 0.5, force, top_k, **form)

        return [suppress(return_indices=False), suppress(return_indices=False, invalid_to_bottom=True), *suppress()]

    expected = [gapped, packed, chosen, np.int32([[len(boxes)] for boxes in kept])]
    check(every_form, expected, data, counts, places, symbolic=symbolic)


def test_a_threshold_of_zero_leaves_the_boxes_alone():
    counts, data, places = valid_boxes(detections(), 0.1)
    check(lambda *x: vision.non_max_suppression(*x, 1, 0.0, top_k=2, return_indices=False), data, data, counts, places)


@pytest.mark.parametrize("form", ["onnx", "tensorflow"])
def test_each_class_is_suppressed_alone_in_a_graph_of_any_size(form):
    boxes = np.ascontiguousarray(detections()[:, :, 2:6])
    scores = np.random.default_rng(0).random((2, 3, 24), "float32")
    rows = [[], []]
    for image, label in np.ndindex(2, 3):
        order = [box for box in np.argsort(-scores[image, label]) if scores[image, label, box] > 0.3]
        rows[image] += [(image, label, box) for box in greedy(boxes[image], order, [0] * 24, 0.4, 4)]
    inputs = [relay.var("boxes", shape=(-1, -1, 4)), relay.var("scores", shape=(-1, 3, -1)), relay.var("most", "int64")]
    body = relay.vision.all_class_non_max_suppression(*inputs, 0.4, 0.3, form).astuple()
    run = relay.create_executor("vm").evaluate(relay.Function(inputs, body))
    if form == "onnx":
        expected = [filled([np.int64(rows[0] + rows[1])], 144, 0)[0], [len(rows[0] + rows[1])]]
    else:
        chosen = [scores[tuple(np.transpose(own))] for own in rows]
        expected = [filled([np.int64(own)[:, 1:] for own in rows], 72, 0), filled(chosen, 72, 0), list(map(len, rows))]
    for result, wanted in zip(run(boxes, scores, np.int64(4)), expected, strict=True):
        np.testing.assert_array_equal(result.numpy(), wanted)
    assert not run(boxes[:, :0], scores[:, :, :0], np.int64(4))[-1].numpy().any()


def test_fields_and_counts_out_of_range_are_refused():
    refused("score_index names the field 6", lambda x: vision.get_valid_counts(x, 0, 0, 6), (1, 5, 6))
    counts, data, places = valid_boxes(detections(), 0.1)
    refused_when_called(
        "valid_count is 25, of 24", vision.non_max_suppression, data, counts * 0 + 25, places, symbolic=False
    )


def test_the_threshold_of_valid_boxes_may_come_at_run_time():
    data, x, least = detections(), relay.var("x", shape=(-1, 24, 7)), relay.var("least", "float32")
    counts = relay.Tuple([relay.vision.get_valid_counts(x, threshold)[0] for threshold in (least, relay.const(0.5))])
    results = relay.create_executor("vm").evaluate(relay.Function([x, least], counts))(data, np.float32(0.25))
    assert [result.numpy().tolist() for result in results] == [valid_boxes(data, t)[0].tolist() for t in (0.25, 0.5)]
