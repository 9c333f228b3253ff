"""Tensors in files of their own: bare bytes, laid out as in a model and on a device, or NumPy's format."""

import math

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.errors import ModelError, UsageError
from oneop.schema.values import DTYPES, Array, Shape, decode, encode, stored_size


def from_raw(data: bytes, type: TensorType, shape: Shape, what: str) -> Array:
    size = stored_size(type, math.prod(shape))
    if not DTYPES[type].hasobject and len(data) != size:
        raise ModelError(f"{what} has {len(data):,} bytes; {type}{list(shape)} takes {size:,}")
    try:
        return decode(data, type, shape)
    except (ModelError, ValueError) as error:
        raise ModelError(f"{what}: {error}") from None


def packed(array: Array, type: TensorType) -> Array:
    """Sub-byte integers as a file stores them, the first in a byte's lowest bits. Signed types give int8."""
    return np.frombuffer(encode(array, type), DTYPES[type]).copy()


def for_npy(array: Array) -> Array:
    """Strings would be pickled, and the format has no names for bfloat16 and float8."""
    if array.dtype.hasobject:
        if cut := next((string for string in array.ravel() if string.endswith(b"\0")), None):
            raise UsageError(
                f"NumPy's format would drop the final NUL of {cut!r:.60}; save in another format"
            )
        return array.ravel().astype(bytes).reshape(array.shape)  # NumPy casts text in up to 32 dimensions
    return array.astype(np.float32) if array.dtype.isbuiltin == 2 else array
