import copy

import pytest

import tvmlite as tvm
from tvmlite import tir

f, g = tir.PrimFunc([], tir.Evaluate(1)), tir.PrimFunc([], tir.Evaluate(2))


def test_functions_are_read_and_assigned_by_name_or_variable():
    module = tvm.IRModule({"f": f})
    variable = module.get_global_var("f")
    module["f"] = g
    assert module[variable] is g and module.functions == {variable: g}
    module[tvm.ir.GlobalVar("h")] = f
    del module[variable]
    assert "f" not in module and module["h"] is f


def test_from_expr_uses_the_global_symbol():
    assert "main" in tvm.IRModule.from_expr(f)
    assert "kernel" in tvm.IRModule.from_expr(f.with_attr("global_symbol", "kernel"))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_a_table_of_its_own(duplicate):
    module = tvm.IRModule({"f": f})
    duplicate(module)["f"] = g
    assert module["f"] is f


def test_a_missing_function_lists_the_others():
    with pytest.raises(tvm.TVMError, match=r"'main'.*\['f'\]"):
        tvm.IRModule({"f": f})["main"]
