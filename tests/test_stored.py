"""What a release pickled opens whole. Each folder of tests/stored was written by the release that began its format."""

import copyreg
import lzma
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support.registry import library_operators
from support.stored_objects import SCHEDULES, VALUES

import tvmlite as tvm
from tvmlite._core.ir.node import Record
from tvmlite._core.portable import Portable
from tvmlite._core.stored_names import CLASSES, MODULES_OF_FORMAT_1, OPERATORS, fields_of, find_class, stored_name
from tvmlite._ops.base.registry import get_operator


def stored(kind):
    files = sorted(Path(__file__).with_name("stored").glob(f"*/{kind}.xz"))
    return {file.parent.name: pickle.loads(lzma.decompress(file.read_bytes())) for file in files}


OBJECTS = stored("objects")
GRAPHS = {f"{folder} {name}": graph for folder, graphs in stored("graphs").items() for name, graph in graphs.items()}


@pytest.mark.parametrize("folder", OBJECTS)
@pytest.mark.parametrize("make", SCHEDULES)
def test_a_stored_schedule_gives_the_loops_of_a_new_one(folder, make):
    restored = pickle.loads(OBJECTS[folder][make.__name__])
    assert str(tvm.lower(*restored)) == str(tvm.lower(*make()))


def contents(value):
    fields = getattr(value, "__dict__", {})
    return type(value), repr(fields) if fields else repr(value)


@pytest.mark.parametrize("folder", OBJECTS)
@pytest.mark.parametrize("name", VALUES)
def test_a_stored_value_equals_a_new_one(folder, name):
    restored, new = pickle.loads(OBJECTS[folder][name]), VALUES[name]()
    assert contents(restored) == contents(new) == contents(pickle.loads(pickle.dumps(new)))


def test_stored_values_open_in_a_new_process():
    pickles = [data for objects in OBJECTS.values() for data in objects.values()]
    code = "import pickle, sys; print(len([pickle.loads(data) for data in pickle.load(sys.stdin.buffer)]))"
    assert int(subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(pickles))) == len(pickles)


def arrays(described):
    return [np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in described]


@pytest.mark.parametrize("name", GRAPHS)
def test_a_stored_graph_gives_what_it_gave(name):
    graph = GRAPHS[name]
    result = tvm.compile(pickle.loads(graph["module"]))(*arrays(graph["inputs"]))
    results = result if isinstance(result, tuple) else [result]
    for got, expected in zip(results, arrays(graph["outputs"]), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-5, strict=True)


def test_a_stored_operator_or_function_of_expressions_is_todays():
    for path, data in stored("functions")["format_1"].items():
        module, _, name = path.rpartition(".")
        assert pickle.loads(data) is getattr(import_module(module), name), path


def test_each_stored_name_leads_to_its_class():
    assert [stored_name(find_class(name)) for name in CLASSES] == list(CLASSES)
    for module, names in MODULES_OF_FORMAT_1.items():
        for name in names:
            assert getattr(import_module(module), name.partition(".")[2]) is find_class(name)


def test_a_name_that_an_operator_has_given_up_is_not_used_again():
    assert {today.name for today in OPERATORS.values()} <= set(library_operators())
    assert not set(OPERATORS) & set(library_operators())
    for today in OPERATORS.values():
        assert {*today.renamed.values(), *today.added} <= set(get_operator(today.name).attributes)


def test_the_table_has_each_field_that_is_written(monkeypatch):
    written = set()
    getstate = Portable.__getstate__

    def note_fields(item):
        state = getstate(item)
        written.update((type(item), field) for field in state)
        return state

    monkeypatch.setattr(Portable, "__getstate__", note_fields)
    # Dask, once it is imported, has each error pickled with its traceback.
    for error_class in [cls for cls in copyreg.dispatch_table if issubclass(cls, BaseException)]:
        monkeypatch.delitem(copyreg.dispatch_table, error_class)
    for make in [*SCHEDULES, *VALUES.values()]:
        if make is not VALUES["error"]:
            assert b"tvmlite._" not in pickle.dumps(make())
    assert len(written) > 100
    assert [(cls, field) for cls, field in written if field not in fields_of(cls)] == []


def test_the_table_has_each_class_that_is_written():
    import_module("tvmlite.relay"), import_module("tvmlite.aot")
    classes = [Record, Portable]
    for cls in classes:
        classes += [subclass for subclass in cls.__subclasses__() if subclass.__module__.startswith("tvmlite.")]
    # Those of these packages are never handed to a user's pickler.
    classes = [cls for cls in classes if cls.__module__.split(".")[1] not in ("_compat", "_tuning")]
    concrete = [cls for cls in classes if not set(cls.__subclasses__()) & set(classes)]
    assert [cls for cls in concrete if not stored_name(cls)] == []
