"""Table entries as C99: the struct that a kernel reads, and the source of a batch with the flash it takes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oneop.schema.values import Array, ceil_div
from oneop.testing.cases.c_header import ALIGNMENT, PREAMBLE, c_constant, c_type, c_values, identifier

from .entries import GUARD_BYTES, Buffer, Entry, Tensor

MARK = "/* Written by oneop."  # starts each file that a later export may replace
# Sizes are those of a 64-bit processor, so that they hold for any.
_POINTER_BYTES, _BUFFER_BYTES, _ENTRY_BYTES = 8, 56, 32
_TEXT, _TENSOR, _BUFFER = "const char *", "const void *", "void *"
_NARROW = ("int32_t", "float")
_RESERVED = {"bool", "case", "class", "default", "delete", "float", "new", "operator", "signed", "template"}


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


class Table:
    """The struct has every field of every entry, so one kernel file serves all the batches of an export."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        by_key: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            for key, value in entry.fields.items():
                by_key[key][entry.op].append(value)
        self._names: dict[tuple[str, str], str] = {}
        values: dict[str, list[Any]] = defaultdict(list)
        for key, by_op in by_key.items():
            # One operator's `axis` is a number, and another's is a tensor.
            is_shared = len({_declaration(each).endswith("*") for each in by_op.values()}) == 1
            is_shared &= len({isinstance(each[0], str) for each in by_op.values()}) == 1
            is_shared &= len({_declaration(each) == _BUFFER for each in by_op.values()}) == 1
            for op, each in by_op.items():
                name = key if is_shared else f"{identifier(op)}_{key}"
                self._names[op, key] = name = f"{name}_" if name in _RESERVED else name
                values[name] += each
        declared = {name: _declaration(each) for name, each in values.items()}
        # Wide fields first, which leaves no padding between them.
        self._types = dict(sorted(declared.items(), key=lambda item: item[1] in _NARROW))
        self._struct_bytes = sum(4 if type in _NARROW else _POINTER_BYTES for type in declared.values())
        self._struct_bytes += 4 * len(self._sized())
        self._has_floats = any(buffer.format != "EXACT" for entry in entries for buffer in entry.buffers)

    def header(self) -> str:
        fields = [f"{type}{name}" if "*" in type else f"{type} {name}" for name, type in self._types.items()]
        fields += [f"int32_t {name}_size" for name in self._sized()]
        lines = [
            f"{MARK} A case's operands and parameters; what a case lacks is NULL or 0. */",
            "#ifndef ONEOP_CASE_H",
            "#define ONEOP_CASE_H",
            "",
            PREAMBLE,
            f"#define ONEOP_GUARD_BYTES {GUARD_BYTES}",
            f"#define ONEOP_HAS_FLOATS {self._has_floats:d}",
            "",
            "typedef struct {",
            *(f"    {text};" for text in fields),
            "} oneop_case;",
        ]
        return "\n".join([*lines, "", "#endif", ""])

    def part(self, runs: Sequence[Entry]) -> TablePart:
        part = TablePart(ram=max(entry.ram for entry in runs))
        for entry in runs:
            initializers = ", ".join(self._initializers(entry, part))
            operands = part.define("oneop_case", [f"{{{initializers}}}"], self._struct_bytes)
            described = [_buffer(buffer, part) for buffer in entry.buffers]
            buffers = part.define("oneop_buffer", described, _BUFFER_BYTES)
            part.rows.append(f"{operands}, {buffers}, {part.text(entry.digest)}, {len(described)}")
        return part

    def _sized(self) -> list[str]:
        pointers = [name for name, type in self._types.items() if type.endswith("*") and type != _TEXT]
        return [name for name in pointers if f"{name}_size" not in self._types]

    def _initializers(self, entry: Entry, part: TablePart) -> Iterator[str]:
        sized = set(self._sized())
        for key, value in entry.fields.items():
            name = self._names[entry.op, key]
            if value is None:
                continue
            if isinstance(value, str):
                yield f".{name} = {part.text(value)}"
            elif not self._types[name].endswith("*"):
                yield f".{name} = {c_constant(value)}"
            else:
                pointer, size = _pointer(value, self._types[name], part)
                yield f".{name} = {pointer}"
                if name in sized:
                    yield f".{name}_size = {size}"


def c_batch(parts: Sequence[TablePart]) -> Iterator[str]:
    """The lines of a batch's source."""
    yield f"{MARK} Link one batch at a time with oneop_runner.c and your kernel. */"
    yield '#include "oneop_runner.h"\n'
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


def _declaration(values: Sequence[Any]) -> str:
    """The C type that holds them all. Tensors have no type, since it varies from case to case."""
    kinds = {type(value) for value in values}
    if Buffer in kinds:
        return _BUFFER
    if Tensor in kinds or kinds == {type(None)}:
        return _TENSOR
    if tuple in kinds:
        is_written = any(isinstance(item, Buffer) for value in values for item in value)
        return "void *const *" if is_written else "const void *const *"
    given = [value for value in values if value is not None]
    if all(isinstance(value, str) for value in given):
        return _TEXT
    if np.ndarray in kinds:
        types = {c_type(c_values(_as_array(value)).dtype) for value in given}
        return f"const {types.pop()} *" if len(types) == 1 else _TENSOR
    if any(isinstance(value, float | np.floating) for value in given):
        return "float" if all(isinstance(value, np.float32) for value in given) else "double"
    return "int32_t" if all(-(2**31) <= int(value) < 2**31 for value in given) else "int64_t"


def _as_array(value: Any) -> Array:
    """A lone number joins a field that other cases give for each channel."""
    is_narrow = isinstance(value, int) and -(2**31) <= value < 2**31
    return np.asarray(value, np.int32 if is_narrow else None)


def _pointer(value: Any, type: str, part: TablePart) -> tuple[str, int]:
    """An address, and the number of values there."""
    if isinstance(value, Buffer):
        return f"oneop_memory + {value.offset}", value.count
    if isinstance(value, tuple):
        pointers = [_pointer(item, _TENSOR, part)[0] for item in value] or ["NULL"]
        item = "oneop_output" if type.startswith("void") else "oneop_input"
        return part.define(item, pointers, _POINTER_BYTES), len(value)
    array = value.array if isinstance(value, Tensor) else _as_array(value)
    return f"({type}){part.array(array)}", c_values(array).size


def _buffer(buffer: Buffer, part: TablePart) -> str:
    arrays = buffer.golden, buffer.allowed, buffer.initial
    items = [part.text(buffer.name), *("NULL" if x is None else part.array(x) for x in arrays)]
    items += map(str, (buffer.offset, buffer.size, buffer.count, buffer.bits))
    return f"{{{', '.join(items)}, ONEOP_{buffer.format}}}"
