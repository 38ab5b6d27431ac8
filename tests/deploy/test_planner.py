from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tvmlite._deploy.planner import Block, lifetimes, place

blocks = st.builds(
    lambda size, first, span: Block(size, first, first + span), st.integers(0, 99), *[st.integers(0, 9)] * 2
)


@given(st.lists(blocks, max_size=25), st.sampled_from([1, 16]))
def test_blocks_that_live_together_do_not_overlap(blocks, alignment):
    offsets, total = place(blocks, alignment)
    assert all(offset % alignment == 0 and offset + block.size <= total for offset, block in zip(offsets, blocks))
    for (a, at), (b, bt) in combinations(zip(blocks, offsets), 2):
        if a.size and b.size and a.first <= b.last and b.first <= a.last:
            assert at + a.size <= bt or bt + b.size <= at


@pytest.mark.parametrize("sizes, least", [([8] * 3000, 16), ([9, 18, 18, 36, 9, 18], 54)])
def test_a_chain_needs_only_its_largest_pair(sizes, least):
    assert place([Block(size, step, step + 1) for step, size in enumerate(sizes)], 1)[1] == least


def test_a_lifetime_runs_from_the_write_to_the_last_read():
    steps = [(["input"], ["a"]), (["a"], ["b", "unused"]), (["a", "b"], ["c"])]
    assert lifetimes(steps) == {"a": (0, 2), "b": (1, 2), "unused": (1, 1), "c": (2, 2)}
