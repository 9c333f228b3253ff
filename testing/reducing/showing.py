"""Operands and options as text for a report, which is the same in every run."""

from typing import Any

import numpy as np

from oneop.schema.builder import Assembler
from oneop.schema.spec import Spec
from oneop.schema.values import Array
from oneop.schema.wording import listed
from oneop.testing.building.graph_builder import Built
from oneop.testing.models.sources import model_of

_MOST_LISTED = 64  # values
_LEAST_SPARSE = 12  # values, below which an array is always listed whole


def shown(value: Any) -> str:
    if isinstance(value, Spec):
        return repr(value) if value.values is None else f"{value!r} = {shown(value.encode(value.values))}"
    if isinstance(value, np.ndarray):
        return _values(value)
    if isinstance(value, Assembler | Built):
        model = model_of(value)
        return f"graph({', '.join(str(model.op(x)) for x in model.subgraphs[0].operators)})"
    if isinstance(value, list) and any(isinstance(x, Assembler | Built) for x in value):
        return f"[{', '.join(map(shown, value))}]"
    return f"{value!r:.300}"


def _values(array: Array) -> str:
    """Shrinking leaves the values that matter among many that are alike, so those are shown by place."""
    flat = array.ravel()
    if flat.size >= _LEAST_SPARSE and not array.dtype.hasobject:
        stored = np.ascontiguousarray(flat).view(f"V{flat.itemsize}")  # so that NaN equals itself
        _, firsts, counts = np.unique(stored, return_index=True, return_counts=True)
        usual = firsts[counts.argmax()]
        others = np.flatnonzero(stored != stored[usual])
        if len(others) <= flat.size // 4:
            places = np.transpose(np.unravel_index(others[:_MOST_LISTED], array.shape)).tolist()
            entries = [f"{_number(array[tuple(at)])} at {at}" for at in places]
            return f"all {_number(flat[usual])}" + f", but {listed(entries, len(others))}" * bool(entries)
    return f"[{listed(list(map(_number, flat[:_MOST_LISTED])), flat.size)}]"


def _number(value: Any) -> str:
    """With the fewest digits that give the stored value."""
    return f"{value!r:.80}" if isinstance(value, bytes) else str(value)
