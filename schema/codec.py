"""One flatbuffer codec for every table, driven by the annotations of a dataclass.

Fields are declared in slot order. `int` is 32 bits wide, `float` is single precision and an enum is
one byte, unless `Annotated` gives a `struct` code. `Annotated[X | None, OneOf(...)]` is a union,
which takes two slots: its tag, then its table.
"""

import dataclasses
import struct
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, cast, get_args, get_origin

import flatbuffers
import numpy as np

from .errors import ModelError

T = TypeVar("T")
Bytes = bytes | memoryview
Int64 = Annotated[int, "q"]
UInt8 = Annotated[int, "B"]
UInt16 = Annotated[int, "H"]
UInt32 = Annotated[int, "I"]
UInt64 = Annotated[int, "Q"]

BUFFER_ALIGNMENT = 16
NOT_A_SLOT = {"slot": False}
# Offsets may share a table, so a small file could otherwise decode to any number of objects.
_ITEMS_PER_BYTE, _ITEMS_PER_TABLE = 4, 16
_FLAGS = {
    code: getattr(flatbuffers.number_types, f"{name}Flags")
    for code, name in zip(
        "?bBHiIqQf",
        ["Bool", "Int8", "Uint8", "Uint16", "Int32", "Uint32", "Int64", "Uint64", "Float32"],
        strict=True,
    )
}


class _Absent(list[Any]):
    """A vector that the file leaves out. It stays out for as long as it stays empty."""


def vector() -> Any:
    """The default of a vector field."""
    return dataclasses.field(default_factory=_Absent)


class OneOf:
    """The tables of a union, in the order of their tags."""

    def __init__(self, *tables: type) -> None:
        self.tables = tables


class Reader:
    """Decodes tables from untrusted bytes, checking every offset and length."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.end = 0  # just past the last byte that anything refers to
        self.unknown: set[str] = set()
        self._allowance = _ITEMS_PER_BYTE * len(data) + 4096

    def span(self, start: int, size: int) -> memoryview:
        stop = start + size
        if start < 0 or stop > len(self.data):
            raise ModelError(
                f"the model is cut short or damaged: it refers to bytes {start}..{stop} of {len(self.data)}"
            )
        if stop > self.end:
            self.end = stop
        return self.data[start:stop]

    def follow(self, at: int) -> int:
        return at + int.from_bytes(self.span(at, 4), "little")

    def items(self, at: int, item_size: int) -> memoryview:
        start = self.follow(at)
        return self.span(start + 4, item_size * int.from_bytes(self.span(start, 4), "little"))

    def spend(self, items: int) -> None:
        self._allowance -= items
        if self._allowance < 0:
            raise ModelError(
                f"the model is damaged: its {len(self.data)} bytes refer to the same data endlessly"
            )

    def table(self, cls: type[T], at: int) -> T:
        self.spend(_ITEMS_PER_TABLE)
        start = self.follow(at)
        vtable = start - int.from_bytes(self.span(start, 4), "little", signed=True)
        count = int.from_bytes(self.span(vtable, 2), "little") // 2 - 2
        if count < 0:
            raise ModelError(f"the model is damaged: the {cls.__name__} at byte {start} has no field list")
        self.spend(count // 4)
        offsets = struct.unpack(f"<{count}H", self.span(vtable + 4, 2 * count))
        fields, slots = layout(cast(Any, cls))
        values: dict[str, Any] = {}
        for name, slot, kind, _ in fields:
            if slot >= count or not offsets[slot]:
                continue
            if isinstance(kind, OneOf):
                tag = self.span(start + offsets[slot - 1], 1)[0] if offsets[slot - 1] else 0
                if tag > len(kind.tables):
                    self.unknown.add(f"{cls.__name__}.{name} of type {tag}")
                elif tag:
                    values[name] = self.table(kind.tables[tag - 1], start + offsets[slot])
            else:
                values[name] = kind.read(self, start + offsets[slot])
        if count > slots:
            self.unknown.update(f"{cls.__name__} field {i}" for i in range(slots, count) if offsets[i])
        return cls(**values)


class _Scalar:
    def __init__(self, code: str, convert: Callable[[Any], Any]) -> None:
        self.code, self.convert, self.flags = code, convert, _FLAGS[code]

    def read(self, reader: Reader, at: int) -> Any:
        return self.convert(self.flags.packer_type.unpack(reader.span(at, self.flags.bytewidth))[0])


class _Scalars:
    def __init__(self, item: _Scalar) -> None:
        self.item, self.dtype = item, np.dtype(f"<{item.code}")

    def read(self, reader: Reader, at: int) -> list[Any]:
        data = reader.items(at, self.dtype.itemsize)
        count = len(data) // self.dtype.itemsize
        reader.spend(count)
        return list(map(self.item.convert, struct.unpack(f"<{count}{self.item.code}", data)))

    def write(self, builder: Any, values: Iterable[Any]) -> Any:
        return builder.CreateNumpyVector(np.array(list(values), self.dtype))


class _Blob:
    def read(self, reader: Reader, at: int) -> memoryview:
        return reader.items(at, 1)

    def write(self, builder: Any, value: Bytes) -> Any:
        data = bytes(value)
        builder.Prep(BUFFER_ALIGNMENT, len(data))
        return builder.CreateByteVector(data)


class _Text:
    def read(self, reader: Reader, at: int) -> str:
        data = reader.items(at, 1)
        reader.span(reader.follow(at) + 4 + len(data), 1)  # the terminator
        reader.spend(len(data) // 4)
        return str(data, "utf-8", "surrogateescape")

    def write(self, builder: Any, value: str) -> Any:
        return builder.CreateString(value.encode("utf-8", "surrogateescape"))


class _Table:
    def __init__(self, cls: type) -> None:
        self.cls = cls

    def read(self, reader: Reader, at: int) -> Any:
        return reader.table(self.cls, at)

    def write(self, builder: Any, value: Any) -> Any:
        return write_table(builder, value)


class _Tables(_Table):
    def read(self, reader: Reader, at: int) -> list[Any]:
        first = reader.follow(at) + 4
        return [reader.table(self.cls, first + i) for i in range(0, len(reader.items(at, 4)), 4)]

    def write(self, builder: Any, value: Any) -> Any:
        offsets = [write_table(builder, table) for table in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()


class Field(NamedTuple):
    name: str
    slot: int
    kind: _Scalar | _Scalars | _Blob | _Text | _Table | OneOf
    default: Any


def _kind(annotation: Any) -> Any:
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return args[1] if isinstance(args[1], OneOf) else _Scalar(args[1], args[0])
    if origin in (UnionType, Union):
        return _kind(next(arg for arg in args if arg is not NoneType))
    if origin is list:
        item = _kind(args[0])
        return _Scalars(item) if isinstance(item, _Scalar) else _Tables(item.cls)
    if issubclass(annotation, IntEnum):
        return _Scalar("b", annotation)
    if annotation in (bool, int, float):
        return _Scalar({bool: "?", int: "i", float: "f"}[annotation], annotation)
    return {str: _Text(), bytes: _Blob()}.get(annotation) or _Table(annotation)


@cache
def layout(cls: Any) -> tuple[tuple[Field, ...], int]:
    """A table's fields, and how many slots they take."""
    fields, slots = [], 0
    for field in dataclasses.fields(cls):
        if field.metadata.get("slot", True):
            kind = _kind(field.type)
            slots += 2 if isinstance(kind, OneOf) else 1
            fields.append(Field(field.name, slots - 1, kind, field.default))
    return tuple(fields), slots


def write_table(builder: Any, table: Any) -> Any:
    fields, slots = layout(table.__class__)
    scalars, children = [], []
    name, value = "", None
    try:
        for name, slot, kind, default in fields:
            value = getattr(table, name)
            if value is None or (type(value) is _Absent and not value):
                continue
            if isinstance(kind, _Scalar):
                if value != default:
                    kind.flags.packer_type.pack(value)  # fails here, where the field's name is known
                    scalars.append((slot, kind.flags, value))
            elif isinstance(kind, OneOf):
                scalars.append((slot - 1, _FLAGS["B"], kind.tables.index(type(value)) + 1))
                children.append((slot, write_table(builder, value)))
            else:
                children.append((slot, kind.write(builder, value)))
    except ModelError:
        raise
    except (TypeError, ValueError, OverflowError, AttributeError, struct.error) as error:
        raise ModelError(f"{type(table).__name__}.{name} cannot hold {value!r:.80}") from error
    builder.StartObject(slots)
    for slot, offset in children:
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    for slot, flags, value in scalars:
        builder.PrependSlot(flags, slot, value, None)
    return builder.EndObject()
