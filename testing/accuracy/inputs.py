"""The real values of each run, from what the user gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec, f32
from oneop.schema.values import Array
from oneop.testing.models.endpoints import is_stack

from .measures import scales_of, to_real


def real_runs(specs: Sequence[Spec], values: Sequence[Any]) -> Iterator[list[Array]]:
    """One run, or N if there are stacks. An input that is no stack is the same in each."""
    if isinstance(values, np.ndarray | dict) or len(values) != len(specs):
        raise UsageError(f"a run is a list with a value for each of {specs}; got {values!r:.80}")
    stacks = {k for k, x in enumerate(values) if isinstance(x, np.ndarray) and is_stack(x.shape, specs[k])}
    if len(counts := {len(values[k]) for k in stacks}) > 1:
        raise UsageError(f"the inputs are stacks of different numbers of runs: {sorted(counts)}")
    for run in range(max(counts, default=1)):
        yield [
            _real(spec, _batched(values[k][run], spec) if k in stacks else values[k], k)
            for k, spec in enumerate(specs)
        ]


def _batched(x: Array, spec: Spec) -> Array:
    return np.asarray(x[None] if np.ndim(x) == len(spec.signature or ()) - 1 else x)


def _real(spec: Spec, value: Any, position: int) -> Array:
    stored = spec.encode(value, f"input {position}")
    if scales_of(spec) and getattr(value, "dtype", None) != spec.dtype:
        return replace(f32, signature=spec.signature).encode(value)  # the reference gets them unrounded
    return to_real(stored, spec)
