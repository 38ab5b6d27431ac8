"""A model as a shared library: what C programs get from it, and what an export refuses."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.graphs import ANY, module, numbers, tensor
from support.libraries import Library
from support.onnx_models import assert_same, floats, parse, resnet18_file, session
from support.shipped import build_lookup

import tvmlite
from tvmlite import relay, te, tir
from tvmlite._commands.grammar import main
from tvmlite._deploy.vm.library import tables
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.exporting.c_runtime import self_contained
from tvmlite.relay.op import op as registry

ARM, ARM_CC = "llvm -mtriple=aarch64-linux-gnu -mattr=+dotprod", "aarch64-linux-gnu-gcc"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
STRICT = ["-Wall", "-Wextra", "-Werror"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 CPU")
with_arm_tools = pytest.mark.skipif(
    not (shutil.which(ARM_CC) and shutil.which(QEMU[0]) or os.environ.get("TVMLITE_REQUIRE_PEERS")),
    reason="needs Debian's gcc-aarch64-linux-gnu and qemu-user",
)

# Open sizes, a loop, a branch, scratch memory, a check on data, and outputs that are inputs, constants and each other.
NETWORK = parse(
    """(float[n, 24] features, int64[k] picks, int64 rounds)
    => (float[n, 40] y, float[k, 40] picked, float[n, 24] same, float[24, 40] kept, float[n, 40] again, bool many) {
        p = MatMul(features, w)
        y = Loop(rounds, go, p) <body = b (int64 i, bool c, float[n, 40] u) => (bool d, float[n, 40] v) {
            d = Identity(c)  t = Softmax<axis = 0>(u)  v = Add(t, p) }>
        many = Greater(rounds, one)
        picked = If(many) <then_branch = a () => (float[k, 40] g) { g = Gather(y, picks) },
                           else_branch = e () => (float[k, 40] h) { h = Gather(p, picks) }>
        same = Identity(features)  kept = Identity(w)  again = Identity(y) }""",
    w=floats(24, 40),
    go=True,
    one=np.int64(1),
)


def arguments(rows=3, picks=(2, -1), rounds=2, columns=24):
    features = np.float32(np.arange(rows * columns) % 7 - 3).reshape(rows, columns)
    return features, np.int64(picks), np.array(rounds)


def expected(*arrays):
    return session(NETWORK).run(None, dict(zip(["features", "picks", "rounds"], arrays)))


def exported(model, folder, name="net", **settings):
    model.export_library(folder / f"lib{name}.so", name, **settings)
    return folder / f"lib{name}.so"


def negation(target=None):
    return tvmlite.compile(module([x := tensor("x", ANY)], -x), target=target)


def user_operator(name, compute):
    registry.register(name)
    registry.get(name).add_type_rel("Same", lambda types, attrs: types[0])
    registry.register_compute(name, lambda _, inputs, out: [compute(inputs[0])])
    return tvmlite.compile(module([x := tensor("x", 4)], registry.get(name)(x)))


@pytest.fixture(scope="module")
def model():
    return tvmlite.compile(NETWORK)


@pytest.fixture(scope="module")
def library(model, tmp_path_factory):
    return exported(model, tmp_path_factory.mktemp("library"), options=STRICT)


@pytest.mark.parametrize("given", [(), (300, [299, 0, 5], 4), (1, [0], 0), (2, [], 1), (0, [], 0)], ids=str)
def test_c_gets_what_onnx_runtime_gives(library, given):
    wanted = expected(*arguments(*given))
    assert_same(Library(library)(*arguments(*given), like=wanted), wanted)


@pytest.mark.parametrize("given", [{"columns": 23}, {"picks": [0, 77]}], ids=["a size", "an index"])
def test_a_failed_check_has_the_message_that_python_raises(model, library, given):
    net, arrays = Library(library), arguments(**given)
    with pytest.raises(tvmlite.TVMError, match="'features'.* got 23|77") as error:
        model(*arrays)
    assert net.failure(net.inputs(*arrays)) == (1, str(error.value))


@pytest.mark.parametrize(
    "data, shape, message",
    [
        (None, (2,), "the input 'picks' needs data, got NULL"),
        (4100, (2,), "the data of the input 'picks' must be aligned to 8 bytes"),
        (4096, (-1,), "the input 'picks' cannot have the size -1 on axis 0"),
        (4096, (2**61,), f"the input 'picks' cannot have the size {2**61} on axis 0"),
    ],
)
def test_what_is_no_array_is_refused_by_name(library, data, shape, message):
    net, arrays = Library(library), arguments()
    inputs = net.inputs(*arrays)
    inputs[1] = data, shape
    assert net.failure(inputs) == (-4, message)


def test_null_is_refused_unless_nothing_is_needed(library):
    net, arrays, outputs = Library(library), arguments(picks=[]), Library(library).Outputs()
    assert net.failure(None) == (-4, "expected inputs, of which the first is 'features', got NULL")
    inputs = net.inputs(*arrays)
    inputs[1].data = None
    assert net.run(inputs, None) == -4 and b"outputs" in net.error()
    assert net.run(inputs, outputs) == 0
    for data in None, *(output.data for output in outputs):
        net.free(data)
    assert [net.set_num_threads(count) for count in (-1, 10**6, 0)] == [-4, -4, 0] and b"1000000" in net.error()


def test_the_limits_of_memory_and_of_recursion_and_a_bad_environment_give_a_status(tmp_path, monkeypatch):
    mod, endless, n = tvmlite.IRModule(), relay.GlobalVar("endless"), relay.var("n", "int64")
    mod[endless] = relay.Function([n], -endless(n), relay.scalar_type("int64"))
    size = tensor("size", 1, dtype="int64")
    total = relay.sum(relay.cumsum(relay.ones(size, "int64")))
    mod["main"] = relay.Function([size], relay.If(total > relay.const(1, "int64"), endless(total), total))
    net, sizes = Library(exported(tvmlite.compile(mod), tmp_path)), np.int64([[1], [2], [2**55]])
    monkeypatch.setenv("TVMLITE_NUM_THREADS", "many")
    assert re.fullmatch("TVMLITE_NUM_THREADS: .*'many'", net.failure(net.inputs(sizes[0]))[1])
    monkeypatch.delenv("TVMLITE_NUM_THREADS")
    assert net.failure(net.inputs(sizes[1])) == (1, "calls nest more than 1000000 deep: does a recursion never end?")
    too_large = f"cannot allocate a tensor of shape ({2**55}) with elements of 8 bytes"
    assert net.failure(net.inputs(sizes[2])) == (-5, too_large)
    assert net(sizes[0], like=[np.int64(0)]) == (1,)


def run_user(library, folder, scenarios, cc="cc", flags=(), emulator=()):
    """Build and run library_user.c, and check the output that it prints."""
    source = Path(__file__).with_name("library_user.c")
    subprocess.run([cc, *flags, "-pthread", f"-I{library.parent}", source, "-o", folder / "user", "-ldl"], check=True)
    done = subprocess.run([*emulator, folder / "user", library, *scenarios.split()], capture_output=True, timeout=100)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    wanted = expected(*arguments(2000, rounds=3))[0]
    np.testing.assert_allclose(np.frombuffer(done.stdout, "float32"), wanted.ravel(), atol=1e-4)


def test_threads_small_stacks_unloading_and_forks(library, tmp_path):
    run_user(library, tmp_path, "threads stacks growth fork")


@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_the_sanitizers_find_nothing_in_the_runtime_or_in_kernels_of_c(sanitizer, tmp_path):
    flags = [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", "-O1"]
    library = exported(tvmlite.compile(NETWORK, target="c"), tmp_path, options=flags)
    run_user(library, tmp_path, "threads reload threads", flags=flags)


def test_a_program_with_the_thread_sanitizer_takes_a_library_without_it(library, tmp_path):
    run_user(library, tmp_path, "threads reload", flags=["-fsanitize=thread"])


@with_arm_tools
def test_arm_runs_the_same_and_an_older_arm_is_told(tmp_path):
    library = exported(tvmlite.compile(NETWORK, target=ARM), tmp_path, options=STRICT)
    run_user(library, tmp_path, "stacks reload", ARM_CC, emulator=QEMU)
    text = '#include <stdio.h>\n#include "net.h"\nint main(void) { printf("%d ", net_run(0, 0)); puts(net_error()); }'
    subprocess.run([ARM_CC, "-xc", "-", "-xnone", library], input=text, text=True, cwd=tmp_path, check=True)
    said = subprocess.check_output([*QEMU, "-cpu", "cortex-a53", tmp_path / "a.out"], text=True)
    assert said == "-2 the code needs dotprod, which this CPU lacks\n"


@on_x86
@pytest.mark.skipif("xop" in host_cpu().features, reason="needs a CPU without XOP")
def test_a_cpu_that_lacks_what_the_options_turn_on_gives_a_status(tmp_path):
    net = Library(exported(negation("c"), tmp_path, options=["-O3", "-mxop"]))
    status, message = net.failure(None)
    assert status == -2 and re.fullmatch(r"the code needs \w+, which this CPU lacks", message)


def test_a_library_needs_only_the_c_library_exports_only_its_own_and_maps_its_weights(library):
    def readelf(option):
        return subprocess.check_output(["readelf", "--wide", option, library], text=True)

    assert all(re.match(r"lib(c|m|pthread)\.|ld-", name) for name in re.findall(r"NEEDED.*\[(.*)\]", readelf("-d")))
    defined = re.findall(r"(?m)(?:GLOBAL|WEAK) +\w+ +\d+ (\S+)$", readelf("--dyn-syms"))
    assert sorted(defined) == ["net_error", "net_free", "net_reset", "net_run", "net_set_num_threads"]
    assert re.search(r"\.lrodata +PROGBITS.* Al? ", readelf("-S")) and re.search("GNU_STACK.* RW ", readelf("-l"))
    assert os.access(library, os.X_OK) and not library.with_name("net.h").stat().st_mode & 0o111


TWO_MODELS_AND_A_KERNEL = """
#include "vm.h"
#include "linux.h"
#include "lookup.h"
int main() {
  float x[] = {1, 2}, picked[2];
  int32_t indices[] = {1, 0};
  vm_tensor negated, given = {x, {2}};
  linux_tensor constant;
  if (vm_run(&given, &negated) || linux_run(nullptr, &constant)) return 1;
  return tvmlite_lookup((float *)negated.data, indices, *(int8_t *)constant.data, picked, 2) || picked[0] != -2 * 7 + 1;
}
"""


def test_models_and_kernels_link_into_one_program_of_cpp(tmp_path):
    constant, kernel = tvmlite.compile(module([], relay.const(7, "int8"))), build_lookup()
    libraries = [exported(negation(), tmp_path, "vm", cc="c++"), exported(constant, tmp_path, "linux", options=STRICT)]
    kernel.export_library(tmp_path / "liblookup.so")
    kernel.save(tmp_path / "lookup.h")
    (tmp_path / "main.cc").write_text(TWO_MODELS_AND_A_KERNEL)
    subprocess.run(["c++", *STRICT, "-pedantic", "main.cc", *libraries, "./liblookup.so"], cwd=tmp_path, check=True)
    subprocess.run("./a.out", cwd=tmp_path, check=True)


def test_no_name_of_a_model_can_clash_with_the_runtimes_own():
    text = self_contained(Path(tables.__file__).with_name("model_library.c"))
    assert set(re.findall(r"\w+_(?:run|reset|free|error|tensor|set_num_threads)\b", text)) == {"last_run"}  # A member.


def test_any_names_tuples_and_small_types_are_held(tmp_path):
    name = 'a {0}%s"*/ ??/\n\\é'
    pair = relay.var(name, relay.TupleType([relay.TensorType((2,), "float64"), relay.TensorType((), "bool")]))
    first, second = (relay.TupleGetItem(pair, position) for position in range(2))
    model = tvmlite.compile(module([pair], relay.Tuple([relay.Tuple([first.astype("float16")]), second])))
    folder = tmp_path / 'a "é", \\'
    folder.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(folder))
        net = Library(exported(model, folder, options=STRICT))
    x, flag = np.float64([0.1, 3]), np.array(True)
    assert_same(net(x, flag, like=[x.astype("float16"), flag]), [x.astype("float16"), flag], 0, 0)
    with pytest.raises(tvmlite.TVMError) as error:
        model((x[:1], flag))
    assert net.failure(net.inputs(x[:1], flag)) == (1, str(error.value))


def test_python_loads_a_library_and_exports_it_again(model, library, tmp_path):
    loaded, wanted = tvmlite.load(library), expected(*arguments())
    assert (loaded.inputs, loaded.outputs) == (model.inputs, model.outputs)
    assert_same(loaded(*arguments()), wanted)
    assert_same(Library(exported(loaded, tmp_path, "again"), "again")(*arguments(), like=wanted), wanted)


def test_a_library_that_is_damaged_or_of_the_other_kind_is_refused(library, tmp_path):
    data, path = library.read_bytes(), tmp_path / "other.so"
    for damaged in data[:70], data[:-1], data[:9000] + bytes([data[9000] ^ 1]) + data[9001:]:
        path.write_bytes(damaged)
        with pytest.raises(tvmlite.TVMError, match="other.so' is .*altered"):
            tvmlite.load(path)
    build_lookup().export_library(path)
    with pytest.raises(tvmlite.TVMError, match="expected a tvmlite model file, got a kernels file"):
        tvmlite.load(path)


def test_an_export_replaces_its_own_header_and_no_other(library, tmp_path):
    header = Path(shutil.copy(library.with_name("net.h"), tmp_path))
    exported(negation(), tmp_path)
    assert "inputs[0] is x: float32[?], held as float" in header.read_text()
    for own in "// Mine.\n", header.read_text().replace("#endif", "#define MINE\n#endif"):
        header.write_text(own)
        with pytest.raises(tvmlite.TVMError, match="net.h is there, and tvmlite did not write it or it was edited"):
            negation().export_library(tmp_path / "new.so")
        assert header.read_text() == own and not (tmp_path / "new.so").exists()


def test_the_header_of_another_library_with_other_tensors_is_kept(model, tmp_path):
    negation().export_library(tmp_path / "one.so")
    negation().export_library(tmp_path / "alike.so")
    with pytest.raises(tvmlite.TVMError, match="net.h is the header of alike.so"):
        model.export_library(tmp_path / "two.so")
    model.export_library(tmp_path / "alike.so")
    assert "features" in (tmp_path / "net.h").read_text() and not (tmp_path / "two.so").exists()


def test_options_neither_hide_the_functions_nor_change_the_callers_floats(tmp_path):
    net, tiny = (
        Library(exported(negation("c"), tmp_path, options=["-Ofast", "-fvisibility=hidden"])),
        np.float32([1e-20]),
    )
    assert net(tiny, like=[tiny])[0] == -tiny and (tiny * tiny).view("int32") != 0


@with_arm_tools
def test_a_library_is_for_the_target_also_without_machine_code_and_from_a_saved_file(tmp_path):
    tvmlite.compile(module([x := tensor("x", 2)], x), target=ARM).export_library(tmp_path / "a.so", "a")
    negation("c").export_library(tmp_path / "b.so", "b", ARM_CC)
    negation(ARM).save(tmp_path / "saved")
    assert main(["compile", str(tmp_path / "saved"), "-o", str(tmp_path / "c.so")]) == 0
    assert all("AArch64" in subprocess.check_output(["readelf", "-h", tmp_path / f"{n}.so"], text=True) for n in "abc")


def test_no_memory_inside_a_kernel_is_the_status_for_that(tmp_path):
    def hungry(x):
        huge = te.extern(
            (2**58,), [x], lambda ins, outs: tir.call_extern("int32", "abs", outs[0].data), dtype="float32"
        )
        return te.compute(x.shape, lambda i: huge[i])

    net, x = Library(exported(user_operator("test.hungry", hungry), tmp_path)), numbers(4)
    status, message = net.failure(net.inputs(x))
    assert status == -5 and "out of memory" in message


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"name": "a-b"}, "C identifier"),
        ({"path": 3}, "path of a file"),
        ({"path": "absent/f.so"}, "no such folder"),
        ({"path": "net.h"}, "header"),
        ({"path": "."}, "folder"),
        ({"options": "-O2"}, "list of options"),
        ({"options": ["-lno-such-library"]}, "compilation failed"),
        ({"cc": "no-such-compiler"}, "no-such-compiler"),
        pytest.param({"cc": ARM_CC}, "code is for x86_64, but .* is for aarch64", marks=[on_x86, with_arm_tools]),
    ],
)
def test_a_refusal_leaves_no_file(settings, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tvmlite.TVMError, match=cause):
        negation().export_library(**{"path": "f.so"} | settings)
    assert not list(tmp_path.iterdir())


@on_x86
def test_a_missing_cross_compiler_is_named_with_its_package(tmp_path, monkeypatch):
    model = negation(ARM)
    monkeypatch.setenv("PATH", str(tmp_path))
    for cc in None, ARM_CC:
        with pytest.raises(tvmlite.TVMError, match=f"'{ARM_CC}'.* package gcc-aarch64-linux-gnu"):
            exported(model, tmp_path, cc=cc)


def test_what_only_this_process_has_is_refused_by_name(tmp_path):
    def in_python(x):
        return te.extern(x.shape, [x], lambda ins, outs: tir.call_packed("test.negate", ins[0], outs[0]))

    def in_the_interpreter(x):
        return te.compute(x.shape, lambda i: x[i] + tir.call_extern("int32", "Py_IsInitialized").astype("float32"))

    with pytest.raises(tvmlite.TVMError, match="kernel '.*in_python.*': it calls the Python function 'test.negate'"):
        exported(user_operator("test.in_python", in_python), tmp_path)
    model = user_operator("test.in_the_interpreter", in_the_interpreter)
    assert (model(numbers(4)) == numbers(4) + 1).all()
    with pytest.raises(tvmlite.TVMError, match="undefined.*Py_IsInitialized"):
        exported(model, tmp_path)
    assert not list(tmp_path.iterdir())


def check_example(path, folder, *options):
    """The example gets a picture with a margin, at twice the model's size."""
    pixels = np.random.default_rng(0).integers(0, 256, (7, 7, 3), "uint8").repeat(32, 0).repeat(32, 1)
    picture = np.pad(pixels.repeat(2, 0).repeat(2, 1), [(0, 0), (6, 6), (0, 0)])
    (folder / "a.ppm").write_bytes(b"P6\n# A comment.\n460 448\n255\n" + picture.tobytes())
    example = Path(__file__).parents[3] / "examples/c_program/run.py"
    said = subprocess.check_output([sys.executable, example, path, "a.ppm", *options], cwd=folder, text=True)
    image = (pixels / np.float32(255) - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    logits = session(path).run(None, {"input": image.transpose(2, 0, 1)[None]})[0][0]
    assert said == f"a.ppm: ImageNet classes {' '.join(map(str, np.argsort(-logits)[:5]))}\n"


def test_the_example_classifies_with_resnet18_under_the_address_sanitizer(pytestconfig, tmp_path):
    check_example(resnet18_file(pytestconfig.cache), tmp_path, "--sanitize", "address")


@with_arm_tools
def test_the_example_classifies_on_arm(pytestconfig, tmp_path):
    """Emulating ResNet-18 takes long, so a small network stands in unless TVMLITE_FULL is set."""
    text = """(float[n, 3, 224, 224] input) => (float[n, 16] logits) {
        c = Conv<strides = [8, 8]>(input, w)  r = Relu(c)  p = GlobalAveragePool(r)  logits = Flatten(p) }"""
    small = tmp_path / "small.onnx"
    small.write_bytes(parse(text, w=floats(16, 3, 3, 3)).SerializeToString())
    check_example(resnet18_file(pytestconfig.cache) if os.environ.get("TVMLITE_FULL") else small, tmp_path, "--arm")
