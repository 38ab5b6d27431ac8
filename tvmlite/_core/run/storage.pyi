from typing import Final

import numpy as np

class Storage:
    elements: Final[np.ndarray]
    element_type: Final[str]
    lanes: Final[int]
    is_copy: Final[bool]
    def __init__(self, elements: np.ndarray, element_type: str, lanes: int = 1) -> None: ...
    def share(self, other: Storage) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
