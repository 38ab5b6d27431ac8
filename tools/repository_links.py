"""A MkDocs hook. Pages link to other files of the repository by relative paths; this gives each such file a page."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[1]
# A stretch of code, which is left as it is, or the target of a relative link.
CODE_OR_TARGET = re.compile(r"```.*?```|`[^`\n]*`|(?<=\]\()(?P<target>(?!\w+:)[^)#\s]+)", re.DOTALL)
LANGUAGES = {".py": "python", ".pyx": "cython", ".pxd": "cython", ".c": "c", ".toml": "toml"}


def address_of(path):
    """Return where a path of the repository is in the manual."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def markdown_of(path):
    file = ROOT / path
    if file.is_dir():
        names = sorted(child.name for child in file.iterdir() if not child.name.startswith((".", "__")))
        return f"# {path}/\n\n" + "".join(f"- [`{name}`]({file.name}/{name})\n" for name in names)
    text = file.read_text("utf-8")
    return text if file.suffix == ".md" else f"# {path}\n\n````{LANGUAGES.get(file.suffix, '')}\n{text}````\n"


def relinked(markdown, path, linked):
    """Return the text of `path` with links that work in the manual. Add the paths that they lead to to `linked`."""

    def replace(match):
        if not match["target"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), match["target"]))
        if not (ROOT / target).exists():
            return match[0]
        linked.append(target)
        return posixpath.relpath(address_of(target), posixpath.dirname(address_of(path)))

    return CODE_OR_TARGET.sub(replace, markdown)


def on_files(files, config):
    linked = ["CHANGELOG.md", "CONTRIBUTING.md"]
    for page in files.documentation_pages():
        page.content_string = relinked(page.content_string, f"docs/{page.src_uri}", linked)
    for path in linked:  # It grows on the way.
        address = address_of(path)
        if files.get_file_from_path(address) is None:
            markdown = markdown_of(path)
            if path.endswith(".md") or (ROOT / path).is_dir():
                markdown = relinked(markdown, path, linked)
            files.append(File.generated(config, address, content=markdown, inclusion=InclusionLevel.NOT_IN_NAV))
