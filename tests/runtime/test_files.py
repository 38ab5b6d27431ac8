import os
import stat
import struct
from functools import partial

import numpy as np
import pytest
from support.shipped import build_lookup

import tvmlite as tvm
from tvmlite import relay
from tvmlite._runtime.disk import replace_files, write_atomically
from tvmlite._runtime.file_format import FileFormat
from tvmlite.contrib import cc, utils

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
        FileFormat("model", 1, by_crc=True).unpack(DATA, "it")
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


@pytest.mark.parametrize("by_crc", [False, True])
def test_a_change_in_any_piece_of_a_large_file_is_noticed(by_crc, tmp_path):
    large, path = FileFormat("weights", 1, by_crc), tmp_path / "large"
    blobs = [np.arange(size, dtype="int32") for size in (1_500_001, 0, 1_100_000)]
    large.save(path, {}, blobs)
    assert [bytes(blob) for blob in large.load(path)[1]] == [blob.tobytes() for blob in blobs]
    for position in 100, 4 << 20, 9 << 20:
        data = bytearray(path.read_bytes())
        data[position] ^= 1
        with pytest.raises(tvm.TVMError, match="checksum"):
            large.unpack(data, "the file")


def writers():
    """Return every way to write a file that the user names."""
    kernel, x = build_lookup(), relay.var("x", shape=(2,))
    model = tvm.compile(tvm.IRModule.from_expr(relay.Function([x], -x)))

    def link(path):
        with utils.tempdir() as folder:
            kernel.save(folder / "kernel.o")
            cc.create_shared(path, folder / "kernel.o")

    return [model.save, partial(kernel.save, fmt="o"), kernel.export_library, link]


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_each_writer_replaces_the_file_and_keeps_its_permissions(tmp_path):
    path, link = tmp_path / "f", tmp_path / "link"
    link.symlink_to("f")
    for write, mode in zip(writers(), [0o600, 0o444, 0o640, 0o777]):
        path.unlink(missing_ok=True)
        path.write_bytes(b"old")
        path.chmod(mode)
        write(link)
        assert link.is_symlink() and mode_of(path) == mode and path.stat().st_size > 100


def test_a_new_file_gets_the_mode_of_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        for number, write in enumerate(writers()):
            write(tmp_path / str(number))
    finally:
        os.umask(before)
    assert [mode_of(tmp_path / name) for name in "0123"] == [0o640, 0o640, 0o750, 0o750]


def test_the_draft_of_a_private_file_is_private(tmp_path):
    (tmp_path / "f").touch(0o600)
    modes = []

    def chunks():
        yield b"secret"
        modes.extend(map(mode_of, tmp_path.iterdir()))

    replace_files({str(tmp_path / "f"): chunks()})
    assert modes == [0o600, 0o600]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_owner_and_group_stay_or_else_the_new_group_gains_nothing(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    path = tmp_path / "f"
    path.touch()
    os.chown(path, 1234, 5678)
    path.chmod(0o664)
    write_atomically(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid, mode_of(path)) == (1234, 5678, 0o664)
    monkeypatch.setattr(os, "fchown", refuse)
    write_atomically(path, b"newer")
    assert mode_of(path) == 0o644


def test_an_access_list_stays(tmp_path):
    path, name = tmp_path / "f", "system.posix_acl_access"
    # The owner writes, the user 1234 reads, and the group and others get nothing.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    path.touch()
    try:
        os.setxattr(path, name, access)
    except OSError:
        pytest.skip("this file system has no access lists")
    write_atomically(path, b"new")
    assert os.getxattr(path, name) == access


def test_a_pipe_and_an_open_stream_are_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "log", "wb") as log:
        for path in tmp_path / "pipe", f"/dev/fd/{log.fileno()}":
            with pytest.raises(tvm.TVMError, match="not a regular file"):
                write_atomically(path, b"new")
        log.write(b"log")
    assert (tmp_path / "pipe").is_fifo() and (tmp_path / "log").read_bytes() == b"log"
