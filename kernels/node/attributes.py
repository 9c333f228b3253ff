"""The options of custom operators: a flexbuffer map."""

import struct
from collections.abc import Mapping
from typing import Any

from oneop.kernels.operand import KernelError, require
from oneop.schema.process.forks import delays_forks
from oneop.schema.process.subnormals import keeps_subnormals

_MAX_DEPTH = 16


@delays_forks
@keeps_subnormals
def write_attributes(attributes: Mapping[str, Any]) -> bytes:
    from flatbuffers import flexbuffers

    return bytes(flexbuffers.Dumps(dict(sorted(attributes.items()))))


@delays_forks
def read_attributes(data: bytes) -> dict[str, Any]:
    if not data:
        return {}
    from flatbuffers import flexbuffers

    allowance = 4 * len(data)  # offsets may share a value, so a few bytes could expand without end

    def read(item: Any, depth: int) -> Any:
        nonlocal allowance
        allowance -= 1
        if allowance < 0 or depth > _MAX_DEPTH:
            raise ValueError("it nests or repeats without end")
        if item.IsMap:
            entries = item.AsMap
            keys, values = entries.Keys, entries.Values
            return {read(keys[i], depth + 1): read(values[i], depth + 1) for i in range(len(entries))}
        if item.IsVector or item.IsTypedVector or item.IsFixedTypedVector:
            items = item.AsVector if item.IsVector else item.AsTypedVector if item.IsTypedVector else None
            items = item.AsFixedTypedVector if items is None else items
            return [read(items[i], depth + 1) for i in range(len(items))]
        value = item.Value
        allowance -= len(value) // 16 if isinstance(value, str | bytes | bytearray) else 0
        return value

    try:
        attributes = read(flexbuffers.GetRoot(data), 0)
    except (ValueError, TypeError, LookupError, OverflowError, AssertionError, struct.error) as error:
        raise KernelError(f"its {len(data)} bytes of custom options are not a flexbuffer: {error}") from error
    if not isinstance(attributes, dict):
        raise KernelError(f"its custom options must be a flexbuffer map; got {attributes!r:.40}")
    return attributes


def integer_attribute(
    attributes: Mapping[str, Any],
    name: str,
    least: int = 0,
    most: int = 2**31 - 1,
    default: int | None = None,
) -> int:
    """As the runtimes read one, with any fraction cut off. Without a `default`, it must be there."""
    value = attributes.get(name, default)
    require(value is not None, f"its custom options lack {name}")
    require(
        isinstance(value, int | float) and least <= value <= most,
        f"{name} is an integer in {least}..{most}; got {value!r:.40}",
    )
    return int(value)
