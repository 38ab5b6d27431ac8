"""The statistics of `make bench-compare`, on simulated timings."""

import math
import random

import pytest
from harness.comparison_report import as_html, as_markdown, summary
from harness.verdicts import FIRST_ROUNDS, MAX_ROUNDS, RISK, Figure, Verdict, median_bounds


def simulate(rng, slowdown, phase="lower", luck=0.02):
    """The machine drifts twofold, each process has its own luck, and one sample in twenty is hit by a stall."""

    def sample(level):
        return level * rng.lognormvariate(0, 0.04) * (rng.uniform(1.5, 5) if rng.random() < 0.05 else 1)

    figure = Figure("gemm", phase)
    while figure.needs_more_rounds:
        base, new = rng.lognormvariate(0, luck), slowdown * rng.lognormvariate(0, luck)
        drifts = [rng.uniform(0.001, 0.002) for _ in range(5)]
        figure.rounds.append([(sample(base * drift), sample(new * drift)) for drift in drifts])
    return figure


def test_a_commit_is_never_slower_than_itself_and_that_is_soon_known():
    rng = random.Random(0)
    figures = [simulate(rng, 1) for _ in range(1000)]
    assert {figure.verdict for figure in figures} == {Verdict.SAME}
    assert sum(len(figure.rounds) == FIRST_ROUNDS for figure in figures) > 0.9 * len(figures)


@pytest.mark.parametrize(("slowdown", "verdict"), [(1.2, Verdict.SLOWER), (1 / 1.2, Verdict.FASTER)])
def test_a_change_of_a_fifth_is_found(slowdown, verdict):
    rng = random.Random(1)
    assert {simulate(rng, slowdown).verdict for _ in range(200)} == {verdict}


def test_a_sure_but_small_change_is_tolerated():
    assert Figure("gemm", "lower", [[(1, 1.05)]] * MAX_ROUNDS).verdict is Verdict.SAME


def test_wild_noise_is_not_taken_for_a_change():
    rng = random.Random(2)
    figures = [simulate(rng, 1, luck=0.3) for _ in range(300)]
    verdicts = [figure.verdict for figure in figures]
    assert Verdict.UNCLEAR in verdicts and verdicts.count(Verdict.SLOWER) <= 3
    assert max(len(figure.rounds) for figure in figures) == MAX_ROUNDS


@pytest.mark.parametrize("count", range(1, 40))
def test_the_bounds_are_the_tightest_within_the_risk(count):
    def chance_of_fewer_heads(than):
        return sum(math.comb(count, heads) for heads in range(than)) / 2**count

    low, high = median_bounds(list(range(count, 0, -1)))
    assert chance_of_fewer_heads(int(low)) <= RISK < chance_of_fewer_heads(int(low) + 1)
    assert high == (count + 1 - low if low else math.inf)


def test_the_reports_name_the_phase_that_slowed():
    same, slower = Figure("gemm", "emit", [[(1, 1)]] * 3), Figure("a<b", "lower", [[(0.002, 0.0025)]] * 8)
    assert summary([same]) == ["No phase is surely more than 8% slower."]
    assert summary([same, slower]) == ["Slower: lower (a<b +25.0%)."]
    assert "| a<b | lower | 2 ms | 2.5 ms | +25.0% | +25.0% to +25.0% | 8 | slower |" in as_markdown("t", [slower])
    page = as_html("t", [same, slower])
    assert page.count("<svg") == 2 and page.count("<circle") == 11 and "a<b" not in page
