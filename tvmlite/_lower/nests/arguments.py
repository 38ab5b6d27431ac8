"""The arguments of a kernel: which buffer stands for each tensor that the caller gives."""

from collections.abc import Mapping, Sequence

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.intrinsics import message, quoted
from tvmlite._core.ir.stmt import NOTHING, AssertStmt, Stmt
from tvmlite._te.declare import check_distinct_storage, plainly_differ
from tvmlite._te.operations import PlaceholderOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor
from tvmlite._te.tensor_intrinsics import as_binds


class Arguments:
    """`params` in order, and the `buffers` of the tensors among them, by the tensor that each stage now produces."""

    def __init__(self, schedule: Schedule, args: Sequence[object], binds: Mapping[Tensor, Buffer] | None) -> None:
        if not isinstance(args, list | tuple):
            raise TVMTypeError(f"a schedule needs args, a list of tensors, buffers and variables; got {args!r}")
        self.params: list[Var | Buffer] = []
        self.buffers: dict[Tensor, Buffer] = {}
        # The places of the arguments that the kernel only reads, unless it plainly stores to them.
        self.inputs: list[int] = []
        # Why the schedule does not write some of them. Such a function can be shown, but not built.
        self.unwritten: list[str] = []
        binds = as_binds(binds)
        check_distinct_storage(binds.items(), "binds")
        tensor_of: dict[object, Tensor] = {buffer: tensor for tensor, buffer in binds.items()}
        listed: set[int] = set()
        for argument in args:
            if not isinstance(argument, Tensor | Buffer | Var):
                raise TVMTypeError(f"args must hold tensors, buffers and variables, got {type(argument).__name__}")
            param = tensor_of.get(argument, argument)
            if isinstance(param, Tensor):
                param = self._buffer_for(schedule, param, binds.get(param))
            if id(param) in listed:
                raise TVMValueError(f"args lists {argument.name!r} twice")
            listed.add(id(param))
            self.params.append(param)

    def _buffer_for(self, schedule: Schedule, tensor: Tensor, bound: Buffer | None) -> Buffer:
        stored = tensor
        if tensor.op in schedule.stage_map or not isinstance(tensor.op, PlaceholderOp):
            stored = schedule[tensor].op.output(tensor.value_index)
        if isinstance(tensor.op, PlaceholderOp):
            self.inputs.append(len(self.params))
        if bound is None:
            bound = decl_buffer(stored.shape, stored.dtype, tensor.name)
        elif bound.dtype != stored.dtype or plainly_differ(bound.shape, stored.shape):
            raise TVMValueError(
                f"binds gives {tensor.name!r}, which is {stored.dtype}{stored.shape}, "
                f"a buffer of {bound.dtype}{bound.shape}"
            )
        return self.buffers.setdefault(stored, bound)

    def shape_checks(self) -> list[Stmt]:
        """Return the checks that each buffer from `binds` has the shape of its tensor."""
        checks: list[Stmt] = []
        for tensor, buffer in self.buffers.items():
            for axis, (size, given) in enumerate(zip(tensor.shape, buffer.shape)):
                if size is not given:
                    text = f"argument {quoted(tensor.name)} must have size {{0}} along axis {axis}, got {{1}}"
                    checks.append(AssertStmt(size.equal(given), message(text, size, given), NOTHING))
        return checks

    def broadcast(self, stages: Sequence[Stage]) -> set[Tensor]:
        """Return the auto_broadcast arguments, and refuse any of `stages` that needs the shape of one."""
        broadcast = {tensor for tensor, buffer in self.buffers.items() if buffer.buffer_type}
        if not broadcast:
            return broadcast
        for stage in stages:
            is_copy = stage.is_added and stage.defined_by is None and not broadcast.isdisjoint(stage.op.input_tensors)
            if is_copy or (stage.layouts and stage.op.output(0) in broadcast):
                raise stage.refusal("an auto_broadcast argument has no shape of its own to cache or to transform")
        return broadcast
