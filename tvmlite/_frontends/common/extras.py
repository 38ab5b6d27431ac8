"""The optional packages that read model formats."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from tvmlite._core.errors import TVMError


def import_extra(package: str, subject: str) -> ModuleType:
    """Return the optional package that reads the format `subject`."""
    try:
        return import_module(package)
    except ImportError as error:
        raise TVMError(f"reading {subject} needs the {package} package: pip install 'tvmlite[{package}]'") from error


def extra_version(package: str, subject: str) -> str:
    """Return the version of the package that `import_extra` gives, if possible without the time that it takes."""
    if package not in sys.modules and (spec := find_spec(package)) and spec.origin:
        # Importing importlib.metadata alone would take a tenth as long as loading a large model.
        records = list(Path(spec.origin).parent.parent.glob(f"{package}-*.dist-info"))
        if len(records) == 1:
            return records[0].stem.removeprefix(f"{package}-").partition("+")[0]
    # torch names its build after a plus sign here, and not always in its record.
    return getattr(import_extra(package, subject), "__version__", "").partition("+")[0]
