"""Keeps the symbols of a bundled C++ runtime apart from those of another one in the same process.

A library's new name is not enough. The loader merges "unique" symbols over a whole process, so two runtimes number
their locale's facets with the same counters and crash. And it binds any symbol to the first library that has it by the
same version. patchelf can change neither.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

SYMBOLS, VERSIONS_DEFINED, VERSIONS_NEEDED = 11, 0x6FFFFFFD, 0x6FFFFFFE  # Types of section.
GLOBAL, UNIQUE = 1, 10  # Bindings of a symbol.
SYMBOL_BYTES = 24
RENAMED = {b"GLIBCXX_": b"WEFTCXX_", b"CXXABI_": b"WEFABI_"}  # In place, and so of the same length.


def elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24) & 0xF0) & 0x0FFFFFFF
    return value


class Elf:
    """A 64-bit little-endian file."""

    def __init__(self, content: bytes) -> None:
        self.content = bytearray(content)
        start, size, count = struct.unpack_from("<Q10xHH", content, 40)
        # The type, offset and size of each section, and the section of its strings.
        self.sections = [struct.unpack_from("<4xI16xQQI", content, start + index * size) for index in range(count)]

    def word(self, at: int) -> int:
        return int.from_bytes(self.content[at : at + 4], "little")

    def chain(self, at: int, link: int) -> Iterator[int]:
        """Records that have the distance to the next at `link`."""
        yield at
        while step := self.word(at + link):
            yield (at := at + step)

    def unshare_symbols(self, start: int, size: int) -> None:
        for at in range(start + 4, start + size, SYMBOL_BYTES):
            if self.content[at] >> 4 == UNIQUE:
                self.content[at] = GLOBAL << 4 | self.content[at] & 0xF

    def rename_version(self, name_at: int, hash_at: int) -> None:
        name = bytes(self.content[name_at : self.content.index(0, name_at)])
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        self.content[name_at : name_at + len(name)] = name
        struct.pack_into("<I", self.content, hash_at, elf_hash(name))


def make_symbols_private(path: Path) -> None:
    elf = Elf(path.read_bytes())
    for kind, start, size, link in elf.sections:
        strings = elf.sections[link][1]
        if kind == SYMBOLS:
            elf.unshare_symbols(start, size)
        elif kind == VERSIONS_DEFINED:
            for version in elf.chain(start, 16):
                elf.rename_version(strings + elf.word(version + elf.word(version + 12)), version + 8)
        elif kind == VERSIONS_NEEDED:
            for library in elf.chain(start, 12):
                for version in elf.chain(library + elf.word(library + 8), 12):
                    elf.rename_version(strings + elf.word(version + 8), version)
    path.write_bytes(elf.content)
