"""`te.hybrid.build`, a script's own intrinsics, and GPU targets by name."""

import numpy as np
import pytest
from support.kernels import integers, run
from support.lowered import check_lowered

from tvmlite import TVMError, te, tir
from tvmlite._codegen.backends import backend_of
from tvmlite._core.ir.calls import OPS


@te.hybrid.script
def shifted_and_summed(a, scale):
    shifted, total = output_tensor((a.shape[0] - 1,), a.dtype), output_tensor((), a.dtype)  # noqa: F821
    for i in range(1, a.shape[0]):
        shifted[i - 1] = a[i] * scale if a[i] > 0 else -1
        total[()] += a[i]
    return shifted, total


def test_a_built_script_is_saved_and_runs_on_arrays_and_on_tensors(tvm, tmp_path):
    A, scale, a = te.placeholder((te.size_var("n"),), "int32", "class"), te.var("2 x"), integers(7)
    outputs, expected = shifted_and_summed(A, scale), [np.where(a > 0, a * 3, -1)[1:], a[1:].sum()]
    built = tvm.te.hybrid.build(te.create_schedule(outputs), [A, scale], outputs, "twin")
    built.save(tmp_path / "twin")
    loaded = tvm.te.hybrid.HybridModule()
    loaded.load(tmp_path / "twin.py")
    assert (loaded.name, loaded.get_source()) == ("twin", built.get_source())
    np.testing.assert_equal(loaded(a, 3), expected)
    run(None, [A, scale, *loaded(A, scale)], [a, 3], expected)
    assert not shifted_and_summed.__globals__.keys() & tvm.te.hybrid.runtime.HYBRID_GLOBALS.keys()


def test_a_built_script_has_the_loops_of_its_schedule(tvm):
    A, k, a = te.placeholder((te.var("n"), 7), "int32", "A"), te.reduce_axis((0, 7), "k"), integers(6, 7)
    B = te.compute(A.shape, lambda i, j: te.truncdiv(A[i, j], 2) * 10 + te.truncmod(A[i, j], -4) + i, "B")
    C = te.compute(A.shape[:1], lambda i: te.max(te.exp(B[i, k].astype("float32") / 50), axis=k), "C")
    s = te.create_schedule(C.op)
    s[B].compute_at(s[C], outer := s[C].split(C.op.axis[0], 4)[0])
    s[C].parallel(outer)
    built = tvm.te.hybrid.build(s, [A], [C])
    expected = np.exp((np.trunc(a / 2) * 10 + np.fmod(a, -4) + np.arange(6)[:, None]) / 50).max(1)
    np.testing.assert_allclose(built(a), expected, rtol=1e-6)
    assert "for i_outer in parallel(" in built.get_source()


def test_what_a_script_cannot_say_is_refused(tvm):
    A, n = te.placeholder((4,)), te.var("n")
    for body, name, words in [(te.erf, "f", "erf"), (lambda x: x * n, "f", r"\['n'\]"), (te.exp, "f()", "identifier")]:
        B = te.compute((4,), lambda i, body=body: body(A[i]))
        with pytest.raises(TVMError, match=words):
            tvm.te.hybrid.build(te.create_schedule(B.op), [A], [B], name)
    for text, words in ("def f(:", "cannot compile"), ("x = 1", "one function"), (None, "empty"):
        with pytest.raises(TVMError, match=words):
            tvm.te.hybrid.HybridModule(text)()


@pytest.fixture
def forgetting_rules(monkeypatch):
    from tvmlite._compat.kernels import intrinsics

    for backend in backend_of("llvm"), backend_of("c"):
        monkeypatch.setattr(backend, "passes", backend.passes)
    yield
    for name in intrinsics._OWN:
        del OPS[name]
    intrinsics._OWN.clear()
    intrinsics._RULES.clear()


def test_the_rule_of_the_target_and_the_highest_level_lowers_an_intrinsic(tvm, forgetting_rules):
    tvm.ir.register_op_attr("tir.scale", "TCallEffectKind", tvm.tir.CallEffectKind.Pure)
    A, a = te.placeholder((5,), "int32"), integers(5)
    B = te.compute((5,), lambda i: tir.call_intrin("int32", "tir.scale", A[i]))
    s = te.create_schedule(B.op)
    s[B].vectorize(B.op.axis[0])
    tvm.ir.register_intrin_lowering("tir.scale", "cuda", f=lambda call: call.args[0])
    with pytest.raises(TVMError, match="no rule lowers 'tir.scale'"):
        tvm.build(s, [A, B])
    tvm.ir.register_intrin_lowering("tir.scale", "llvm", f=lambda call: call.args[0] * 2, level=99)
    tvm.register_intrin_rule("llvm", "scale", lambda call: call.args[0] * 3)
    tvm.ir.register_intrin_lowering("tir.scale", "default")(lambda call: call.args[0] * 4)
    run(s, [A, B], [a], 2 * a)
    run(s, [A, B], [a], 4 * a, "c")


def test_a_script_can_ask_about_a_gpu(tvm):
    with tvm.target.cuda(arch="sm_80", options="-libs=cudnn") as cuda:
        assert tvm.target.Target.current().max_num_threads == 1024 and cuda.libs == ["cudnn"]
    assert not tvm.runtime.enabled("cuda") and not tvm.device(cuda.kind.name).exist


def test_a_schedule_of_topi_for_a_gpu_binds_threads(tvm):
    A, a = te.placeholder((3, 5), "int32"), integers(3, 5)
    total = tvm.topi.sum(tvm.topi.max(A + 1, axis=0) * 2)
    with tvm.target.cuda(options="-max_num_threads=4"):
        module = tvm.lower(tvm.topi.cuda.schedule_reduce(total), [A, total])
    assert str(module).count('thread_extent(4, "threadIdx.x")') == 2
    check_lowered(module, [a], 2 * (a + 1).max(0).sum())
