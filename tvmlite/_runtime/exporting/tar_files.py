"""Tar files without folders, which is how TVM's scripts send code to another machine."""

import os
import tarfile
import zlib
from collections.abc import Mapping, Sequence

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._runtime.disk import AnyPath, Bytes, path_text, read_file, reading, write_atomically

_MAGIC, _MAGIC_AT, _GZIP_MAGIC = b"ustar", 257, b"\x1f\x8b"


def wants_tar(path: AnyPath, fcompile: object) -> bool:
    """Tell whether these arguments of `export_library` ask for a tar file."""
    return fcompile is tar if fcompile else path_text(path).endswith(".tar")


def write_tar(path: AnyPath, contents: Mapping[str, Sequence[Bytes]], files: Sequence[AnyPath] = ()) -> None:
    """Write members from their names and chunks, and copies of `files` under their base names."""
    members = [*contents.items(), *((os.path.basename(path_text(file)), [read_file(file)]) for file in files)]
    if len(dict(members)) < len(members):
        raise TVMValueError(f"the files of a tar need distinct names, got {[name for name, _ in members]}")
    chunks: list[Bytes] = []
    for name, parts in members:
        member = tarfile.TarInfo(name)
        member.size = sum(map(len, parts))
        chunks += [member.tobuf(), *parts, bytes(-member.size % tarfile.BLOCKSIZE)]
    write_atomically(path, *chunks, bytes(2 * tarfile.BLOCKSIZE))


def tar(output: AnyPath, files: Sequence[AnyPath]) -> None:
    """Write a tar of files, under their base names."""
    write_tar(output, {}, files)


def is_tar(path: AnyPath) -> bool:
    with reading(path) as descriptor:
        head = os.pread(descriptor, tarfile.BLOCKSIZE, 0)
    return head.startswith(_MAGIC, _MAGIC_AT) or head.startswith(_GZIP_MAGIC)


def untar(tar_file: AnyPath, directory: AnyPath) -> None:
    """Undo `tar`. A member that is a link, or lies in a folder, is refused."""
    try:
        with tarfile.open(path_text(tar_file)) as archive:
            for member in archive:
                contents = archive.extractfile(member) if member.isfile() else None
                if contents is None or member.name != os.path.basename(member.name):
                    raise tarfile.TarError(f"expected plain files in no folder, got the member {member.name!r}")
                write_atomically(os.path.join(directory, member.name), contents.read())
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise TVMError(f"cannot unpack {path_text(tar_file)!r}: {error}") from None
