"""How the text is read: its spellings, its constants, its errors and its limits."""

import codecs
import re

import numpy as np
import pytest
from support.mlir_text import LOWERED_MODULE, NEW_MODULE, OLD_MODULE, assert_same, compiled, function, imported

from tvmlite import TVMError
from tvmlite._frontends.mlir.parser import Parser
from tvmlite._frontends.mlir.pretty import read_pretty
from tvmlite.ir import structural_equal

SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf16": lambda text: text.encode("utf-16"),
    "comments": lambda text: text.replace("\n", ' // "%0 = } > é\n').encode("latin-1"),
    "locations": lambda text: re.sub(r"(?m)(\) -> tensor<[\w?]+>)$", r'\1 loc("a)\\"b.py":1:2)', text),
    "one_line": lambda text: " ".join(re.sub("//.*", "", text).split()),
    "many_lines": lambda text: text.replace(", ", "\n,\n\t").replace(" : ", "\n:\n"),
}


@pytest.mark.parametrize("text", [OLD_MODULE, NEW_MODULE, LOWERED_MODULE], ids=["old", "new", "lowered"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_changes_nothing(text, spelling):
    assert structural_equal(imported(SPELLINGS[spelling](text))["main"], imported(text)["main"], True)


@pytest.mark.parametrize(
    ("literal", "kind", "expected"),
    [
        ("[[1, -2], // > \n [0x10, 255]]", "2x2xi8", np.int8([[1, -2], [16, -1]])),
        ("18446744073709551615", "2xui64", np.uint64([2**64 - 1] * 2)),
        ("[-0.0, 1.5e+02, 0xFF800000, 1e99]", "4xf32", np.float32([-0.0, 150, -np.inf, np.inf])),
        ("[0x3C00, 0.1]", "2xf16", np.float16([1, 0.1])),
        ("[0x3FC0, 2.0]", "2xbf16", np.float32([1.5, 2])),
        ("[true, false]", "2xi1", np.array([True, False])),
        ('"0x0000803F000000C0"', "2x1xf32", np.float32([[1], [-2]])),
        ('"0x0700"', "3xi16", np.int16([7, 7, 7])),
        ('"0x010001"', "3xi1", np.array([True, False, True])),
        ('"0x0501"', "9xi1", np.array([1, 0, 1, 0, 0, 0, 0, 0, 1], bool)),
        ("", "0x3xi32", np.zeros((0, 3), "int32")),
    ],
)
def test_a_constant(literal, kind, expected):
    (operation,) = Parser(f"%0 = stablehlo.constant dense<{literal}> : tensor<{kind}>", read_pretty).file()
    assert_same(operation.attributes["value"].whole(), expected)


def test_a_constant_from_a_resource():
    text = function("", "%r = stablehlo.constant dense_resource<w> : tensor<2xi16>", "2xi16")
    assert compiled(text + '{-# dialect_resources: {builtin: {w: "0x020000000500FFFF"}} #-}')().tolist() == [5, -1]


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("%r = stablehlo.abs %z : tensor<f32>", 20, "%z is not defined"),
        ("%r = stablehlo.abs %a#1 : tensor<f32>", 20, "%a#1 is not defined"),
        ("%a = stablehlo.abs %a : tensor<f32>", 1, "%a is defined twice"),
        ("%r = stablehlo.abs %a : tensor<f32", 1, "expected '>', got 'return'"),
        ("%r = stablehlo.abs %a", 1, "expected ':' and the types of stablehlo.abs"),
        ('%r = "stablehlo.abs"(%a) : (tensor<f16>) -> tensor<f32>', 6, "%a is tensor<f32>, but is used as tensor<f16>"),
        ('%r:2 = "stablehlo.abs"(%a) : (tensor<f32>) -> tensor<f32>', 8, "1 result types, but 2 results"),
        ('%r = "stablehlo.abs(%a)', 6, "this string has no end"),
        ("cf.br ^next", 7, "the region has no block .next"),
        ("%r = mhlo.constant dense<[1, 2]> : tensor<3xi8>", 20, "needs 3 elements, got 2"),
        ("%r = mhlo.constant dense<[[1, 2, 3], [4]]> : tensor<2x2xi8>", 20, "do not nest"),
        ("%r = mhlo.constant dense<300> : tensor<i8>", 20, "a value of i8 in the constant, got '300'"),
        ("%r = mhlo.constant dense<1.5> : tensor<i8>", 20, "a value of i8"),
        ('%r = mhlo.constant dense<"0x010203"> : tensor<2xi16>', 20, "needs 4 bytes, got 3"),
        ("%r = mhlo.constant dense_resource<__elided__> : tensor<9xf32>", 20, "left out when the file was printed"),
        ('%r = mhlo.constant opaque<"elided_large_const", "0xDEADBEEF"> : tensor<9xf32>', 20, "left out"),
        ("%r = mhlo.constant dense<0> : tensor<100000x100000xi8>", 20, "at most 2,147,483,648 bytes"),
        ("%r = mhlo.iota dim = 0 : tensor<9999999999x9999999999xi8>", 26, "at most 281,474,976,710,656 elements"),
        (f"%r = mhlo.iota dim = 0 : tensor<{'1x' * 33}i8>", 26, "at most 32 axes"),
    ],
)
def test_an_error_gives_line_and_column(line, column, message):
    text = function("f32", "%0 = stablehlo.abs %a : tensor<f32>\n" + line, "f32").replace("\n", "\r\n")
    with pytest.raises(TVMError, match=rf"^line [34], column {column}: .*(?:{message})"):
        imported(codecs.BOM_UTF8 + text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "module {" * 10_000,
        '"a.b"() ({' * 10_000,
        "#a = " + "[" * 10_000,
        "#a = " + "{a = " * 10_000,
        "#a = " + "array<i64: " * 10_000,
        "!a = " + "tuple<" * 10_000,
        "!a = " + "tensor<" * 10_000,
        "stablehlo.abs " + "(" * 10_000,
        "!a0 = i1" + "".join(f" !a{n + 1} = tuple<!a{n}>" for n in range(10_000)),
        "!a0 = i1" + "".join(f" !a{n + 1} = tuple<!a{n}, !a{n}>" for n in range(60)),
    ],
    ids=lambda text: text[:16],
)
def test_nesting_has_a_limit(text):
    with pytest.raises(TVMError, match=r"line 1, column \d+: .* 64 "):
        imported(text)


def test_the_deepest_regions_that_parse_also_convert():
    body = "%r = stablehlo.not %a : tensor<i1>"
    for _ in range(60):
        branches = f"{{ {body} stablehlo.return %r : tensor<i1> }}, {{ stablehlo.return %a : tensor<i1> }}"
        body = f'%r = "stablehlo.if"(%a) ({branches}) : (tensor<i1>) -> tensor<i1>'
    assert not compiled(function("i1", body, "i1"))(np.bool_(True))


def test_a_file_cut_anywhere_is_refused():
    for end in range(0, OLD_MODULE.rindex("}"), 7):
        with pytest.raises(TVMError):
            imported(OLD_MODULE[:end])
