"""A MkDocs hook that writes the tables of docs/operators.md, from the registry and the docstrings."""

import inspect
from collections import defaultdict
from importlib import import_module

from tvmlite import relay, topi
from tvmlite._ops.base.registry import find_operator

MARKER = "<!-- operators -->"
PARTS = ("nn", "image", "vision")


def functions_of(package):
    """Return the functions of `topi` or `relay` by their paths, such as "nn.relu"."""
    modules = {"": package} | {f"{part}.": import_module(f"{package.__name__}.{part}") for part in PARTS}
    values = {prefix + name: getattr(module, name) for prefix, module in modules.items() for name in module.__all__}
    return {path: value for path, value in values.items() if inspect.isfunction(value)}


def summary(value):
    return inspect.getdoc(value).partition("\n")[0]


def table(module, rows):
    lines = [summary(import_module(module)), "", "| `topi` | `relay` | What it does |", "|---|---|---|"]
    for text, columns in rows.items():
        names = [" ".join(f"`{path}`" for path in paths) for paths in columns]
        # Docstrings are plain text, in which a star multiplies.
        cells = [*names, text.replace("*", "&#42;").replace("|", "&#124;")]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def tables():
    """Return a table for each module that defines published functions. Those of one description share a row."""
    families = defaultdict(dict)

    def row_of(function):
        return families[function.__module__].setdefault(summary(function), ([], []))

    for path, function in functions_of(topi).items():
        row_of(function)[0].append(path)
    for path, function in functions_of(relay).items():
        # An alias has the name of its operator, and a function such as `relay.var` has none.
        operator = find_operator(path) or find_operator(function.__name__)
        if operator is not None:
            row_of(operator.define)[1].append(path)
    return "\n\n".join(table(module, rows) for module, rows in sorted(families.items()))


def on_page_markdown(markdown, **context):
    return markdown.replace(MARKER, tables()) if MARKER in markdown else markdown
