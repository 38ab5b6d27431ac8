"""The little that the run time reads and changes of 64-bit little-endian ELF files."""

import re
import struct
from typing import NamedTuple

_MAGIC = b"\x7fELF"
_OUR_KIND = _MAGIC + b"\2\1"
_HEADER = struct.Struct("<16xHH20xQ12xH2x")  # File type, machine, and the offset and number of the section headers.
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<IBxHQ8x")  # Offset of the name, binding and type, section, offset in that.
_PLACE, _PLACE_IN_SECTION = struct.Struct("<QQ"), 24  # The offset and the size of a section.
_LINKAGE = struct.Struct("<IBBH")  # The start of a symbol: offset of the name, binding and type, visibility, section.
_RELOCATION = struct.Struct("<QIIq")  # Offset, type, symbol, addend.
_DISTANCE = struct.Struct("<i")

_SHARED_LIBRARY, _X86_64 = 3, 62
_CONTENT, _SYMBOL_TABLE, _RELOCATIONS = 1, 2, 4
_WRITTEN, _LOADED = 1, 2
_UNDEFINED = 0
_LOCAL, _GLOBAL = 0, 1
_HIDDEN = 2
_RELATIVE = (2, 4)  # The relocations that store a distance in 32 bits: PC32, and PLT32 for a symbol at hand.
_DEFINED_BY_THE_LINKER = "_GLOBAL_OFFSET_TABLE_"
_PAGE_BYTES = 4096


class _Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    names: int  # Of a symbol table: the section that holds them.
    target: int  # Of relocations: the section that they change.
    alignment: int

    def read(self, image: bytes) -> bytes:
        return image[self.offset : self.offset + self.size]


class _Symbol(NamedTuple):
    name: str  # Empty unless it is global.
    section: int
    offset: int


def is_machine_code(image: bytes | memoryview) -> bool:
    return image[: len(_MAGIC)] == _MAGIC


def is_shared_library(image: bytes | memoryview) -> bool:
    return is_machine_code(image) and len(image) >= _HEADER.size and _HEADER.unpack_from(image)[0] == _SHARED_LIBRARY


def is_whole(image: bytes) -> bool:
    """Tell whether the section headers, which linkers write last, are all there."""
    _, _, start, count = _HEADER.unpack_from(image)
    return start + count * _SECTION.size <= len(image)


def needed_symbols(image: bytes) -> list[str]:
    """Return the symbols that an object file uses, and neither it nor the linker defines."""
    names = [symbol.name for symbol in _symbols(image, _sections(image)) if symbol.section == _UNDEFINED]
    return [name for name in names if name and name != _DEFINED_BY_THE_LINKER]


def link_alone(image: bytes) -> tuple[bytearray, dict[str, int]] | None:
    """Return the code and constants of an object file, ready to run at the start of any page, and its symbols there.

    Return None if it takes a real linker: if it has variables, calls other code or holds an address.
    """
    sections = _sections(image)
    if _HEADER.unpack_from(image)[1] != _X86_64:
        return None
    linked, starts = bytearray(), {}
    for number, section in enumerate(sections):
        if section.flags & _LOADED:
            if section.kind != _CONTENT or section.flags & _WRITTEN or section.alignment > _PAGE_BYTES:
                return None
            linked += bytes(-len(linked) % max(section.alignment, 1))
            starts[number] = len(linked)
            linked += section.read(image)
    symbols = _symbols(image, sections)
    places = {n: starts[symbol.section] + symbol.offset for n, symbol in enumerate(symbols) if symbol.section in starts}
    for section in sections:
        if section.kind == _RELOCATIONS and section.target in starts:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(section.read(image)):
                if kind not in _RELATIVE or symbol not in places:
                    return None
                here = starts[section.target] + offset
                _DISTANCE.pack_into(linked, here, places[symbol] + addend - here)
    return linked, {symbols[number].name: place for number, place in places.items() if symbols[number].name}


def with_private_symbols(image: bytes, suffix: str) -> bytes | None:
    """Return an object file in which each symbol that others could link to ends in `suffix`, and is hidden.

    So objects that define equal names can join one library, which exports none. Return None for another kind of file.
    """
    if not image.startswith(_OUR_KIND):
        return None
    changed, sections = bytearray(image), _sections(image)
    (table,) = (section for section in sections if section.kind == _SYMBOL_TABLE)
    names = bytearray(sections[table.names].read(image))
    for place in range(table.offset, table.offset + table.size, _SYMBOL.size):
        start, info, other, section = _LINKAGE.unpack_from(image, place)
        if info >> 4 != _LOCAL and section != _UNDEFINED:
            _LINKAGE.pack_into(changed, place, len(names), info, other & ~3 | _HIDDEN, section)
            names += names[start : names.index(0, start)] + suffix.encode() + b"\0"
    # The longer list of names goes to the end of the file.
    header_of_names = _HEADER.unpack_from(image)[2] + table.names * _SECTION.size
    _PLACE.pack_into(changed, header_of_names + _PLACE_IN_SECTION, len(image), len(names))
    return bytes(changed + names)


def section_starting_with(image: memoryview, start: bytes) -> memoryview:
    """Return the contents of the first such section, less the padding that a linker may put first, or nothing."""
    for section in _sections(image):
        contents = image[section.offset : section.offset + section.size]
        if section.kind == _CONTENT and (found := re.match(rb"(\0*)" + re.escape(start), contents)):
            return contents[found.end(1) :]
    return image[:0]


def _sections(image: bytes | memoryview) -> list[_Section]:
    _, _, start, count = _HEADER.unpack_from(image)
    return list(map(_Section._make, _SECTION.iter_unpack(image[start : start + count * _SECTION.size])))


def _symbols(image: bytes, sections: list[_Section]) -> list[_Symbol]:
    """An object file has at most one table of them."""
    symbols = []
    for table in sections:
        if table.kind == _SYMBOL_TABLE:
            names = sections[table.names].read(image)
            for start, info, section, offset in _SYMBOL.iter_unpack(table.read(image)):
                name = names[start : names.index(0, start)] if info >> 4 == _GLOBAL else b""
                symbols.append(_Symbol(name.decode(errors="replace"), section, offset))
    return symbols
