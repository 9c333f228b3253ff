"""Tensors as bare bytes, in the layout that they have in a model file and on a device."""

import math

from ..schema.enums import TensorType
from ..schema.errors import ModelError
from ..schema.values import DTYPES, Array, Shape, decode, stored_size


def from_raw(data: bytes, type: TensorType, shape: Shape, what: str) -> Array:
    size = stored_size(type, math.prod(shape))
    if not DTYPES[type].hasobject and len(data) != size:
        raise ModelError(f"{what} has {len(data):,} bytes; {type}{list(shape)} takes {size:,}")
    try:
        return decode(data, type, shape)
    except (ModelError, ValueError) as error:
        raise ModelError(f"{what}: {error}") from None
