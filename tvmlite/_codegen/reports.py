"""The numbers by which a kernel names its checks and its calls to Python."""

from dataclasses import replace

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import Call, PrimExpr, StringImm
from tvmlite._core.ir.intrinsics import MAX_MESSAGE_VALUES, is_call
from tvmlite._runtime.signature import ArrayArg, Callback, ScalarArg, Signature


class Reports:
    """The checks and callbacks of one kernel."""

    def __init__(self) -> None:
        self.checks: dict[str, int] = {}
        self.callbacks: list[Callback] = []

    def add_check(self, message: PrimExpr) -> tuple[int, list[PrimExpr]]:
        """Return the status that stands for `message`, and the values that the kernel must report with it."""
        if type(message) is Call and message.op.name == "tir.format":
            text, *values = message.args
            template = text.value
        elif isinstance(message, StringImm):
            template, values = message.value.replace("{", "{{").replace("}", "}}"), []
        else:
            raise TVMTypeError(f"the message of an assertion must be a string, got an expression of {message.dtype}")
        if len(values) > MAX_MESSAGE_VALUES:
            raise TVMValueError(f"a message holds at most {MAX_MESSAGE_VALUES} values, got {len(values)}: {template}")
        return self.checks.setdefault(template, len(self.checks) + 1), values

    def add_callback(self, call: Call) -> tuple[int, list[PrimExpr]]:
        """Return the number of a `call_packed`, and the values of its slots."""
        name, *arguments = call.args
        kinds: list[ArrayArg | ScalarArg | str] = []
        slots = []
        for argument in arguments:
            if isinstance(argument, StringImm):
                kinds.append(argument.value)
            elif is_call(argument, "tir.tvm_stack_make_array"):
                dtype, *fields = argument.args
                kinds.append(ArrayArg(dtype.value, len(fields) - 1))
                slots += fields
            elif argument.type.lanes > 1:
                raise TVMTypeError(f"call_packed({name.value!r}) takes buffers and scalars, got {argument.dtype}")
            else:
                kinds.append(ScalarArg("int64" if argument.type.is_index else argument.dtype))
                slots.append(argument)
        self.callbacks.append(Callback(name.value, tuple(kinds), call.dtype))
        return len(self.callbacks) - 1, slots

    def complete(self, signature: Signature) -> Signature:
        """Return `signature` with these tables."""
        return replace(signature, checks=tuple(self.checks), callbacks=tuple(self.callbacks))
