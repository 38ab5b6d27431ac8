"""The buffers that an exported program updates are its model's state."""

import copy

import pytest
from support.torch_programs import assert_same, export, torch

import tvmlite


class Memory(torch.nn.Module):
    """A cache of fixed length with its position, a mean that is not persistent, and a buffer that is only read."""

    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.tensor(2.0))
        self.register_buffer("position", torch.tensor([0]))
        self.register_buffer("rows", torch.ones(4, 3))
        self.register_buffer("mean", torch.full([3], 5.0), persistent=False)

    def forward(self, x):
        self.mean.mul_(0.5).add_(x.mean(0))
        self.rows[self.position] = x.sum(0)
        self.position += 1
        return self.rows.sum(0) * self.scale + self.mean


def test_calls_update_buffers_as_eager_mode_does(tmp_path, monkeypatch):
    torch.manual_seed(0)
    module, x = Memory(), torch.randn(2, 3)
    torch.export.save(program := export(module, x, dynamic=True), tmp_path / "net.pt2")
    model = tvmlite.compile(program)
    assert (len(model.inputs), len(model.outputs)) == (1, 1)
    for rows in 2, 5, 3, 2:
        assert_same(model, module, torch.randn(rows, 3))
    with pytest.raises(tvmlite.TVMError, match="index"):
        model(x)
    model.reset()
    monkeypatch.setenv("TVMLITE_CACHE_DIR", str(tmp_path / "cache"))
    for other in model, copy.copy(model), *(tvmlite.compile(tmp_path / "net.pt2") for _ in range(2)):
        module = Memory()
        assert_same(other, module, x)
        assert_same(other, module, x)


def test_a_batch_norm_in_training_keeps_its_statistics_after_tuning():
    norm, x = torch.nn.BatchNorm1d(3).requires_grad_(False), torch.arange(12.0).reshape(4, 3)
    module = torch.nn.Module()
    module.norm, module.forward = norm, lambda x: (norm(x), norm.running_var + norm.num_batches_tracked)
    program = export(module, x)
    model = tvmlite.compile(program, tune=0)
    assert_same(model, module, x)
    assert_same(model, module, x * x)
    with pytest.raises(tvmlite.TVMError, match="firmware keeps no state"):
        tvmlite.aot.export(program, "unwritten")


def test_a_module_with_two_names_updates_its_buffers_twice(tmp_path):
    torch.manual_seed(0)
    memory, x = Memory(), torch.randn(3, 3)
    module = torch.nn.Sequential(memory, torch.nn.Unflatten(0, (1, 3)), memory)
    torch.export.save(program := export(module, x), tmp_path / "net.pt2")
    for model in tvmlite.compile(program), tvmlite.compile(tmp_path / "net.pt2"):
        fresh = copy.deepcopy(module)
        assert_same(model, fresh, x)
        assert_same(model, fresh, x * x)
