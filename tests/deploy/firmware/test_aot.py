"""Exported C: its results, its interface, its memory, and what an export refuses."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support.exported import STRICT, Exported, run_self_test
from support.peers import data_file
from support.tflite_cases import CASES, residual_network, simple
from support.tflite_models import assert_same

import tvmlite
from tvmlite import TVMError, relay
from tvmlite._frontends.tflite.entry import read_tflite
from tvmlite.aot import export


def module(params, body):
    return tvmlite.IRModule.from_expr(relay.Function(params, relay.Tuple(body) if isinstance(body, list) else body))


def network(dtype="int8"):
    return read_tflite(residual_network(dtype).to_bytes())


@pytest.mark.parametrize("case", CASES)
def test_operator_equals_tflite_micro(case, tmp_path):
    model = CASES[case]()
    export(read_tflite(model.to_bytes()), tmp_path)
    expected = model.run_in_tflite_micro(*model.random_inputs())
    assert_same(Exported(tmp_path, optimization="-O0")(*model.random_inputs(), like=expected), expected)


@pytest.mark.parametrize(
    ("name", "arena"), [("micro_speech_quantized", 5968), ("kws_ref_model", 16000), ("person_detect", 55296)]
)
def test_real_model_fits_the_arena_of_tflite_micro(name, arena, tmp_path):
    assert export(data_file(f"tflite/{name}.tflite"), tmp_path).workspace_bytes <= arena
    with np.load(data_file(f"tflite/{name}.npz")) as saved:
        run = Exported(tmp_path)
        assert_same(np.array([run(x, like=saved["outputs"][0]) for x in saved["inputs"]]), saved["outputs"])


def test_an_update_leaves_its_input_and_what_is_read_later(tmp_path):
    x, first = relay.var("x", shape=(3,)), relay.const([[0]])
    negated = -x
    changed = [relay.scatter_nd(table, first, relay.const([9.0])) for table in (x, negated)]
    export(module([x], relay.concatenate([*changed, negated], 0)), tmp_path)
    data = np.float32([1, 2, 3])
    assert Exported(tmp_path)(data, like=np.zeros(9, "float32")).tolist() == [9, 2, 3, 9, -2, -3, -1, -2, -3]
    assert data.tolist() == [1, 2, 3]


def any_graph():
    """Reductions, a sort, a gather, several types, and outputs that no kernel writes."""
    x, flags = relay.var("x", shape=(4, 6)), relay.var("flags", shape=(6,), dtype="bool")
    unused, weight = relay.var("unused", shape=(), dtype="int64"), relay.const(np.linspace(-1, 1, 30).reshape(5, 6))
    scores = relay.nn.softmax(relay.nn.dense(relay.tanh(relay.where(flags, x, -x)), weight))
    order = relay.argsort(scores)
    outputs = [scores, relay.take(x, order, axis=1), relay.argmax(x, axis=0), relay.sum(x), x.astype("float16"), x > -x]
    outputs += [scores, relay.reshape(x, (24,)), relay.const([np.inf, np.nan, 1e-40]), relay.strided_slice(x, [2], [2])]
    rng = np.random.default_rng(0)
    return module([x, flags, unused], outputs), [
        rng.normal(size=(3, 4, 6)).astype("f"),
        rng.random((3, 6)) < 0.5,
        np.arange(3),
    ]


def test_any_static_graph_passes_its_self_test_under_the_sanitizers(tmp_path):
    mod, samples = any_graph()
    export(mod, tmp_path, sample_inputs=samples)
    assert run_self_test(tmp_path).stdout == "net: 3 of 3 samples match\n"


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_the_self_test_passes_and_notices_a_wrong_output(dtype, tmp_path):
    export(network(dtype), tmp_path, "kws", sample_inputs={"image": residual_network(dtype).random_inputs()[0]})
    assert run_self_test(tmp_path, "-O1").returncode == 0
    main = tmp_path / "main.c"
    main.write_text(re.sub(r"(expected_output0\[5\] = \{\s*)", r"\g<1>1 + ", main.read_text()))
    failed = run_self_test(tmp_path)
    assert (failed.returncode, failed.stdout.splitlines()[0]) == (1, "sample 0: output0[0] differs")


def test_there_is_no_heap_no_mutable_global_and_little_stack(tmp_path):
    report = export(network(), tmp_path)
    subprocess.run(
        [*STRICT, "-O2", "-Wstack-usage=2048", "-fno-stack-protector", "-c", "net.c"], cwd=tmp_path, check=True
    )
    symbols = [
        line.split()[-2:] for line in subprocess.check_output(["nm", tmp_path / "net.o"], text=True).splitlines()
    ]
    assert [symbol for symbol in symbols if symbol[0] not in "tr" and "mem" not in symbol[1]] == [["T", "net_run"]]
    # Two tensors of 8 x 8 x 8 are the most that a step needs, since the sum is fused into a convolution.
    assert report.workspace_bytes == 1024
    assert 8 * 27 + 72 + 64 + 40 < report.constant_bytes < 1000
    assert f"workspace  1,024 bytes\nconstants  {report.constant_bytes} bytes\noffloaded  nothing" in str(report)
    assert report.files == (tmp_path / "net.h", tmp_path / "net.c")


def test_the_header_documents_each_argument(tmp_path):
    export(network(), tmp_path, "Kws")
    header = (tmp_path / "Kws.h").read_text()
    assert "int32_t Kws_run(const int8_t *input0, int8_t *output0, void *workspace);" in header
    assert 'input0: int8[1, 8, 8, 3] "image", quantized with scale 0.05 and zero point -7' in header
    assert 'output0: int8[1, 5] "scores", quantized with scale 0.00390625 and zero point -128' in header
    assert "#define KWS_INPUT0_SIZE 192\n" in header and "#define KWS_OUTPUT0_ZERO_POINT (-128)\n" in header


def test_two_models_link_into_one_program(tmp_path):
    export(network(), tmp_path, "first", sample_inputs=residual_network("int8").random_inputs())
    export(network(), tmp_path, "second")
    (tmp_path / "both.c").write_text('#include "first.h"\n#include "second.h"\n')
    assert run_self_test(tmp_path).returncode == 0


def test_another_process_writes_the_same_bytes(tmp_path):
    path = residual_network("int8").save(tmp_path / "model.tflite")
    here = export(path, tmp_path / "here")
    subprocess.run(
        [sys.executable, "-c", "import sys, tvmlite; tvmlite.aot.export(*sys.argv[1:])", path, tmp_path], check=True
    )
    assert [file.read_bytes() for file in here.files] == [(tmp_path / file.name).read_bytes() for file in here.files]


@pytest.mark.parametrize("name", ["*/ #error /*", "a\n#error\\", '??/\n"%s{0}', "é\0\udc80", "int", "workspace"])
def test_a_tensor_name_stays_text(name, tmp_path):
    x, positions = relay.var(name, shape=(4,)), relay.var(name + "2", shape=(2,), dtype="int32")
    export(module([x, positions], relay.take(x, positions, mode="fast")), tmp_path)
    assert all(path.read_text().isascii() and "\n#error" not in path.read_text() for path in tmp_path.iterdir())
    np.testing.assert_array_equal(
        Exported(tmp_path)(np.float32([5, 6, 7, 8]), np.int32([3, 0]), like=np.zeros(2, "f")), [8, 5]
    )


def test_a_failed_check_returns_the_status_that_the_header_explains(tmp_path):
    x, i, j = (
        relay.var("x", shape=(4,)),
        *(relay.var(name, shape=(size,), dtype="int32") for name, size in zip("ij", (1, 2))),
    )
    export(module([x, i, j], [relay.take(x, i, mode="fast"), relay.take(x, j, mode="fast")]), tmp_path)
    run, outputs = Exported(tmp_path), [np.zeros(1, "f"), np.zeros(2, "f")]
    statuses = [
        run.status(np.zeros(4, "f"), np.int32([a]), np.int32([0, b]), *outputs) for a, b in ((0, 0), (4, 0), (0, -1))
    ]
    assert statuses == [0, 1, 2]
    assert re.search(r" \*   1: .*\n \*   2: ", (tmp_path / "net.h").read_text())


def test_a_tuple_input_is_an_argument_and_a_sample_for_each_field(tmp_path):
    pair = relay.var("pair", relay.TupleType([relay.TensorType((3,))] * 2))
    mod = module([pair], relay.TupleGetItem(pair, 0) - relay.TupleGetItem(pair, 1))
    export(mod, tmp_path, sample_inputs={"pair.1": np.ones(3, "f"), "pair.0": np.arange(3, dtype="f")})
    assert run_self_test(tmp_path).returncode == 0


def test_params_become_constants(tmp_path):
    x, w = relay.var("x", shape=(3,)), relay.var("w", shape=(3,))
    assert export(module([w, x], x * w), tmp_path, params={"w": np.float32([1, 2, 3])}).constant_bytes == 12
    np.testing.assert_array_equal(Exported(tmp_path)(np.float32([2, 2, 2]), like=np.zeros(3, "f")), [2, 4, 6])


def dynamic():
    x = relay.var("x", shape=(relay.Any(), 3))
    return module([x], relay.exp(x))


def sized_by_values():
    x = relay.var("x", shape=(3,))
    return module([x], relay.argwhere(x))


def branching():
    x, flag = relay.var("x", shape=(3,)), relay.var("flag", "bool")
    return module([x, flag], relay.If(flag, x, -x))


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        *(
            (network, {"name": name}, "must be a C identifier")
            for name in ("", "9a", "a-b", "../a", "a\n", "é", "for", 3)
        ),
        (network, {"name": "main"}, "must differ from main"),
        (dynamic, {}, "'x'"),
        (sized_by_values, {}, "argwhere"),
        (branching, {}, "control flow"),
        (network, {"accelerators": [tvmlite.uma.Accelerator("mac", "/* \udc80 */")]}, "cannot write the export"),
        (network, {"accelerators": ["mac"]}, "list of uma.Accelerator"),
        (network, {"sample_inputs": np.zeros((1, 8, 8, 3), "f")}, "must be int8 of shape .* got float32"),
        (network, {"sample_inputs": np.zeros((8, 8, 3), "int8")}, r"got int8 of shape \(8, 8, 3\)"),
        (network, {"sample_inputs": np.zeros((0, 1, 8, 8, 3), "int8")}, "at least 1"),
        (network, {"sample_inputs": {"x": 0}}, r"keys \['image'\], got \['x'\]"),
        (network, {"sample_inputs": []}, "one array for each"),
    ],
)
def test_a_refused_export_writes_nothing(source, keywords, message, tmp_path):
    with pytest.raises(TVMError, match=message):
        export(source(), tmp_path / "out", **keywords)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_written_stays_as_it_was(tmp_path):
    mod = read_tflite(simple("RELU", "float32", [(2,)], (2,)).to_bytes())
    (tmp_path / "net.h").write_text("old")
    (tmp_path / "net.c").mkdir()
    for folder, name in (tmp_path, "net"), (tmp_path / "net.h" / "out", "net"), (tmp_path / "a" / "b", "n" * 300):
        with pytest.raises(TVMError, match="cannot write the export"):
            export(mod, folder, name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.c", "net.h"]
    assert (tmp_path / "net.h").read_text() == "old"


def negation():
    x = relay.var("x", shape=(4,))
    return module([x], -x)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["main.c", "net.c", "net.h"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "int main(void) { return 0; }\n",
        lambda text: "",
        lambda text: text + "void mine(void);\n",
        lambda text: text.replace("int", "long", 1),
        lambda text: text[: text.rindex("\n//")],
    ],
)
def test_a_file_of_the_users_or_an_edited_one_is_kept(name, edit, tmp_path):
    export(negation(), tmp_path, sample_inputs=np.ones(4, "f"))
    (tmp_path / name).write_text(edit((tmp_path / name).read_text()))
    before = contents(tmp_path)
    with pytest.raises(TVMError, match=f"{name} is there"):
        export(network(), tmp_path, sample_inputs=residual_network("int8").random_inputs())
    assert contents(tmp_path) == before


def test_an_export_replaces_its_own_files_and_keeps_their_permissions(tmp_path):
    (tmp_path / "main.c").write_text("mine")
    export(negation(), tmp_path)
    (tmp_path / "net.c").chmod(0o600)
    (tmp_path / "net.h").write_bytes((tmp_path / "net.h").read_bytes().replace(b"\n", b"\r\n"))
    export(network(), tmp_path)
    assert "int8_t *output0" in (tmp_path / "net.h").read_text() and (tmp_path / "net.c").stat().st_mode & 0o77 == 0
    assert (tmp_path / "main.c").read_text() == "mine"


def test_files_of_the_first_format_are_replaced_unless_their_main_was_changed(tmp_path):
    for path in export(negation(), tmp_path, sample_inputs=np.ones(4, "f")).files:
        text = path.read_text()
        body = text[text.index("\n") + 1 : text.rindex("\n//")]
        banner = "/* Generated by tvmlite."
        path.write_text(banner + body.removeprefix("/*") if path.name == "main.c" else f"{banner} */\n{body}")
    old_main = (tmp_path / "main.c").read_text()
    export(negation(), tmp_path, sample_inputs=np.ones(4, "f"))
    (tmp_path / "main.c").write_text(old_main.replace("    long passed", "    start_clocks();\n    long passed"))
    with pytest.raises(TVMError, match="main.c is there"):
        export(negation(), tmp_path, sample_inputs=np.ones(4, "f"))


def test_arrays_that_overlap_give_the_status_that_the_header_lists(tmp_path):
    export(network(), tmp_path)
    run, memory = Exported(tmp_path), np.zeros(400, "int8")
    image = memory[100:292]
    assert [run.status(image, memory[start:]) for start in (95, 96, 200, 291, 292)] == [0, -3, -3, -3, 0]
    assert run.status(run.workspace[run.size - 192 :], memory) == run.status(image, run.workspace) == -3
    assert " *   -3: an output or the workspace overlaps" in (tmp_path / "net.h").read_text()
