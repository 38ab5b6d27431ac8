"""Builds commits side by side."""

import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

_CORE_SOURCES = ("setup.py", "tvmlite/**/*.pyx", "tvmlite/**/*.pxd")


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], check=True, stdout=subprocess.PIPE).stdout


def resolve(revision: str) -> str:
    """Return the hash of the commit that `revision` names."""
    try:
        return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    except subprocess.CalledProcessError:
        sys.exit(f"{revision!r} names no commit of this repository")


def build(commit: str, folder: Path) -> Path:
    """Return a folder from which the commit's tvmlite imports. `folder` keeps it, and each core, for later runs."""
    tree = folder / commit
    if not tree.exists():
        unfinished = folder / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
            archive.extractall(unfinished, filter="data")
        shutil.copytree(_compiled_core(unfinished, folder), unfinished, dirs_exist_ok=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", unfinished / "tvmlite"], check=True)
        unfinished.rename(tree)
    return tree


def _compiled_core(tree: Path, folder: Path) -> Path:
    digest = hashlib.sha256(sys.version.encode())
    for path in sorted(path for pattern in _CORE_SOURCES for path in tree.glob(pattern)):
        digest.update(path.name.encode() + path.read_bytes())
    core = folder / f"core-{digest.hexdigest()[:16]}"
    if not core.exists():
        print("Compiling a core", file=sys.stderr)
        subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--build-lib", "built"], cwd=tree, check=True)
        (tree / "built").rename(core)
        shutil.rmtree(tree / "build")
    return core
