"""A MkDocs hook that writes the API reference from the docstrings of the public names.

It inspects the imported package: the core is compiled, and Relay's operators are made from their definitions, so much
of the API is in no Python source.
"""

import ast
import inspect
import re
import sys
from enum import EnumType
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

import tvmlite
from tvmlite._core.ir import protocols

# A name that several modules export is described in the first of them.
FIRST = ("tvmlite", "tvmlite.te", "tvmlite.tir", "tvmlite.ir", "tvmlite.nd", "tvmlite.relay")
CONSTRUCTORS = ("__new__", "__init__")
# Python spells these out in a signature. Each comes before those that it contains.
UNIONS = ("IndicesLike", "ExprLike", "StmtLike", "DTypeLike")
# What other packages of tvmlite use, by the class that defines it. It is no part of the manual, and so may change.
INTERNAL = {
    "Analyzer": "as_linear assume bind_range close_scope interval_of open_scope",
    "Buffer": "all_strides flat_offset view",
    "ComputeOp": "in_own_axes intrinsic_scalars is_reduction substitutions",
    "Executable": (
        "arrays cpu culprits exported file from_archive kernel_nodes kernel_results link link_if_native messages notes "
        "programs routine routines to_archive triple words"
    ),
    "Function": "declared_result with_body",
    "IterVarAttr": "site streams",
    "Model": "use_threads",
    "Operation": "all_outputs root_axes",
    "PassContext": "enables",
    "PrimExpr": "type",
    "PrimFunc": "arguments",
    "Schedule": "cache_load loops_for original_of producers restate stored_indices",
    "Shuffle": "positions",
    "Stage": (
        "bound_threads launched_threads merge name placing_stage predicated_at refusal split_requirements stream "
        "vectorize_reduction why_absent"
    ),
    "Storage": "element_type elements is_copy lanes share",
    "Target": "fast_math is_gpu machine on_this_cpu opt_level",
    "Type": "field_slice map_sizes nbytes tensors",
}
INDEX, MARKER = "api.md", "<!-- modules -->"


def public_modules():
    root = Path(tvmlite.__file__).parent
    paths = (path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py"))
    names = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    return [*FIRST, *sorted(name for name in names - set(FIRST) if "._" not in name)]


def page_of(module):
    """Modules share the page of their package."""
    return ".".join(module.split(".")[:2])


@cache
def stub_definitions(module):
    """Return the functions, classes and methods in the stub of a compiled module, by their qualified names."""
    stub = Path(sys.modules[module].__file__).with_name(f"{module.rpartition('.')[2]}.pyi")
    found = {}
    for node in ast.parse(stub.read_text()).body if stub.exists() else ():
        if isinstance(node, ast.FunctionDef):
            found[node.name] = node
        elif isinstance(node, ast.ClassDef):
            found |= {f"{node.name}.{item.name}": item for item in node.body if isinstance(item, ast.FunctionDef)}
    return found


def stub_of(value):
    if inspect.isclass(value):
        places = [(base.__module__, f"{base.__name__}.{name}") for base in value.__mro__ for name in CONSTRUCTORS]
    else:
        places = [(getattr(value, "__module__", None), getattr(value, "__qualname__", None))]
    stubs = (stub_definitions(module).get(name) for module, name in places if str(module).startswith("tvmlite."))
    return next(filter(None, stubs), None)


def signature_of(value):
    if isinstance(value, EnumType):
        return ""
    stub = stub_of(value)
    if stub and not inspect.isfunction(getattr(value, "__init__", None)):
        text = f"({ast.unparse(stub.args)})" + (f" -> {ast.unparse(stub.returns)}" if stub.returns else "")
    else:
        try:
            text = str(inspect.signature(value))
        except ValueError:
            return "()"
    for name in UNIONS:
        text = text.replace(str(getattr(protocols, name)), name)
    # Where a type is defined is private.
    text = re.sub(r"\b(tvmlite|collections|typing)(\.\w+)*\.(?=\w)| at 0x\w+", "", text)
    text = re.sub(r"(: |-> )'([^']*)'", r"\1\2", re.sub(r"^\((self|cls)\b(, )?", "(", text))
    return text.removesuffix(" -> None").removesuffix(" -> Self")


def members_of(cls, described):
    """Return the public members of a class, less those of the bases that are described in their own right."""
    members = {}
    for base in cls.__mro__:
        if not base.__module__.startswith("tvmlite") or (base is not cls and id(base) in described):
            break
        members = dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base)) | members
    hidden = {name for base in cls.__mro__ for name in INTERNAL.get(base.__name__, "").split()}
    hidden |= {name for name in members if name.startswith("_") and name != "__call__"}
    return {name: member for name, member in sorted(members.items()) if name not in hidden}


def quoted(member):
    return "\n".join(f"> {line}" for line in inspect.cleandoc(member.__doc__ or "").splitlines())


def describe_class(cls, described):
    bases = [f"`{base.__name__}`" for base in cls.__mro__[1:] if id(base) in described]
    parts, attributes = [f"Derives from {bases[0]}."] if bases else [], []
    for name, member in members_of(cls, described).items():
        is_property = isinstance(member, property | cached_property) or inspect.isgetsetdescriptor(member)
        if is_property and member.__doc__:
            parts += [f"`{name}`", quoted(member)]
        elif inspect.isroutine(member) and not is_property:
            parts += [f"`{name}{signature_of(getattr(cls, name))}`", quoted(getattr(cls, name))]
        else:
            attributes.append(f"`{name}`")
    return [*parts, f"Attributes: {', '.join(attributes)}."] if attributes else parts


def describe(module, name, value, described):
    heading = f'### `{name}` {{ id="{module}.{name}" }}'
    if not callable(value):
        return [heading, f"A constant: `{value!r}`."]
    declaration = f"{'class ' * inspect.isclass(value)}{module}.{name}{signature_of(value)}"
    parts = [heading, f"```python\n{declaration}\n```", inspect.cleandoc(value.__doc__)]
    return parts + describe_class(value, described) if inspect.isclass(value) else parts


def reference_pages():
    """Return the Markdown of each page, by the name of its package."""
    exports = {name: import_module(name) for name in public_modules()}
    values = {(name, key): getattr(module, key) for name, module in exports.items() for key in module.__all__}
    homes = {}
    for place, value in values.items():
        if callable(value):
            homes.setdefault(id(value), place)
    pages = {}
    for name, module in exports.items():
        links, entries = [], []
        for key in sorted(module.__all__, key=str.lower):
            value = values[name, key]
            home, home_key = homes.get(id(value), (name, key))
            if inspect.ismodule(value):
                links += [f"[`{key}`]({page_of(value.__name__)}.md#{value.__name__})"]
            elif (home, home_key) != (name, key):
                links += [f"[`{key}`]({page_of(home)}.md#{home}.{home_key})"]
            else:
                entries += describe(name, key, value, homes)
        heading = f'{"#" if name == page_of(name) else "##"} {name} {{ id="{name}" }}'
        also = [f"Also in this module: {', '.join(links)}."] if links else []
        pages.setdefault(page_of(name), []).extend([heading, inspect.getdoc(module), *also, *entries])
    return {name: "\n\n".join(parts) + "\n" for name, parts in pages.items()}


def on_files(files, config):
    rows = ["| Module | Contents |", "|---|---|"]
    for name, markdown in reference_pages().items():
        files.append(File.generated(config, f"api/{name}.md", content=markdown, inclusion=InclusionLevel.NOT_IN_NAV))
        rows.append(f"| [`{name}`](api/{name}.md) | {sys.modules[name].__doc__.splitlines()[0]} |")
    index = files.get_file_from_path(INDEX)
    index.content_string = index.content_string.replace(MARKER, "\n".join(rows))
