"""A user's own LLVM code, from the `import_llvm` pragma."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.llvm import binding

# These mean the same on every target, and LLVM can always compile them.
_GENERIC = re.compile(
    r"llvm\.(abs|[su](min|max)|[su](add|sub)\.sat|ctpop|ct[lt]z|bswap|bitreverse|fsh[lr]|fabs|sqrt|fma|fmuladd|floor|ceil"
    r"|trunc|round|roundeven|nearbyint|copysign|(min|max)(num|imum)|vector\.reduce\.[a-z]+|mem(cpy|move|set)|assume"
    r"|lifetime\.(start|end)|prefetch|experimental\.noalias\.scope\.decl)(\.(p0|(v\d+)?[if](1|8|16|32|64)))*"
)
# The import is compiled for the kernel's CPU, and may be inlined, whatever its compiler noted.
_UNWANTED = re.compile(r' ("(target-cpu|target-features|tune-cpu|min-legal-vector-width)"="[^"]*"|noinline|optnone)')
_LINKAGES = "private|internal|available_externally|linkonce|weak"


@dataclass(frozen=True)
class Import:
    """Valid LLVM text, with the result type and the parameter types of each function that it defines."""

    text: str
    functions: dict[str, tuple[str, list[str]]]
    is_trusted: bool
    # The text of each function and variable that it defines, without the numbers that depend on the rest.
    definitions: dict[str, str]


def is_generic(intrinsic: str) -> bool:
    return _GENERIC.fullmatch(intrinsic) is not None


def load_import(source: str) -> Import:
    """Read LLVM text, or the .ll or .bc file that `source` names."""
    if "\n" in source or not source.endswith((".ll", ".bc")):
        return _parse(source)
    try:
        data = Path(source).read_bytes()
    except (OSError, ValueError) as error:
        raise TVMValueError(f"import_llvm cannot read {source!r}: {error}") from None
    return _parse(data if source.endswith(".bc") else data.decode(errors="replace"))


def texts_to_link(imports: Iterable[Import]) -> tuple[str, ...]:
    """Return the texts of `imports`. One may repeat functions of another, if it agrees on all that both define."""
    texts, defined = [], dict[str, str]()
    for item in imports:
        repeated, text = item.definitions.keys() & defined.keys(), item.text
        if all(item.definitions[name] == defined[name] for name in repeated):
            for name in repeated:
                text = re.sub(rf"^define (?!{_LINKAGES})(?=.* @{re.escape(name)}\()", "define weak ", text, flags=re.M)
        texts.append(text)
        defined |= item.definitions
    return tuple(texts)


@lru_cache(maxsize=16)
def _parse(source: str | bytes) -> Import:
    parse = binding.parse_bitcode if isinstance(source, bytes) else binding.parse_assembly
    try:
        with binding.create_context() as context, parse(source, context) as module:
            module.verify()
            text = str(module)
            functions = {f.name: _signature(f) for f in module.functions if not f.is_declaration}
            own = (value for value in (*module.functions, *module.global_variables) if not value.is_declaration)
            definitions = {value.name: re.sub(r"[#!]\d+", "", str(value)) for value in own}
            intrinsics = [f.name for f in module.functions if f.name.startswith("llvm.")]
    except (RuntimeError, UnicodeError) as error:
        raise TVMValueError(f"import_llvm needs valid LLVM IR, or the path of a .ll or .bc file: {error}") from None
    lines = [
        _UNWANTED.sub("", line).replace("{ }", "{ nounwind }") if line.startswith("attributes #") else line
        for line in text.splitlines()
        if not line.startswith(("target triple", "target datalayout"))
    ]
    return Import("\n".join(lines), functions, " asm " not in text and all(map(is_generic, intrinsics)), definitions)


def _signature(function: binding.ValueRef) -> tuple[str, list[str]]:
    result, *parameters = map(str, function.global_value_type.elements)
    if function.global_value_type.is_function_vararg:
        parameters.append("...")
    return result, parameters
