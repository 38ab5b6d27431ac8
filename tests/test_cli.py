import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.onnx_models import floats, parse

import tvmlite
from tvmlite._commands.grammar import main

X, Z = floats(2, 3), floats(3)
MODEL = parse("(float[n, 3] x, float[3] z) => (float[] total, float[] file) { total = Add (x, z)  file = Neg (x) }")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("two.onnx").write_bytes(MODEL.SerializeToString())
    Path("one.onnx").write_bytes(parse("(float[n, 3] x) => (float[] y) { y = Neg (x) }").SerializeToString())
    np.save("x.npy", X), np.save("z.npy", Z), np.savez("named.npz", z=Z, x=X), np.savez("ordered.npz", X, Z)


@pytest.fixture
def cli(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        captured = capsys.readouterr()
        assert bool(captured.err) == bool(status)
        return captured.err or captured.out

    return run


@pytest.mark.parametrize("inputs", ["x.npy z.npy", "z=z.npy x=named.npz", "x.npy z=z.npy", "named.npz", "ordered.npz"])
def test_run_takes_inputs_by_position_and_name(cli, inputs):
    assert "total: float32 (2, 3)" in cli(f"run two.onnx -o out.npz {inputs}")
    with np.load("out.npz") as results:
        assert {name: results[name].tolist() for name in results} == {"total": (X + Z).tolist(), "file": (-X).tolist()}


def test_compile_then_run_inspect_and_bench_the_saved_model(cli):
    assert cli("compile one.onnx") == "wrote one.tvmlite\n"
    np.save("x.npy", np.asfortranarray(X.astype(">f4")))
    cli("run one.tvmlite x.npy -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), -X)
    assert str(-X) in cli("run one.tvmlite x.npy")
    assert "x  float32 (n, 3)" in cli("inspect one.tvmlite")
    text = cli("bench one.tvmlite --shape x=7x3 --repeat 1 --profile")
    assert "x  float32 (7, 3)" in text and "ms per call" in text and "negative" in text


def test_shape_fixes_an_input(cli):
    cli("compile one.onnx --shape x=4,? -o fixed")
    assert tvmlite.load("fixed").inputs[0].shape == (4, 3)


def test_inspect_shows_a_model_even_if_it_cannot_be_compiled(cli):
    assert "total  float32 (n, 3)" in cli("inspect two.onnx")
    lacking = parse("(float[n, 2, 2] x) => (float[n] y) { r = Relu (x)  [last] y = Det (r) }")
    Path("lacking.onnx").write_bytes(lacking.SerializeToString())
    assert cli("inspect lacking.onnx").splitlines()[1:] == [
        *("inputs:", "  x  float32 (n, 2, 2)", "outputs:", "  y  float32 (n)"),
        *("operators:", "  Det   1", "  Relu  1", "unsupported operators:", "  Det  node 'last'"),
    ]


def test_inspect_shows_each_function_of_a_file_without_main(cli):
    function = "func.func @{0}(%{0}: tensor<f32>) -> tensor<f32> {{ return %{0} : tensor<f32> }}\n"
    Path("two.mlir").write_text(function.format("a") + function.format("b"))
    text = cli("inspect two.mlir")
    assert "entry a\ninputs:\n  a  float32 ()" in text and "entry b\ninputs:\n  b  float32 ()" in text


def test_an_array_with_a_damaged_header_is_named(cli):
    Path("bad.npy").write_bytes(Path("x.npy").read_bytes().replace(b")", b" ", 1))
    assert "cannot read arrays from bad.npy" in cli("run one.onnx bad.npy", status=1)


def test_compile_links_a_library_also_of_a_saved_model(cli):
    cli("compile one.onnx")
    assert cli("compile one.tvmlite -o libone.so.1 --name one --cc cc") == "wrote libone.so.1 and one.h\n"
    assert "one_run" in Path("one.h").read_text()
    assert str(-X) in cli("run libone.so.1 x.npy") and "x  float32 (n, 3)" in cli("inspect libone.so.1")


def test_the_tensors_to_give_are_named_when_compiling(cli):
    assert cli("run one.onnx x.npy --tensor x").startswith("x: float32")
    cli("compile one.onnx")
    assert "--tensor applies to compiling" in cli("run one.tvmlite x.npy --tensor x", status=1)


def test_export_writes_c(cli):
    cli("export one.onnx out --name tiny --shape x=2,3 --samples x.npy")
    assert {"tiny.c", "tiny.h", "main.c"} <= {path.name for path in Path("out").iterdir()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect absent.onnx", "absent.onnx: cannot read the file"),
        ("compile x.npy", "x.npy: the file is a NumPy array"),
        ("compile one.onnx -o one.onnx", "it is the model itself"),
        ("compile one.onnx -o absent/model", "no such folder"),
        ("compile one.onnx --name one", "apply to a library"),
        ("compile one.onnx -o one.so --name 1", "C identifier"),
        ("export one.onnx one.so", "compile -o one.so"),
        ("run one.onnx absent.npy", "cannot read arrays from absent.npy"),
        ("run one.onnx one.onnx", "got another format"),
        pytest.param(f"run one.onnx {'x' * 300}.npy", "name too long", id="long name"),
        (f"bench one.onnx --shape x={10**18},3", "too large"),
        ("run one.onnx z.npy", "float32[n, 3]"),
        ("run two.onnx x.npy", "'z'"),
        ("run two.onnx named.npz x=x.npy", "'x' is given twice"),
        ("run two.onnx named.npz -o out.npy", "write a .npz file"),
        ("run one.onnx x.npy -o out.txt", "must end in .npy or .npz"),
    ],
)
def test_errors_are_one_message_and_status_1(cli, command, message):
    text = cli(command, status=1)
    assert text.startswith("tvmlite: error: ") and message in text


@pytest.mark.parametrize(
    "command", ["", "compile", "compile one.onnx x.npy", "run one.onnx --shape 1,2", "bench m --threads 0"]
)
def test_wrong_usage_exits_with_2(command):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())


def test_a_terminal_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["compile", "two.onnx"]) == 0
    assert "compiling kernels [####" in capsys.readouterr().err


def test_the_package_runs_as_a_module():
    output = subprocess.run([sys.executable, "-m", "tvmlite", "--version"], capture_output=True, text=True, check=True)
    assert output.stdout == f"tvmlite {tvmlite.__version__}\n"


def test_compile_replaces_another_kind_of_file_only_if_it_is_named(capsys):
    Path("one.tvmlite").write_text("notes")
    assert main(["compile", "one.onnx"]) == 1 and "name it with -o" in capsys.readouterr().err
    assert Path("one.tvmlite").read_text() == "notes"
    assert main(["compile", "one.onnx", "-o", "one.tvmlite"]) == main(["compile", "one.onnx"]) == 0
