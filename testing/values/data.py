"""Test data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec, f32
from oneop.schema.values import Array, is_integer


def iota(shape: int | Sequence[int], type: Spec = f32, start: float = 0) -> Array:
    """An array of the type that counts up from `start`. A count that the type cannot hold is refused."""
    shaped = Spec(type.type)[shape]
    return shaped.encode(start + np.arange(math.prod(shaped.shape)), "the count")


@keeps_subnormals
def cast(values: Any, type: Spec) -> Array:
    """`values` as an array of the type. Fractions are cut towards zero, and what would wrap is refused."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise UsageError(f"{values!r:.80} is not a rectangular array") from None
    if type.dtype == bool:
        array = array != 0
    elif is_integer(type.type) and array.dtype.kind in "fV":
        array = np.trunc(array.astype(np.float64))
    return Spec(type.type, array.shape).encode(array, "the result")
