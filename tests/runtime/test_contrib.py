import os
import subprocess
import sys

import numpy as np
import pytest
from support.peers import require
from support.shipped import build_lookup

import tvmlite as tvm
from tvmlite.contrib import cc, clang, dlpack, pickle_memoize, utils


def test_to_pytorch_func():
    torch = require("torch")
    kernel, out = build_lookup(), torch.zeros(2)
    indices = torch.tensor([1, 0], dtype=torch.int32)
    for scale, function in enumerate([kernel, lambda a, *rest: kernel(a.numpy(), *rest)]):
        dlpack.to_pytorch_func(function)(torch.tensor([1.0, 2.0]), indices, scale, out)
        assert out.tolist() == [2 * scale + 1, scale + 1]


def test_tempdir(tmp_path):
    folder = utils.tempdir()
    (folder / "a").write_text("")
    assert folder.listdir() == ["a"] and os.path.exists(folder.relpath("a"))
    folder.remove()
    folder.remove()
    utils.tempdir(tmp_path / "dropped")
    assert not folder.path.exists() and not os.listdir(tmp_path)
    with pytest.raises(tvm.TVMError, match="exists"):
        utils.tempdir(tmp_path)


def test_memoize_tells_arguments_and_captured_values_apart():
    def reference(shape):
        @pickle_memoize.memoize("test.reference")
        def data(*args):
            return np.random.default_rng().random(shape)

        return data

    assert reference((2,))(1) is reference((2,))(1) is not reference((2,))(1.0)
    assert reference((3,))(1).shape == (3,)
    assert reference((2,))(np.zeros(1)) is not reference((2,))(np.zeros(1))


def test_memoize_saves_at_exit_and_survives_a_damaged_file(tmp_path):
    script = "import os, tvmlite; print(tvmlite.contrib.pickle_memoize.memoize('k', True)(os.getpid)())"

    def run():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    first = run()
    assert run() == first
    (cache,) = tmp_path.glob("*/*")
    cache.write_bytes(cache.read_bytes()[:-1])
    assert run() != first


def test_a_compiler_error_is_shown(tmp_path):
    (tmp_path / "bad.c").write_text("int f(void) { return undeclared; }")
    with pytest.raises(tvm.TVMError, match="undeclared"):
        cc.create_shared(tmp_path / "bad.so", [tmp_path / "bad.c"])


@pytest.mark.skipif(not clang.find_clang(required=False), reason="needs clang")
def test_create_llvm_takes_c_and_cpp_texts(tmp_path):
    sources = ["int one(void) { return 1; }", 'extern "C" int two() { return int(2); }']
    text = clang.create_llvm(sources, output=tmp_path / "out.ll")
    assert "@one(" in text and "@two(" in text and (tmp_path / "out.ll").read_text() == text


def test_memoize_tells_apart_numbers_that_numpy_prints_alike():
    identity = pickle_memoize.memoize("tests.print_options")(lambda value: value)
    values = [np.float32(1), np.nextafter(np.float32(1), np.float32(2)), np.float64(1), np.float64(1 + 1e-15)]
    with np.printoptions(legacy="1.13"):
        assert [identity(value).tobytes() for value in values] == [value.tobytes() for value in values]
