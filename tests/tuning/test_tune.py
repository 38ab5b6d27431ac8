"""`tune=` on kernels and on models. A clock that counts trials keeps these tests from depending on time."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.kernels import integers, product, run
from support.processes import children

import tvmlite
from tvmlite import relay, te, topi
from tvmlite._commands.grammar import main
from tvmlite._deploy.vm.compile import Draft
from tvmlite._tuning import bench, budget, kernel_tuner, kernels, models
from tvmlite._tuning.trials import Fault, Outcome


class Scripted:
    """Stands in for the workers. Each trial takes a tenth of a second, and the times in `ratios`, the last for ever."""

    def __init__(self, monkeypatch, *ratios):
        self.now, self.ratios, self.programs = 0.0, list(ratios), []
        for module in bench, kernels, budget:
            monkeypatch.setattr(module, "perf_counter", lambda: self.now)
        monkeypatch.setattr(bench.WorkerProcess, "run", self.run)

    def run(self, trial):
        self.now += 0.1
        self.programs.append(trial.candidate)
        ratio = self.ratios.pop(0) if len(self.ratios) > 1 else self.ratios[0]
        if ratio is KeyboardInterrupt:
            raise ratio
        if isinstance(ratio, Fault):
            return Outcome(fault=ratio, seconds=0.1)
        return Outcome((ratio * 1e-3,), (1e-3,), code=text(*pickle.loads(trial.candidate)), seconds=0.1)


def text(schedule, args):
    return str(tvmlite.lower(schedule, list(args)))


def is_default(schedule, args):
    return text(schedule, args) == text(te.auto_schedule(args[-1]), args)


def test_a_tuned_kernel_is_right_and_reports_its_trials():
    args, before = list(product(37, 45, 29, "float32")), children()
    schedule = te.auto_schedule(args[-1], tune=1)
    a, b = integers(37, 29, dtype="float32"), integers(29, 45, dtype="float32")
    run(schedule, args, [a, b], a @ b)
    (gain,) = pickle.loads(pickle.dumps(schedule)).tuning.kernels
    assert gain.name == "C" and gain.trials >= 1 and not gain.failed and 0 < gain.after <= gain.before
    assert "before (us)" in str(schedule.tuning) and children() <= before


def test_the_budget_holds_and_the_winner_is_the_one_that_the_finals_confirm(monkeypatch):
    args, script = product(64, 64, 64), Scripted(monkeypatch, 1, 0.5)
    schedule = te.auto_schedule(args[-1], tune=3)
    assert 2.6 < script.now <= 3.11 and not is_default(schedule, args)
    assert schedule.tuning.total.after == pytest.approx(schedule.tuning.total.before / 2)
    assert [round(best * 1e3, 3) for _, best in schedule.tuning.history] == [1, 0.5]


@pytest.mark.parametrize("later", [1.0, Fault.WRONG_ANSWER, Fault.RUN_TIMEOUT])
def test_a_lucky_time_crowns_no_loser(monkeypatch, later):
    args = product(64, 64, 64)
    Scripted(monkeypatch, 1, 0.3, 0.3, later)
    assert is_default(te.auto_schedule(args[-1], tune=2), args)


def test_what_was_learned_is_kept_and_counts_against_the_budget(monkeypatch, tmp_path):
    monkeypatch.setenv("TVMLITE_CACHE_DIR", str(tmp_path))
    script, (first, second, other) = Scripted(monkeypatch, 1, 0.5), (product(64, 64, n) for n in (64, 64, 65))
    tuned = text(te.auto_schedule(first[-1], tune=2), first)
    count = len(script.programs)
    assert {text(te.auto_schedule(second[-1], tune=seconds), second) for seconds in (0, 2)} == {tuned}
    assert len(script.programs) == count and is_default(te.auto_schedule(other[-1], tune=0), other)
    te.auto_schedule(second[-1], tune=3)
    assert 5 <= len(script.programs) - count <= 11


def test_ctrl_c_keeps_the_trials_so_far(monkeypatch, tmp_path):
    monkeypatch.setenv("TVMLITE_CACHE_DIR", str(tmp_path))
    args, script = product(64, 64, 64), Scripted(monkeypatch, 1, 0.5, 0.5, KeyboardInterrupt, 0.5)
    with pytest.raises(KeyboardInterrupt):
        te.auto_schedule(args[-1], tune=9)
    assert text(te.auto_schedule(args[-1], tune=0), args) == text(*pickle.loads(script.programs[1]))


UNGUARDED = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
from tvmlite import te, topi
from tvmlite._tuning.kernel_tuner import KernelTuner
learn = KernelTuner.learn
KernelTuner.learn = lambda *args: (learn(*args), print("tried", flush=True))
A = te.placeholder((200, 200))
te.auto_schedule(topi.matmul(A, A), tune=600)
"""


def test_ctrl_c_in_a_script_with_no_guard_leaves_no_process(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], **pipes) as script:
        assert script.stdout.readline() == "tried\n"
        (worker,) = children(script.pid)
        os.kill(script.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in script.communicate()[1]
    assert not Path(f"/proc/{worker}").exists()


def lookup():
    n, scale = te.var("n"), te.var("scale", "float32")
    table, rows = te.placeholder((50, n), name="table"), te.placeholder((9,), "int32", name="rows")
    return table, rows, scale, te.compute((9, n), lambda i, j: table[rows[i], j] * scale, name="picked")


@pytest.mark.parametrize(
    "samples, message",
    [
        (None, r"'rows', whose values.*; 'table', whose shape is \[50, n\]; 'scale', which is a variable"),
        ({"n": 8, "scale": 2}, r"samples=\{'rows': \.\.\.\}"),
        ({"row": [0] * 9}, "'row', which is not among the inputs"),
        ({"rows": np.zeros(9, "float32")}, "samples: .*'rows'.*int32"),
        ({"scale": "2"}, "'scale' must be a number"),
        ({"n": 8, "scale": 2, "rows": [50] * 9}, "fails under the default schedule.*out of range"),
        ({"n": 8, "scale": 2, "rows": [0] * 8}, "fails under the default schedule.*rows"),
        ([1], "must be a dict"),
    ],
)
def test_missing_and_faulty_samples_are_named(samples, message):
    with pytest.raises(tvmlite.TVMError, match=message):
        te.auto_schedule(lookup()[-1], tune=1, samples=samples)


def test_a_kernel_that_is_tuned_on_samples_serves_other_sizes():
    table, rows, scale, picked = args = lookup()
    samples = {table: np.ones((50, 300), "float32"), rows: np.arange(9, dtype="int32"), scale: 2}
    schedule, values = te.auto_schedule(picked, tune=0.8, samples=samples), integers(50, 7, dtype="float32")
    run(schedule, list(args), [values, samples[rows], 3.0], values[:9] * 3)


@pytest.mark.parametrize("options", [{"tune": -1}, {"tune": True}, {"tune": "5"}, {"tune": np.nan}, {"samples": {}}])
def test_faulty_options_are_refused(options):
    with pytest.raises(tvmlite.TVMError, match="tune"):
        te.auto_schedule(topi.exp(te.placeholder((4,))), **options)


def network(batch):
    """The second convolution is large enough for Winograd's algorithm."""
    x, random = relay.var("x", shape=(batch, 48, 12, 12)), np.random.default_rng(0)
    shapes = (48, 48, 1, 1), (56, 48, 3, 3), (70, 56)
    mixing, filters, weights = (relay.const(random.normal(size=shape) / 8, "float32") for shape in shapes)
    filtered = relay.nn.conv2d(relay.nn.conv2d(x, mixing), filters, padding=(1, 1))
    pooled = relay.mean(relay.nn.relu(filtered), axis=[2, 3])
    return tvmlite.IRModule.from_expr(relay.nn.dense(pooled, weights))


def test_weights_are_packed_for_whichever_width_wins():
    draft, x = Draft(network(relay.Any()), None, "llvm", ["main"]), integers(3, 48, 12, 12, dtype="float32")
    (expected,) = draft.finish().routine("main")((x,), {})
    layers = [kernel for kernel, space in draft.spaces.items() if space.kernel.panels]
    lanes = draft.target.machine.lanes("float32")
    shapes = set()
    for vectors in 1, 2, 3:
        executable = draft.finish({kernel: {"width": str(vectors * lanes)} for kernel in layers})
        shapes.add(tuple(array.shape for array in executable.arrays))
        np.testing.assert_allclose(executable.routine("main")((x,), {})[0], expected, rtol=1e-4, atol=1e-2)
    assert len(layers) == 4 and len(shapes) == 3


def test_a_model_is_tuned_on_its_samples_and_saves_its_report(monkeypatch, tmp_path):
    x = integers(2, 48, 12, 12, dtype="float32")
    with pytest.raises(tvmlite.TVMError, match=r"sample of 'x', whose shape is \(\?, 48, 12, 12\)"):
        tvmlite.compile(network(relay.Any()), tune=1)
    # Whatever the times are, the last candidate that is right wins.
    monkeypatch.setattr(kernel_tuner, "MARGIN", 9)
    monkeypatch.setattr(models, "_MARGIN", 9)
    model = tvmlite.compile(network(relay.Any()), tune=3, samples={"x": x})
    np.testing.assert_allclose(model(x[:1]), tvmlite.compile(network(1))(x[:1]), rtol=1e-4, atol=1e-2)
    assert model.tuning.total.trials and not model.tuning.total.failed
    model.save(tmp_path / "model")
    assert tvmlite.load(tmp_path / "model").tuning == model.tuning


def test_the_command_line_tunes(tmp_path, capsys, monkeypatch):
    from support.onnx_models import parse

    monkeypatch.chdir(tmp_path)
    model = parse("(float[n, 8] table, int64[k] rows) => (float[k, 8] y) { y = Gather(table, rows) }")
    Path("m.onnx").write_bytes(model.SerializeToString())
    np.savez("inputs.npz", table=np.ones((9, 8), "float32"), rows=np.arange(5))
    assert main(["compile", "m.onnx", "--tune", "1"]) == 1 and "sample of 'table'" in capsys.readouterr().err
    assert main(["compile", "m.onnx", "--tune", "1", "--samples", "inputs.npz"]) == 0
    assert "before (us)" in capsys.readouterr().out and tvmlite.load("m.tvmlite").tuning is not None
