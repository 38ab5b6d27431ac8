import numpy as np
import onnx
import pytest
from support.onnx_models import floats, parse

import tvmlite
from tvmlite import TVMError
from tvmlite._frontends.source import import_source

WEIGHT = floats(4)


def write_model(folder, location, **fields):
    """Write a model that adds a weight, which it expects in the file `location`."""
    model = parse("(float[4] x) => (float[] y) { y = Add (x, w) }")
    tensor = model.graph.initializer.add(name="w", dims=[4], data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": location, **fields}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def weight_of(path):
    return tvmlite.compile(path)(np.zeros(4, "float32")).tolist()


@pytest.mark.parametrize("location", ["data/w.bin", "./data/../data/w.bin", "data\\w.bin"])
def test_external_data_is_read_from_the_models_folder(tmp_path, location):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(b"abc" + WEIGHT.tobytes() + b"more")
    assert weight_of(write_model(tmp_path, location, offset=3, length=16)) == WEIGHT.tolist()


def test_a_model_and_its_data_may_both_be_links_into_a_cache(tmp_path):
    write_model(tmp_path / "blobs", "w.bin")
    (tmp_path / "blobs" / "1234").write_bytes(WEIGHT.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "model.onnx").symlink_to("../blobs/model.onnx")
    (tmp_path / "snapshot" / "w.bin").symlink_to("../blobs/1234")
    assert weight_of(tmp_path / "snapshot" / "model.onnx") == WEIGHT.tolist()


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "..\\w.bin", "{outside}/w.bin", "link", "up/w.bin"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    path = write_model(tmp_path / "model", location.format(outside=tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "w.bin")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(TVMError, match="'w' .* outside the model's folder"):
        import_source(path)


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (None, {}, "no such file"),
        (bytes(15), {}, "cut short: it has 15 bytes and needs 16"),
        (b"version https://git-lfs.github.com/spec/v1\n", {}, "Git LFS pointer"),
        (bytes(16), {"length": 8}, "needs 16 bytes"),
        (bytes(16), {"offset": -1}, "offset -1"),
        (bytes(16), {"offset": "x"}, "damaged"),
    ],
)
def test_faulty_external_data_is_named(tmp_path, content, fields, message):
    if content is not None:
        (tmp_path / "w.bin").write_bytes(content)
    with pytest.raises(TVMError, match=message):
        import_source(write_model(tmp_path, "w.bin", **fields))


def test_a_parsed_model_does_not_know_its_folder(tmp_path):
    with pytest.raises(TVMError, match="pass the model's path"):
        import_source(onnx.load(write_model(tmp_path, "w.bin"), load_external_data=False))


def test_a_tensor_with_too_little_data_is_named():
    model = parse("(float[4] x) => (float[] y) { y = Add (x, w) }", w=WEIGHT)
    model.graph.initializer[0].dims[0] = 2**40
    with pytest.raises(TVMError, match="the tensor 'w' .* is damaged"):
        import_source(model)


def test_sparse_initializers_become_dense():
    model = parse("(float[4] x) => (float[] y) { y = Add (x, w) }")
    values, indices = (
        onnx.numpy_helper.from_array(np.float32([5, 7]), "w"),
        onnx.numpy_helper.from_array(np.int64([0, 2])),
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))
    assert weight_of(model) == [5, 0, 7, 0]
    model.graph.sparse_initializer[0].dims[0] = 2**40
    with pytest.raises(TVMError, match="has over"):
        import_source(model)
