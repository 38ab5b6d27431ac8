"""The model ranks decisions as plain data, the caller chooses, and every choice gives the right numbers."""

import numpy as np
import pytest
from support.back_ends import AVX2
from support.kernels import integers, product, row_sums, run

import tvmlite
from tvmlite import te, topi
from tvmlite._ops.base.registry import get_operator
from tvmlite._ops.nn.packed import pack
from tvmlite._schedule.auto import Chooser, Interviewer, weight_panels
from tvmlite._schedule.auto.decisions import Pieces, PlainLoops, Tiling, Transposition, spelled
from tvmlite._schedule.auto.scheduler import schedule_by_choices
from tvmlite.target import Target

pytestmark = pytest.mark.skipif(not Target("llvm").machine.is_x86, reason="names an x86 processor")


class Spy(Chooser):
    """Notes the ways that are offered for each reduction."""

    def __init__(self):
        super().__init__({})
        self.ways = []

    def pick(self, topic, candidates):
        candidates = list(candidates)
        self.ways += [candidates] * topic.endswith(".way")
        return candidates[0]


def offered(output):
    """Return the candidates for each reduction in turn, if the first is chosen each time."""
    schedule_by_choices(te.create_schedule(output.op), Target(AVX2).machine, spy := Spy())
    return spy.ways


def scheduled(output, decision):
    """Return the schedule whose first reduction runs as `decision` says."""
    machine = Target(AVX2).machine
    schedule_by_choices(te.create_schedule(output.op), machine, interviewer := Interviewer({}))
    question = next(question for question in interviewer.questions if question.endswith(".way"))
    return schedule_by_choices(te.create_schedule(output.op), machine, Chooser({question: spelled(decision)}))


def one_of_each_kind(candidates):
    """Return the second and the last of those that differ only in the size of their tile."""
    kinds = {}
    for one in candidates:
        kinds.setdefault((one.along, one.packed) if isinstance(one, Tiling) else one, []).append(one)
    return list(dict.fromkeys(one for alike in kinds.values() for one in (*alike[1:2], alike[-1])))


def dense(rows, units, depth):
    X, W = te.placeholder((rows, depth)), te.placeholder((units, depth))
    return X, W, topi.nn.dense(X, W)


def layer_with_epilogue():
    X, W, Y = dense(29, 37, 19)
    return [X, W, topi.nn.relu(Y)], lambda x, w: np.maximum(x @ w.T, 0)


def long_rows():
    A, _, B = row_sums(3, 400_001)
    return [A, B], lambda a: a.sum(1)


CASES = {
    "a product": lambda: (list(product(21, 35, 13)), np.matmul),
    "a layer with an epilogue": layer_with_epilogue,
    "few long rows": long_rows,
}


@pytest.mark.parametrize("case", CASES)
def test_other_candidates_than_the_first_give_the_right_numbers(case):
    args, reference = CASES[case]()
    inputs = [integers(*map(int, tensor.shape), dtype=tensor.dtype) for tensor in args[:-1]]
    texts = set()
    choices = one_of_each_kind(offered(args[-1])[0])
    for decision in choices:
        schedule = scheduled(args[-1], decision)
        texts.add(str(tvmlite.lower(schedule, args)))
        run(schedule, args, inputs, reference(*inputs))
    assert len(texts) == len(choices)


def test_tile_vector_axis_packing_and_threads_are_all_open_to_choice():
    (candidates, *_), (lopsided, _) = offered(dense(64, 48, 32)[-1]), offered(long_rows()[0][-1])
    tilings = [one for one in candidates if isinstance(one, Tiling)]
    assert len(set(candidates)) == len(candidates) and len({(one.rows, one.vectors) for one in tilings}) > 10
    assert {(one.along, one.packed) for one in tilings} == {((), (1,)), ((), ()), ((0,), ())}
    assert Transposition(0) in candidates and isinstance(candidates[-1], PlainLoops) and lopsided[0] == Pieces(0, 16)


def test_the_likeliest_candidate_is_the_default_and_a_tile_of_one_vector_comes_late():
    args = list(dense(64, 48, 32))
    (candidates,) = offered(args[-1])
    default = str(tvmlite.lower(te.auto_schedule(args[-1], AVX2), args))
    assert str(tvmlite.lower(scheduled(args[-1], candidates[0]), args)) == default
    sizes = [one.rows * one.vectors for one in candidates if isinstance(one, Tiling) and one.packed]
    assert sizes[0] >= 8 and sizes[-1] == 1


@pytest.mark.parametrize("case", CASES)
def test_each_decision_has_words_of_its_own_that_serve_another_copy_of_its_stage(case):
    first, second = (list(map(spelled, offered(CASES[case]()[0][-1])[0])) for _ in range(2))
    assert first == second and len(set(first)) == len(first)


@pytest.mark.parametrize("answer", ["Tiling rows=999 vectors=2 lanes=8", "", "__import__('os')"])
def test_an_answer_that_is_not_on_offer_changes_nothing(answer):
    args, machine = list(dense(64, 48, 32)), Target(AVX2).machine
    schedule_by_choices(te.create_schedule(args[-1].op), machine, interviewer := Interviewer({}))
    chooser = Chooser(dict.fromkeys(interviewer.questions, answer))
    schedule = schedule_by_choices(te.create_schedule(args[-1].op), machine, chooser)
    assert str(tvmlite.lower(schedule, args)) == str(tvmlite.lower(te.auto_schedule(args[-1], AVX2), args))


def test_one_decision_serves_the_packing_and_the_kernel():
    X, W, Y = dense(29, 70, 19)
    x, w = integers(29, 19, dtype="float32"), integers(70, 19, dtype="float32")
    likeliest_of_each_width = {}
    for order, tiling in weight_panels([Y], W, Target(AVX2).machine):
        likeliest_of_each_width.setdefault(tiling.width, (order, tiling))
    assert len(likeliest_of_each_width) > 3
    for width, (order, tiling) in likeliest_of_each_width.items():
        panels = pack(w, order, width)
        P = te.placeholder(panels.shape)
        Z = get_operator("nn.dense_packed").define(X, P, order=order, channels=70)
        assert offered(Z)[0][0] == tiling
        run(scheduled(Z, tiling), [X, P, Z], [x, panels], x @ w.T)
