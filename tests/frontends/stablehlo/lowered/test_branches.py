"""Functions of several blocks, and scf, against plain Python."""

import os
import pickle
import random

import numpy as np
import pytest
from support.graphs import calls_of
from support.mlir_text import LOWERED_MODULE, assert_mlir_reads_the_same, compiled, imported, main, reprinted
from support.peers import data_file

import tvmlite
from tvmlite import TVMError
from tvmlite._frontends.common.imported import UnsupportedOperators
from tvmlite._graph.ir.traverse import graph_nodes

CASES = int(os.environ.get("TVMLITE_FUZZ", "12"))
STATE = "index, index, tensor<5xindex>"
NUMBERS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(6))


class RandomBlocks:
    """Blocks that branch anywhere, until their fuel is spent. Each adds the value of a block that dominates it."""

    def __init__(self, seed):
        rng = random.Random(seed)
        count = rng.randint(2, 8)

        def target(block):
            return rng.randint(1, count) if rng.random() < 0.4 else rng.randint(block + 1, count)

        self.ways = [[target(block) for _ in range(rng.choice([1, 2, 2, 3]))] for block in range(count)]
        reached = self._reached(None)
        self.sources = [
            rng.choice([d for d in reached if d != block and block not in self._reached(d)] or [block])
            if block in reached
            else block
            for block in range(count + 1)
        ]
        self.text_order = rng.sample(range(1, count + 1), count)

    def _reached(self, avoided):
        reached = [] if avoided == 0 else [0]
        for block in reached:
            ways = self.ways[block] if block < len(self.ways) else []
            # A block that may go back also goes to the end.
            ways = [*ways, len(self.ways)] if any(way <= block for way in ways) else ways
            reached += [way for way in dict.fromkeys(ways) if way not in reached and way != avoided]
        return reached

    def _block(self, n):
        if n == len(self.ways):
            return f"%r = arith.addi %x{n}, %y{self.sources[n]} : index\nreturn %r, %t{n} : index, tensor<5xindex>"
        ways, given = self.ways[n], f"(%g{n}, %y{n}, %u{n} : {STATE})"
        lines = f"""%i{n} = arith.remui %x{n}, %c5 : index
            %e{n} = tensor.extract %t{n}[%i{n}] : tensor<5xindex>
            %s{n} = arith.addi %e{n}, {f"%y{self.sources[n]}" if self.sources[n] != n else "%c1"} : index
            %y{n} = arith.addi %s{n}, %f{n} : index
            %u{n} = tensor.insert %y{n} into %t{n}[%i{n}] : tensor<5xindex>
            %g{n} = arith.subi %f{n}, %c1 : index
            %m{n} = arith.remui %y{n}, %c{len(ways)} : index
            %k{n} = arith.index_cast %m{n} : index to i32\n"""
        if any(way <= n for way in ways):
            lines += f"%go{n} = arith.cmpi sgt, %g{n}, %c0 : index\n"
            lines += f"cf.cond_br %go{n}, ^on{n}, ^b{len(self.ways)}{given}\n^on{n}:\n"
        cases = "".join(f", {number}: ^b{way}{given}" for number, way in enumerate(ways) if number)
        return lines + f"cf.switch %k{n} : i32, [default: ^b{ways[0]}{given}{cases}]"

    @property
    def text(self):
        def arguments(n):
            return f"(%f{n}: index, %x{n}: index, %t{n}: tensor<5xindex>)"

        end = len(self.ways)
        blocks = "\n".join(f"^b{n}{arguments(n)}:\n{self._block(n)}" for n in self.text_order)
        blocks = blocks.replace(f"%y{end} ", "%c0 ")
        return (
            f"func.func @main{arguments(0)} -> (index, tensor<5xindex>) {{\n{NUMBERS}\n{self._block(0)}\n{blocks}\n}}"
        )

    def run(self, fuel, x, table):
        block, table, made = 0, list(table), {}
        while block < len(self.ways):
            ways, source = self.ways[block], self.sources[block]
            made[block] = table[x % 5] = table[x % 5] + (made[source] if source != block else 1) + fuel
            fuel, x = fuel - 1, made[block]
            block = len(self.ways) if fuel <= 0 and any(way <= block for way in ways) else ways[x % len(ways)]
        return x + made.get(self.sources[block], 0), table


@pytest.mark.parametrize("seed", range(CASES))
def test_random_branches(seed):
    blocks = RandomBlocks(seed)
    model = compiled(blocks.text)
    for x in range(12):
        total, table = model(20 + x, x, np.arange(5) + 100)
        assert (total, table.tolist()) == blocks.run(20 + x, x, range(100, 105))


@pytest.mark.parametrize("generic", [False, True])
def test_random_branches_as_mlir_prints_them(generic):
    blocks = RandomBlocks(5)
    total, table = compiled(reprinted(blocks.text, generic))(30, 3, np.arange(5) + 100)
    assert (total, table.tolist()) == blocks.run(30, 3, range(100, 105))


# The old element is read before the insertion, but only used in a branch after it.
INSERTION_SORT = f"""func.func @main(%a: tensor<?xf32>) -> (tensor<?xf32>, f32) {{
  {NUMBERS}
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  %zero = arith.constant 0.0 : f32
  cf.br ^outer(%c1, %a, %zero : index, tensor<?xf32>, f32)
^place(%at: index, %v: tensor<?xf32>):
  %old = tensor.extract %v[%at] : tensor<?xf32>
  %w = tensor.insert %key into %v[%at] : tensor<?xf32>
  %next = arith.addi %i, %c1 : index
  %moved = arith.cmpi ne, %at, %i : index
  cf.cond_br %moved, ^count, ^outer(%next, %w, %sum : index, tensor<?xf32>, f32)
^count:
  %more = arith.addf %sum, %old : f32
  cf.br ^outer(%next, %w, %more : index, tensor<?xf32>, f32)
^outer(%i: index, %t: tensor<?xf32>, %sum: f32):
  %go = arith.cmpi slt, %i, %n : index
  cf.cond_br %go, ^pick, ^end
^pick:
  %key = tensor.extract %t[%i] : tensor<?xf32>
  cf.br ^inner(%i, %t : index, tensor<?xf32>)
^inner(%j: index, %u: tensor<?xf32>):
  %first = arith.cmpi eq, %j, %c0 : index
  cf.cond_br %first, ^place(%j, %u : index, tensor<?xf32>), ^look
^look:
  %k = arith.subi %j, %c1 : index
  %left = tensor.extract %u[%k] : tensor<?xf32>
  %above = arith.cmpf ogt, %left, %key : f32
  cf.cond_br %above, ^shift, ^place(%j, %u : index, tensor<?xf32>)
^shift:
  %shifted = tensor.insert %left into %u[%j] : tensor<?xf32>
  cf.br ^inner(%k, %shifted : index, tensor<?xf32>)
^end:
  return %t, %sum : tensor<?xf32>, f32
}}"""

HISTOGRAM = main(
    "%a: tensor<?xi32>, %step: index",
    f"""{NUMBERS}
    %n = tensor.dim %a, %c0 : tensor<?xi32>
    %none = tensor.splat %c0 : tensor<4xindex>
    %r = scf.for %i = %c0 to %n step %step iter_args(%t = %none) -> tensor<4xindex> {{
      %e = tensor.extract %a[%i] : tensor<?xi32>
      %x = arith.index_cast %e : i32 to index
      %bin = scf.while (%y = %x) : (index) -> index {{
        %large = arith.cmpi sge, %y, %c4 : index
        scf.condition(%large) %y : index
      }} do {{
      ^bb0(%z: index):
        %half = arith.divsi %z, %c2 : index
        scf.yield %half : index
      }}
      %counts = arith.cmpi sge, %bin, %c0 : index
      %u = scf.if %counts -> tensor<4xindex> {{
        %old = tensor.extract %t[%bin] : tensor<4xindex>
        %new = arith.addi %old, %c1 : index
        %v = tensor.insert %new into %t[%bin] : tensor<4xindex>
        scf.yield %v : tensor<4xindex>
      }} else {{
        scf.yield %t : tensor<4xindex>
      }}
      scf.yield %u : tensor<4xindex>
    }}""",
    r="tensor<4xindex>",
)


def test_nested_loops_update_in_place():
    model, values = compiled(INSERTION_SORT), np.random.default_rng(0).permutation(200).astype("float32")
    np.testing.assert_array_equal(model(values)[0], np.sort(values))
    assert model(values[:0])[0].shape == (0,)
    assert calls_of(model, "copy", values) <= 1


def test_structured_loops_update_in_place_and_in_constant_stack():
    model, values = compiled(HISTOGRAM), np.random.default_rng(0).integers(-5, 40, 300).astype("int32")
    for step in 1, 7, 2**63 - 1:
        bins = [x >> max(int(x).bit_length() - 2, 0) for x in values[::step] if x >= 0]
        assert model(values, step).tolist() == np.bincount(bins, minlength=4).tolist()
    assert calls_of(model, "copy", values, 1) <= 1
    assert model(np.zeros(1_100_000, "int32"), 1).tolist() == [1_100_000, 0, 0, 0]
    with pytest.raises(TVMError, match="line 10, column 10: the step of scf.for must be positive"):
        model(values, 0)


def test_a_read_before_a_loop_does_not_make_the_loop_copy():
    body = f"""{NUMBERS}
    %r = scf.for %i = %c0 to %c5 step %c1 iter_args(%t = %a) -> tensor<3xindex> {{
      %first = tensor.extract %t[%c0] : tensor<3xindex>
      %shifted = scf.for %j = %c1 to %c3 step %c1 iter_args(%u = %t) -> tensor<3xindex> {{
        %e = tensor.extract %u[%j] : tensor<3xindex>
        %k = arith.subi %j, %c1 : index
        %v = tensor.insert %e into %u[%k] : tensor<3xindex>
        scf.yield %v : tensor<3xindex>
      }}
      %early = arith.cmpi slt, %i, %c4 : index
      %turned = scf.if %early -> tensor<3xindex> {{
        %w = tensor.insert %first into %shifted[%c2] : tensor<3xindex>
        scf.yield %w : tensor<3xindex>
      }} else {{
        scf.yield %shifted : tensor<3xindex>
      }}
      scf.yield %turned : tensor<3xindex>
    }}"""
    model = compiled(main("%a: tensor<3xindex>", body, r="tensor<3xindex>"))
    assert model(np.arange(3)).tolist() == [2, 0, 0]
    assert calls_of(model, "copy", np.arange(3)) == 1


def test_mlir_prints_the_same_loops():
    assert_mlir_reads_the_same(INSERTION_SORT)


@pytest.mark.parametrize("generic", [False, True])
def test_structured_loops_as_mlir_prints_them(generic):
    assert compiled(reprinted(HISTOGRAM, generic))(np.int32([0, 9, -1, 3, 2]), 1).tolist() == [1, 0, 2, 1]


def diamonds(count, leaves_early):
    def diamond(n):
        other = f"^end(%x{n} : index)" if leaves_early and n % 2 else f"^d{n + 1}(%x{n} : index)"
        return f"""^d{n}(%x{n}: index):
            %c{n}_ = arith.cmpi slt, %x{n}, %limit : index
            cond_br %c{n}_, ^up{n}, {other}
            ^up{n}: %y{n} = arith.addi %x{n}, %c1 : index
            br ^d{n + 1}(%y{n} : index)\n"""

    body = f"{NUMBERS}\nbr ^d0(%c0 : index)\n{''.join(map(diamond, range(count)))}"
    return main("%limit: index", f"{body}^d{count}(%last: index): br ^end(%last : index)\n^end(%r: index):", r="index")


@pytest.mark.parametrize("leaves_early", [False, True])
def test_a_chain_of_diamonds_grows_linearly(leaves_early):
    assert len(graph_nodes(imported(diamonds(1200, leaves_early))["main"])) < 12 * 1200
    model = compiled(diamonds(60, leaves_early))
    assert [model(limit) for limit in (0, 31, 99)] == [0, 31, 60]


def test_an_assertion_is_made_where_it_is_reached():
    callee = """func.func private @check(%i: index, %n: index) {
      %ok = arith.cmpi ne, %i, %n : index
      cf.assert %ok, "hit {0}"
      return
    }"""
    body = f"""{NUMBERS}
    scf.for %i = %c0 to %c5 step %c2 {{
      scf.if %active {{ func.call @check(%i, %n) : (index, index) -> () }}
    }}"""
    model = compiled(callee + main("%n: index, %active: i1", body, n="index"))
    assert [model(3, True), model(6, True), model(4, False)] == [3, 6, 4]
    with pytest.raises(TVMError, match=r"hit \{0\}"):
        model(4, True)


def test_an_assertion_comes_before_what_it_guards():
    body = f"""{NUMBERS}
    %r = scf.for %i = %c0 to %c5 step %c1 iter_args(%sum = %c0) -> index {{
      %ok = arith.cmpi slt, %i, %c3 : index
      cf.assert %ok, "too far"
      %e = tensor.extract %a[%i] : tensor<3xindex>
      %large = arith.cmpi sgt, %e, %sum : index
      %next = scf.if %large -> index {{ scf.yield %e : index }} else {{ scf.yield %sum : index }}
      scf.yield %next : index
    }}"""
    with pytest.raises(TVMError, match="line 10, column 7: too far"):
        compiled(main("%a: tensor<3xindex>", body, r="index"))(np.arange(3))


def test_the_cases_of_a_switch_have_no_sign_and_may_fall_through():
    cases = "".join(f", {number}: ^b{n}(%x : i8)" for n, number in enumerate([255, -2, *range(38)]))
    blocks = "".join(
        f"^b{n}(%a{n}: i8): %y{n} = arith.addi %a{n}, %one : i8 br ^b{n + 1}(%y{n} : i8)" for n in range(40)
    )
    body = f"%one = arith.constant 1 : i8\ncf.switch %x : i8, [default: ^b40(%x : i8){cases}]\n{blocks}^b40(%r: i8):"
    model = compiled(main("%x: i8", body, r="i8"))
    assert [model(x) for x in (-1, -2, 5, 99)] == [39, 37, 38, 99]


@pytest.mark.parametrize(("rows", "expected"), [([-1, 0, 2, 3], [8, 8]), ([-1], [0, 0]), ([], [0, 0])])
def test_a_loop_with_two_returns_among_tensor_operations(rows, expected):
    x = np.float32(rows)[:, None].repeat(4, 1)
    assert compiled(LOWERED_MODULE)(x, np.ones((4, 2), "float32")).tolist() == expected


def test_a_lowered_top_k_is_saved_and_pickled(tmp_path):
    text, rows = data_file("stablehlo/top_k_linalg.mlir").read_text(), np.float32([[1, 2], [4, 3]])
    compiled(text).save(tmp_path / "top.tvmlite")
    for model in tvmlite.load(tmp_path / "top.tvmlite"), tvmlite.compile(pickle.loads(pickle.dumps(imported(text)))):
        assert [result.tolist() for result in model(rows)] == [[[2], [4]], [[1], [0]]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("cf.br ^gone", r"line 2, column 7: the region has no block \^gone"),
        ("cf.br ^a\n^a: cf.br ^a\n^a:", r"line 4, column 1: \^a is defined twice"),
        ("cf.br ^a\n^a(%y: i32):", r"line 2, column 1: cf.br: \^a takes 1 values, got 0"),
        ("cf.br ^a(%c : i1)\n^a(%y: i32):", "line 2, column 1: cf.br: %y is declared as i32"),
        ("cf.cond_br %x, ^a, ^a\n^a:", "line 2, column 1: cf.cond_br: the condition must be a scalar of bool"),
        ("cf.cond_br %c, ^a\n^a:", "expected 2 successors, got 1"),
        ('"cf.cond_br"(%c)[^a, ^a] : (i1) -> ()\n^a:', "the segment sizes of cf.cond_br do not fit"),
        ("%y = arith.addi %x, %x : i32\n^a:", "line 2, column 6: arith.addi: a block must end with a return"),
        ("cf.br ^a\ncf.br ^a\n^a:", "line 2, column 1: cf.br: a return or a branch must be the last"),
        ("cf.br ^a\n^a: cf.br ^a\n^b:", "no path through the function or region reaches a return"),
        ("cf.cond_br %c, ^a, ^b\n^a: cf.br ^a\n^b:", "line 3, column 5: cf.br: no branch leaves this loop"),
        ("%y = arith.addi %y, %x : i32", "line 2, column 17: the definition of %y does not dominate this use"),
        ("cf.br ^a\n^a: %y = arith.addi %z, %x : i32", "line 3, column 21: %z is not defined"),
        (
            "cf.cond_br %c, ^a, ^b\n^a: %y = arith.addi %x, %x : i32\ncf.br ^b\n^b: %z = arith.addi %y, %x : i32",
            "line 5, column 10: arith.addi: the definition of %y does not dominate this use",
        ),
    ],
)
def test_malformed_blocks_are_refused(body, message):
    with pytest.raises(TVMError, match=message):
        imported(main("%x: i32, %c: i1", body, x="i32"))


def test_memory_is_refused_by_name():
    body = "%m = memref.alloc() : memref<f32>\nmemref.store %x, %m[] : memref<f32>\nbr ^a\n^a:"
    with pytest.raises(UnsupportedOperators) as caught:
        imported(main("%x: f32", body, x="f32"))
    assert caught.value.operators == {"memref.alloc": ["line 2, column 6"], "memref.store": ["line 3, column 1"]}
