"""Runs scripts that were written for TVM: `python -m tvmlite.compat script.py`, or `install()` before `import tvm`."""

from tvmlite._compat.importer import install

__all__ = ["install"]

if __name__ == "__main__":
    from tvmlite._compat.runner import main

    main()
