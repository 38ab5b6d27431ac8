"""A cursor over MLIR text. It skips space and comments, and gives errors a line and a column."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from tvmlite._core.errors import TVMValueError

T = TypeVar("T")

# Regions, attributes and types are read by recursion, and this keeps it far from Python's limit.
MAX_NESTING = 64

WORD = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,32}|[0-9]{1,40})(?![0-9a-fA-F])")
_SPACE = re.compile(r"(?:\s++|//[^\n]*+)*+")
_ESCAPE = re.compile(rb'\\([0-9a-fA-F]{2}|["\\nt])')
_ESCAPED = {b'"': b'"', b"\\": b"\\", b"n": b"\n", b"t": b"\t"}
_SHOWN = re.compile(r"[%@#!^]?[\w$.]{1,30}|.")
# What matters to a skip over brackets. The > of an arrow or of >= closes nothing.
_LANDMARK = re.compile(STRING.pattern + r'|//[^\n]*|->|>=|[()\[\]{}<>"]')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def decode(data: bytes) -> str:
    """Return the text of a file in UTF-8 or UTF-16, with its line ends made uniform."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


class Scanner:
    """`offset` always stands at the start of a token, or at the end of the text."""

    def __init__(self, text: str) -> None:
        self.text, self.offset, self._depth = text, 0, 0
        self.move_to(0)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def place(self, offset: int) -> str:
        line = bisect_right(self._line_starts, offset)
        return f"line {line}, column {offset - self._line_starts[line - 1] + 1}"

    def error(self, text: str, offset: int | None = None) -> TVMValueError:
        return TVMValueError(f"{self.place(self.offset if offset is None else offset)}: {text}")

    def expected(self, what: str) -> TVMValueError:
        """Return the error for a token that is not `what`."""
        token = _SHOWN.match(self.text, self.offset)
        return self.error(f"expected {what}, got {repr(token[0]) if token else 'the end of the file: it is cut short'}")

    def move_to(self, offset: int) -> None:
        self.offset = _SPACE.match(self.text, offset).end()  # type: ignore[union-attr]

    @property
    def at_end(self) -> bool:
        return self.offset >= len(self.text)

    def at(self, *tokens: str) -> bool:
        return self.text.startswith(tokens, self.offset)

    def sees(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self.text, self.offset) is not None

    def accept(self, token: str) -> bool:
        """Pass the punctuation `token`, if it is next."""
        found = self.text.startswith(token, self.offset)
        if found:
            self.move_to(self.offset + len(token))
        return found

    def accept_word(self, word: str) -> bool:
        found = WORD.match(self.text, self.offset)
        return found is not None and found[0] == word and self.accept(word)

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not (self.accept_word(token) if token.isidentifier() else self.accept(token)):
                raise self.expected(repr(token))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Pass what `pattern` matches, if it does."""
        found = pattern.match(self.text, self.offset)
        if found:
            self.move_to(found.end())
        return found

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        found = self.match(pattern)
        if found is None:
            raise self.expected(what)
        return found[0]

    def integer(self) -> int:
        digits = self.take(_INTEGER, "an integer")
        return int(digits, 16 if "x" in digits else 10)

    def string(self) -> str:
        if self.at('"') and not self.sees(STRING):
            raise self.error("this string has no end")
        quoted = self.take(STRING, "a string")[1:-1]
        if "\\" not in quoted:
            return quoted
        plain = _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1]) or bytes([int(escape[1], 16)]), quoted.encode())
        return plain.decode("utf-8", "replace")

    def name(self) -> str:
        """Read a word, or a string that stands for one."""
        return self.string() if self.at('"') else self.take(WORD, "a name")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """Read one or more items with commas between them."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opener: str, item: Callable[[], T]) -> list[T]:
        """Read a list of any length between `opener` and its partner."""
        with self.nested():
            self.expect(opener)
            items = [] if self.at(_CLOSERS[opener]) else self.separated(item)
            if not self.accept(_CLOSERS[opener]):
                raise self.expected(f"',' or {_CLOSERS[opener]!r}")
            return items

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth == MAX_NESTING:
            raise self.error(f"brackets nest more than {MAX_NESTING} deep, which is the limit")
        self._depth += 1
        yield
        self._depth -= 1

    def skip_brackets(self) -> str:
        """Pass the bracket that is next and all that it holds, however deep, and return that text."""
        start, closers = self.offset, []
        for landmark in _LANDMARK.finditer(self.text, start):
            token = landmark[0]
            if token == '"':
                raise self.error("this string has no end", landmark.start())
            if token in _CLOSERS:
                closers.append(_CLOSERS[token])
            elif token in _CLOSERS.values() and token != (wanted := closers.pop()):
                raise self.error(f"expected {wanted!r}, got {token!r}", landmark.start())
            if not closers:
                self.move_to(landmark.end())
                return self.text[start : landmark.end()]
        raise self.error(f"this {self.text[start]!r} is never closed: the file is cut short", start)

    def skip_location(self) -> None:
        if self.accept_word("loc"):
            if not self.at("("):
                raise self.expected("'('")
            self.skip_brackets()
