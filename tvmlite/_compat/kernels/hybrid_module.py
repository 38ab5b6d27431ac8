"""A hybrid script that is made from text."""

import ast
import linecache
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tvmlite._compat.kernels.hybrid_source import script_text
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._te.hybrid.script import script
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import as_list


class HybridModule:
    """The text of one function. A call runs it as Python on arrays, and declares its result on tensors."""

    def __init__(self, src: str | None = None, name: str | None = None) -> None:
        self.name, self._source = name, ""
        self._script: Callable[..., Any] | None = None
        if src is not None:
            self._define(src)

    def _define(self, source: str) -> None:
        file = f"<hybrid module {hash(source):x}>"
        try:
            functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
            for function in functions:
                function.decorator_list = []
            code = compile(ast.Module(list(functions), []), file, "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise TVMValueError(f"Python cannot compile the text of a hybrid module: {error!r}") from None
        if len(functions) != 1:
            raise TVMValueError(f"a hybrid module defines one function, got {len(functions)}")
        # A call on tensors reads the function's text, and looks for it here.
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        names: dict[str, Any] = {}
        exec(code, names)
        self.name, self._source, self._script = self.name or functions[0].name, source, script(names[functions[0].name])

    def __call__(self, *args: object) -> Any:
        if self._script is None:
            raise TVMValueError("this hybrid module is empty: call load first")
        return self._script(*args)

    def get_source(self) -> str:
        return self._source

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the text to `path`, to which ".py" is added if it lacks that."""
        Path(os.fspath(path).removesuffix(".py") + ".py").write_text(self._source, "utf-8")

    def load(self, path: str | os.PathLike[str]) -> None:
        """Take the function of a Python file. Like an import, this trusts the file."""
        self._define(Path(path).read_text("utf-8"))


def build(
    sch: Schedule, inputs: Sequence[object], outputs: Sequence[object], name: str = "hybrid_func"
) -> HybridModule:
    """Return the loops of a schedule as a hybrid script, which takes `inputs` and returns `outputs`."""
    if not isinstance(sch, Schedule):
        raise TVMTypeError(f"hybrid.build needs a schedule, got {type(sch).__name__}")
    return HybridModule(script_text(sch, as_list(inputs), as_list(outputs), name), name)
