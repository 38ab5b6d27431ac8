"""TFLite models: the workspace and the speed of exported C against TFLite Micro, and the JIT against LiteRT."""

import ctypes

import numpy as np
import pytest
import tflite
from ai_edge_litert.interpreter import Interpreter
from support.exported import Exported
from support.peers import data_file
from tflite_micro.python.tflite_micro import runtime

import tvmlite

INT8 = ["hello_world_int8", "micro_speech_quantized", "kws_ref_model", "person_detect"]
# The part of TFLite Micro's arena that holds activations.
ARENAS = {"micro_speech_quantized": 5968, "kws_ref_model": 16000, "person_detect": 55296}
# Each side has its arrays set beforehand, and pays for one call from Python without arguments.
CALLER = """
#include "net.h"
void *pointers[3];
int32_t invoke(void) { return net_run(pointers[0], pointers[1], pointers[2]); }
"""


def load(name):
    """Return the path of a model, an input, and the output of TFLite Micro."""
    with np.load(data_file(f"tflite/{name}.npz")) as saved:
        return data_file(f"tflite/{name}.tflite"), saved["inputs"][0], saved["outputs"][0]


def tidied(path):
    """Return a model without what LiteRT refuses: a quantized_dimension other than 0 on a tensor of rank 1."""
    data = bytearray(path.read_bytes())
    graph = tflite.Model.GetRootAsModel(data, 0).Subgraphs(0)
    for tensor in map(graph.Tensors, range(graph.TensorsLength())):
        quantization = tensor.Quantization()
        if tensor.ShapeLength() == 1 and quantization and quantization.QuantizedDimension():
            # The seventh field of the table.
            data[quantization._tab.Pos + quantization._tab.Offset(4 + 2 * 6)] = 0
    return bytes(data)


@pytest.mark.parametrize("name", ARENAS)
def test_workspace(name, report, tmp_path):
    size = tvmlite.aot.export(load(name)[0], tmp_path).workspace_bytes
    report.record("Embedded", f"{name}: workspace", size, ARENAS[name], "TFLite Micro", unit="B", floor=1)


@pytest.mark.parametrize("name", ["hello_world_float", *INT8])
def test_exported_c(name, compare, tmp_path):
    path, x, expected = load(name)
    tvmlite.aot.export(path, tmp_path)
    (tmp_path / "caller.c").write_text(CALLER)
    exported, output = Exported(tmp_path, optimization="-O2"), np.empty_like(expected)
    pointers = (ctypes.c_void_p * 3).in_dll(exported.library, "pointers")
    pointers[:] = [array.ctypes.data for array in (x, output, exported.workspace)]
    peer = runtime.Interpreter.from_file(str(path))
    peer.set_input(x, 0)
    compare("Embedded", f"{name}: C, cc -O2", exported.library.invoke, {"TFLite Micro": peer.invoke}, floor=2)
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("threads", [1], indirect=True)
@pytest.mark.parametrize("name", INT8)
def test_jit(name, compare, threads):
    path, x, expected = load(name)
    model, peer = tvmlite.compile(path), Interpreter(model_content=tidied(path), num_threads=threads)
    peer.allocate_tensors()
    source, result = peer.get_input_details()[0]["index"], peer.get_output_details()[0]["index"]

    def run_peer():
        peer.set_tensor(source, x)
        peer.invoke()
        return peer.get_tensor(result)

    np.testing.assert_array_equal(model(x), expected)
    compare("Embedded", f"{name}: JIT, 1 thread", lambda: model(x), {"LiteRT with XNNPACK": run_peer}, floor=0.5)
