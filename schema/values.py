"""Tensor types as NumPy types, and constants as arrays."""

import math
import mmap
import sys
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .codec import Bytes
from .enums import TensorType as Type
from .errors import ModelError, UsageError
from .process.forks import delays_forks

Array = NDArray[Any]
Shape = tuple[int, ...]

# A name is that of a type in ml_dtypes, which takes longer to import than all the rest.
_SCALAR_TYPES: dict[Type, Any] = {
    Type.FLOAT64: np.float64,
    Type.FLOAT32: np.float32,
    Type.FLOAT16: np.float16,
    Type.BFLOAT16: "bfloat16",
    Type.FLOAT8_E4M3FN: "float8_e4m3fn",
    Type.FLOAT8_E5M2: "float8_e5m2",
    Type.COMPLEX64: np.complex64,
    Type.COMPLEX128: np.complex128,
    Type.INT64: np.int64,
    Type.INT32: np.int32,
    Type.INT16: np.int16,
    Type.INT8: np.int8,
    Type.UINT64: np.uint64,
    Type.UINT32: np.uint32,
    Type.UINT16: np.uint16,
    Type.UINT8: np.uint8,
    Type.BOOL: np.bool_,
    Type.STRING: object,
    Type.INT4: np.int8,
    Type.INT2: np.int8,
    Type.UINT4: np.uint8,
    Type.RESOURCE: np.int32,  # a handle
    Type.VARIANT: object,
}
_EXTENDED = {name: type for type, name in _SCALAR_TYPES.items() if isinstance(name, str)}
TYPES = tuple(_SCALAR_TYPES)  # all that oneop knows
PACKED_BITS = {Type.INT4: 4, Type.UINT4: 4, Type.INT2: 2}


class _DTypes(dict[Type, np.dtype[Any]]):
    """For looking a type up. Those of ml_dtypes join when they are first asked for."""

    @delays_forks
    def __missing__(self, type: Type) -> np.dtype[Any]:
        name = _SCALAR_TYPES[type]
        try:
            import ml_dtypes
        except ImportError:
            raise UsageError(f"{type} values need ml_dtypes: pip install ml_dtypes") from None
        return self.setdefault(type, np.dtype(getattr(ml_dtypes, name)))


DTYPES = _DTypes({type: np.dtype(x) for type, x in _SCALAR_TYPES.items() if not isinstance(x, str)})
# The first type listed for a dtype wins, so int8 is INT8 rather than INT4.
_TYPES = {dtype: type for type, dtype in reversed(DTYPES.items())}


def type_of(dtype: np.dtype[Any]) -> Type | None:
    if dtype.kind in "SUT":
        return Type.STRING
    if dtype.type.__module__ == "ml_dtypes":
        return _EXTENDED.get(dtype.name)
    return _TYPES.get(dtype if dtype.isnative else dtype.newbyteorder("="))


def largest_float(dtype: np.dtype[Any]) -> Any:
    """The largest finite value, as a scalar of that type."""
    home = sys.modules["ml_dtypes"] if dtype.name in _EXTENDED else np
    return home.finfo(dtype).max


@overload
def ceil_div(a: int, b: int) -> int: ...
@overload
def ceil_div(a: Any, b: Any) -> Any: ...
def ceil_div(a: Any, b: Any) -> Any:
    """For a positive `b`. Nothing is negated, so it also serves the vector language's indices."""
    return (a + (b - 1)) // b


def has_dtype(array: Any, dtype: np.dtype[Any]) -> bool:
    """In either byte order."""
    return array.dtype == dtype or (not array.dtype.isnative and array.dtype.newbyteorder("=") == dtype)


@cache
def is_integer(type: Type) -> bool:
    return type not in _EXTENDED.values() and DTYPES[type].kind in "iu"


@cache
def integer_range(type: Type) -> tuple[int, int]:
    bits = PACKED_BITS.get(type, 8 * DTYPES[type].itemsize)
    return (0, (1 << bits) - 1) if DTYPES[type].kind == "u" else (-(1 << bits - 1), (1 << bits - 1) - 1)


def stored_size(type: Type, count: int) -> int:
    """The bytes that `count` elements take in a file."""
    return ceil_div(count * PACKED_BITS.get(type, 8 * DTYPES[type].itemsize), 8)


def as_strings(values: Any) -> Array:
    """Text or bytes, in any nesting, as an object array of bytes."""
    items = np.asarray(values, object)
    strings = [
        item.encode(errors="surrogateescape") if isinstance(item, str) else item for item in items.ravel()
    ]
    if not all(isinstance(item, bytes) for item in strings):
        raise TypeError("strings must be str or bytes")
    return np.array([bytes(item) for item in strings], object).reshape(items.shape)


def decode(data: Bytes, type: Type, shape: Shape) -> Array:
    """Stored bytes as a read-only array: a view of them, unless they need unpacking."""
    count = math.prod(shape)
    if DTYPES[type].hasobject:
        flat = _decode_strings(data, count)
    elif bits := PACKED_BITS.get(type):
        stored = np.frombuffer(data, np.uint8, stored_size(type, count))
        at_top = stored[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        flat = (at_top.view(DTYPES[type]) >> 8 - bits).ravel()[:count]
    else:
        flat = np.frombuffer(data, DTYPES[type], count)
    return frozen(flat.reshape(shape))


def encoded_size(array: Array, type: Type) -> int:
    """Strings may share their text in memory, but not in a file."""
    if type == Type.STRING:
        return 4 * (array.size + 2) + sum(map(len, array.ravel().tolist()))
    return stored_size(type, array.size)


def encode(array: Array, type: Type) -> bytes:
    if type == Type.STRING:
        if (size := encoded_size(array, type)) >= 2**31:
            raise ModelError(f"{array.size:,} strings take {size:,} bytes, too many for their 32-bit offsets")
        strings = array.ravel().tolist()
        offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        return np.array([len(strings), *offsets], "<i4").tobytes() + b"".join(strings)
    if bits := PACKED_BITS.get(type):
        lanes = np.zeros((stored_size(type, array.size), 8 // bits), np.uint8)
        lanes.reshape(-1)[: array.size] = array.ravel().view(np.uint8) & (1 << bits) - 1
        return bytes(np.bitwise_or.reduce(lanes << np.arange(0, 8, bits, dtype=np.uint8), axis=1))
    return (array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))).tobytes()


def blank(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Zeros, or empty strings."""
    return np.full(shape, b"", object) if dtype.hasobject else np.zeros(shape, dtype)


def frozen(array: Array) -> Array:
    """Marks an array as a constant."""
    array.flags.writeable = False
    return array


def release_pages(constant: Array) -> None:
    """Lets a mapped file's bytes leave this process's memory. Reading them again brings them back."""
    owner: Any = constant.base if isinstance(constant.base, np.ndarray) else constant
    mapping = getattr(owner.base, "obj", None)
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and memoryview(mapping).readonly:
        start = owner.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
        with suppress(OSError):  # locked pages stay
            mapping.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, owner.nbytes)


def _decode_strings(data: Bytes, count: int) -> Array:
    stored = int.from_bytes(data[:4], "little")
    if stored != count:
        raise ModelError(f"it stores {stored} strings, but its shape holds {count}")
    if count == 0:
        return np.empty(0, object)
    if len(data) < 4 * (count + 2):
        raise ModelError(f"{len(data)} bytes are too few for {count} strings")
    offsets = np.frombuffer(data, "<i4", count + 1, 4).astype(np.int64)
    if offsets[0] < 0 or offsets[-1] > len(data) or (np.diff(offsets) < 0).any():
        raise ModelError(f"its string offsets leave its {len(data)} bytes or go backwards")
    return np.array([bytes(data[start:stop]) for start, stop in pairwise(offsets.tolist())], object)
