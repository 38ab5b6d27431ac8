"""Every pickle has a checksum and a version, and opens in a process that has imported nothing."""

import copy
import gc
import io
import pickle
import pickletools
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from support.mlir_text import imported
from support.peers import require

import tvmlite as tvm
from tvmlite import relay, te, tir
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._runtime.measuring.timing import BenchmarkResult


def schedule():
    A = te.placeholder((te.var("n"),), name="A")
    B = te.compute(A.shape, lambda i: A[i] * 1.25, name="B")
    result = te.create_schedule(B.op)
    result[B].split(B.op.axis[0], 4)
    return result, [A, B]


def graph(size=3):
    x = relay.var("x", shape=(size,))
    return relay.Function([x], x * relay.const(np.arange(size, dtype="float32") + 0.5))


def function():
    return tvm.build(*schedule(), name="scale")["scale"]


THINGS = {
    "expression": lambda: te.var("x") * 77 + 5,
    "tensor": lambda: schedule()[1][1],
    "schedule": schedule,
    "loops": lambda: tvm.lower(*schedule()),
    "graph": graph,
    "large constant": lambda: tvm.IRModule.from_expr(graph(1100)),
    "array": lambda: tvm.nd.array(np.arange(6, dtype="int16").reshape(2, 3)),
    "large array": lambda: tvm.nd.array(np.arange(1100.0)),
    "target": lambda: tvm.target.Target("llvm -opt-level=2", "c"),
    "device": lambda: tvm.cpu(1),
    "dtype": lambda: tvm.runtime.DataType("int16"),
    "core dtype": lambda: get_dtype("int16"),
    "loop kind": lambda: tir.ForKind.UNROLLED,
    "bound": lambda: tvm.arith.ConstIntBound(3, 9),
    "congruence": lambda: tvm.arith.ModularSet(8, 3),
    "function": function,
}


def data_positions(data):
    """Yield where a pickle has the contents of bytes, or a number, as opposed to pickle's own instructions."""
    operations = list(pickletools.genops(data))
    for (operation, argument, start), (_, _, end) in zip(operations, operations[1:]):
        if isinstance(argument, bytes | bytearray):
            yield from range(end - len(argument), end, 1 + len(argument) // 150)
        elif operation.name.startswith("BININT"):
            yield from range(start + 1, end)


@pytest.mark.parametrize("protocol", [4, 5])
@pytest.mark.parametrize("name", THINGS)
def test_a_change_in_any_of_the_data_is_noticed(name, protocol):
    data = pickle.dumps(THINGS[name](), protocol)
    assert pickle.loads(data) is not None
    positions = list(data_positions(data))
    assert len(positions) > 20
    for position in positions:
        with pytest.raises(tvm.TVMError):
            pickle.loads(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])


def test_no_data_lies_outside_the_checksum():
    texts = {
        argument
        for name in THINGS
        for operation, argument, _ in pickletools.genops(pickle.dumps(THINGS[name](), 3))
        if "UNICODE" in operation.name or "FLOAT" in operation.name
    }
    assert texts == {"last", "part", "start", "value"}


def in_a_new_process(value, expression):
    code = f"import pickle, sys; it = pickle.load(sys.stdin.buffer); import numpy, tvmlite; print({expression})"
    return subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(value)).decode().strip()


@pytest.mark.parametrize("name", [name for name in THINGS if name != "schedule"])
def test_it_opens_in_a_new_process(name):
    value = THINGS[name]()
    assert in_a_new_process(value, "repr(it)") == repr(value).strip()


def test_operators_of_a_front_end_compile_in_a_new_process():
    text = """
    func.func @main(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
      %0 = stablehlo.shift_right_logical %x, %y : tensor<4xi32>
      %1 = stablehlo.divide %0, %y : tensor<4xi32>
      return %1 : tensor<4xi32>
    }"""
    module = imported(text)
    assert "elementwise.map" in repr(module)
    call = "tvmlite.compile(it)(numpy.int32([-1, 8, 64, 9]), numpy.int32([28, 1, 2, 3]))"
    assert in_a_new_process(module, call) == "[0 4 8 0]"


def test_a_graph_opens_before_its_user_operator_is_registered():
    relay.op.op.register("pickled.custom")
    call = relay.Call(relay.op.get("pickled.custom"), [relay.var("x", shape=(2,))])
    assert in_a_new_process(call, "it.op.name") == "pickled.custom"


def test_large_arrays_can_travel_out_of_band_and_come_back_writable():
    buffers, values = [], np.arange(5000, dtype="float32")
    data = pickle.dumps([tvm.nd.array(values), relay.const(values)], 5, buffer_callback=buffers.append)
    array, constant = pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])
    assert len(data) < 2000 and constant.array.flags.writeable
    np.testing.assert_array_equal([array.numpy(), constant.array], [values, values])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_values_can_be_copied(duplicate):
    for name in "array", "target", "device", "dtype", "bound", "function":
        value = THINGS[name]()
        assert repr(duplicate(value)) == repr(value)


def test_a_closure_that_leads_back_to_the_ir_keeps_its_variables():
    cloudpickle = require("cloudpickle")
    n, other = te.var("n"), te.var("other")
    B = te.compute((n,), lambda i: i, attrs={"back": lambda: (B, other + n), "second": lambda: other})
    restored, size = pickle.loads(cloudpickle.dumps((B, n)))
    tensor, total = restored.op.attrs["back"]()
    assert tensor is restored and restored.shape[0] is size and total is restored.op.attrs["second"]() + size


def test_a_pickler_may_move_between_threads():
    x, file = te.var("x"), io.BytesIO()
    pickler = pickle.Pickler(file)
    pickler.dump(x)
    thread = threading.Thread(target=pickler.dump, args=[x + 1])
    thread.start()
    thread.join()
    unpickler = pickle.Unpickler(io.BytesIO(file.getvalue()))
    assert unpickler.load() + 1 is unpickler.load()


def test_pickling_gives_the_same_bytes_each_time_and_keeps_nothing_alive():
    function = graph()
    gc.collect()
    gc.disable()
    try:
        data = pickle.dumps(function)
        assert pickle.dumps(function) == data
        references = [weakref.ref(function), weakref.ref(pickle.loads(data))]
        del function
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_each_any_of_a_pickled_graph_is_a_size_of_its_own():
    x = relay.var("x", shape=(relay.Any(), relay.Any()))
    restored = pickle.loads(pickle.dumps(tvm.IRModule.from_expr(relay.transpose(x))))
    assert tvm.compile(restored)(np.ones((2, 3), "float32")).shape == (3, 2)


def test_the_records_that_a_model_gives_are_sealed():
    model = tvm.compile(tvm.IRModule.from_expr(-relay.var("height", shape=(2,))))
    records = {
        b"height": model.inputs[0],
        b"negative": model.profile(np.ones(2, "float32")),
        b"median": BenchmarkResult([0.5, 0.25]),
        b"kernel": tvm.transform.PassContext(disabled_pass=["kernel"]),
    }
    for text, record in records.items():
        data = pickle.dumps(record)
        assert vars(pickle.loads(data)) == vars(copy.copy(record)) == vars(record)
        with pytest.raises(tvm.TVMError, match="checksum"):
            pickle.loads(data.replace(text, text.upper()))
