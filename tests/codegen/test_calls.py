"""Calls to C, to Python, to imported code and to LLVM's intrinsics."""

import numpy as np
import pytest
from support.back_ends import AVX2, SSE2, build, map_lanes
from support.emulated_arm import V2

import tvmlite
from tvmlite import TVMError, te, tir
from tvmlite._targets.dot_products import dot_products
from tvmlite.target import Target

COUNTER = {
    "llvm": """
define i32 @next(ptr %count) #0 {
  %old = load i32, ptr %count
  %new = add i32 %old, 1
  store i32 %new, ptr %count
  ret i32 %new
}
define void @clear(ptr %count, i8 signext %to) {
  %wide = sext i8 %to to i32
  store i32 %wide, ptr %count
  ret void
}
attributes #0 = { noinline optnone "target-cpu"="x86-64" }
""",
    "c": """
extern "C" int32_t next(int32_t *count) { return ++*count; }
static void clear(int32_t *count, int8_t to) { *count = to; }
static void never_called(void) {}
""",
}


def with_body(make_body, target, source=None):
    """Build a kernel whose one argument is four int32s."""
    out = tir.decl_buffer((4,), "int32")
    body = tir.SeqStmt(make_body(out))
    if source is not None:
        body = tir.AttrStmt(None, f"pragma_import_{target}", tir.StringImm(source), body)
    return build(tir.PrimFunc([out], body), target=target)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_calls_with_effects_run_in_order_and_once_for_each_use(target):
    def body(out):
        count = tir.call_extern("int32", "next", out.data)
        return [
            tir.Evaluate(tir.call_extern("int32", "clear", out.data, tir.const(-3, "int8"))),
            out.vstore(1, tir.Add(tir.Add(out[0] * 100, count * 10), out[0])),
            out.vstore(2, tir.Sub(count, count)),
            out.vstore(3, tir.if_then_else(out[0] > 0, count, 9)),
        ]

    kernel, result = with_body(body, target, COUNTER[target]), np.zeros(4, "int32")
    kernel(result)
    assert result.tolist() == [0, -322, -1, 9]
    assert target == "c" or "@next" not in kernel.get_source()


def test_an_import_may_be_a_file_and_must_match_its_calls(tmp_path):
    (tmp_path / "counter.ll").write_text(COUNTER["llvm"])
    result = np.zeros(4, "int32")
    with_body(lambda out: [tir.call_extern("int32", "next", out.data)], "llvm", str(tmp_path / "counter.ll"))(result)
    assert result[0] == 1
    with pytest.raises(TVMError, match=r"'next' is i32 \(ptr\), got a call as i32 \(ptr, i32\)"):
        with_body(lambda out: [tir.call_extern("int32", "next", out.data, 1)], "llvm", COUNTER["llvm"])
    for source in ("define nonsense", str(tmp_path / "missing.bc")):
        with pytest.raises(TVMError, match="import_llvm"):
            with_body(lambda out: [out.vstore(0, 1)], "llvm", source)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_the_c_library_needs_no_import(target):
    functions = [
        lambda x: tir.call_pure_extern("float32", "cbrtf", x),
        lambda x: tir.call_pure_extern("int32", "atoi", '42"??/\n'),
    ]
    roots, parsed = map_lanes(functions, [np.float32([8, 27])], target, 1)
    assert roots.tolist() == [2, 3] and parsed.tolist() == [42, 42]


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("name", ["no_such_function", "f(); g", "", "tvmlite_kernel0"])
def test_a_function_that_does_not_exist_is_an_error(name, target):
    with pytest.raises(TVMError, match="not defined|undefined symbol|name of a"):
        with_body(lambda out: [tir.call_extern("int32", name)], target)(np.zeros(4, "int32"))


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_call_packed_passes_arrays_numbers_and_text(target):
    @tvmlite.register_func("test_calls.fill", override=True)
    def fill(array, number, fraction, text):
        array.copyfrom(np.int32([number, fraction * 10, len(text), 0]))
        return 7

    def body(out):
        return [out.vstore(0, -5), out.vstore(3, tir.call_packed("test_calls.fill", out, out[0], 2.5, "abc") + out[1])]

    result = np.zeros(4, "int32")
    with_body(body, target)(result)
    assert result.tolist() == [-5, 25, 3, 32]


def test_llvm_picks_the_overload_of_an_intrinsic():
    def saturating(x):
        return tir.call_llvm_pure_intrin(x.dtype, "llvm.sadd.sat", tir.const(1, "uint32"), x, x)

    for lanes in (1, 8):
        assert map_lanes([saturating], [np.int8([100, -100, 3])], "llvm", lanes)[0].tolist() == [127, -128, 6]
    with pytest.raises(TVMError, match='needs the target "llvm"'):
        map_lanes([saturating], [np.int8([1])], "c", 1)


@pytest.mark.parametrize("name", ["llvm.nonsense", "llvm.ctpop", "llvm.aarch64.neon.frecpe", "llvm.x86.sse.rcp.ps x"])
def test_an_intrinsic_that_llvm_cannot_compile_is_an_error(name):
    with pytest.raises(TVMError, match=name):
        map_lanes([lambda x: tir.call_llvm_pure_intrin(x.dtype, name, 1, x)], [np.float32([1])], SSE2, 4)


@pytest.mark.parametrize("target", ["llvm", AVX2, V2])
def test_each_dot_product_instruction_is_exact(target):
    rng = np.random.default_rng(0)
    for instruction in dot_products(Target(target).machine):
        lanes, count = instruction.lanes, instruction.lanes * instruction.group
        a, b = (rng.integers(np.iinfo(t).min, np.iinfo(t).max, count, t) for t in instruction.operands)
        A, B = (te.placeholder((count,), dtype) for dtype in instruction.operands)

        def body(ins, outs, instruction=instruction, lanes=lanes, count=count):
            vectors = [buffer.vload(0, f"{buffer.dtype}x{count}") for buffer in ins]
            return outs[0].vstore(0, instruction.accumulate(tir.const(5, f"int32x{lanes}"), *vectors))

        C, c = te.extern((lanes,), [A, B], body, dtype="int32"), np.zeros(lanes, "int32")
        build(te.create_schedule(C.op), [A, B, C], target)(a, b, c)
        np.testing.assert_array_equal(c, (a.astype("int32") * b).reshape(lanes, -1).sum(1, "int32") + 5)


def test_two_imports_may_define_a_function_alike():
    def kernel_with(second):
        A = te.compute((1,), lambda _: tir.call_extern("int32", "one"))
        s = te.create_schedule(A.op)
        for text in "define i32 @one() { ret i32 1 }", "define i32 @two() { ret i32 2 }\n" + second:
            s[A].pragma(A.op.axis[0], "import_llvm", text)
        return tvmlite.build(s, [A])

    kernel_with("define i32 @one() { ret i32 1 }")(result := np.zeros(1, "int32"))
    assert result[0] == 1
    with pytest.raises(TVMError, match="'one'.*multiply defined"):
        kernel_with("define i32 @one() { ret i32 3 }")
