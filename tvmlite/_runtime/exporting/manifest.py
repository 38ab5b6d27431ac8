"""The signatures of some kernels, as a constant string inside their code. So they survive a link by the user."""

import base64
import hashlib
import re
from typing import NamedTuple

from tvmlite._core.errors import TVMError
from tvmlite._runtime.file_format import FileFormat
from tvmlite._runtime.program import Program

KERNELS = FileFormat("kernels", 1)
_MANIFEST = rb"tvmlite-manifest:([A-Za-z0-9+/]+=*);"


class Manifest(NamedTuple):
    """A program without its code. `is_exported` says that tvmlite linked the file, and so sealed it."""

    program: Program
    is_exported: bool = False

    def spelled(self) -> tuple[str, str]:
        """Return a symbol that no other manifest has, and the string."""
        archive = KERNELS.pack(self.program.describe() | {"source": None, "exported": self.is_exported})
        symbol = f"tvmlite_manifest_{hashlib.sha256(archive).hexdigest()[:16]}"
        return symbol, f"tvmlite-manifest:{base64.b64encode(archive).decode()};"

    def in_c(self) -> str:
        symbol, text = self.spelled()
        return f'\nconst char {symbol}[] = "{text}";\n'


def find_manifests(image: bytes, origin: str) -> list[Manifest]:
    """Return the manifests in the contents of a file. Errors speak of `origin`."""
    manifests = []
    for text in re.findall(_MANIFEST, image):
        try:
            archive = base64.b64decode(text)
        except ValueError:
            raise TVMError(f"{origin} is altered or corrupt: its list of kernels cannot be read") from None
        description, _ = KERNELS.unpack(archive, origin)
        manifests.append(Manifest(Program.from_description(description, image), description["exported"]))
    return manifests
