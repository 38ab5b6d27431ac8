"""Errors and profiles name the nodes of the model's file."""

import pickle

import numpy as np
import pytest
from support.libraries import Library
from support.onnx_models import floats, parse

import tvmlite

HOSTILE = 'a "{0}" %s\n\\ é'


def named(proto, *names):
    for node, name in zip(proto.graph.node, names):
        node.name = name
    return proto


@pytest.fixture(scope="module")
def lookups():
    """Two lookups that are one kernel, and two more that are two launches of another."""
    text = """(int64[n] a, int64[n] b, int64[n] c, int64[n] d) => (float[n, 4] y, float[n, 4] r, float[n, 4] s) {
        p = Gather(words, a)  q = Gather(kinds, b)  r = Gather(words, c)  s = Gather(words, d)  y = Add(p, q) }"""
    return tvmlite.compile(named(parse(text, words=floats(10, 4), kinds=floats(2, 4)), "words", "kinds", HOSTILE))


@pytest.mark.parametrize("wrong", range(4))
def test_an_error_names_the_node_that_failed_and_no_other(lookups, wrong):
    node = ["node 'words'", "node 'kinds'", f"node {HOSTILE!r}", "node giving 's'"][wrong]
    for model in lookups, pickle.loads(pickle.dumps(lookups)):
        with pytest.raises(tvmlite.TVMError, match="the index 10 is out of range") as failure:
            model(*(np.int64([10 * (position == wrong)]) for position in range(4)))
        assert str(failure.value).startswith(f"Gather {node}: ")


def test_equal_kernels_are_still_one(lookups):
    profile = lookups.profile(*[np.int64([1])] * 4)
    nodes = {kernel.calls: nodes for kernel, nodes in zip(profile.kernels, profile.nodes)}
    assert nodes[2] == (f"Gather node {HOSTILE!r}", "Gather node giving 's'")


def test_sizes_that_do_not_fit_name_their_node():
    text = "(float[n, k] a, float[m, 3] b) => (float[n, 3] y) { s = Sin(a)  p = MatMul(s, b)  y = Relu(p) }"
    with pytest.raises(tvmlite.TVMError, match=r"^MatMul node giving 'p': "):
        tvmlite.compile(parse(text))(floats(2, 4), floats(5, 3))


def test_a_node_inside_a_loop_is_named():
    text = """(int64 count) => (float y) { y = Loop(count, yes, zero) <body = step (int64 i, bool go, float sum)
        => (bool on, float more) { on = Identity(go)  one = Gather(table, i)  more = Add(sum, one) }> }"""
    with pytest.raises(tvmlite.TVMError, match=r"^Gather node giving 'one': "):
        tvmlite.compile(parse(text, yes=True, zero=np.float32(0), table=floats(3)))(4)


def test_a_profile_puts_the_heaviest_node_first_whatever_the_layout():
    steps = " ".join(f"t{n + 1} = Softsign(t{n})" for n in range(5))
    text = f"(float[1, 8, 9, 9] t0) => (float[1, 16, 7, 7] y) {{ {steps}  c = Conv(t5, w)  y = Relu(c) }}"
    profile = tvmlite.compile(parse(text, w=floats(16, 8, 3, 3))).profile(floats(1, 8, 9, 9))
    (nodes,) = (nodes for kernel, nodes in zip(profile.kernels, profile.nodes) if "conv" in kernel.name)
    assert nodes[0] == "Conv node giving 'c'" and "Relu node giving 'y'" in nodes
    assert nodes[0] in str(profile)


def test_a_library_names_the_node_too(lookups, tmp_path):
    lookups.export_library(tmp_path / "libnet.so")
    net, fine, wrong = Library(tmp_path / "libnet.so"), np.int64([0]), np.int64([10])
    _, message = net.failure(net.inputs(fine, fine, wrong, fine))
    assert message.startswith(f"Gather node {HOSTILE!r}: ")
