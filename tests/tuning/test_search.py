"""The guided search, on costs that are made up."""

import math
from itertools import product
from random import Random

from tvmlite._tuning.search import Search

SIZES = [f"rows={rows} columns={columns}" for rows, columns in product(range(8), repeat=2)]
QUESTIONS = {"tile": SIZES, **{f"switch{n}": ["off", "on"] for n in range(6)}}


def cost(choices):
    rows, columns = (int(word[-1]) for word in choices.get("tile", SIZES[0]).split())
    switches = sum((-0.2 if n % 2 else 0.2) for n in range(6) if choices.get(f"switch{n}") == "on")
    return math.exp(0.1 * abs(rows - 5) + 0.1 * abs(columns - 2) + switches)


def run(search, trials, cost=cost):
    while len(search.points) < trials and (point := search.propose()):
        search.learn(point, cost(point.choices))
    return search


def test_the_default_comes_first_and_nothing_comes_twice():
    points = run(Search(lambda _: QUESTIONS, is_ranked=True), 200).points
    assert points[0].choices == {} and len({frozenset(point.choices.items()) for point in points}) == 200


def test_it_finds_in_few_trials_what_chance_does_not():
    random = Random(0)
    by_chance = min(cost({text: random.choice(answers) for text, answers in QUESTIONS.items()}) for _ in range(100))
    for is_ranked in True, False:
        (best,) = run(Search(lambda _: QUESTIONS, is_ranked), 100).best(1)
        assert best.cost < by_chance and best.cost <= math.exp(-0.6 + 0.11)


def test_a_space_whose_questions_depend_on_answers_is_visited_whole_and_then_ends():
    def ask(choices):
        return {"way": ["a", "b"], **({"size": ["1", "2", "3"]} if choices.get("way") == "b" else {})}

    points = run(Search(ask, is_ranked=True), 99, lambda _: 1.0).points
    assert sorted(tuple(point.choices.values()) for point in points) == [(), ("b",), ("b", "2"), ("b", "3")]


def test_a_failure_is_never_the_best_and_does_not_end_the_search():
    search = run(Search(lambda _: QUESTIONS, is_ranked=False), 40, lambda c: 1.0 if "switch0" in c else math.inf)
    assert len(search.points) == 40 and all("switch0" in point.choices for point in search.best(40))
