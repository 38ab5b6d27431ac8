"""The entry point of an exported model, and the header that documents it."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmlite._codegen.c.statements import WORKSPACE_ALIGNMENT
from tvmlite._codegen.c.syntax import c_literal, c_type
from tvmlite._core.ir.float_text import float32_text
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.nodes import Function
from tvmlite._runtime.abi import OVERLAPS


def comment_text(text: str) -> str:
    """Return `text` as ASCII that cannot end a comment, start one, form a trigraph or join two lines."""
    encoded = text.encode(errors="backslashreplace")
    return re.sub(rb"[^ -~]|[*?\\\"]", lambda found: b"\\x%02x" % ord(found[0]), encoded).decode()


class Argument(NamedTuple):
    """An input or an output. `label` is the user's name for it, and `quantization` a scale and a zero point."""

    identifier: str
    label: str
    port: Port
    quantization: tuple[float, int] | None

    @property
    def dtype(self) -> str:
        return self.port.type.dtype

    @property
    def size(self) -> int:
        return math.prod(self.port.type.sizes)

    def description(self) -> str:
        text = f"{self.identifier}: {self.dtype}{list(self.port.type.sizes)}"
        text += f' "{comment_text(self.label)}"' if self.label else ""
        if self.quantization is None:
            return text
        scale, zero_point = self.quantization
        return f"{text}, quantized with scale {float32_text(scale)} and zero point {zero_point}"

    def macros(self) -> dict[str, str]:
        values = {"SIZE": str(self.size)}
        if self.quantization is not None:
            values |= {"SCALE": c_literal(self.quantization[0], "float32"), "ZERO_POINT": f"({self.quantization[1]})"}
        return {f"{self.identifier.upper()}_{name}": value for name, value in values.items()}


def _arguments(kind: str, ports: list[Port], labels: Sequence[str], quantizations: Sequence[Any]) -> list[Argument]:
    # A function that was changed after its import may keep attributes that no longer fit.
    labels = labels if len(labels) == len(ports) else [""] * len(ports)
    quantizations = quantizations if len(quantizations) == len(ports) else [None] * len(ports)
    return [Argument(f"{kind}{n}", *fields) for n, fields in enumerate(zip(labels, ports, quantizations))]


class Header:
    """The arguments of `function`, with the quantization that an importer left in its attributes."""

    def __init__(self, name: str, function: Function, flow: Dataflow, output_names: Sequence[str] | None) -> None:
        self.name, attrs, inputs = name, function.attrs, flow.all_ports(function.params)
        labels = [node.name_hint + (f".{place}" if len(flow.ports(node)) > 1 else "") for node, place in inputs]
        quantization = dict(attrs.get("input_quantization", ()))
        self.inputs = _arguments("input", inputs, labels, [quantization.get(label) for label in labels])
        names = output_names or attrs.get("output_names", ())
        self.outputs = _arguments("output", flow.ports(function.body), names, attrs.get("output_quantization", ()))

    def prototype(self) -> str:
        inputs = [f"const {c_type(argument.dtype)} *{argument.identifier}" for argument in self.inputs]
        outputs = [f"{c_type(argument.dtype)} *{argument.identifier}" for argument in self.outputs]
        return f"int32_t {self.name}_run({', '.join([*inputs, *outputs, 'void *workspace'])})"

    def text(self, workspace_bytes: int, failures: Sequence[str]) -> str:
        """Return the text of the header. Status n means `failures[n - 1]`."""
        arguments, prefix = [*self.inputs, *self.outputs], self.name.upper()
        macros = {name: value for argument in arguments for name, value in argument.macros().items()}
        return _HEADER.format(
            prefix=prefix,
            workspace_bytes=workspace_bytes,
            alignment=WORKSPACE_ALIGNMENT,
            overlaps=OVERLAPS,
            macros="".join(f"#define {prefix}_{name} {value}\n" for name, value in macros.items()),
            arguments="".join(f" *   {argument.description()}\n" for argument in arguments),
            failures="".join(f" *   {n}: {comment_text(text)}\n" for n, text in enumerate(failures, 1)),
            prototype=self.prototype(),
        )


_HEADER = """\
#ifndef TVMLITE_{prefix}_H
#define TVMLITE_{prefix}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {prefix}_WORKSPACE_BYTES {workspace_bytes}
#define {prefix}_WORKSPACE_ALIGNMENT {alignment}

/* Sizes count elements. A quantized value q stands for (q - ZERO_POINT) * SCALE. */
{macros}
/*
 * Runs the model once. Arrays are in row-major order.
 *
{arguments} *   workspace: {workspace_bytes} bytes, aligned to {alignment}; its contents matter neither before nor after
 *
 * Returns 0, or the status of the driver or the check that stopped the run.
 *   {overlaps}: an output or the workspace overlaps another array
{failures} */
{prototype};

#ifdef __cplusplus
}}
#endif

#endif
"""
