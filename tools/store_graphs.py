"""A pytest plugin that keeps small graphs which the tests run, enough to hold every operator and attribute.

PYTHONPATH=tools TVMLITE_FULL=1 pytest -p store_graphs --store-graphs FILE tests/graph tests/deploy tests/frontends
"""

import lzma
import pickle
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np

from tvmlite import relay
from tvmlite._deploy.vm import compile as compiler
from tvmlite._deploy.vm.model import Model

LARGEST_SAMPLE = 200_000
sources = weakref.WeakKeyDictionary()
samples = {}


def names_in(module):
    """Return the operators of a module, each alone and with each of its attributes."""
    names = set()

    def note(node):
        if isinstance(node, relay.Call) and isinstance(node.op, type(relay.op.get("add"))):
            names.update((node.op.name, key) for key in ["", *node.attrs.keys()])

    for function in module.functions.values():
        relay.analysis.post_order_visit(function, note)
    return names


def offer(module, inputs, outputs):
    sample = {"module": pickle.dumps(module, 4), "inputs": inputs, "outputs": outputs}
    size = len(pickle.dumps(sample))
    # A user's operator needs its registration, and a graph that names a private module came from a private pass.
    if size < LARGEST_SAMPLE and b"UserOp" not in sample["module"] and b"tvmlite._" not in sample["module"]:
        for name in names_in(module):
            if name not in samples or size < samples[name][0]:
                samples[name] = size, sample


def pytest_addoption(parser):
    parser.addoption("--store-graphs", type=Path, required=True, help="the file to write")


def pytest_configure():
    compile_executable, call = compiler.compile_executable, Model.__call__

    def compile_and_note(module, params, target, entries, *rest):
        executable = compile_executable(module, params, target, entries, *rest)
        if not params and entries == ["main"]:
            sources[executable] = module
        return executable

    def call_and_offer(model, /, *args, **kwargs):
        result = call(model, *args, **kwargs)
        module = sources.pop(model._executable, None)
        outputs = result if isinstance(result, tuple) else (result,)
        if module is not None and not kwargs and all(type(item) is np.ndarray for item in (*args, *outputs)):
            # What cannot be pickled was never stored.
            with suppress(pickle.PicklingError, AttributeError, TypeError):
                offer(module, as_lists(args), as_lists(outputs))
        return result

    compiler.compile_executable, Model.__call__ = compile_and_note, call_and_offer


def as_lists(arrays):
    """Return arrays in a form that every version of NumPy reads."""
    return [(array.dtype.name, array.shape, array.tobytes()) for array in arrays]


def pytest_sessionfinish(session):
    named = {}
    for (operator, _), (_, sample) in sorted(samples.items()):
        if not any(sample is other for other in named.values()):
            named[f"{operator} {len(named)}"] = sample
    session.config.getoption("--store-graphs").write_bytes(lzma.compress(pickle.dumps(named, 4)))
