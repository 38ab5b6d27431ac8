"""The folder of the cache: what it gives back, whom it trusts, and what it deletes."""

import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tvmlite._deploy import store as module
from tvmlite._deploy.store import Store
from tvmlite._runtime.file_format import SMALLEST_MAPPED, MappedFile

A, B, C, D = (letter * 64 for letter in "abcd")


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path)
    made.put(A, {"n": 1}, [b"code"])
    return made


def path_of(folder, key):
    return folder / f"{key}.tvmlite-cache"


def test_what_was_put_comes_back(store):
    assert (store.get(A), store.get(B)) == (({"n": 1}, [b"code"]), None)


def test_a_large_entry_is_mapped_and_outlives_its_file(store, tmp_path):
    store.put(B, None, [b"b" * SMALLEST_MAPPED])
    written_at = path_of(tmp_path, B).stat().st_mtime_ns
    _, (blob,) = store.get(B)
    assert isinstance(blob.obj, MappedFile) and path_of(tmp_path, B).stat().st_mtime_ns == written_at
    store.put(B, None)
    blob.obj.check_unchanged()
    assert blob == b"b" * SMALLEST_MAPPED


def test_an_empty_variable_is_unset(monkeypatch):
    monkeypatch.setenv("TVMLITE_CACHE_DIR", "")
    assert Store.from_environment() is None


def test_what_it_makes_is_for_the_user_alone(tmp_path):
    tmp_path.chmod(0o755)
    before = os.umask(0)
    try:
        Store(tmp_path / "a" / "b").put(A, None)
    finally:
        os.umask(before)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, *sorted(tmp_path.rglob("*")))]
    assert modes == [0o755, 0o700, 0o700, 0o600]


def link_to_a_copy(path):
    path.symlink_to(path.rename(path.with_name("copy")))


def pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"code", b"coda")),
        lambda path: path.chmod(0o620),
        lambda path: path.chmod(0o602),
        lambda path: (Store(path.parent).put(B, "other"), path_of(path.parent, B).rename(path)),
        link_to_a_copy,
        pipe,
    ],
)
def test_a_doubtful_entry_is_missed_and_replaced(store, tmp_path, spoil):
    spoil(path_of(tmp_path, A))
    assert store.get(A) is None
    store.put(A, 2)
    assert store.get(A) == (2, [])
    assert all(b"code" in path.read_bytes() for path in tmp_path.glob("copy"))


def test_the_files_of_another_user_are_neither_loaded_nor_dropped(store, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    monkeypatch.setattr(module, "MOST_BYTES", 1000)
    store.put(B, None)
    assert store.get(A) is None
    assert path_of(tmp_path, A).exists()


def test_what_was_used_longest_ago_goes_and_nothing_else(store, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MOST_BYTES", 4 << 20)
    store.put(B, None, [bytes(3 << 19)])
    draft, others = path_of(tmp_path, f"{D}.{'0' * 16}"), [tmp_path / D, tmp_path / "notes.tvmlite-cache"]
    for age, path in enumerate([*others, draft, path_of(tmp_path, A), path_of(tmp_path, B)]):
        path.touch()
        os.utime(path, (age, age))
    assert store.get(A)
    store.put(C, None, [bytes(2 << 20)])
    store.put(D, None, [bytes(4 << 20)])
    assert set(tmp_path.iterdir()) == {*others, path_of(tmp_path, A), path_of(tmp_path, C)}


def test_a_folder_that_cannot_be_written_is_no_error(store, tmp_path):
    blocked = Store(path_of(tmp_path, A) / "below a file")
    blocked.put(B, None)
    assert blocked.get(B) is None
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        store.put(B, None, [bytes(100_000)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path_of(tmp_path, A)]


def test_racing_writers_leave_whole_entries(tmp_path):
    def put_and_get(number):
        store = Store(tmp_path / "new")
        store.put(A, number, [bytes([number]) * 100_000])
        winner, (blob,) = store.get(A)
        return blob == bytes([winner]) * 100_000

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(put_and_get, range(40)))
    assert len(os.listdir(tmp_path / "new")) == 1
