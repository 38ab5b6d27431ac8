"""Exported programs: their arguments, sizes, numbers, control flow and files, against eager mode."""

import math
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support.torch_programs import assert_same, check, export, torch

import tvmlite
from tvmlite import TVMError
from tvmlite._frontends.torch.table import CONVERTERS

ROOT = Path(__file__).parents[3]
Dim = torch.export.Dim


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def exported(function, inputs, shapes):
    class Module(torch.nn.Module):
        forward = staticmethod(function)

    return torch.export.export(Module(), inputs, dynamic_shapes=shapes)


def test_each_row_names_an_operator():
    for row in CONVERTERS:
        namespace, name = ("prims", row[6:]) if row.startswith("prims.") else ("aten", row)
        packet, _, overload = name.partition(".")
        assert hasattr(getattr(getattr(torch.ops, namespace), packet), overload or "overloads"), row


def test_the_manual_lists_each_row_and_is_built_without_torch():
    script = "import sys; sys.modules['torch'] = None; import pytorch_operators; print(pytorch_operators.table())"
    folders = os.pathsep.join([str(ROOT), str(ROOT / "tools")])
    table = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ | {"PYTHONPATH": folders})
    assert [row for row in CONVERTERS if f"`{row}`" not in table] == []


def test_arguments_and_results_are_flattened():
    def function(x, more, factor, word, nothing):
        return {"a": x * factor + more["y"], "none": None, "b": [x, 3, 1.5, torch.tensor([1, 2]) + len(word)]}

    model = check(function, torch.randn(3), {"y": torch.randn(3)}, 4, "word", None)
    assert [info.name for info in model.inputs] == ["inputs_0", "inputs_1_y"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_are_copied(dtype):
    module, x = torch.nn.Linear(4, 3).to(dtype), torch.randn(2, 4, dtype=dtype)
    module.weight.data = module.weight.data.t().contiguous().t()
    model = check(module, x, atol=0.02)
    before = model(x)
    module.bias.data.add_(1)
    np.testing.assert_array_equal(model(x), before)


def test_arithmetic_on_sizes_follows_the_call():
    def function(x):
        n, m = x.shape
        sizes = torch.ones(n * m // 3 + n % 2), torch.ones(math.ceil(n / 2)), x[: torch.sym_int(m**0.5)]
        return x / math.sqrt(2) * n**-0.5, *sizes, n + m, n / m, torch.sym_max(n, m), x.numel(), n > m

    model = check(function, torch.randn(5, 9), dynamic=True)
    assert_same(model, function, torch.randn(8, 7))


def test_derived_sizes_and_ranges_are_checked():
    def function(x, y):
        return x[1::2] + y[1:]

    n = Dim("n", min=3, max=9)
    model = tvmlite.compile(exported(function, (torch.randn(9), torch.randn(5)), [{0: 2 * n + 1}, {0: n + 1}]))
    assert_same(model, function, torch.randn(13), torch.randn(7))
    for sizes, text in [((13, 6), "must have the shape"), ((5, 3), ">= "), ((21, 11), "<= ")]:
        with pytest.raises(TVMError, match=text):
            model(*map(torch.randn, sizes))


def test_a_size_of_any_range_may_be_0_or_1_or_fixed():
    module = torch.nn.Linear(4, 3)
    program = torch.export.export(module, (torch.randn(2, 4),), dynamic_shapes=[{0: Dim("batch")}])
    model = tvmlite.compile(program)
    for batch in 0, 1, 7:
        assert_same(model, module, torch.randn(batch, 4))
    assert tvmlite.compile(program, shapes={"input": (5, 4)}).outputs[0].shape == (5, 3)


@pytest.mark.parametrize("strict", [False, True])
def test_a_branch_that_the_trace_took_is_checked_also_from_a_file(strict, tmp_path):
    class Module(torch.nn.Module):
        def forward(self, x, *, more):
            return x + 1 if x.shape[0] % 2 == 0 and more["y"].shape[0] / x.shape[0] > 1.1 else x - 1

    x, more, shapes = torch.ones(4), {"y": torch.ones(9)}, {"x": [Dim.AUTO], "more": {"y": [Dim.AUTO]}}
    program = torch.export.export(Module(), (x,), {"more": more}, dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, tmp_path / "net.pt2")
    model = tvmlite.compile(tmp_path / "net.pt2")
    assert model(torch.ones(6), torch.ones(9)).tolist() == [2] * 6
    for size in 5, 10:
        with pytest.raises(TVMError, match="the program was exported for"):
            model(torch.ones(size), torch.ones(9))


def test_guards_find_the_fields_of_a_class():
    @dataclass
    class Pair:
        a: object
        b: object

    torch.export.register_dataclass(Pair)
    pair, shapes = Pair(torch.ones(3), torch.ones(5)), [[[Dim.AUTO], [Dim.AUTO]]]
    model = tvmlite.compile(exported(lambda pair: pair.a if pair.a.shape < pair.b.shape else pair.b, (pair,), shapes))
    assert len(model(torch.ones(4), torch.ones(6))) == 4
    with pytest.raises(TVMError, match="the program was exported for"):
        model(torch.ones(7), torch.ones(6))


def test_a_guard_that_cannot_be_checked_is_refused():
    program = exported(lambda x: x + 1, (torch.ones(3),), [[Dim.AUTO]])
    program._guards_code.append("len(str(L['x'].dtype)) > 0")
    with pytest.raises(TVMError, match="assumes len.*cannot check"):
        tvmlite.compile(program)


def test_an_integer_may_be_an_input():
    model = tvmlite.compile(exported(lambda x, n: x.repeat(n) + n, (torch.ones(2), 3), [None, Dim.DYNAMIC]))
    assert model(torch.ones(2), 4).tolist() == [5] * 8


def test_values_decide_sizes_and_are_checked():
    def function(x, count):
        n = count.item()
        torch._check(n != 3)
        torch._assert_async(x[0] > -9, "too {small}")
        return torch.ones(n + 2) * x.max().item(), x[x > 0].sum(), x[n], x.nonzero().shape[0]

    model = check(function, torch.randn(6), torch.tensor(4))
    assert_same(model, function, torch.randn(6), torch.tensor(-1))
    with pytest.raises(TVMError, match="assertion failed"):
        model(torch.randn(6), torch.tensor(3))
    with pytest.raises(TVMError, match="too {small}"):
        model(torch.full((6,), -10.0), torch.tensor(2))


def test_branches_and_loops_run_at_the_call():
    def function(x, limit):
        y = torch.cond(x.sum() > 0, lambda: x[1:] + 1, lambda: x * x.shape[0])
        count, z = torch.while_loop(lambda i, z: z.abs().sum() < limit, lambda i, z: (i + 1, z * 2 + x), (0, x.clone()))
        return y, z, count, torch.cond(x.shape[0] > 4, torch.sin, torch.cos, (x,))

    model = check(function, torch.rand(6), torch.tensor(50.0), dynamic=True)
    assert_same(model, function, -torch.rand(4), torch.tensor(900.0))


def test_all_that_is_lacking_is_named_at_once():
    def function(x):
        return torch.linalg.eigvalsh(x).exp(), torch.cond(x.sum() > 0, torch.matrix_exp, torch.sin, (x,)), x * 1j

    with pytest.raises(TVMError, match=r"(?s)3 unsupported.*_linalg_eigh.*matrix_exp.*mul.Tensor on .*complex"):
        tvmlite.compile(export(function, torch.randn(3, 3)))


@pytest.mark.parametrize(
    "x, text",
    [
        (torch.ones(2, dtype=torch.complex64), "complex64"),
        (torch.ones(2, device="meta"), "meta"),
        (torch.eye(2).to_sparse(), "sparse"),
    ],
)
def test_other_tensors_are_refused_by_name(x, text):
    with pytest.raises(TVMError, match=text):
        tvmlite.compile(export(lambda x: x * 2, x))


def test_a_write_to_an_input_is_refused():
    with pytest.raises(TVMError, match="writes to its input"):
        tvmlite.compile(export(lambda x: x.add_(1) * 2, torch.ones(2)))


def test_only_the_suffix_leads_to_the_loader_of_torch(tmp_path, monkeypatch):
    torch.export.save(export(torch.sin, torch.ones(2)), tmp_path / "net.pt2")
    data = (tmp_path / "net.pt2").read_bytes()
    (tmp_path / "cut.pt2").write_bytes(data[:200])
    with pytest.raises(TVMError, match="cut.pt2: torch.export.load cannot read"):
        tvmlite.compile(tmp_path / "cut.pt2")
    monkeypatch.setattr(torch.export, "load", lambda file: pytest.fail("the file went to torch"))
    (tmp_path / "net.onnx").write_bytes(data)
    for source in data, tmp_path / "net.onnx":
        with pytest.raises(TVMError, match="ends in .pt2"):
            tvmlite.compile(source)


def test_the_cache_tells_programs_and_weights_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMLITE_CACHE_DIR", str(tmp_path))
    module, x, counts = torch.nn.Linear(4, 3), torch.randn(2, 4), []
    for step in 0, 0, 1:
        module.bias.data.add_(step)
        check(module, x)
        counts.append(sum(path.is_file() for path in tmp_path.rglob("*")))
    assert 0 < counts[0] == counts[1] < counts[2]
    for factor in 1.0, 1.0 + 2**-20:
        check(lambda x, factor=factor: x * factor, x, atol=0, rtol=0)


def test_a_file_compiles_on_the_command_line_and_runs_without_torch(tmp_path, monkeypatch):
    from tvmlite._commands.grammar import main

    monkeypatch.chdir(tmp_path)
    torch.export.save(export(lambda x: x * 2, torch.ones(2)), "net.pt2")
    assert not main(["compile", "net.pt2"])
    script = "import sys, tvmlite; print(tvmlite.load('net.tvmlite')([1, 2]), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[2. 4.] False"
