"""Tensors as TVM's passes expect to find them: a nest of loops around a block for each, under TVM's names.

C[i] = sum(A[i, k], k)              for i in 0..n:
                                        for k in 0..m:
                                            block "C":
                                                C[i] = if_then_else(k == 0, 0, C[i]) + A[i, k]
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from tvmlite._compat.uma.blocks import block
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import BufferLoad, ProducerLoad, Reduce
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.intrinsics import all_of, if_then_else
from tvmlite._core.ir.operators import as_data, is_const
from tvmlite._core.ir.stmt import BufferStore, For, ForKind, Stmt, sequence
from tvmlite._core.ir.walk import rewrite, substitute
from tvmlite._deploy.firmware.pieces import default_loops, library_definition
from tvmlite._graph.ir.nodes import Call, is_operator_call
from tvmlite._te.declare import compute
from tvmlite._te.operations import ComputeOp, PlaceholderOp
from tvmlite._te.tensor import Operation, Tensor, post_order_ops

_PADDING, _DEPTHWISE = "pad_temp", "DepthwiseConv2d"
# The stages whose names differ from TVM's.
_TVM_NAMES = {
    **dict.fromkeys(("T_dense", "dense"), "T_matmul_NT"),
    **dict.fromkeys(("depthwise_conv2d", "depthwise_conv2d_nchw", "depthwise_conv2d_nhwc"), _DEPTHWISE),
    "conv2d": "conv2d_nhwc",
    "T_batch_matmul": "T_batch_matmul_NT",
    "T_bias_add": "T_add",
    "T_clip": "compute",
}


def tvm_definition(call: Call, arguments: list[Any]) -> Any:
    """Define an operator. A convolution has a stage of padding even if that is none, since passes count on it."""
    result = library_definition(call, arguments)
    if not is_operator_call(call, "nn.conv1d", "nn.conv2d", "nn.conv3d"):
        return result
    data, *others = arguments
    if any(op.name == _PADDING and data in op.input_tensors for op in post_order_ops([result.op])):
        return result
    return library_definition(call, [compute(data.shape, lambda *index: data(*index), _PADDING), *others])


def function_of_blocks(inputs: list[Tensor], outputs: list[Tensor]) -> tuple[PrimFunc, list[Buffer]]:
    """Return a function of the inputs and the outputs, and the inner buffers, which it does not yet allocate."""
    ops = [op for op in post_order_ops([tensor.op for tensor in outputs]) if not isinstance(op, PlaceholderOp)]
    if not all(map(_fits_a_block, ops)):
        buffers = [decl_buffer(tensor.shape, tensor.dtype, tensor.name) for tensor in (*inputs, *outputs)]
        return PrimFunc(buffers, block("root", (), default_loops(inputs, outputs, buffers))), []
    names = {tensor: tensor.name for tensor in inputs} | _block_names(ops)
    inner = {tensor: decl_buffer(tensor.shape, tensor.dtype, name) for tensor, name in names.items()}
    body = sequence([_nest(op, inner) for op in ops])
    return PrimFunc([inner.pop(tensor) for tensor in (*inputs, *outputs)], block("root", (), body)), [*inner.values()]


def _fits_a_block(op: Operation) -> bool:
    """Return whether `op` computes one tensor element by element, and any reduction in it has a first step."""
    if not isinstance(op, ComputeOp) or len(op.body) > 1:
        return False
    return all((constant(axis.dom.extent) or 0) > 0 for axis in op.reduce_axis)


def _block_names(ops: list[Any]) -> dict[Tensor, str]:
    stems = {op: _TVM_NAMES.get(op.name, op.name) for op in ops}
    for op in ops:
        if stems[op] == _DEPTHWISE:
            stems.update((source.op, "PaddedInput") for source in op.input_tensors if source.name == _PADDING)
    names, counts = {}, Counter[str]()
    for op, stem in stems.items():
        names[op.output(0)] = f"{stem}_{counts[stem]}" if counts[stem] else stem
        counts[stem] += 1
    return names


def _nest(op: Any, buffers: Mapping[Tensor, Buffer]) -> Stmt:
    buffer, index, (value,) = buffers[op.output(0)], [axis.var for axis in op.axis], op.body
    if isinstance(value, Reduce):
        # One store: the template's pass would take a sequence here for the padding and the convolution.
        combiner, is_first = value.combiner, all_of(*(axis.var.equal(axis.dom.min) for axis in value.axis))
        total = if_then_else(is_first, (value.init or combiner.identity_element)[0], BufferLoad(buffer, index))
        step = substitute(combiner.result[0], {combiner.lhs[0]: total, combiner.rhs[0]: value.source[0]})
        value = step if is_const(value.condition, 1) else if_then_else(value.condition, step, total)
    nest = block(buffer.name, op.root_axes(), BufferStore(buffer, as_data(value), index))
    for axis in reversed(op.root_axes()):
        nest = For(axis.var, axis.dom.min, axis.dom.extent, ForKind.SERIAL, nest)
    return rewrite(nest, ProducerLoad, lambda load: BufferLoad(buffers[load.producer], load.indices))
