"""Generated C means the same under any print options, any width of int, and any compiler's default mode."""

import operator
import os
import shutil
import subprocess
from random import Random

import numpy as np
import pytest
from support.avr import compile_for_avr, needs_avr, run_on_avr
from support.evaluation import Evaluation
from support.peers import data_file
from support.tflite_cases import residual_network

import tvmlite
from tvmlite import relay, te, tir
from tvmlite._codegen.c.kernels import KernelUnit
from tvmlite._codegen.c.syntax import c_literal, c_type
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._frontends.tflite.entry import read_tflite
from tvmlite._runtime.cpu import host_cpu
from tvmlite.aot import export

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
OPERATORS = [
    *(operator.add, operator.sub, operator.mul) * 2,
    *(operator.floordiv, operator.mod, tir.truncdiv, tir.truncmod, te.min, te.max),
    *(operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift),
]


def module(params, body):
    return tvmlite.IRModule.from_expr(relay.Function(params, body))


def test_no_text_depends_on_numpys_print_options(tmp_path):
    def texts(folder):
        x, A = relay.var("x", shape=(3,)), te.placeholder((3,))
        mod = module([x], x * relay.const(np.float32([1 / 3, 1e-7 / 3, 16777215])) + relay.const(np.float32(2 / 3)))
        B = te.compute((3,), lambda i: A[i] * (1 / 3))
        files = export(mod, folder, sample_inputs=np.float32([1 / 7, 2 / 7, 3 / 7])).files
        files += export(read_tflite(residual_network("int8").to_bytes()), folder, "int8").files
        kernels = [tvmlite.build(te.create_schedule(B.op), [A, B], target).get_source() for target in ("c", "llvm")]
        return [*(path.read_text() for path in files), *kernels, str(mod), str(B.op.body)]

    with np.printoptions(legacy="1.13", precision=2, sign="+", formatter={"all": lambda value: "?"}):
        unusual = texts(tmp_path / "unusual")
    assert unusual == texts(tmp_path / "usual")


def test_a_float32_literal_reads_back_as_itself():
    values = np.random.default_rng(0).integers(0, 0x7F800000, 2000, "uint32").view("float32")
    assert [np.float32(c_literal(float(value), "float32")[:-1]) for value in values] == list(values)


def random_integer(random, dtype):
    kind = get_dtype(dtype)
    sizes = [0, 1, 2, 7, 15, 16, 17, 100, 181, 200, 255, 300, 20000, 32767, 32768, 40000, 65535, 70000]
    choices = [*sizes, *(-size for size in sizes), kind.min_value, kind.max_value]
    return random.choice([value for value in choices if kind.min_value <= value <= kind.max_value])


def random_expression(random, buffers, dtype, depth):
    """Choices between two constants abound, since C makes those an int."""

    def operand(kind=dtype):
        return random_expression(random, buffers, kind, depth - 1)

    def number():
        return tir.const(random_integer(random, dtype), dtype)

    def condition():
        kind = random.choice(INTEGERS)
        return random.choice([operator.lt, operator.ge, operator.ne])(operand(kind), operand(kind))

    if depth <= 0:
        return buffers[dtype][random.randrange(4)]
    makers = [
        lambda: random.choice(OPERATORS)(operand(), operand()),
        lambda: random.choice(OPERATORS)(operand(), number()),
        lambda: random.choice(OPERATORS)(number(), operand()),
        lambda: random.choice(OPERATORS)(tir.Select(condition(), number(), number()), number()),
        lambda: tir.if_then_else(condition(), number(), number()),
        lambda: operand(random.choice(INTEGERS)).astype(dtype),
        lambda: condition().astype(dtype),
        lambda: ~operand(),
    ]
    try:
        return random.choice(makers)()
    except tvmlite.TVMError:  # A constant divisor of 0, or a constant shift that is too far.
        return operand()


@needs_avr
@pytest.mark.parametrize("seed", range(int(os.environ.get("TVMLITE_FUZZ", "300")) // 150))
def test_integer_expressions_where_int_has_16_bits(seed, tmp_path):
    random, count = Random(seed), 150
    buffers = {dtype: tir.decl_buffer((4,), dtype, name=dtype) for dtype in INTEGERS}
    memory = {dtype: [random_integer(random, dtype) for _ in range(4)] for dtype in INTEGERS}
    values = [random_expression(random, buffers, random.choice(INTEGERS), 1 + n % 3) for n in range(count)]
    unit, out, lines = KernelUnit(), tir.decl_buffer((1,), "uint64"), []
    for number, value in enumerate(values):
        function = tir.PrimFunc([*buffers.values(), out], tir.BufferStore(out, value.astype("uint64"), [0]))
        kernel = unit.add_static(function.with_attr("tir.is_lowered", True), f"case{number}")
        lines += [f"{kernel.call([*INTEGERS, '&out'], '')};", "show();"]
    # The data is not constant, so that the simulator does the arithmetic.
    data = [f"{c_type(t)} {t}[] = {{{', '.join(c_literal(x, t) for x in memory[t])}}};" for t in INTEGERS]
    show = 'void show(void) { printf("%08lx%08lx\\n", (uint32_t)(out >> 32), (uint32_t)out); }'
    main = ["#include <stdio.h>", *data, "uint64_t out;", show, "int main(void) {", *lines, "}"]
    kernels = unit.text().replace("static void", "__attribute__((noinline)) void")
    (tmp_path / "main.c").write_text(kernels + "\n".join(main))
    evaluate = Evaluation({}, lambda dtype, index: memory[dtype][index])
    for value, line in zip(values, run_on_avr(tmp_path), strict=True):
        assert int(line, 16) == evaluate(value) % 2**64, value


@needs_avr
@pytest.mark.parametrize("source", ["int8", "float32", "hello_world_int8", "hello_world_float"])
def test_a_model_passes_its_self_test_where_int_has_16_bits(source, tmp_path):
    if source.startswith("hello"):
        with np.load(data_file(f"tflite/{source}.npz")) as saved:
            export(data_file(f"tflite/{source}.tflite"), tmp_path, sample_inputs=saved["inputs"][:2])
    else:
        samples = np.stack([residual_network(source).random_inputs(seed)[0] for seed in range(2)])
        export(read_tflite(residual_network(source).to_bytes()), tmp_path, sample_inputs=samples)
    assert run_on_avr(tmp_path) == ["net: 2 of 2 samples match"]


@needs_avr
@pytest.mark.parametrize("compute", [relay.nn.log_softmax, relay.expm1, relay.log1p])
def test_functions_that_a_small_c_library_lacks(compute, tmp_path):
    x = relay.var("x", shape=(1, 5))
    export(module([x], compute(x)), tmp_path, sample_inputs=np.float32([[[-0.9, -1e-6, 0, 1e-9, 20]]]))
    assert run_on_avr(tmp_path) == ["net: 1 of 1 samples match"]


@needs_avr
@pytest.mark.parametrize(
    ("dtype", "compute"),
    [("float64", lambda x: x), ("int32", lambda x: relay.sqrt(x.astype("float64")).astype("int32"))],
)
def test_float64_is_a_compile_error_where_double_has_32_bits(dtype, compute, tmp_path):
    x = relay.var("x", shape=(2,), dtype=dtype)
    export(module([x], compute(x)), tmp_path)
    assert "needs a double of 64 bits" in compile_for_avr(tmp_path).stderr


@needs_avr
def test_a_kernel_without_float64_compiles_where_double_has_32_bits(tmp_path):
    A = te.placeholder((3,))
    B = te.compute((3,), lambda i: A[i] * 2)
    source = tvmlite.build(te.create_schedule(B.op), [A, B], "c").get_source()
    (tmp_path / "main.c").write_text(source + "int main(void) { return 0; }")
    assert compile_for_avr(tmp_path).returncode == 0


def multiply_add(dtype, folder):
    """Export a * a - b, with a program that fails unless it is 0, as it is when the product is rounded."""
    a, b = (relay.var(name, shape=(16,), dtype=dtype) for name in "ab")
    export(module([a, b], a * a - b), folder)
    values = np.linspace(1.1, 2.3, 16).astype(dtype)
    arrays = [", ".join(c_literal(value, dtype) for value in array.tolist()) for array in (values, values * values)]
    (folder / "main.c").write_text(f"""
        #include "net.h"
        {c_type(dtype)} a[] = {{{arrays[0]}}}, b[] = {{{arrays[1]}}}, out[16];
        int main(void) {{
          int wrong = net_run(a, b, out, 0);
          for (int i = 0; i < 16; ++i) wrong += out[i] != 0;
          return wrong;
        }}""")


@pytest.mark.skipif("fma" not in host_cpu().features, reason="needs an x86 CPU with FMA")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("command", ["gcc -O2", "gcc -O3 -flto", "gcc -Os -std=gnu11", "clang -O2"])
def test_a_product_is_rounded_before_it_is_added(command, dtype, tmp_path):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command}")
    multiply_add(dtype, tmp_path)
    flags = ["-mfma", "-Wall", "-Wextra", "-Werror"]
    subprocess.check_call([*command.split(), *flags, "net.c", "main.c", "-o", "main"], cwd=tmp_path)
    assert subprocess.run(tmp_path / "main").returncode == 0


@pytest.mark.skipif("sse2" not in host_cpu().features or not shutil.which("gcc"), reason="needs gcc for x86")
def test_excess_precision_is_a_compile_error_for_floats_only(tmp_path):
    def errors():
        command = ["gcc", "-mfpmath=387", "-fsyntax-only", "net.c"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    multiply_add("float32", tmp_path)
    assert "-mfpmath=sse" in errors()
    export(read_tflite(residual_network("int8").to_bytes()), tmp_path)
    assert errors() == ""
