"""`torch.compile` with tvmlite, beside Inductor and eager mode. This file is also the script that times first calls."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest
import torch
import transformers
from harness.formatting import threads_text

TABLE = "PyTorch"


class Chain(torch.nn.Module):
    def forward(self, x):
        y = torch.tanh(x * 1.5 + 0.25) * torch.sigmoid(x)
        y = (y - y.mean(-1, keepdim=True)) / (y.std(-1, keepdim=True) + 1e-5)
        return ((y.softmax(-1) * x).sum(-1) + y.abs().amax(-1),)


def text_model(name, **options):
    sizes = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 1024}
    config = transformers.AutoConfig.for_model(name, vocab_size=8000, **sizes, **options)
    return transformers.AutoModel.from_config(config), torch.randint(8000, (1, 64))


def image_model(name, **options):
    config = transformers.AutoConfig.for_model(name, hidden_sizes=[32, 64, 128, 256], depths=[2, 2, 2, 2], **options)
    return transformers.AutoModel.from_config(config), torch.randn(1, 3, 128, 128)


PROGRAMS = {
    "BERT": partial(text_model, "bert"),
    "Llama": partial(text_model, "llama", num_key_value_heads=2, use_cache=False),
    "ResNet": partial(image_model, "resnet", embedding_size=32, layer_type="basic"),
    "ConvNeXt": partial(image_model, "convnext"),
    "Chain": lambda: (Chain(), torch.randn(512, 1024)),
}
RATIOS = defaultdict(list)


def program(name, backend=None):
    """Return a call of a new module, which has the same weights each time."""
    torch.manual_seed(0)
    module, x = PROGRAMS[name]()
    module.eval()
    return partial(torch.compile(module, backend=backend) if backend else module, x)


def time_first_call(name, backend, threads):
    torch.set_num_threads(threads)
    run = program(name)
    start = time.perf_counter()
    with torch.no_grad():
        torch.compile(run.func, backend=backend)(*run.args)
    return time.perf_counter() - start


def serve():
    """Answer each line of input from a new process, which has imported torch and the models but run nothing."""
    for name in "BertModel", "LlamaModel", "ResNetModel", "ConvNextModel":
        getattr(transformers, name)
    for line in sys.stdin:
        name, backend, threads, os.environ["TORCHINDUCTOR_CACHE_DIR"] = json.loads(line)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            print(child.submit(time_first_call, name, backend, threads).result(), flush=True)


@pytest.fixture(scope="module")
def first_call(tmp_path_factory):
    scratch, pipe = tmp_path_factory.mktemp("scratch"), subprocess.PIPE
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True, env=environment) as server:

        def seconds(*request):
            # Inductor keeps its compiled headers in the temporary folder, whatever its cache is.
            shutil.rmtree(scratch)
            scratch.mkdir()
            print(json.dumps(request), file=server.stdin, flush=True)
            return float(server.stdout.readline())

        yield seconds


@pytest.fixture(params=[1, 2], ids=["1-thread", "2-threads"])
def threads(request):
    """Tell only torch, which the back end is to follow."""
    torch.set_num_threads(request.param)
    return request.param


@pytest.mark.parametrize("name", PROGRAMS)
def test_calls(compare, report, threads, name, first_call, tmp_path, monkeypatch, caplog):
    work = f"{name}, {threads_text(threads)}"
    ours, theirs = (first_call(name, backend, threads, str(tmp_path)) for backend in ("tvmlite", "inductor"))
    RATIOS["first", threads].append(report.record(TABLE, f"First call of {work}", ours, theirs, "Inductor"))

    # What Inductor has just built spares this process a second build.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()
    ours, peers = program(name, "tvmlite"), {"Inductor": program(name, "inductor"), "eager mode": program(name)}
    with torch.no_grad():
        torch.testing.assert_close(ours()[0], peers["eager mode"]()[0], atol=1e-3, rtol=1e-3)
        assert [record.message for record in caplog.records if record.name == "tvmlite"] == []
        RATIOS["later", threads].append(compare(TABLE, f"Later calls of {work}", ours, peers, rounds=7))


def test_means(report):
    for (calls, threads), rows in RATIOS.items():
        floor, goal = (3, 5) if calls == "first" else (1.1, 1.4)
        report.mean(TABLE, f"Mean of the {calls} calls, {threads_text(threads)}", rows, floor=floor, goal=goal)


if __name__ == "__main__":
    serve()
