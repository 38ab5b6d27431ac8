"""Layers whose names or edges are TVM's own under `compat`."""

import numpy as np
from support.operators import check, sample

import tvmlite.relay


def test_ceil_mode_keeps_a_window_past_the_data_only_for_tvm(tvm):
    x, data = tvm.relay.var("x", shape=(1, 1, 4)), np.float32([[[1, 2, 3, 4]]])
    options = {"pool_size": 2, "strides": 2, "padding": (0, 1), "ceil_mode": True}
    pools = [nn.max_pool1d(x, **options) for nn in (tvmlite.relay.nn, tvm.relay.nn)] + [
        tvm.relay.nn.avg_pool1d(x, **options)
    ]
    results = tvm.relay.create_executor("graph").evaluate(tvm.relay.Function([x], tvm.relay.Tuple(pools)))(data)
    lowest = float(np.finfo("float32").min)
    assert [result.numpy().ravel().tolist() for result in results] == [[2, 4], [2, 4, lowest], [1.5, 3.5, 0]]
    check(lambda a: tvm.topi.nn.pool1d(a, 2, 2, 1, (0, 1), "max", True), np.float32([[[2, 4, lowest]]]), data)


def test_padding_is_spelt_out_for_any_rank(tvm):
    from tvm.topi.nn.utils import get_pad_tuple1d, get_pad_tuple3d, get_pad_tuple_generic

    assert get_pad_tuple1d("SAME", (4,)) == (2, 1) and get_pad_tuple3d((1, 2, 3), (3, 3, 3)) == (1, 2, 3, 1, 2, 3)
    assert get_pad_tuple_generic("SAME", (2, 3)) == ([1, 1], [0, 1])


def test_x86_convolves_channels_in_blocks(tvm):
    x, plain, depthwise = sample((1, 2, 3, 3, 4)), sample((3, 2, 1, 1, 4, 2)), sample((4, 1, 1, 1, 1, 2))
    expected = np.einsum("nchwi,ocij->nohwj", x, plain[:, :, 0, 0])
    check(lambda *a: tvm.topi.x86.conv2d_NCHWc(*a, 1, 0, 1, "NCHW4c", "NCHW2c"), expected, x, plain, tolerance=1e-5)
    expected = x.reshape(1, 2, 3, 3, 2, 2).transpose(0, 1, 4, 2, 3, 5).reshape(1, 4, 3, 3, 2) * depthwise[:, 0, 0]
    check(lambda *a: tvm.topi.x86.depthwise_conv2d_NCHWc(*a, 1, 0, 1, "NCHW4c", "NCHW2c"), expected, x, depthwise)


def test_transposed_filters_have_their_inputs_first_under_the_old_name(tvm):
    x, w = tvm.relay.var("x", shape=(1, 3, 5)), tvm.relay.var("w")
    y = tvm.relay.nn.conv1d_transpose(
        x, w, strides=np.array([2]), channels=4, kernel_size=np.array([2]), kernel_layout="OIW"
    )
    main = tvm.relay.transform.InferType()(tvm.IRModule.from_expr(y))["main"]
    assert (main.params[1].checked_type.concrete_shape, main.ret_type.concrete_shape) == ((3, 4, 2), (1, 4, 10))
