"""Puts object code into executable memory.

A kernel is one section whose only relocations are whole addresses (see `sections`). So on Linux on x86-64,
loading is a copy, and a process with a warm cache never imports LLVM. Elsewhere LLVM's loader does it.
"""

import ctypes
import mmap
import struct
import sys
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple

from oneop.kernels.machine.host import JitUnavailableError
from oneop.schema.process.forks import delays_forks

from .assembly import ENTRY_POINT

_LIBRARIES_IN_A_SESSION = 64
_library_numbers = count()

# From the ELF specification.
_X86_64, _ABSOLUTE_64 = 62, 1
_SYMBOL_TABLE, _RELOCATIONS, _ALLOCATED = 2, 4, 2
_HEADER, _SECTION = struct.Struct("<4s14xH20xQ12xH"), struct.Struct("<4xIQ8xQQI20x")
_SYMBOL, _RELOCATION = struct.Struct("<I2xHQ8x"), struct.Struct("<QIIq")


class Code(NamedTuple):
    """Loaded machine code, which is unloaded when the last reference to its owner goes."""

    address: int
    owner: Any


def load(code: bytes) -> Code:
    return (sys.platform == "linux" and _map(code)) or _link(code)


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int


def _map(elf: bytes) -> Code | None:
    """None if the object is not of the simple kind."""
    magic, machine, start, total = _HEADER.unpack_from(elf)
    if (magic, machine) != (b"\x7fELF", _X86_64):
        return None
    sections = [_Section(*_SECTION.unpack_from(elf, start + k * _SECTION.size)) for k in range(total)]

    def contents(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    text, *other_data = (s for s in sections if s.flags & _ALLOCATED and s.size)
    (table,) = (s for s in sections if s.type == _SYMBOL_TABLE)
    names, symbols = contents(sections[table.link]), list(_SYMBOL.iter_unpack(contents(table)))
    spelt = [names[at : names.index(0, at)].decode() for at, _, _ in symbols]
    relocations = b"".join(contents(s) for s in sections if s.type == _RELOCATIONS)

    image = bytearray(contents(text))
    for offset, kind, symbol, addend in _RELOCATION.iter_unpack(relocations):
        is_external = kind == _ABSOLUTE_64 and not symbols[symbol][1]
        function = getattr(_process(), spelt[symbol], None) if is_external else None
        if function is None:
            return None
        struct.pack_into("<Q", image, offset, ctypes.c_size_t.from_buffer(function).value + addend)
    if other_data:
        return None
    pages = mmap.mmap(-1, len(image), mmap.MAP_PRIVATE)
    pages.write(image)
    base = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    if _process().mprotect(
        ctypes.c_void_p(base), ctypes.c_size_t(len(image)), mmap.PROT_READ | mmap.PROT_EXEC
    ):
        raise JitUnavailableError("the jit target needs executable memory, which this process may not make")
    return Code(base + symbols[spelt.index(ENTRY_POINT)][2], pages)


@cache
def _process() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@delays_forks
def _link(code: bytes) -> Code:
    from oneop.kernels.numerics import libm

    from .llvm import binding

    linker = (
        binding().JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY_POINT)
    )
    # A process on Windows may hold several math libraries, and LLVM would take the one loaded last.
    for name in libm.NAMES:
        if name.encode() in code:
            linker.import_symbol(name, libm.address(name))
    number = next(_library_numbers)
    library = linker.link(_session(number // _LIBRARIES_IN_A_SESSION), f"kernel{number}")
    return Code(library[ENTRY_POINT], library)


@lru_cache(1)
def _session(generation: int) -> Any:
    """LLVM keeps some of an unloaded library until its session ends, which is when its last library goes."""
    from .llvm import binding

    return binding().create_lljit_compiler()
