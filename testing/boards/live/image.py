"""A case, laid out as it will lie in a live runner's memory."""

import struct
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from oneop.schema.values import ceil_div
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.boards.entries import GUARD_BYTES, Buffer, Entry, Tensor
from oneop.testing.boards.fields import as_array, c_names
from oneop.testing.cases.c_header import ALIGNMENT, c_values

ROOMY = 4 << 20  # bytes of memory, from which on it limits no case and guards are wide
_WIDE_GUARD_BYTES = 1024
_REGION = struct.Struct("<2I2HI")


@dataclass(frozen=True)
class Layout:
    """What a runner says of itself. So the host needs to know nothing about its compiler."""

    address: int
    memory_bytes: int
    pointer_bytes: int
    struct_bytes: int
    operators: list[str]
    fields: dict[str, tuple[int, str]]  # each one's offset, and its format for `struct` or "*" for a pointer

    @property
    def guard_bytes(self) -> int:
        return _WIDE_GUARD_BYTES if self.memory_bytes >= ROOMY else GUARD_BYTES


class Call(NamedTuple):
    entry: Entry
    states: dict[str, bytes]  # as the kernel left them in the run before
    overread_bytes: int = 0  # that it may read past the end of an input
    overwritten: str = ""  # the input whose buffer is also the first output's


class Region(NamedTuple):
    name: str
    offset: int
    data: bytes
    is_input: bool


class Image:
    """Each array lies between guards, so a stray access has an operand's name."""

    def __init__(self, call: Call, layout: Layout) -> None:
        entry, self._call = call.entry, call
        self._shared_name = entry.outputs[0].name if call.overwritten else None
        self.regions: list[Region] = []
        self._layout, self._struct = layout, bytearray(layout.struct_bytes)
        texts = {value: None for value in entry.fields.values() if isinstance(value, str)}
        arrays = sum(
            self._is_pointer(entry.op, key) for key, x in entry.fields.items() if not isinstance(x, str)
        )
        self.size = (2 + arrays) * _REGION.size  # so far
        self._add("the case's fields", bytes(layout.struct_bytes))
        encoded = [text.encode(errors="surrogateescape") + b"\0" for text in texts]
        address = self._add("the case's strings", b"".join(encoded))
        addresses = {}
        for text, data in zip(texts, encoded, strict=True):
            addresses[text], address = address, address + len(data)
        for key, value in entry.fields.items():
            if (name := self._name(entry.op, key)) is None:
                # The kernel cannot read such a field, which matters only if it is an operand.
                if isinstance(value, Buffer) or (isinstance(value, Tensor) and entry.op in layout.operators):
                    raise DeclinedError(f"the kernel's oneop_case has no field for {key}")
            elif isinstance(value, str):
                self._set(name, addresses[value], is_pointer=True)
            elif self._is_pointer(entry.op, key):
                self._add_array(key, name, value)
            else:
                self._set(name, value, is_pointer=False)
        self.regions[0] = self.regions[0]._replace(data=bytes(self._struct))

    def packed(self) -> bytes:
        """As it goes over the line."""
        slack = min(self._call.overread_bytes, self._layout.guard_bytes)
        table = (
            _REGION.pack(
                x.offset,
                len(x.data),
                x.is_input,
                slack * (x.is_input or x.name == self._shared_name),
                zlib.crc32(x.data),
            )
            for x in self.regions
        )
        return b"".join([*table, *(region.data for region in self.regions)])

    def nearest(self, offset: int) -> Region | None:
        """The region whose guards hold this offset."""
        reach = self._layout.guard_bytes + ALIGNMENT
        near = [x for x in self.regions if -reach < offset - x.offset < len(x.data) + reach]
        return min(near, key=lambda x: max(x.offset - offset, offset - x.offset - len(x.data)), default=None)

    def _name(self, op: str, key: str) -> str | None:
        return next((name for name in c_names(op, key) if name in self._layout.fields), None)

    def _is_pointer(self, op: str, key: str) -> bool:
        return (name := self._name(op, key)) is not None and self._layout.fields[name][1] == "*"

    def _add_array(self, key: str, name: str, value: Any) -> None:
        if not isinstance(value, Buffer):
            flat = c_values(as_array(value))
            data, count = flat.tobytes(), flat.size
        elif value.golden is not None:  # an output starts with every bit wrong, so none can stay unwritten
            data, count = (~value.golden.view("u1")).tobytes(), value.count
        else:
            data, count = (
                self._call.states[key] if value.initial is None else value.initial.tobytes(),
                value.count,
            )
        if key == self._call.overwritten:
            self._shared = address = self._add(self._shared_name or key, data, is_input=False)
        elif key == self._shared_name:
            address = self._shared
        else:
            address = self._add(key, data, is_input=not isinstance(value, Buffer))
        self._set(name, address, is_pointer=True)
        if self._layout.fields.get(f"{name}_size", (0, "*"))[1] == "i":
            self._set(f"{name}_size", count, is_pointer=False)

    def _add(self, name: str, data: bytes, is_input: bool = True) -> int:
        offset = ceil_div(self.size, ALIGNMENT) * ALIGNMENT + self._layout.guard_bytes
        self.regions.append(Region(name, offset, data, is_input))
        self.size = offset + len(data) + self._layout.guard_bytes
        if self.size > self._layout.memory_bytes:
            raise DeclinedError(f"it does not fit in the runner's {self._layout.memory_bytes:,} bytes of RAM")
        return self._layout.address + offset

    def _set(self, name: str, value: Any, is_pointer: bool) -> None:
        offset, code = self._layout.fields[name]
        try:
            if (code == "*") != is_pointer:
                raise TypeError
            if is_pointer:
                size = self._layout.pointer_bytes
                self._struct[offset : offset + size] = value.to_bytes(size, "little")
            else:
                struct.pack_into(
                    f"<{code}", self._struct, offset, value.item() if hasattr(value, "item") else value
                )
        except (struct.error, TypeError, ValueError, OverflowError):
            raise DeclinedError(f"the field {name} of the kernel's oneop_case has another type") from None
