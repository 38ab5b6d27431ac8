"""`torch.compile(backend="tvmlite")` does what eager mode does."""

import copy
import ctypes

import numpy as np
import pytest
from support.peers import require

import tvmlite

torch = require("torch")
from tvmlite._frontends.torch.backend import segment  # noqa: E402
from tvmlite._frontends.torch.backend.weights import snapshot_of  # noqa: E402


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def builds(monkeypatch):
    """The models that the back end has compiled."""
    models = []
    monkeypatch.setattr(segment, "compile", lambda module: models.append(tvmlite.compile(module)) or models[-1])
    return models


@pytest.fixture
def log(caplog):
    return lambda: "\n".join(record.message for record in caplog.records if record.name == "tvmlite")


def compiled(function, **options):
    return torch.compile(function, backend="tvmlite", fullgraph=True, **options)


def check(function, *inputs, **options):
    got, expected = compiled(function, **options)(*inputs), function(*inputs)
    torch.testing.assert_close(got, expected, check_stride=True)
    return got


def test_results_have_the_strides_and_dtypes_of_eager_mode(log):
    def function(last, turned, gaps, wide, half):
        return last.relu(), turned + 1, gaps * 2, wide > 0, (half * 2)[:, ::2], turned.sum(), gaps[:0] + 1

    last = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    others = torch.randn(3, 4).t(), torch.arange(24).view(4, 6)[1:, ::2], torch.randn(3).expand(2, 3)
    check(function, last, *others, torch.randn(3, 4).bfloat16())
    assert not log()


def test_results_share_memory_where_eager_mode_does():
    def function(x):
        y = x + 1
        return y, y[1:].t(), y.clone(), x.clone(), x[1], x.as_strided((2, 2), (1, 2), 1) * 2

    x = torch.randn(40, 50)[1:]
    y, view, twin, same, row, _ = check(function, x)
    assert view.data_ptr() == y[1].data_ptr() and row.data_ptr() == x[1].data_ptr()
    assert len({tensor.data_ptr() for tensor in (x, y, twin, same)}) == 4


def test_dynamic_shapes_compile_once(builds, log):
    def function(x, k):
        return (x.t() * k).reshape(-1)[1:].softmax(0), x.shape[0] * 2, x.new_ones(k)

    run = compiled(function, dynamic=True)
    for rows, columns, k in (3, 4, 5), (7, 2, 9), (20, 33, 2):
        x = torch.randn(rows, columns)
        torch.testing.assert_close(run(x, k), function(x, k))
    assert len(builds) == 1 and not log()


def test_a_graph_may_hold_constants():
    check(lambda x: (x + torch.tensor([1.0, 2, 3]), torch.tensor([4])), torch.ones(3))


def test_sizes_may_depend_on_data():
    def function(x):
        return x[x > 0].exp(), torch.unique(x.round()) * x.argmax().item()

    check(function, torch.randn(20))


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients(dynamic, log):
    weight = torch.randn(5, 4, requires_grad=True)

    def loss(x):
        return ((x @ weight.t()).tanh().log_softmax(-1) * x[:, :1]).sum()

    run = compiled(loss, dynamic=dynamic)
    for rows in (3, 6)[: 1 + dynamic]:
        x = torch.randn(rows, 4, requires_grad=True)
        torch.testing.assert_close(*(torch.autograd.grad(f(x), (x, weight)) for f in (run, loss)))
    assert not log()


def test_what_we_lack_runs_in_torch_and_is_logged(builds, log):
    def function(x, z):
        y = x @ x.t() + torch.eye(3)
        return torch.linalg.cholesky(y).t() + y, (z * x).abs() + 1

    check(function, torch.randn(3, 3), torch.randn(3, dtype=torch.complex64))
    assert "linalg_cholesky_ex" in log() and "aten.mul.Tensor on complex64" in log()
    assert len(builds) == 2


def test_another_device_runs_in_torch(log):
    there, here = compiled(lambda a, b: (a + 1, b + 1))(torch.ones(2, device="meta"), torch.ones(2))
    assert there.is_meta and here.tolist() == [2, 2] and "on the device meta" in log()


def test_random_numbers_come_from_the_generator_of_torch():
    def function(x):
        in_branch = torch.cond(x.sum() > 0, lambda x: x + torch.rand(3), lambda x: -x, (x,))
        return torch.rand_like(x) + x.exp() * torch.randn(3) + in_branch

    x, results = torch.ones(3), []
    for run in compiled(function), function:
        torch.manual_seed(1)
        results.append(run(x))
    torch.testing.assert_close(*results)


def test_an_index_out_of_range_raises_what_eager_mode_raises():
    run, x = compiled(lambda x, i: x[i] + 1), torch.ones(3)
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        run(x, torch.tensor([0, 3]))
    assert run(x, torch.tensor([0, -3])).tolist() == [2, 2]


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="one option, 'pack_weights'; got .'fast'."):
        compiled(torch.sin, options={"fast": True})(torch.ones(1))


WRITES = {
    "in place": lambda w: w.detach().mul_(2),
    "data": lambda w: w.data[-1].add_(1),
    "new data": lambda w: setattr(w, "data", w.data + 1),
    "numpy": lambda w: w.detach().numpy().fill(3),
    "dlpack": lambda w: np.from_dlpack(w.detach()).fill(3),
    "pointer": lambda w: ctypes.memset(w.data_ptr(), 0, 4),
}


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize("write", WRITES)
def test_a_snapshot_sees_each_kind_of_write(write, size):
    weight = torch.nn.Parameter(torch.randn(size, size))
    snapshot = snapshot_of(weight)
    weight.data_ptr()
    assert snapshot.equals(weight)
    WRITES[write](weight)
    # Another graph may look first.
    snapshot_of(weight)
    assert not snapshot.equals(weight)


@pytest.mark.parametrize("lend", [torch.Tensor.numpy, np.from_dlpack])
def test_a_weight_that_another_library_holds_is_not_trusted(lend):
    weight = torch.nn.Parameter(torch.randn(100, 100))
    snapshot, array = snapshot_of(weight), lend(weight.detach())
    assert snapshot.equals(weight)
    array[5] = 0
    assert not snapshot.equals(weight) and snapshot_of(weight) is None


@torch.no_grad()
def test_weights_are_packed_while_they_stay_the_same(builds, monkeypatch):
    monkeypatch.setattr(segment, "_FIRST_WAIT", 3)
    module, x = torch.nn.Linear(80, 80), torch.randn(2, 80)
    run = compiled(module)
    for step in range(8):
        if step in (2, 3):
            module.weight.data.add_(1)
        torch.testing.assert_close(run(x), module(x), atol=1e-4, rtol=1e-4)
    assert [len(model.inputs) for model in builds] == [1, 3, 1]
    other = copy.deepcopy(module)
    other.bias.add_(1)
    torch.testing.assert_close(compiled(other)(x), other(x), atol=1e-4, rtol=1e-4)


def test_threads_follow_torch(builds):
    run, before = compiled(torch.exp), torch.get_num_threads()
    try:
        for count in 1, 3:
            torch.set_num_threads(count)
            run(torch.ones(4))
            assert builds[-1].num_threads == count
    finally:
        torch.set_num_threads(before)


def test_the_cache_on_disk_applies(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMLITE_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        torch.compiler.reset()
        check(lambda x: x.sin().sum(0), torch.randn(3, 4), dynamic=True)
        assert len(list(tmp_path.iterdir())) == 1
