"""Taking the weights past protobuf gives the model that protobuf gives."""

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from support.onnx_models import floats, parse

import tvmlite
from tvmlite import TVMError
from tvmlite._frontends.onnx.parsing import parse_model

WEIGHTS = {"a": floats(5000), "few": floats(1), "bb": np.arange(5000), "ccc": floats(5000) > 0}
GRAPH = "(float[5000] x) => (float[] y, int64[] z) { s = Add (x, a)  y = Where (ccc, s, few)  z = Neg (bb) }"
DATA = parse(GRAPH, **WEIGHTS).SerializeToString()


def reassembled(data):
    model, raw_data = parse_model(memoryview(data))
    for position, values in raw_data.items():
        model.graph.initializer[position].raw_data = values.tobytes()
    return model


def test_large_weights_go_apart_and_keep_their_values(tmp_path):
    assert {0, 2} <= parse_model(memoryview(DATA)).raw_data.keys()
    (tmp_path / "model.onnx").write_bytes(DATA)
    x = floats(5000)[::-1]
    y, z = tvmlite.compile(tmp_path / "model.onnx")(x)
    assert np.array_equal(y, np.where(WEIGHTS["ccc"], x + WEIGHTS["a"], WEIGHTS["few"]))
    assert np.array_equal(z, -WEIGHTS["bb"])


def test_a_weight_of_the_wrong_length_is_named(tmp_path):
    model = parse(GRAPH, **WEIGHTS)
    model.graph.initializer[0].raw_data += b"x"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(TVMError, match="the tensor 'a' .* is damaged"):
        tvmlite.compile(tmp_path / "model.onnx")


def variants():
    # Messages that follow each other merge. The others end in unknown fields: of 8 bytes, of 4, and a group.
    yield from (DATA, DATA + DATA, DATA + b"\xf9\x07" + bytes(8), DATA + b"\xfd\x07" + bytes(4))
    yield DATA + b"\xfb\x07\xfc\x07"
    starts = [DATA.index(values.tobytes()) for values in WEIGHTS.values()]
    for place in {*range(12), *(start - back for start in starts for back in range(24))}:
        yield DATA[:place]
        for bit in range(8):
            yield DATA[:place] + bytes([DATA[place] ^ 1 << bit]) + DATA[place + 1 :]


def test_odd_and_damaged_files_parse_as_in_protobuf():
    for data in variants():
        try:
            expected = onnx.ModelProto.FromString(data)
        except DecodeError:
            expected = onnx.ModelProto()
        if expected.HasField("graph"):
            assert reassembled(data).SerializeToString() == expected.SerializeToString()
        else:
            with pytest.raises(TVMError, match="cut short"):
                parse_model(memoryview(data))
