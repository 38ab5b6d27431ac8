"""The command `python -m tvmlite.compat`."""

import os
import runpy
import sys

from tvmlite._compat.importer import install

USAGE = """usage: python -m tvmlite.compat script.py [argument ...]
       python -m tvmlite.compat -m module [argument ...]

Run a script or a module, with `import tvm` and `import topi` resolving to tvmlite."""


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", module, *arguments]:
            install()
            # Under pytest, tests may ask for `target` and `dev`, as with TVM's own plugin.
            sys.argv = [module, *(["-p", "tvmlite._compat.pytest_plugin"] if module == "pytest" else []), *arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"tvmlite.compat: there is no script {script!r}")
            # As `python script.py` does, let the script import its neighbours.
            sys.argv = [script, *arguments]
            sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
            install()
            runpy.run_path(script, run_name="__main__")
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)
