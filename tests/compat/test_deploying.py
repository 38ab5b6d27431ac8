"""The parts of `contrib` and `rpc` that TVM's tutorials use after a build."""

import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from support.graphs import module, numbers, tensor

from tvmlite import TVMError, relay, te
from tvmlite._compat.contrib import download

BODY = bytes(range(256)) * 40
x, data = tensor("x", 3), numbers(3)


@pytest.fixture
def server(monkeypatch):
    """A server on the loopback. Each GET is answered as the next of `replies` says: a status, and the bytes to send."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, status=200):
            self.send_response(status)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()

        def do_GET(self):
            status, count = served.replies.pop(0)
            self.do_HEAD(status)
            self.wfile.write(BODY[:count])

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.url = f"http://127.0.0.1:{served.server_port}/file"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


def test_a_download_is_retried_and_cached(tvm, server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "TEST_DATA_ROOT_PATH", tmp_path)
    server.replies = [(503, 0), (200, 100), (200, None)]
    for _ in range(2):
        path = tvm.contrib.download.download_testdata(server.url, ["a", "b.bin"], module="data")
    assert path == str(tmp_path / "data/a/b.bin") and Path(path).read_bytes() == BODY
    download.download(server.url, path, size_compare=True)
    Path(path).write_bytes(b"short")
    server.replies = [(200, None)]
    download.download(server.url, path, size_compare=True)
    assert Path(path).read_bytes() == BODY


@pytest.mark.parametrize("replies, cause", [([(200, 100)] * 3, "10140 bytes before the end"), ([(404, 0)], "404")])
def test_a_failed_download_changes_nothing(server, tmp_path, replies, cause):
    (tmp_path / "old").write_bytes(b"old")
    for name in "new", "old":
        server.replies = list(replies)
        with pytest.raises(TVMError, match=cause):
            download.download(server.url, tmp_path / name, overwrite=True)
    assert os.listdir(tmp_path) == ["old"] and (tmp_path / "old").read_bytes() == b"old"


@pytest.mark.parametrize("transa, transb, batch", [(False, False, ()), (True, False, ()), (False, True, (2,))])
def test_cblas_multiplies(tvm, transa, transb, batch):
    a, b = numbers(*batch, 5, 7), numbers(*batch, 7, 3)
    given = [array.swapaxes(-1, -2).copy() if flag else array for array, flag in ((a, transa), (b, transb))]
    A, B = (te.placeholder(array.shape) for array in given)
    name = "batch_matmul" if batch else "matmul"
    C = getattr(tvm.contrib.cblas, name)(A, B, transa, transb)
    D = te.compute(C.shape, lambda *i: C[i] + 1)
    tvm.build(te.create_schedule(D.op), [A, B, D])(*given, out := np.empty_like(a @ b))
    np.testing.assert_array_equal(out, a @ b + 1)
    packed = tvm.get_global_func(f"tvm.contrib.cblas.{name}")
    packed(*given, out, transa, transb)
    np.testing.assert_array_equal(out, a @ b)
    with pytest.raises(TVMError):
        packed(*given, out, not transa, transb)
    assert tvm.get_global_func("tvm.contrib.cblas.other", allow_missing=True) is None


def test_an_output_is_a_view(tvm):
    backend = tvm.relay.backend
    lib = relay.build(module([x], -x), executor=backend.Executor("graph", {"link-params": True}))
    graph = tvm.contrib.graph_executor.GraphModule(lib["default"](tvm.cpu()))
    out = graph.get_output(0)
    graph.run(x=data)
    np.testing.assert_array_equal(out.numpy(), -data)
    graph.set_input("x", 2 * data)
    graph.module["run"]()
    np.testing.assert_array_equal(out.numpy(), -2 * data)
    with pytest.raises(TVMError, match='"crt".*aot.export'):
        relay.build(module([x], -x), runtime=backend.Runtime("crt"))


def test_the_debug_executor_prints_its_kernels(tvm, capsys):
    text, lib, _ = relay.build(module([x], -x))
    graph = tvm.contrib.debugger.debug_runtime.create(text, lib, tvm.cpu())
    graph.run(x=data)
    assert "negative" in capsys.readouterr().out and graph.get_output(0).numpy().tolist() == list(-data)
    profiler = tvm.runtime.profiler_vm.VirtualMachineProfiler(relay.vm.compile(module([x], -x)), tvm.cpu())
    assert "negative" in str(profiler.profile(data))


def test_a_local_session_runs_what_is_uploaded(tvm, tmp_path):
    relay.build(module([x], -x)).export_library(tmp_path / "net.bin", tvm.contrib.tar.tar)
    session = tvm.rpc.LocalSession()
    session.upload(tmp_path / "net.bin")
    session.upload(session.download("net.bin"), "copy.tar")
    graph = tvm.contrib.graph_executor.GraphModule(session.load_module("copy.tar")["default"](session.cpu(0)))
    session.remove("copy.tar")
    graph.run(x=data)
    np.testing.assert_array_equal(graph.get_output(0).numpy(), -data)
    for wrong, cause in (lambda: session.load_module("copy.tar"), "no such file"), (lambda: tvm.rpc.connect, "Local"):
        with pytest.raises(TVMError, match=cause):
            wrong()
    with pytest.raises(TVMError, match="base names"):
        session.upload(bytearray(1), "../outside")


def test_a_cross_compiler_links_a_graph(tvm, tmp_path):
    fcompile = tvm.contrib.cc.cross_compiler(tvm.contrib.utils.which("cc"), options=["-Wl,-soname,libmarked.so"])
    relay.build(module([x], -x)).export_library(tmp_path / "net.so", fcompile)
    assert b"libmarked.so" in (tmp_path / "net.so").read_bytes()
    assert "negative" in tvm.runtime.load_module(tmp_path / "net.so").executable.primitive_ops[0]


def test_the_small_questions_have_answers(tvm):
    nvcc = tvm.contrib.nvcc
    assert [nvcc.have_fp16(version) for version in ("5.2", "5.3", "10.0")] == [False, True, True]
    assert not nvcc.have_tensorcore() and not tvm.contrib.cudnn.exists()
    with tvm.contrib.utils.tempdir(keep_for_debug=True) as folder:
        tvm.contrib.utils.filelock(folder.relpath("lock")).release()
    assert folder.listdir() == ["lock"]
    shutil.rmtree(folder.path)
