from collections.abc import Callable
from typing import Any

from tvmlite._core.errors import TVMError
from tvmlite._core.run.storage import Storage

class TVMBufferError(TVMError, BufferError): ...

def export_capsule(storage: Storage, versioned: bool, copied: bool = False) -> Any: ...
def exchange_capsule(from_storage: Callable[[Storage], Storage]) -> Any: ...
