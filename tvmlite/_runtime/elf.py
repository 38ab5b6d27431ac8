"""The little that the run time reads of 64-bit little-endian ELF files."""

import struct

_MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<16xH22xQ12xH2x")  # File type, and the offset and number of the section headers.
_SECTION = struct.Struct("<4xI16xQQI20x")  # Type, offset, size, linked section.
_SYMBOL = struct.Struct("<IBxH16x")  # Offset of the name, binding and type, section.
_SHARED_LIBRARY, _SYMBOL_TABLE, _UNDEFINED, _GLOBAL = 3, 2, 0, 1
_DEFINED_BY_THE_LINKER = "_GLOBAL_OFFSET_TABLE_"


def is_machine_code(image: bytes) -> bool:
    return image.startswith(_MAGIC)


def is_shared_library(image: bytes) -> bool:
    return is_machine_code(image) and len(image) >= _HEADER.size and _HEADER.unpack_from(image)[0] == _SHARED_LIBRARY


def is_whole(image: bytes) -> bool:
    """Tell whether the section headers, which linkers write last, are all there."""
    _, start, count = _HEADER.unpack_from(image)
    return start + count * _SECTION.size <= len(image)


def needed_symbols(image: bytes) -> list[str]:
    """Return the symbols that an object file uses, and neither it nor the linker defines."""
    _, start, count = _HEADER.unpack_from(image)
    sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
    needed = []
    for kind, offset, size, names_section in sections:
        if kind == _SYMBOL_TABLE:
            names = sections[names_section][1]
            for name, info, section in _SYMBOL.iter_unpack(image[offset : offset + size]):
                if section == _UNDEFINED and info >> 4 == _GLOBAL:
                    needed.append(image[names + name : image.index(0, names + name)].decode(errors="replace"))
    return [name for name in needed if name != _DEFINED_BY_THE_LINKER]
