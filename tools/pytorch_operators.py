"""A MkDocs hook that writes the table of operators in docs/pytorch.md, from the front end's own. It needs no torch."""

import inspect

from tvmlite._frontends.torch.table import FAMILIES

MARKER = "<!-- pytorch operators -->"


def table():
    lines = ["| Kind | Operators |", "|---|---|"]
    for family in FAMILIES:
        kind = inspect.getdoc(family).partition("\n")[0].removeprefix("Converters of ").partition(". ")[0].rstrip(".")
        names = " ".join(f"`{name}`" for name in sorted(family.CONVERTERS))
        lines.append(f"| {kind[0].upper()}{kind[1:]} | {names} |")
    return "\n".join(lines)


def on_page_markdown(markdown, **context):
    return markdown.replace(MARKER, table()) if MARKER in markdown else markdown
