"""Where the functions of a 64-bit ELF library lie, its local ones included."""

import struct

SYMBOL_TABLE, FUNCTION = 2, 2
SECTION, SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<IB3xQQ")


def function_spans(library: bytes) -> dict[str, range]:
    """As offsets from where the library is loaded."""
    table, count = struct.unpack_from("<40xQ12xH", library)
    sections = [*SECTION.iter_unpack(library[table : table + count * SECTION.size])]
    spans = {}
    for kind, start, size, link in sections:
        if kind != SYMBOL_TABLE:
            continue
        names = sections[link][1]
        for name, info, address, length in SYMBOL.iter_unpack(library[start : start + size]):
            if info & 0xF == FUNCTION:
                text = library[names + name : library.index(0, names + name)].decode()
                spans[text] = range(address, address + length)
    return spans
