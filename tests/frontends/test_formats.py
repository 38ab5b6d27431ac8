"""A model format is one row of a table, and costs nothing until it is used."""

import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

import tvmlite
from tvmlite import TVMError, relay
from tvmlite._frontends import formats
from tvmlite._frontends.common.imported import Imported, Summary, UnsupportedOperators
from tvmlite._frontends.summary import summarize


def convert_factor(factor, options):
    if factor < 0:
        raise UnsupportedOperators({"Negate": ["the factor"]})
    x = relay.var("x", shape=(2,))
    return Imported(options.bind(relay.Function([x], x * relay.const(float(factor)))), ("y",))


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Add a format whose model is one factor. Its files start as zip archives do, which are otherwise refused."""
    row = formats.Format(
        "Factor",
        "a factor",
        magic=rb"PK\x03\x04factor",
        resembles=lambda head, suffix: suffix == ".factor",
        parse=lambda data: Fraction(bytes(data).split()[-1].decode()),
        convert=convert_factor,
        describe=lambda factor: Summary(f"the factor {factor}"),
        package="fractions",
        model_class="Fraction",
    )
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, row])
    return tmp_path / "model"


def test_a_row_is_all_that_compiling_needs(path):
    path.write_bytes(b"PK\x03\x04factor 3/2")
    path.with_suffix(".factor").write_bytes(b"3/2")
    for source in path, path.with_suffix(".factor"), Fraction(3, 2):
        assert tvmlite.compile(source)(np.float32([2, 4])).tolist() == [3, 6]
        assert tvmlite.compile(source, {"x": np.float32([2, 4])})().tolist() == [3, 6]
        with pytest.raises(TVMError, match="Factor has one graph"):
            tvmlite.compile(source, entry="other")


def test_a_row_describes_a_model_and_lists_what_it_lacks(path):
    path.write_bytes(b"PK\x03\x04factor 2")
    assert summarize(path, None, None) == (
        Summary("the factor 2", [("x", "float32 (2)")], [("y", "float32 (2)")], {"multiply": 1}),
        None,
    )
    path.write_bytes(b"PK\x03\x04factor -2")
    summary, error = summarize(path, None, None)
    assert (summary.kind, error.operators) == ("the factor -2", {"Negate": ["the factor"]})


def test_a_refusal_names_every_format(path):
    path.write_bytes(b"3/2")
    with pytest.raises(TVMError, match="expected an ONNX model, a TFLite model, StableHLO text or a factor"):
        tvmlite.compile(path)
    with pytest.raises(TVMError, match="onnx.ModelProto, .*fractions.Fraction or an IRModule, got float"):
        tvmlite.compile(1.5)


def test_only_the_front_end_in_use_is_imported(path):
    path.write_text("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }")
    program = "import sys, tvmlite; tvmlite.compile(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert [name for name in loaded if {"onnx", "tflite"} & set(name.split("."))] == []
