"""Random operators of exported programs: their distributions, and that no two draws are the same."""

import pytest
from support.torch_programs import export, run, torch

import tvmlite

COUNT = 20_000


def draws(x):
    others = torch.rand(COUNT, dtype=torch.bfloat16), torch.randn_like(x), torch.randperm(COUNT)
    return torch.rand(COUNT), torch.rand(COUNT), *others, torch.nn.functional.dropout(x, 0.75)


def test_each_node_and_call_draws_anew_from_its_distribution():
    x = torch.ones(COUNT)
    model = tvmlite.compile(export(draws, x))
    first, second, coarse, normal, order, dropped = run(model, x)
    assert (first != second).float().mean() > 0.99 and (first != run(model, x)[0]).float().mean() > 0.99
    for uniform in first, coarse.float():
        assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.03
    assert abs(normal.mean()) < 0.1 and abs(normal.std() - 1) < 0.1
    assert order.sort().values.tolist() == list(range(COUNT)) != order.tolist()
    assert set(dropped.tolist()) == {0, 4} and abs(dropped.mean() - 1) < 0.1


def test_a_draw_in_a_loop_is_refused():
    def function(x):
        return torch.while_loop(lambda x: x.sum() < 9, lambda x: (x + torch.rand(3),), (x,))

    with pytest.raises(tvmlite.TVMError, match="rand.default in a loop"):
        tvmlite.compile(export(function, torch.zeros(3)))
