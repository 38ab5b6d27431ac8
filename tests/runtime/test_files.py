import os

import numpy as np
import pytest

import tvmlite as tvm
from tvmlite._runtime.files import FileFormat, write_atomically

FORMAT = FileFormat("sample", 2)
DATA = FORMAT.pack({"a": "é\ud800"}, [b"abc"])


def test_blobs_come_back_aligned(tmp_path):
    blobs = [b"abc", np.zeros((0, 2)), np.arange(6.0).reshape(2, 3).T, np.array(True)]
    FORMAT.save(tmp_path / "f", [1, None], blobs)
    header, loaded = FORMAT.load(tmp_path / "f")
    assert header == [1, None] and [bytes(blob) for blob in loaded] == [b"abc", *(b.tobytes() for b in blobs[1:])]
    assert np.frombuffer(loaded[2]).ctypes.data % 64 == 0
    assert os.listdir(tmp_path) == ["f"]


def test_every_cut_and_every_changed_byte_is_noticed():
    assert FORMAT.unpack(DATA, "it")[0] == {"a": "é\ud800"}
    for index in range(len(DATA)):
        with pytest.raises(tvm.TVMError, match="it is cut short"):
            FORMAT.unpack(DATA[:index], "it")
        with pytest.raises(tvm.TVMError, match="altered|later version"):
            FORMAT.unpack(DATA[:index] + bytes([DATA[index] ^ 1]) + DATA[index + 1 :], "it")


def test_versions_and_kinds():
    assert FileFormat("sample", 3).unpack(DATA, "it")[1][0] == b"abc"
    with pytest.raises(tvm.TVMError, match="later version.*version 1 or earlier, got version 2"):
        FileFormat("sample", 1).unpack(DATA, "it")
    with pytest.raises(tvm.TVMError, match="expected a tvmlite model file, got a sample file"):
        FileFormat("model", 1).unpack(DATA, "it")
    with pytest.raises(tvm.TVMError, match="not a tvmlite sample file"):
        FORMAT.unpack(b"hello", "it")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_atomically(tmp_path / "f", b"old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "f", b"new", None)
    assert os.listdir(tmp_path) == ["f"] and (tmp_path / "f").read_bytes() == b"old"


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "f")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "f").read_bytes() == b"new"


def test_paths_that_cannot_be_used(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "f", "a\0b", 3):
        for use in (FORMAT.load, lambda path: FORMAT.save(path, None)):
            with pytest.raises(tvm.TVMError, match="cannot|path of a file"):
                use(path)


def test_a_change_in_any_piece_of_a_large_file_is_noticed(tmp_path):
    large, path = FileFormat("weights", 1), tmp_path / "large"
    blobs = [np.arange(size, dtype="int32") for size in (1_500_001, 0, 1_100_000)]
    large.save(path, {}, blobs)
    assert [bytes(blob) for blob in large.load(path)[1]] == [blob.tobytes() for blob in blobs]
    for position in 100, 4 << 20, 9 << 20:
        data = bytearray(path.read_bytes())
        data[position] ^= 1
        with pytest.raises(tvm.TVMError, match="checksum"):
            large.unpack(data, "the file")
