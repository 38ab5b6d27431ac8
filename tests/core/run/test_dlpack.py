import ctypes as c
import gc
import sys
import weakref

import numpy as np
import pytest
from support.capsules import Producer
from support.native import slot_recorder
from support.peers import require

import tvmlite as tvm
from tvmlite import nd
from tvmlite._runtime.signature import ArrayParam, Symbol

NUMPY_DTYPES = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)]
NUMPY_DTYPES += ["bool", "int8", "uint8", "complex64"]
COPIED = 2
SLOTS = ArrayParam("slots", "int64", (3,), True)


def address_seen(array, writes=False, dtype="float32"):
    slots = np.zeros(3, "int64")
    slot_recorder([ArrayParam("X", dtype, (Symbol(0),), writes), SLOTS], "n")(array, slots)
    return slots[0]


def memory():
    return np.arange(12, dtype="float32")


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_round_trip_shares_memory_and_layout(dtype):
    a = np.arange(24).astype(dtype).reshape(4, 6)[::-2, 1::2]
    shared = nd.from_dlpack(a.__dlpack__())
    back = np.from_dlpack(shared)
    assert (shared.dtype, shared.shape) == (dtype, (2, 3))
    assert (back.dtype, back.strides, back.ctypes.data) == (a.dtype, a.strides, a.ctypes.data)


@pytest.mark.parametrize("major", [None, 1])
def test_byte_offset_null_strides_and_one_deletion(major):
    producer = Producer(memory(), (2, 3), major=major, byte_offset=8)
    shared = nd.from_dlpack(producer)
    assert shared.numpy().tolist() == [[2, 3, 4], [5, 6, 7]]
    passed_on = nd.from_dlpack(shared.to_dlpack())
    unused_capsule = shared.to_dlpack()
    del shared, passed_on
    assert producer.deletions == 0
    del unused_capsule
    assert producer.deletions == 1


def test_a_call_deletes_what_it_took_even_if_it_is_refused():
    good, bad = Producer(memory(), (4,), strides=(3,)), Producer(memory(), (2, 2))
    address_seen(good, writes=True)
    with pytest.raises(tvm.TVMError, match="rank"):
        address_seen(bad)
    gc.collect()
    assert good.deletions == bad.deletions == 1


def test_an_export_keeps_the_memory_alive_and_no_longer():
    a = memory()
    alive = weakref.ref(a)
    capsule = nd.from_dlpack(a).__dlpack__(max_version=(1, 0))
    del a
    assert alive() is not None
    del capsule
    assert alive() is None


def test_the_read_only_flag_crosses_both_ways():
    producer = Producer(memory(), (12,), major=1, flags=1)
    shared = nd.from_dlpack(producer)
    assert not np.from_dlpack(shared).flags.writeable and memoryview(shared).readonly
    for use in (
        lambda: address_seen(shared, writes=True),
        lambda: nd.from_dlpack(shared.to_dlpack()).copyfrom(memory()),
    ):
        with pytest.raises(tvm.TVMError, match="read-only"):
            use()
    with pytest.raises(BufferError, match="read-only"):
        shared.__dlpack__()
    assert np.from_dlpack(shared, copy=True).flags.writeable


def test_one_bit_unsigned_is_bool_and_lanes_are_kept():
    bits, vectors = Producer(np.array([True, False]), (2,), code=1, bits=1), Producer(memory(), (3,), lanes=4)
    assert nd.from_dlpack(bits).numpy().tolist() == [True, False]
    again = nd.from_dlpack(nd.from_dlpack(vectors).to_dlpack())
    assert (again.dtype, again.shape, again.numpy()[2, 1]) == ("float32x4", (3,), 9)
    del again


def test_an_empty_tensor_may_have_no_memory():
    producer = Producer(memory(), (0, 3), data=None)
    assert nd.from_dlpack(producer).numpy().shape == (0, 3)
    assert producer.deletions == 1


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"device_type": 2, "device_id": 1}, r"device cuda\(1\)"),
        ({"code": 99}, "type code 99"),
        ({"bits": 7}, "7 bits"),
        ({"lanes": 0}, "0 lanes"),
        ({"major": 2}, "version 2"),
        ({"ndim": -1}, "rank -1"),
        ({"data": None}, "null"),
        ({"shape": (-3,)}, r"shape.*\(-3,\)"),
    ],
)
def test_a_tensor_that_cannot_be_used_is_refused_and_left_to_its_owner(fields, message):
    producer = Producer(memory(), **{"shape": (12,)} | fields)
    for use in (nd.from_dlpack, address_seen):
        with pytest.raises(tvm.TVMError, match=message):
            use(producer)
    assert producer.deletions == 0


def test_a_used_capsule_is_refused():
    capsule = memory().__dlpack__()
    nd.from_dlpack(capsule)
    for use in (nd.from_dlpack, address_seen):
        with pytest.raises(tvm.TVMError, match="already used"):
            use(capsule)


def test_export_refuses_another_device():
    with pytest.raises(BufferError, match="CPU"):
        nd.empty((2,)).__dlpack__(dl_device=(2, 0))


def test_the_buffer_protocol_leaks_nothing():
    a = nd.array(memory())
    before = sys.getrefcount(a.elements)
    np.frombuffer(memoryview(a), "float32")[0] = 5
    after = sys.getrefcount(a.elements)
    assert a.numpy()[0] == 5 and after == before


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_torch_round_trip(dtype):
    torch = require("torch")
    tensor = torch.arange(7.0).to(getattr(torch, dtype))[1:]
    shared = nd.from_dlpack(tensor)
    for back in (torch.from_dlpack(shared), torch.utils.dlpack.from_dlpack(shared.to_dlpack())):
        assert shared.dtype == dtype and back.dtype == tensor.dtype and back.data_ptr() == tensor.data_ptr()
    assert address_seen(tensor, True, dtype) == tensor.data_ptr()


def test_torch_tensors_do_not_go_through_python(monkeypatch):
    torch = require("torch")
    monkeypatch.setattr(torch.Tensor, "__dlpack__", None)
    tensor = torch.zeros(8)
    assert address_seen(tensor) == tensor.data_ptr() != address_seen(tensor[::2])


class Copier:
    """Lends a copy whenever it may, and says so only if it `admits` it. Unless it `shares`, it has nothing else."""

    def __init__(self, shares, admits=True):
        self.memory, self.shares, self.admits = memory(), shares, admits

    def __dlpack__(self, max_version=None, copy=None):
        if copy is False and not self.shares:
            raise BufferError("there is no memory to share")
        lent = self.memory if copy is False else self.memory.copy()
        self.producer = Producer(lent, (12,), major=1, flags=COPIED if self.admits and copy is not False else 0)
        return self.producer.__dlpack__()


def test_a_producer_is_asked_for_its_own_memory():
    willing = Copier(shares=True, admits=False)
    assert address_seen(willing, writes=True) == willing.memory.ctypes.data
    assert np.shares_memory(nd.from_dlpack(willing), willing.memory)


@pytest.mark.parametrize(
    "source", [Copier(False), Copier(False, admits=False), Producer(memory(), (12,), major=1, flags=COPIED)]
)
def test_a_copy_serves_as_an_input_but_not_as_an_output_or_a_view(source):
    assert address_seen(source) and nd.array(source).numpy().tolist() == memory().tolist()
    for misuse in (lambda: address_seen(source, writes=True), lambda: nd.from_dlpack(source)):
        with pytest.raises(tvm.TVMError, match="lends only a copy"):
            misuse()


def test_a_capsule_of_a_copy_is_memory_like_any_other():
    original = nd.array(memory())
    with pytest.raises(tvm.TVMError, match="lends only a copy"):
        address_seen(original.__dlpack__(max_version=(1, 0), copy=True), writes=True)
    copy = nd.from_dlpack(original.__dlpack__(max_version=(1, 0), copy=True))
    assert address_seen(copy, writes=True) != address_seen(original.__dlpack__(max_version=(1, 0), copy=False))


@pytest.mark.parametrize("part", [slice(None), slice(None, None, 2)], ids=["in place", "staged"])
def test_autograd_learns_of_a_write_to_a_tensor_that_it_saved(part):
    torch = require("torch")
    weight, data = torch.ones(4, requires_grad=True), torch.arange(4.0)
    loss = (weight * data).sum()
    address_seen(data[part])
    loss.backward(retain_graph=True)
    address_seen(data[part], writes=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert address_seen(torch.ones(4)[part], writes=True)


def test_what_torch_keeps_beside_the_memory():
    torch = require("torch")
    tracked = torch.nn.Parameter(torch.ones(4))
    assert address_seen(tracked) == tracked.data_ptr()
    with pytest.raises(tvm.TVMError, match="'X'.*requires gradients"):
        address_seen(tracked, writes=True)
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert nd.from_dlpack(negated).numpy().tolist() == [-2, -4]
    assert address_seen(negated[:1]) != negated.data_ptr()
    contiguous = negated.as_strided((3,), (1,))
    recorder, slots = slot_recorder([ArrayParam("X", "float32", (3,), False), SLOTS], "n"), np.zeros(3, "int64")
    for tensor in (tracked[:3], contiguous, contiguous.resolve_neg(), contiguous):
        recorder(tensor, slots)
        assert (slots[0] == tensor.data_ptr()) != tensor.is_neg()
    for unusable, cause in [(torch.ones(4, device="meta"), "device meta"), (torch.ones(4).to_sparse(), "dense")]:
        with pytest.raises(tvm.TVMError, match=f"'X'.*{cause}"):
            address_seen(unusable)
    with pytest.raises(tvm.TVMError, match="broadcast"):
        address_seen(torch.ones(1).expand(4), writes=True)


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "bfloat16"])
def test_jax_arrays_are_read_in_place_and_never_written(dtype):
    jnp = require("jax.numpy")
    x = jnp.asarray(np.arange(16).astype(dtype))
    assert address_seen(x, dtype=dtype) == x.unsafe_buffer_pointer()
    with pytest.raises(tvm.TVMError, match="read-only"):
        address_seen(x, True, dtype)
    for shared in (nd.from_dlpack(x), nd.array(x)):
        back = jnp.from_dlpack(shared)
        assert back.dtype == x.dtype and np.array_equal(back, x)


def test_the_c_exchange_api_of_ndarray():
    get_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
    api = (c.c_void_p * 7).from_address(get_pointer(nd.NDArray.__dlpack_c_exchange_api__, b"dlpack_exchange_api"))
    allocate, from_object, to_object = (
        c.PYFUNCTYPE(c.c_int, *[c.c_void_p] * count)(api[slot]) for slot, count in ((2, 4), (3, 2), (4, 2))
    )
    errors, managed, result = [], c.c_void_p(), c.py_object()
    set_error = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_char_p)(lambda _, kind, text: errors.append(kind))

    a = nd.array(memory())
    assert from_object(id(a), c.byref(managed)) == to_object(managed, c.byref(result)) == 0
    assert type(result.value) is nd.NDArray and np.shares_memory(result.value, a)

    good, bad = Producer(memory(), (2, 3)), Producer(memory(), (2, 3), device_type=2)
    assert (
        allocate(c.byref(good.managed), c.byref(managed), None, set_error) == to_object(managed, c.byref(result)) == 0
    )
    assert (result.value.shape, result.value.dtype) == ((2, 3), "float32")
    assert allocate(c.byref(bad.managed), c.byref(managed), None, set_error) == -1 and errors == [b"ValueError"]
