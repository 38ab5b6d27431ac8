import gzip
import io
import os
import pickle
import sys

import numpy as np
import pytest
from support.onnx_models import floats, parse
from support.tflite_cases import simple

import tvmlite
from tvmlite import TVMError, relay
from tvmlite._frontends.source import import_source

MODEL = parse("(float[n, 3] x, float[n, ?] z) => (float[] y) { y = Concat <axis = 1> (x, z) }")


def archive():
    content = io.BytesIO()
    np.savez(content, floats(2))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b" \r\n", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
        (b'{"error": "not found"}', "JSON"),
        (b"Entry not found", "text that starts with b'Entry not found'"),
        (archive(), "zip archive"),
        (gzip.compress(MODEL.SerializeToString(), mtime=0), "compressed"),
        (pickle.dumps({}), "pickle"),
        (str(MODEL).encode(), "ONNX in a text format"),
        (b"\x08\x01\x12\x02ab", "no ONNX graph"),
        (bytes(100), "data that starts with"),
        (b"\x28\0\0\0TF\xff3" + bytes(100), "data that starts with"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_a_file_that_is_no_model_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TVMError, match=f"{name}: the file .*{message}"):
        tvmlite.compile(tmp_path / name)


def test_an_onnx_file_cut_anywhere_is_named(tmp_path):
    model = parse("(float[3] x) => (float[] y) { y = Relu (x) }")
    del model.opset_import[1:]
    whole, path = model.SerializeToString(), tmp_path / "cut.onnx"
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(TVMError, match="cut.onnx: .*cut short"):
            import_source(path)


def test_what_is_no_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    cases = {tmp_path / "absent": "absent: .*No such file", tmp_path: "a folder", tmp_path / "pipe": "special file"}
    for source, message in {**cases, "a\0b": "null", b"model.onnx": "bytes: .* is text", None: "got NoneType"}.items():
        with pytest.raises(TVMError, match=message):
            tvmlite.compile(source)


def test_content_decides_the_format_and_a_saved_model_is_pointed_to_load(tmp_path):
    (tmp_path / "model.mlir").write_bytes(MODEL.SerializeToString())
    tvmlite.compile(str(tmp_path / "model.mlir")).save(tmp_path / "saved")
    assert tvmlite.load(tmp_path / "saved")(floats(2, 3), z=floats(2, 1)).shape == (2, 4)
    with pytest.raises(TVMError, match="tvmlite.load"):
        tvmlite.compile(tmp_path / "saved")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_stablehlo_is_recognised_under_any_name(tmp_path, encoding):
    text = """// Negation.
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = stablehlo.negate %x : tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    (tmp_path / "model.txt").write_text(text, encoding, newline="\r\n")
    assert tvmlite.compile(tmp_path / "model.txt")(np.float32([1, -2])).tolist() == [-1, 2]


def test_a_missing_onnx_package_is_named(tmp_path, monkeypatch):
    (tmp_path / "model.onnx").write_bytes(MODEL.SerializeToString())
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(TVMError, match=r"pip install 'tvmlite\[onnx\]'"):
        tvmlite.compile(tmp_path / "model.onnx")


def test_a_number_for_a_named_size_holds_in_every_input():
    model = tvmlite.compile(MODEL, shapes={"x": (5, None)})
    assert [info.shape[0] for info in model.inputs] == [5, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"w": (1,)}}, "'w', which is not an input of the model; its inputs are 'x', 'z'"),
        ({"shapes": {"x": (1,)}}, r"'x' has the shape \(n, 3\), but shapes gives \(1,\)"),
        ({"shapes": {"x": (1.5, 3)}}, "got 1.5"),
        ({"shapes": {"x": 3}}, "sequence of sizes"),
        ({"shapes": [(1, 3)]}, "must be a dict"),
        ({"params": [floats(1, 3)]}, "must be a dict"),
        ({"params": {"x": None}}, "'x'.: expected an array"),
        ({"entry": "other"}, "ONNX has one graph"),
    ],
)
def test_faulty_options_are_named(options, message):
    with pytest.raises(TVMError, match=message):
        tvmlite.compile(MODEL, **options)


def test_a_wrong_input_names_what_the_model_expects():
    model = tvmlite.compile(MODEL)
    with pytest.raises(TVMError, match=r"(?s)'x'.*\(n, 3\)"):
        model(floats(2, 4), floats(2, 1))
    with pytest.raises(TVMError, match="(?s)'z'.*float32"):
        model(floats(2, 3), np.zeros((2, 1), "int8"))


def test_a_module_takes_an_entry_shapes_and_params():
    x, y, z = (relay.var(name, shape=(relay.Any(),)) for name in "xyz")
    module = tvmlite.IRModule.from_expr(relay.Function([x], -x))
    module["other"] = relay.Function([y, z], module.get_global_var("main")(y) * z)
    model = tvmlite.compile(module, {"z": np.float32([2])}, shapes={"y": (3,)}, entry="other")
    assert [(info.name, info.shape) for info in model.inputs] == [("y", (3,))]
    assert model(np.float32([1, 2, 3])).tolist() == [-2, -4, -6]
    with pytest.raises(TVMError, match="no graph function 'third'"):
        tvmlite.compile(module, entry="third")


def test_params_must_name_an_input_of_a_file(tmp_path):
    path = tmp_path / "f.mlir"
    path.write_text("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }")
    with pytest.raises(TVMError, match="params names 'y'.* inputs are 'x'"):
        tvmlite.compile(path, {"y": floats(2)})


def test_the_bytes_of_each_format_compile_from_any_buffer():
    text = b"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    contents = [
        parse("(float[2] x) => (float[2] y) { y = Relu (x) }").SerializeToString(),
        simple("RELU", "float32", [(2,)], (2,)).to_bytes(),
        text,
    ]
    for content in contents:
        strided = np.frombuffer(content, "int8").repeat(2)[::2].data
        for source in content, bytearray(content), strided:
            assert tvmlite.compile(source)(np.float32([1, 2])).tolist() == [1, 2]
