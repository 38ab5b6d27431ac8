# ruff: noqa: F821, SIM113
import pickle

import numpy as np
import pytest
from support.hybrid import check_script

import tvmlite as tvm
from tvmlite import te, tir
from tvmlite.te.hybrid import script

rng = np.random.default_rng(0)
floats, integers = rng.random(9, "float32") + 0.5, rng.integers(-9, 9, 9, "int32")
WEIGHTS = [[1, 2], [3, 4]]


@script
def window_means(a):
    """A docstring is allowed."""
    out = output_tensor((a.shape[0] - 2,), a.dtype)
    for i in range(2, len(a)):
        total = 0.0
        for j in unroll(3):
            total += a[i - j]
        out[i - 2] = total / 3
    return out


@script
def branches(a):
    out = output_tensor(a.shape, "int32")
    for i in parallel(a.shape[0]):
        if i > 0 and a[i - 1] > 0:
            step = 1
        elif not (i == 8 or a[i + 1] < 0):
            doubled = a[i] * 2
            step = doubled + 1
        else:
            step = -1 if 2 < i <= 5 else a[i] ** 2
        out[i] = step
    return out


@script
def fibonacci_and_count(a):
    out, count = output_tensor(a.shape, "int64"), output_tensor((), "int32")
    p, q = int64(0), int64(1)
    for i in range(a.shape[0]):
        p, q = q, p + q
        out[i] = p
        count[()] += 1 if a[i] > 0 else 0
    return out, count


@script
def held_before_a_store(a):
    out = output_tensor((3,), "int32")
    out[0] = a[0]
    before = out[0]
    out[0] = 100
    out[1] = before
    for _ in range(out[0]):
        out[0] -= 1
    return out


@script
def histogram(a):
    counts = allocate((4,), "int32", "local")
    out = output_tensor((4,), "float32")
    for i in parallel(len(a)):
        counts[a[i] % 4] += 1
    for i in vectorize(4):
        out[i] = counts[i]
    return out


@script
def functions(a, n):
    out = output_tensor((2, 9), "float32")
    for i in range(9):
        x = a[i]
        out[0, i] = sqrt(x) + rsqrt(x) + log(x) + exp(x) + tanh(x) + sigmoid(x) + power(x, 1.5) + abs(-x)
        out[1][i] = popcount(n[i]) + ceil_div(n[i], 4) + round(float32(n[i]) / 2) + max(n[i], 0, i) + min(i, 3)
        if likely(i < 8):
            out[1, i] += int8(x * 200) + uint8(n[i])
    return out


@script
def weighted(a, offsets, flip):
    out = output_tensor((len(offsets),), "float32")
    position = 0
    for i in const_range(len(offsets)):
        if flip:
            out[i] = a[offsets[i]] * WEIGHTS[position // 2][position % 2]
        else:
            out[i] = a[100]
        position += 1
    return out


@script
def halve(x):
    return x / 2


@script
def calls(a):
    means = window_means(a)
    out = output_tensor(means.shape, means.dtype)
    for i in range(len(means)):
        out[i] = halve(window_means(means)[0]) + means[i]
    return out


@script
def forwards(a):
    return window_means(a)


@pytest.mark.parametrize(
    "function, arguments",
    [
        (window_means, [floats]),
        (branches, [integers]),
        (fibonacci_and_count, [integers]),
        (held_before_a_store, [integers]),
        (histogram, [integers]),
        (functions, [floats, integers]),
        (weighted, [floats, [8, 0, 3], True]),
        (calls, [floats]),
        (forwards, [floats]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_python_and_the_kernel_agree(function, arguments):
    check_script(function, *arguments)


def test_the_operation_and_its_loops():
    A = te.placeholder((te.var("n"),))
    op = window_means(A).op
    assert isinstance(op, te.HybridOp) and (op.name, op.input_tensors) == ("window_means", [A])
    assert [axis.var.name for axis in op.axis] == ["i", "j"]
    assert isinstance(op.body, tir.For) and op.body.min == 2
    tvm.ir.assert_structural_equal(pickle.loads(pickle.dumps(op)), op, map_free_vars=True)


def test_sizes_scalars_captures_and_asserts():
    bias = te.placeholder((1,), name="bias")

    @script
    def head(a, count):
        assert count <= a.shape[0], "count is too large"
        out = output_tensor((count,), "float32")
        for i in range(count):
            out[i] = a[i] + bias[0]
        return out

    A, count = te.placeholder((te.var("n"),)), te.var("count")
    B = head(A, count)
    kernel, b = tvm.build(te.create_schedule(B.op), [A, bias, count, B]), np.empty(3, "float32")
    kernel(floats, np.float32([1]), 3, b)
    np.testing.assert_array_equal(b, floats[:3] + 1)
    with pytest.raises(tvm.TVMError, match="count is too large"):
        kernel(floats[:2], np.float32([1]), 3, b)


BROKEN = {
    "while a[0] > 0: pass": "While",
    "for i in range(4): break": "Break",
    "for i in range(0, 4, 2): pass": "one or two arguments",
    "for i in [1, 2]: pass": "one of range",
    "for i in bind('thread', 4): pass": "GPU",
    "for i in range(4): i = 2": "loop variable",
    "for i in range(4): t = a[i]\n    out[0] = t": "'t' has no value",
    "for i in range(4): out[i] = a.shape[i]": "const_range",
    "for i in const_range(a.shape[0]): pass": "known while parsing",
    "for i in range(4): return out": "return must",
    "for i in range(4): b = output_tensor((1,))": "outside loops",
    "b = output_tensor((int32(a[0]),))": "cannot read data",
    "t = 0\n    t += a[0]": "int32.*float32",
    "out[0] = np.exp(a[0])": "np.exp",
    "out[0] = unknown": "'unknown'",
    "out[0, 1] = 0": "1 indices, got 2",
    "out[0:2] = 0": "slice",
    "return a": "output_tensor",
    "return allocate((1,))": "output_tensor",
    "return out, out": "twice",
    "return broken(a)": "nest",
}


@pytest.mark.parametrize("statement, words", BROKEN.items())
def test_a_broken_rule_is_a_value_error(statement, words, tmp_path):
    path = tmp_path / "script.py"
    path.write_text(f"@script\ndef broken(a):\n    out = output_tensor((4,))\n    {statement}\n    return out\n")
    names = {"script": script, "np": np}
    exec(compile(path.read_text(), path, "exec"), names)
    with pytest.raises(ValueError, match=words) as error:
        names["broken"](te.placeholder((te.var("n"),)))
    assert isinstance(error.value, tvm.TVMError)
    assert statement.startswith("return") or f"{path}:{4 + statement.count(chr(10))}" in str(error.value)


def test_arrays_and_tensors_do_not_mix():
    with pytest.raises(ValueError, match="both"):
        functions(te.placeholder((9,)), integers)


def test_a_run_as_python_leaves_the_module_alone():
    window_means(floats)
    assert "output_tensor" not in globals()
