"""One flatbuffer codec for every table, driven by the annotations of a dataclass.

Fields are declared in slot order. `int` is 32 bits wide, `float` is single precision and an enum is
one byte, unless `Annotated` gives a `struct` code. `Annotated[X | None, OneOf(...)]` is a union,
which takes two slots: its tag, then its table.
"""

import dataclasses
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

from .errors import ModelError
from .flatbuffer import CHILD, Entry, Reader

if TYPE_CHECKING:  # reading needs no `flatbuffers`
    from .packer import Packer

T = TypeVar("T")
Bytes = bytes | memoryview
Int64 = Annotated[int, "q"]
UInt8 = Annotated[int, "B"]
UInt16 = Annotated[int, "H"]
UInt32 = Annotated[int, "I"]
UInt64 = Annotated[int, "Q"]

BUFFER_ALIGNMENT = 16
NOT_A_SLOT = {"slot": False}


class Table:
    """What every table is. It has only its fields, as anything else would not reach the file."""

    if not TYPE_CHECKING:  # so that a misspelt field is a type error too

        def __setattr__(self, name, value):
            if name not in self.__dataclass_fields__:
                known = ", ".join(self.__dataclass_fields__) or "none"
                raise AttributeError(
                    f"{type(self).__name__} has no field {name!r}; it has {known}. "
                    "oneop.ModelEditor takes the builder's names"
                )
            self.__dict__[name] = value

    def __getstate__(self) -> dict[str, Any]:
        """Lets a table be copied and pickled, though a view of a file's bytes cannot be."""
        return {name: bytes(x) if isinstance(x, memoryview) else x for name, x in vars(self).items()}


class _Absent(list[Any]):
    """A vector that the file leaves out. It stays out for as long as it stays empty."""


def vector(omit_empty: bool = False) -> Any:
    """The default of a vector field. With `omit_empty`, no empty list is written, wherever it came from."""
    return dataclasses.field(default_factory=_Absent, metadata={"omit_empty": omit_empty})


class OneOf:
    """The tables of a union, in the order of their tags."""

    def __init__(self, *tables: type) -> None:
        self.tables = tables


class _Scalar:
    def __init__(self, code: str, convert: Callable[[Any], Any]) -> None:
        self.code, self.convert, self.format = code, convert, struct.Struct(f"<{code}")


class _Scalars:
    def __init__(self, item: _Scalar) -> None:
        self.item = item

    def read(self, reader: Reader, at: int) -> list[Any]:
        start, count = reader.vector(at, self.item.format.size)
        reader.charge(count)
        values = struct.unpack_from(f"<{count}{self.item.code}", reader.data, start)
        return list(values if self.item.convert in (int, float, bool) else map(self.item.convert, values))

    def write(self, packer: "Packer", values: Sequence[Any]) -> int:
        count = len(values)
        return packer.vector(struct.pack(f"<{count}{self.item.code}", *values), count, self.item.format.size)


class _Blob:
    def read(self, reader: Reader, at: int) -> memoryview:
        start, count = reader.vector(at, 1)
        reader.charge(count // 4)  # nothing is copied now, but writing would copy it
        return reader.data[start : start + count]

    def write(self, packer: "Packer", value: Bytes) -> int:
        data = flat_bytes(value)
        return packer.vector(data, len(data), BUFFER_ALIGNMENT)


class _Text:
    def read(self, reader: Reader, at: int) -> str:
        start, count = reader.vector(at, 1)
        reader.charge(count // 4)
        return str(reader.span(start, count + 1)[:-1], "utf-8", "surrogateescape")  # and its terminator

    def write(self, packer: "Packer", value: str) -> int:
        data = value.encode("utf-8", "surrogateescape")
        return packer.vector(data + b"\0", len(data))


class _Table:
    def __init__(self, cls: type) -> None:
        self.cls = cls

    def read(self, reader: Reader, at: int) -> Any:
        return read_table(reader, self.cls, at)

    def write(self, packer: "Packer", value: Any) -> int:
        if not isinstance(value, self.cls):
            raise TypeError(f"not a {self.cls.__name__}")
        return write_table(packer, value)


class _Tables:
    def __init__(self, item: _Table) -> None:
        self.item = item

    def read(self, reader: Reader, at: int) -> list[Any]:
        start, count = reader.vector(at, 4)
        return [read_table(reader, self.item.cls, start + 4 * k) for k in range(count)]

    def write(self, packer: "Packer", values: Sequence[Any]) -> int:
        return packer.children([self.item.write(packer, table) for table in values])


class Field(NamedTuple):
    name: str
    slot: int
    kind: _Scalar | _Scalars | _Blob | _Text | _Table | _Tables | OneOf
    default: Any  # which is not written; an empty list for a vector that is never written empty


def _kind(annotation: Any) -> Any:
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return args[1] if isinstance(args[1], OneOf) else _Scalar(args[1], args[0])
    if origin in (UnionType, Union):
        return _kind(next(arg for arg in args if arg is not NoneType))
    if origin is list:
        item = _kind(args[0])
        return _Scalars(item) if isinstance(item, _Scalar) else _Tables(item)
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
            fields.append(
                Field(field.name, slots - 1, kind, [] if field.metadata.get("omit_empty") else field.default)
            )
    return tuple(fields), slots


def read_table(reader: Reader, cls: type[T], at: int) -> T:
    """The table whose offset is at `at`."""
    start, offsets = reader.table(at)
    slots = layout(cls)[1]  # type: ignore[arg-type]
    size, scalars, children, unions = _stored_fields(cls, offsets[:slots])  # type: ignore[arg-type]
    reader.reach(start, start + size)
    values: dict[str, Any] = {}
    for name, offset, unpack, convert in scalars:
        values[name] = convert(unpack(reader.data, start + offset)[0])
    for name, offset, read in children:
        values[name] = read(reader, start + offset)
    for name, offset, tag_offset, tables in unions:
        tag = reader.span(start + tag_offset, 1)[0]
        if tag > len(tables):
            reader.unknown.add(f"{cls.__name__}.{name} of type {tag}")
        elif tag:
            values[name] = read_table(reader, tables[tag - 1], start + offset)
    if len(offsets) > slots:
        reader.unknown.update(f"{cls.__name__} field {k}" for k in range(slots, len(offsets)) if offsets[k])
    return cls(**values)


@lru_cache(maxsize=1024)
def _stored_fields(cls: Any, offsets: tuple[int, ...]) -> tuple[int, list[Any], list[Any], list[Any]]:
    """How far a table's scalars reach, and how to read them, its children and its unions.

    A file's thousands of tables share a few lists of offsets.
    """
    size, scalars, children, unions = 0, [], [], []
    for name, slot, kind, _ in layout(cls)[0]:
        if slot >= len(offsets) or not (offset := offsets[slot]):
            continue
        if isinstance(kind, _Scalar):
            scalars.append((name, offset, kind.format.unpack_from, kind.convert))
            size = max(size, offset + kind.format.size)
        elif not isinstance(kind, OneOf):
            children.append((name, offset, kind.read))
        elif offsets[slot - 1]:
            unions.append((name, offset, offsets[slot - 1], kind.tables))
    return size, scalars, children, unions


def write_table(packer: "Packer", table: Any) -> int:
    values: dict[Entry, Any] = {}
    stored = vars(table)
    for name, slot, kind, default in layout(table.__class__)[0]:
        value = stored[name]
        is_omissible = type(value) is _Absent or (type(default) is list and type(value) is list)
        if value is default or value is None or (is_omissible and not value):
            continue
        try:
            if isinstance(kind, _Scalar):
                if kind.format.pack(value) != kind.format.pack(default):  # as bits, for the sake of -0.0
                    values[slot, kind.code] = value
            elif isinstance(kind, OneOf):
                values[slot - 1, "B"] = kind.tables.index(type(value)) + 1
                values[slot, CHILD] = write_table(packer, value)
            else:
                values[slot, CHILD] = kind.write(packer, value)
        except ModelError:
            raise
        except (TypeError, ValueError, OverflowError, AttributeError, struct.error) as error:
            raise ModelError(f"{type(table).__name__}.{name} cannot hold {value!r:.80}") from error
    return packer.table(values)


def flat_bytes(data: Any) -> Bytes:
    """Bytes, a view or an array, as a sequence of bytes."""
    try:
        view = memoryview(data)
    except (TypeError, ValueError):
        raise ModelError(f"a buffer holds bytes, not {data!r:.80}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
