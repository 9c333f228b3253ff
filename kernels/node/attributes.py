"""The options of custom operators: a flexbuffer map."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from oneop.kernels.operand import KernelError, require
from oneop.schema.errors import UsageError
from oneop.schema.process.forks import delays_forks
from oneop.schema.process.subnormals import keeps_subnormals

_MAX_DEPTH = 16


@delays_forks
@keeps_subnormals
def write_attributes(attributes: Mapping[str, Any]) -> bytes:
    from flatbuffers import flexbuffers

    plain = {name: _plain(value, name) for name, value in sorted(attributes.items())}
    return bytes(flexbuffers.Dumps(plain))


def _plain(value: Any, name: str) -> Any:
    """An option's value in the types of Python's that a flexbuffer holds."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(item, name) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item, name) for item in value]
    if value is None or isinstance(value, float | str | bytes | bytearray):
        return value
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return value
    raise UsageError(
        f"the option {name!r} holds floats, 64-bit integers, strings or bytes, alone or in lists and in "
        f"dicts with string keys; got {value!r:.80}"
    )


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
