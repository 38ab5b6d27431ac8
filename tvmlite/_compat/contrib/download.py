"""Files from the web, and the folder where TVM's tutorials keep them."""

import os
from collections.abc import Iterator, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._runtime.disk import PIECE_BYTES, AnyPath, path_text, replace_files

TEST_DATA_ROOT_PATH = Path(os.environ.get("TEST_DATA_ROOT_PATH") or os.path.expanduser("~/.tvm_test_data"))
_TIMEOUT_SECONDS = 60


def download(
    url: str, path: AnyPath, overwrite: bool = False, size_compare: bool = False, retries: int = 3, *, verbose: int = 1
) -> None:
    """Fetch `url` to `path`, unless that exists. With `size_compare`, it must also have the size that the server gives.

    The file gets its name only when it is whole. `retries` counts the attempts, and `verbose` is TVM 0.6's.
    """
    path = path_text(path)
    for attempts_left in reversed(range(max(retries, 1))):
        try:
            if overwrite or not os.path.isfile(path) or (size_compare and _size_differs(url, path)):
                _fetch(url, path)
            return
        except (OSError, HTTPException, ValueError) as error:
            is_final = isinstance(error, ValueError) or (isinstance(error, HTTPError) and error.code < 500)
            if is_final or not attempts_left:
                raise TVMError(f"cannot download {url} to {path!r}: {error}") from None


def _size_differs(url: str, path: str) -> bool:
    with urlopen(Request(url, method="HEAD"), timeout=_TIMEOUT_SECONDS) as response:
        return response.headers["Content-Length"] != str(os.path.getsize(path))


def _fetch(url: str, path: str) -> None:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        replace_files({path: _pieces(response)})


def _pieces(response: Any) -> Iterator[bytes]:
    """Reading in pieces takes a closed connection for the end, so the count is checked here."""
    missing = int(response.headers["Content-Length"] or 0)
    while piece := response.read(PIECE_BYTES):
        missing -= len(piece)
        yield piece
    if missing > 0:
        raise ConnectionError(f"the connection closed {missing} bytes before the end")


def download_testdata(
    url: str, relpath: AnyPath | Sequence[str], module: str | None = None, overwrite: bool = False
) -> str:
    """Return the path of `relpath` in the folder `module` of the cache, after a `download` to it."""
    if not isinstance(module, str | None):
        raise TVMValueError(f"download_testdata: expected the name of a folder as the module, got {module!r}")
    parts: Sequence[Any] = relpath if isinstance(relpath, list | tuple) else [relpath]
    path = os.path.join(TEST_DATA_ROOT_PATH, module or "", *map(path_text, parts))
    download(url, path, overwrite)
    return path
