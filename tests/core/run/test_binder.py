import array
import ctypes
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.native import c_module, slot_recorder

import tvmlite as tvm
from tvmlite._core.run.staging import repeats_elements
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Signature, Symbol

N, M, S, T = map(Symbol, range(4))


def reads(name, *shape, dtype="float32", **fields):
    return ArrayParam(name, dtype, shape, False, **fields)


def writes(name, *shape, dtype="float32", **fields):
    return ArrayParam(name, dtype, shape, True, **fields)


def recorder(*params, symbols=""):
    """Return a function that gives the slots of its arguments, then those of the symbols."""
    count = len(params) + 1 + len(symbols)
    kernel = slot_recorder([*params, writes("slots", count, dtype="int64")], symbols)

    def record(*args):
        slots = np.zeros(count, "int64")
        kernel(*args, slots)
        return np.delete(slots, len(params)).tolist()

    return record


def floats(*shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape)


KERNELS = c_module(
    """
    int32_t transpose(Slot *a, Runtime *r) {
      float *in = a[0].p, *out = a[1].p;
      for (int64_t i = 0; i < a[2].i; i++)
        for (int64_t j = 0; j < a[3].i; j++) out[j * a[2].i + i] = in[i * a[3].i + j];
      return 0;
    }
    int32_t strided(Slot *a, Runtime *r) {
      float *in = a[0].p, *out = a[1].p;
      for (int64_t i = 0; i < a[2].i; i++)
        for (int64_t j = 0; j < a[3].i; j++) out[i * 16 + j] += in[i * a[4].i + j * a[5].i];
      return 0;
    }
    """,
    Signature("transpose", (reads("A", N, M), writes("B", M, N)), tuple("nm")),
    Signature("strided", (reads("A", N, M, strides=(S, T)), writes("B", N, M, strides=(16, 1))), tuple("nmst")),
)


@st.composite
def views(draw, rows, columns):
    """Draw a function that takes a view of this shape out of a 12 x 12 array."""
    turn = draw(st.booleans())

    def pick(extent):
        step = draw(st.sampled_from([1, 1, 2, -1, -2]))
        start = draw(st.integers(0, 3))
        return lambda axis: axis[::step][start : start + extent]

    pick_rows, pick_columns = pick(rows), pick(columns)
    if draw(st.booleans()):
        start = draw(st.integers(0, 12))
        return lambda memory: memory.reshape(-1)[start : start + rows * columns].reshape(rows, columns)
    return lambda memory: pick_columns(pick_rows(memory.T if turn else memory).T).T


@given(st.data(), st.integers(0, 3), st.integers(0, 3))
def test_any_two_views_of_one_memory_give_the_result_of_reading_first(data, n, m):
    source, flipped, target = data.draw(views(n, m)), data.draw(views(m, n)), data.draw(views(n, m))
    memory, expected = floats(12, 12), floats(12, 12)
    KERNELS["transpose"](source(memory), flipped(memory))
    flipped(expected)[...] = source(expected).T.copy()
    KERNELS["strided"](source(memory), target(memory))
    target(expected)[...] += source(expected).copy()
    np.testing.assert_array_equal(memory, expected)


def test_broadcast_and_misaligned_inputs():
    out = np.empty((3, 2), "float32")
    misaligned = np.zeros(25, "uint8")[1:].view("float32").reshape(2, 3)
    misaligned[...] = floats(2, 3)
    for a in (np.broadcast_to(floats(3), (2, 3)), misaligned):
        KERNELS(a, out)
        np.testing.assert_array_equal(out, a.T)
    assert recorder(reads("A", 2, 3))(misaligned)[0] % 4 == 0


@pytest.mark.parametrize("wrap", [np.asarray, tvm.nd.from_dlpack, memoryview, lambda a: a.__dlpack__()])
def test_a_contiguous_array_is_passed_where_it_lies(wrap):
    a = floats(2, 3)
    assert recorder(reads("A", N, M), symbols="nm")(wrap(a)) == [a.ctypes.data, 2, 3]


def test_the_buffer_protocol_and_numpy_scalars():
    values, raw = array.array("q", [1, 2]), (ctypes.c_float * 3)()
    record = recorder(
        writes("A", 2, dtype="int64"), writes("B", 3), reads("C", N, dtype="uint8"), reads("D"), symbols="n"
    )
    slots = record(values, raw, b"abcde", np.float32(1))
    assert slots[:2] == [values.buffer_info()[0], ctypes.addressof(raw)] and slots[4] == 5


def test_declared_strides_bind_without_a_copy():
    a = floats(6, 8)[::2, ::4]
    assert recorder(reads("A", N, M, strides=(S, T)), symbols="nmst")(a) == [a.ctypes.data, 3, 2, 16, 4]


def test_the_stride_of_a_unit_axis_is_not_checked():
    a = floats(4, 5)[:1]
    assert recorder(reads("A", 1, 5, strides=(99, 1)))(a) == [a.ctypes.data]


def test_a_shared_stride_symbol_makes_the_second_array_follow_the_first():
    record = recorder(reads("A", 2, 3, strides=(N, 1)), reads("B", 2, 3, strides=(N, 1)), symbols="s")
    b = floats(2, 3)
    _, address, stride = record(floats(2, 8)[:, :3], b)
    assert stride == 8 and address != b.ctypes.data


def test_strides_that_no_copy_can_have_are_refused():
    with pytest.raises(tvm.TVMError, match=r"'A'.*strides \(2, 1\).*got \(3, 1\)"):
        recorder(reads("A", 2, 3, strides=(2, 1)))(floats(2, 3))


def test_a_broadcast_parameter_has_stride_zero_on_a_unit_axis():
    record = recorder(reads("A", N, M, strides=(S, T), broadcast=True), reads("B", N, M), symbols="nmst")
    assert record(floats(1, 3), floats(5, 3))[2:] == [5, 3, 0, 1]
    assert record(floats(5, 1), floats(5, 3))[2:] == [5, 3, 1, 0]
    with pytest.raises(tvm.TVMError, match="'B'.*2.*5"):
        record(floats(2, 3), floats(5, 3))


def test_a_vector_dtype_takes_its_lanes_as_a_last_axis():
    record = recorder(reads("A", N, dtype="float32x4"), symbols="n")
    assert record(tvm.nd.empty((3,), "float32x4"))[1] == record(floats(3, 4))[1] == 3


def test_more_parameters_than_fit_on_the_stack():
    record = recorder(*[reads(f"A{i}", Symbol(i)) for i in range(100)], symbols=[f"n{i}" for i in range(100)])
    assert record(*[floats(2 * i)[::2] for i in range(100)])[100:] == list(range(100))


@pytest.mark.parametrize(
    "dtype, value, slot",
    [
        ("int8", -128, -128),
        ("int32", np.int64(7), 7),
        ("int32", np.array(7), 7),
        ("int32", tvm.nd.array(7), 7),
        ("int32", tvm.tir.const(7), 7),
        ("uint64", 2**64 - 1, -1),
        ("bool", np.True_, 1),
        ("float32", 2, np.float64(2).view("int64")),
        ("float64", np.float32(0.5), np.float64(0.5).view("int64")),
        ("handle", ctypes.c_void_p(64), 64),
        ("handle", None, 0),
    ],
)
def test_scalars(dtype, value, slot):
    assert recorder(ScalarParam("x", dtype))(value) == [slot]


@pytest.mark.parametrize(
    "dtype, value",
    [("int8", 128), ("uint8", -1), ("int64", 2**63), ("uint64", 2**64), ("bool", 2), ("int32", 1.5), ("int32", "1")]
    + [("float32", None), ("float32", 1j), ("float32", np.zeros(2)), ("float64", 10**400), ("handle", 1.0)],
    ids=lambda value: str(value)[:10],
)
def test_a_scalar_that_does_not_fit_is_refused(dtype, value):
    with pytest.raises(tvm.TVMError, match=f"'x'.*{dtype}"):
        recorder(ScalarParam("x", dtype))(value)


def test_a_scalar_binds_a_size_in_64_bits():
    record = recorder(ScalarParam("n", "int32", 0), reads("A", N, 0), symbols="n")
    assert record(2**40, np.empty((2**40, 0), "float32"))[2] == 2**40
    with pytest.raises(tvm.TVMError, match=r"'A'.*length 3 \(n, as argument 'n' set it\), not 4"):
        record(3, floats(4, 0))


@pytest.mark.parametrize(
    "a, message",
    [
        (np.zeros((2, 3)), "'A': expected dtype float32, got float64"),
        (floats(6), "'A': expected rank 2, got rank 1"),
        (floats(2, 4), r"'B': expected shape \(m, n\), got \(3, 2\): axis 0 must have length 4 \(m, as argument 'A'"),
        (floats(2, 3).astype(">f4"), "'A'.*byte order"),
        (np.zeros((2, 3), object), "'A'.*got object"),
        (np.zeros((2, 3), "datetime64[s]"), "'A'.*got datetime64"),
        ([[1.0]], "'A': expected an array.*got list"),
        (None, "'A': expected an array.*got NoneType"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(a, message):
    out = np.full((3, 2), 7, "float32")
    with pytest.raises(tvm.TVMError, match=f"transpose: argument {message}"):
        KERNELS(a, out)
    assert (out == 7).all()


def test_the_wrong_count_and_keywords_are_type_errors():
    with pytest.raises(TypeError, match=r"expected 2 arguments \(A, B\), got 1"):
        KERNELS(floats(1, 1))
    for call in (KERNELS, KERNELS.__call__):
        with pytest.raises(TypeError, match="by position, got B by name"):
            call(floats(1, 1), B=floats(1, 1))


def test_outputs_that_have_no_right_result_are_refused():
    record, memory = recorder(writes("X", 4), writes("Y", 4)), floats(8)
    record(memory[::2], memory[1::2])
    with pytest.raises(tvm.TVMError, match="'Y'.*overlaps output 'X'"):
        record(memory[:4], memory[3:7])
    with pytest.raises(tvm.TVMError, match="'X'.*broadcast"):
        record(np.lib.stride_tricks.as_strided(memory, (4,), (0,)), floats(4))
    with pytest.raises(tvm.TVMError, match="'Y'.*read-only"):
        record(floats(4), np.frombuffer(bytes(16), "float32"))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-9, 9)), max_size=3))
def test_repeats_elements_is_exact(axes):
    shape, strides = [extent for extent, _ in axes], [stride * 4 for _, stride in axes]
    offsets = [sum(i * stride for i, stride in zip(index, strides)) for index in np.ndindex(*shape)]
    assert repeats_elements(shape, strides, 4) == (len(set(offsets)) < len(offsets))


def test_a_plain_call_allocates_nothing():
    args = floats(2, 3), tvm.nd.empty((3, 2))
    KERNELS(*args)
    tracemalloc.start()
    KERNELS(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak == 0


def test_no_path_keeps_a_reference():
    a, out = floats(2, 3), floats(3, 2)
    before = sys.getrefcount(a), sys.getrefcount(out)
    KERNELS(a[::-1], out[::-1])
    KERNELS(a.__dlpack__(), memoryview(out))
    with pytest.raises(tvm.TVMError):
        KERNELS(a.__dlpack__(), out[:1])
    assert (sys.getrefcount(a), sys.getrefcount(out)) == before
