"""Real models through their libraries, beside the same calls from Python."""

from functools import partial

import numpy as np
import pytest
from harness.formatting import threads_text
from support.libraries import Library
from support.onnx_models import floats, minilm_file, minilm_inputs, resnet18_file

import tvmlite

TABLE = "Libraries"
CALLS = {
    "MiniLM": {f"{batch}×{length}": minilm_inputs(batch, length) for batch, length in ((1, 16), (1, 128), (8, 64))},
    "ResNet-18": {"batch 1": {"input": floats(1, 3, 224, 224)}},
}


@pytest.fixture(scope="module", params=CALLS)
def exported(request, pytestconfig, tmp_path_factory):
    """Return the name of a model, the model, and its library."""
    model = tvmlite.compile(minilm_file() if request.param == "MiniLM" else resnet18_file(pytestconfig.cache))
    path = tmp_path_factory.mktemp("library") / "libnet.so"
    model.export_library(path)
    return request.param, model, Library(path)


def call_as_c_does(library, inputs, outputs):
    assert library.run(inputs, outputs) == 0
    library.free(outputs[0].data)


def test_running(compare, threads, exported):
    """One process lets the two sides take turns. What ctypes adds, a microsecond, counts against the library."""
    name, model, library = exported
    library.set_num_threads(threads)
    for label, feeds in CALLS[name].items():
        arrays = [feeds[info.name] for info in model.inputs]
        wanted = model(*arrays)
        np.testing.assert_array_equal(library(*arrays, like=[wanted])[0], wanted)
        ours = partial(call_as_c_does, library, library.inputs(*arrays), library.Outputs())
        work = f"{name} {label} from C, {threads_text(threads)}"
        compare(TABLE, work, ours, {"Python": partial(model, *arrays)}, floor=0.98, rounds=21)
