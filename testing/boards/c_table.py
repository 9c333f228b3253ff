"""Table entries as C99: the source of a batch, and the flash that it takes."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oneop.schema.values import Array, ceil_div
from oneop.testing.cases.c_header import ALIGNMENT, c_constant, c_values

from .entries import TENSOR, Buffer, Entry
from .fields import MARK, NARROW, Struct, as_array

# Sizes are those of a 64-bit processor, so that they hold for any.
_POINTER_BYTES, _BUFFER_BYTES, _ENTRY_BYTES = 8, 56, 32


@dataclass(frozen=True)
class Constant:
    """An object in flash. Equal ones have the same name, so a batch holds each once."""

    name: str
    size: int
    source: str | bytes  # its definition, or an array's contents


@dataclass
class TablePart:
    """What one saved case adds to a batch."""

    constants: dict[str, Constant] = field(default_factory=dict)  # each after those that it points to
    rows: list[str] = field(default_factory=list)  # of the table, but for the case's number
    ram: int = 0

    def flash(self, present: "set[str]") -> int:
        """Its bytes in a batch that already has the constants named in `present`."""
        added = sum(constant.size for name, constant in self.constants.items() if name not in present)
        return added + _ENTRY_BYTES * len(self.rows)

    def array(self, array: Array) -> str:
        contents = c_values(array).tobytes()
        return self._add(b"array" + contents, len(contents), contents)

    def define(self, type: str, items: Sequence[str], item_bytes: int) -> str:
        """An array of structs or pointers."""
        source = f"ONEOP_DATA {type} NAME[] = {{\n    " + ",\n    ".join(items) + "\n};"
        return self._add(source.encode(), item_bytes * len(items), source)

    def text(self, text: str) -> str:
        source = f"ONEOP_DATA char NAME[] = {c_constant(text)};"
        return self._add(source.encode(), len(text.encode(errors="backslashreplace")) + 1, source)

    def _add(self, key: bytes, size: int, source: str | bytes) -> str:
        name = f"k{hashlib.sha256(key).hexdigest()[:16]}"
        self.constants.setdefault(name, Constant(name, ceil_div(max(size, 1), ALIGNMENT) * ALIGNMENT, source))
        return name


def table_part(struct: Struct, runs: Sequence[Entry]) -> TablePart:
    part = TablePart(ram=max(entry.ram for entry in runs))
    struct_bytes = sum(4 if type in NARROW else _POINTER_BYTES for type in struct.types.values())
    for entry in runs:
        initializers = ", ".join(_initializers(struct, entry, part))
        operands = part.define("oneop_case", [f"{{{initializers}}}"], struct_bytes)
        described = [_buffer(buffer, part) for buffer in entry.buffers]
        buffers = part.define("oneop_buffer", described, _BUFFER_BYTES)
        part.rows.append(f"{operands}, {buffers}, {part.text(entry.digest)}, {len(described)}")
    return part


def _initializers(struct: Struct, entry: Entry, part: TablePart) -> Iterator[str]:
    for key, value in entry.fields.items():
        name = struct.names[entry.op, key]
        if value is None:
            continue
        if isinstance(value, str):
            yield f".{name} = {part.text(value)}"
        elif not struct.types[name].endswith("*"):
            yield f".{name} = {c_constant(value)}"
        else:
            pointer, size = _pointer(value, struct.types[name], part)
            yield f".{name} = {pointer}"
            if name in struct.sized:
                yield f".{name}_size = {size}"


def c_batch(parts: Sequence[TablePart]) -> Iterator[str]:
    """The lines of a batch's source."""
    yield f"{MARK} Link one batch at a time with oneop_runner.c and your kernel. */"
    yield '#include "oneop_runner.h"\n'
    yield "#ifndef INFINITY\n#define INFINITY (1.0 / 0.0)\n#define NAN (0.0 / 0.0)\n#endif\n"
    yield f"ONEOP_ALIGNED uint8_t oneop_memory[{max(part.ram for part in parts)}];\n"
    for name, constant in {k: x for part in parts for k, x in part.constants.items()}.items():
        if isinstance(constant.source, str):
            yield constant.source.replace("NAME", name, 1)
        else:
            yield from _words(name, constant.source.ljust(constant.size, b"\0"))
    yield "\nconst oneop_entry oneop_entries[] = {"
    yield from (f"    {{{row}, {number}}}," for number, part in enumerate(parts) for row in part.rows)
    yield "};"
    yield "const uint32_t oneop_entry_count = sizeof oneop_entries / sizeof *oneop_entries;"


def _words(name: str, contents: bytes) -> Iterator[str]:
    """A compiler's time and memory grow with the number of literals, so each holds eight bytes."""
    words = [f"{word:#x}," for word in np.frombuffer(contents, "<u8").tolist()]
    yield f"ONEOP_DATA uint64_t {name}[] = {{"
    yield from ("    " + " ".join(words[start : start + 5]) for start in range(0, len(words), 5))
    yield "};"


def _pointer(value: Any, type: str, part: TablePart) -> tuple[str, int]:
    """An address, and the number of values there."""
    if isinstance(value, Buffer):
        return f"oneop_memory + {value.offset}", value.count
    if isinstance(value, tuple):
        pointers = [_pointer(item, TENSOR, part)[0] for item in value] or ["NULL"]
        item = "oneop_output" if type.startswith("void") else "oneop_input"
        return part.define(item, pointers, _POINTER_BYTES), len(value)
    array = as_array(value)
    return f"({type}){part.array(array)}", c_values(array).size


def _buffer(buffer: Buffer, part: TablePart) -> str:
    arrays = buffer.golden, buffer.allowed, buffer.initial
    items = [part.text(buffer.name), *("NULL" if x is None else part.array(x) for x in arrays)]
    items += map(str, (buffer.offset, buffer.size, buffer.count, buffer.bits))
    return f"{{{', '.join(items)}, ONEOP_{buffer.format}}}"
