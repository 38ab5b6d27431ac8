"""The core beside TVM: building nodes, simplifying indices, hashing and comparing trees, and importing."""

import subprocess
import sys
from functools import partial
from statistics import median
from types import SimpleNamespace

import pytest

import tvmlite

TABLE = "Core"


@pytest.fixture(scope="module")
def libraries():
    """The same few functions from tvmlite and from TVM."""
    tvm, sym, ffi = map(pytest.importorskip, ("tvm", "tvm.sym", "tvm_ffi"))
    return [
        SimpleNamespace(var=package.te.var, Range=package.ir.Range, Analyzer=arith.Analyzer, structure=structure)
        for package, arith, structure in ((tvmlite, tvmlite.arith, tvmlite.ir), (tvm, sym, ffi))
    ]


def sides(libraries, make_inputs, work):
    ours, theirs = ((partial(make_inputs, library), partial(work, library)) for library in libraries)
    return ours, {"TVM": theirs}


def fresh_variables(library, count):
    return [library.var(f"v{number}") for number in range(count)]


def tree(leaves):
    while len(leaves) > 1:
        leaves = [a * b if len(leaves) % 3 == 1 else a + b for a, b in zip(leaves[::2], leaves[1::2])]
    return leaves[0]


def test_building_nodes(compare, libraries):
    def build(library, x, y):
        for number in range(2, 1002):
            x = (x * number + y) // 3
        return x

    work = sides(libraries, partial(fresh_variables, count=2), build)
    compare(TABLE, "Build 3,000 operator nodes", *work, floor=10, goal=20, rounds=201)


def test_simplifying_split_and_fuse(compare, libraries):
    def make_indices(library):
        analyzer, indices = library.Analyzer(), []
        for factor in range(2, 22):
            i, j, k, fused = fresh_variables(library, 4)
            for var, extent in ((i, 64), (j, factor), (k, 8), (fused, 512 * factor)):
                analyzer.bind(var, library.Range(0, extent))
            flat = (i * factor + j) * 8 + k
            digits = fused // 8 // factor, fused // 8 % factor, fused % 8
            indices += [
                (flat // 8 // factor, i),
                (flat // 8 % factor, j),
                (flat % 8, k),
                (fused // factor * factor + fused % factor, fused),
                ((digits[0] * factor + digits[1]) * 8 + digits[2], fused),
            ]
        return analyzer, indices

    def simplify(library, analyzer, indices):
        return [analyzer.simplify(index) for index, _ in indices]

    analyzer, indices = make_indices(libraries[0])
    assert all(analyzer.simplify(index) is expected for index, expected in indices)
    work = sides(libraries, make_indices, simplify)
    compare(TABLE, "Simplify 100 split and fuse indices", *work, floor=3, goal=10, rounds=201)


def test_hash_and_equality(compare, libraries):
    def make_trees(library):
        return tree(fresh_variables(library, 512)), tree(fresh_variables(library, 512))

    def hash_and_compare(library, a, b):
        structure = library.structure
        assert structure.structural_hash(a, map_free_vars=True) == structure.structural_hash(b, map_free_vars=True)
        assert structure.structural_equal(a, b, map_free_vars=True)

    work = sides(libraries, make_trees, hash_and_compare)
    compare(TABLE, "Hash and compare two 512-leaf trees", *work, floor=5, goal=20, rounds=201)


@pytest.mark.parametrize("package", ["tvmlite", "tvmlite.te"])
def test_import(report, package):
    def seconds_to_import(name):
        script = f"import time; start = time.perf_counter(); import {name}; print(time.perf_counter() - start)"
        return float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)

    ours, numpy = map(median, zip(*[(seconds_to_import(package), seconds_to_import("numpy")) for _ in range(7)]))
    report.record(TABLE, f"import {package}", ours, numpy, "import numpy", floor=0.5)
