"""Install tvmlite from each source given into a new environment outside the checkout, and run the examples there.

Usage: python tools/check_install.py WHEEL-OR-URL...
"""

import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The examples that need no other package and no model file.
EXAMPLES = ("demo.py", "gemm.py", "binary_network.py", "int8_dot.py")


def check_package_data(package):
    files = [path for pattern in ("*.pyi", "*.[ch]") for path in (ROOT / "tvmlite").rglob(pattern)]
    wanted = ["py.typed", *(str(path.relative_to(ROOT / "tvmlite")) for path in files)]
    if missing := [name for name in wanted if not (package / name).exists()]:
        sys.exit(f"the installed package lacks {', '.join(missing)}")


def check(source, folder):
    programs = folder / "env" / "bin"
    venv.create(programs.parent, with_pip=True, symlinks=True)
    subprocess.run([programs / "python", "-I", "-m", "pip", "--quiet", "install", source], check=True)
    check_package_data(next(programs.parent.glob("lib/*/site-packages/tvmlite")))
    shutil.copytree(ROOT / "examples", folder / "examples")
    for command in ["tvmlite", "--help"], *(["python", f"examples/{name}"] for name in EXAMPLES):
        print("$", *command, flush=True)
        # With this path, no compiler, assembler or linker can be found.
        subprocess.run(command, check=True, cwd=folder, env={"PATH": str(programs)})


def main(sources):
    for source in sources:
        with tempfile.TemporaryDirectory() as folder:
            check(source, Path(folder))
        print(f"{source} installs and works", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
