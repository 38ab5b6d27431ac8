import hashlib
import json
from random import Random

import numpy as np
import pytest
from support.computations import Computation
from support.graphs import module, runner, tensor
from support.random_graphs import RandomGraph
from support.schedules import Chain

import tvmlite
from tvmlite import TVMError, relay, te, tir
from tvmlite.ir import assert_structural_equal, load_json, save_json


def round_trip(value):
    # Strict JSON has no NaN, and any tool may lay the text out anew.
    return load_json(json.dumps(json.loads(save_json(value)), indent=1, allow_nan=False))


@pytest.mark.parametrize("seed", range(6))
def test_a_graph_comes_back_and_gives_what_numpy_does(seed):
    graph = RandomGraph(Random(seed))
    mod = relay.transform.InferType()(tvmlite.IRModule.from_expr(graph.function))
    assert_structural_equal(loaded := round_trip(mod), mod)
    results = runner("vm", loaded)(*(value.arrays[0] for value in graph.inputs))
    for result, value in zip(results, graph.outputs, strict=True):
        np.testing.assert_allclose(result, value.arrays[0], 1e-3, 1e-3)


@pytest.mark.parametrize("seed", range(25))
def test_a_schedule_comes_back_with_its_tensors_and_its_loops(seed):
    computation = Computation(random := Random(seed))
    schedule = Chain(computation, random, is_wild=False).apply()
    args = [value.tensor for value in (*computation.inputs, *computation.outputs)]
    args += [size.declared for size in computation.symbols]
    lowered = tvmlite.lower(schedule, args)
    assert str(tvmlite.lower(*round_trip((schedule, args)))) == str(lowered)
    assert_structural_equal(round_trip(lowered), lowered, map_free_vars=True)


def test_plain_values_keep_their_types_and_their_sharing():
    i, shared = te.var("i"), [1]
    plain = [None, True, 1, 1.0, -np.inf, 2**70, "é\0", b"\xff", (1, ()), {2}, {(1,): "a"}, tvmlite.target.Target("c")]
    assert repr(round_trip(plain)) == repr(plain) and round_trip(3) == 3
    loaded = round_trip({"i": i, "sum": i + 1, "lists": [shared, shared], "nd": tvmlite.nd.array(np.int8([[-3]]))})
    assert loaded["sum"].a is loaded["i"] is not i and loaded["lists"][0] is loaded["lists"][1]
    assert (loaded["nd"].dtype, loaded["nd"].numpy().tolist()) == ("int8", [[-3]])
    nodes = [tir.const(np.nan), relay.TensorType((relay.Any(), 2), "bool"), relay.const(np.float16([np.inf, -0.0]))]
    assert_structural_equal(round_trip(nodes), nodes)


def test_a_value_may_be_part_of_what_it_holds():
    A = te.placeholder((4,), name="A")
    B = te.compute((4,), lambda i: A[i], name="B", attrs={"others": (others := {})})
    others["me"] = B
    loaded = round_trip(others)
    assert loaded["me"].op.attrs["others"] is loaded and loaded["me"].op.input_tensors[0].name == "A"


def test_depth_is_no_limit():
    body, nest = (x := tensor("x", 2)), []
    for _ in range(5000):
        body, nest = -body, [nest]
    assert_structural_equal(load_json(save_json([module([x], body), nest]))[0], module([x], body))


def test_what_is_not_data_is_refused():
    class Mine(relay.Var):
        pass

    (loop := []).append(loop)
    for value, cause in (print, "builtin_function"), (Mine("x"), "got a Mine"), (loop, "list contains itself"):
        with pytest.raises(TVMError, match=cause):
            save_json([value])


def document(*rows, version=1):
    digest = hashlib.sha256(json.dumps(rows, separators=(",", ":")).encode()).hexdigest()
    return json.dumps({"format": "tvmlite IR", "version": version, "sha256": digest, "rows": rows})


@pytest.mark.parametrize(
    "text, cause",
    [
        (save_json(te.var("i"))[:-5], "cut short"),
        (save_json(te.var("i")).replace('"i"', '"j"'), "altered or corrupt"),
        ("[" * 100_000, "not JSON"),
        (None, "not JSON"),
        ("[]", "expected the text of save_json"),
        ('{"root": 1, "nodes": [], "attrs": {"tvm_version": "0.10.0"}}', "Apache TVM wrote"),
        (document(["list"], version=2), "got version 2"),
        (document(["list", [1]]), "row 0 is malformed"),
        (document(["call", "tir.Var"]), "no form 'call'"),
        (document(["value", "os.getcwd"]), "os.getcwd, which this version"),
        (document(["value", "tir.PassContext"]), "cannot hold a tir.PassContext"),
        (document(["tuple"], ["dtype", "int32", False], ["node", "tir.Add", [0], None, [1], 0]), "row 2.*these parts"),
        (document(["NDArray", "AAAA", "float32", 2**40]), "3 bytes, which do not fit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damaged_text_is_refused_with_its_cause(text, cause):
    with pytest.raises(TVMError, match=cause):
        load_json(text)
