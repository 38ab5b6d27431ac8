"""Loop IR as data: it gives the same code, and nothing malformed gets past the reader."""

import json
import pickle
import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from support.shipped import lookup_schedule
from support.stored_objects import SCHEDULES

import tvmlite
from tvmlite import TVMError, te, tir
from tvmlite._codegen.recipes import read_recipe, write_recipe
from tvmlite.runtime import Module


@pytest.mark.parametrize("make", [lookup_schedule, *SCHEDULES])
def test_a_function_comes_back_as_the_same_text(make):
    function = tvmlite.lower(*make())["main"]
    (restored,) = read_recipe(write_recipe([function]))
    assert tvmlite.build(restored, target="c").get_source() == tvmlite.build(function, target="c").get_source()


def test_notes_that_hold_any_object_are_left_out():
    out, i = tir.decl_buffer((4,), "int32"), te.var("i")
    loop = tir.For(i, 0, 4, tir.ForKind.SERIAL, out.vstore(i, 7), annotations={"note": object()})
    function = tir.PrimFunc([out], tir.AttrStmt(object(), "note", 1, loop), attrs={"note": object()})
    result = np.zeros(4, "int32")
    tvmlite.build(read_recipe(tvmlite.build(function)._program.loop_ir()))(result)
    assert result.tolist() == [7] * 4


def test_an_imported_file_travels_as_its_text(tmp_path):
    path = tmp_path / "seven.ll"
    path.write_text("define i32 @seven() { ret i32 7 }")
    A = te.compute((4,), lambda i: tir.call_pure_extern("int32", "seven"))
    s = te.create_schedule(A.op)
    s[A].pragma(A.op.axis[0], "import_llvm", str(path))
    program, result = tvmlite.build(s, [A])._program, np.zeros(4, "int32")
    path.write_text("define i32 @seven() { ret i32 8 }")
    foreign = Module(replace(program, cpu=replace(program.cpu, features=frozenset(["warp-drive"]))))
    pickle.loads(pickle.dumps(foreign))(result)
    assert result.tolist() == [7] * 4


@pytest.mark.parametrize(
    "row",
    [
        ["os.system", None, 0, ["true"], []],
        ["te.Schedule", None, 0, [], []],
        ["tir.Add", "int32", 0, [], [0]],
        ["tir.Add", "int32", 0, [], [0, 1]],
        ["tir.Add", "int32", 0, [], [0, -1]],
        ["tir.Add", None, 0, [], [0, 0]],
        ["tir.Add", "int33", 0, [], [0, 0]],
        ["tir.Var", "int32", 0, [3], []],
        ["tir.IntImm", "int64", 2**64, [], []],
        ["tir.Call", "int32", 0, ["tir.nonsense"], []],
        ["tir.SeqStmt", None, 0, [], [0]],
        [],
    ],
)
def test_a_malformed_row_is_refused(row):
    with pytest.raises(TVMError, match="loop IR is malformed"):
        read_recipe(json.dumps({"nodes": [["tir.Var", "int32", 0, ["x"], []], row], "functions": []}).encode())


def test_any_field_may_be_wrong():
    recipe, rng = write_recipe([tvmlite.lower(*lookup_schedule())["main"]]), random.Random(0)
    for _ in range(500):
        data = json.loads(recipe)
        row, field = rng.choice(data["nodes"]), rng.randrange(5)
        row[field] = rng.choice([None, "", 1, 0.5, [], {}, [[]], rng.choice(data["nodes"])[field]])
        with suppress(TVMError):
            str(read_recipe(json.dumps(data).encode()))
