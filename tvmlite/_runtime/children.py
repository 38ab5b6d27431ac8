"""Python in another process, for work that may crash or hang. It runs none of the user's script."""

import os
import sys
from collections.abc import Callable

_WITHOUT_CORE_DUMPS = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"


def python_child(function: Callable[[], object]) -> tuple[list[str], dict[str, str]]:
    """Return the command and the environment of a process that calls `function`, and finds the modules that we do."""
    code = f"{_WITHOUT_CORE_DUMPS}; from {function.__module__} import {function.__name__} as main; main()"
    paths = os.pathsep.join(os.path.abspath(path) for path in map(str, sys.path))
    return [sys.executable, "-P", "-c", code], {**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
