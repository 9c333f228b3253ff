"""Gives a bare array or number the type that its operator asks for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from oneop.kernels.operand import OperandTypeError
from oneop.kernels.types import COMPLEX, FLOATS, INTEGERS, QUANTIZED
from oneop.schema.enums import TensorType
from oneop.schema.spec import Spec
from oneop.schema.values import DTYPES, integer_range

_KINDS = (INTEGERS, FLOATS, COMPLEX)  # a value may move to a later kind, as in NumPy
_PREFERRED = (TensorType.INT32, TensorType.INT64, TensorType.FLOAT32)


def conversions(
    refusal: OperandTypeError, roles: Sequence[str], specs: Sequence[Spec | None], bare: Collection[int]
) -> Iterator[tuple[int, Spec]]:
    """The ways to answer a refusal, best first: a position among the `bare` ones, and its new spec."""
    # Beside a quantized operand of the same type, numbers could be codes or real values.
    ambiguous = {x.type for x in specs if x and x.quantization} & QUANTIZED
    at = {roles[k]: (k, spec) for k in bare if (spec := specs[k])}
    wanted = refusal.wanted
    # A Python number has no type of its own, so it gives way before an array.
    for role in sorted((r for r in wanted if r in at), key=lambda r: hasattr(at[r][1].values, "dtype")):
        position, spec = at[role]
        for type in dict.fromkeys([*_PREFERRED, *sorted(wanted[role])]):
            if type in wanted[role] and type not in ambiguous and _fits(spec, type):
                yield position, replace(spec, type=type)


def with_advice(
    refusal: OperandTypeError, roles: Sequence[str], specs: Sequence[Spec | None], bare: Collection[int]
) -> OperandTypeError:
    """A refusal that no conversion answers, with the way to quantize a bare operand if that may be meant."""
    if any(x and x.quantization for x in specs) and any(roles[k] in refusal.wanted for k in bare):
        advice = (
            "Give real values with a spec, as in i8.symmetric(values), or i32.constant(values) for a bias"
        )
        return OperandTypeError(f"{refusal}. {advice}")
    return refusal


def _fits(spec: Spec, type: TensorType) -> bool:
    """Floats may round. Integers must stay exact."""
    values = np.asarray(spec.values)
    kinds = [k for each in (Spec.of(spec.values).type, type) for k, kind in enumerate(_KINDS) if each in kind]
    if len(kinds) < 2 or kinds[0] > kinds[1]:
        return False
    if type in INTEGERS:
        low, high = integer_range(type)
        return not values.size or (low <= int(values.min()) and int(values.max()) <= high)
    with np.errstate(all="ignore"):
        stored = values.astype(DTYPES[type])
        if values.dtype.kind in "iu":
            return bool(np.isfinite(stored).all() and (stored.real.astype(values.dtype) == values).all())
        return bool((np.isfinite(stored) == np.isfinite(values)).all())
