"""One C function in the making: its lines, its blocks and its local names."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tvmlite._codegen.c.syntax import IDENTIFIER, Binding, Code, as_pointer
from tvmlite._core.errors import TVMError

MAX_LINES = 2_000_000
_MAX_INDENT = 24
_MAX_NAME_LENGTH = 24


@dataclass(eq=False)
class Block:
    """Lines between braces, each with its depth and the name that it declares, if any."""

    lines: list[tuple[int, str, str | None]] = field(default_factory=list)
    is_open: bool = True


class FunctionBody:
    """The body of a function. `reserved` are the names of other code, which no local may hide."""

    def __init__(self, reserved: set[str]) -> None:
        self.block = Block()
        self._reserved = reserved
        self._depth, self._size = 1, 0
        self._names: Counter[str] = Counter()
        self._writes: Counter[str] = Counter()

    def new_name(self, hint: str) -> str:
        """Return a fresh identifier. Lower case and a number keep it clear of C's keywords and macros."""
        stem = "_".join(re.findall("[a-z0-9]+", hint[:_MAX_NAME_LENGTH].lower())).lstrip("0123456789_") or "v"
        while True:
            name = f"{stem}_{self._names[stem]}"
            self._names[stem] += 1
            if name not in self._reserved:
                return name

    def emit(self, text: str, declares: str | None = None) -> None:
        self._size += 1
        if self._size > MAX_LINES:
            raise TVMError(f"a kernel may have {MAX_LINES:,} lines of C, and this one has more")
        self.block.lines.append((self._depth, text, declares))

    def declare(self, hint: str, value: Code, qualifier: str = "const ") -> Code:
        """Return a new variable that holds `value`."""
        name = self.new_name(hint)
        self.emit(f"{value.declaration(name, qualifier)} = {value.text};", name)
        return replace(value, text=name, binding=Binding.NAME, constant=None)

    def assign(self, variable: str, place: str, value: Code) -> None:
        """Write to `place`, which is `variable` or an element of it."""
        self._writes[variable] += 1
        self.emit(f"{place} = {as_pointer(value, 'void').text};")

    @contextmanager
    def nested(self, block: Block | None = None) -> Iterator[Block]:
        """Collect lines in a block of their own, for `attach`."""
        outer, self.block = self.block, block or Block()
        self._depth += 1
        yield self.block
        self._depth -= 1
        self.block.is_open, self.block = False, outer

    def attach(self, head: str, block: Block, otherwise: Block | None = None) -> None:
        self.emit(f"{head} {{".lstrip())
        self.block.lines += block.lines
        if otherwise is not None and otherwise.lines:
            self.emit("} else {")
            self.block.lines += otherwise.lines
        self.emit("}")

    def text(self, head: str, parameters: dict[str, str]) -> str:
        """Return the definition. `parameters` has the declaration of each name."""
        mentions = Counter(IDENTIFIER.findall("\n".join([text for _, text, _ in self.block.lines])))
        lines = [f"  (void){name};" for name in parameters if not mentions[name]]
        for depth, text, name in self.block.lines:
            if name is not None and mentions[name] == 1 + self._writes[name]:
                text += f" (void){name};"  # Nothing reads it.
            lines.append("  " * min(depth, _MAX_INDENT) + text)
        return "\n".join([f"{head}({', '.join(parameters.values()) or 'void'}) {{", *lines, "}"])
