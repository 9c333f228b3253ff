"""What the generators of operators that only move values have in common."""

from typing import Any

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i8, i16, i32, i64, u8
from oneop.schema.values import Array
from oneop.testing.generate.search.draw import Draw, Recipe

COMMON_TYPES = (f32, i8, u8, i16, i32, i64)


def integers(values: Any, type: Spec = i32) -> Array:
    return np.asarray(values, type.dtype)


def indices(d: Draw, values: Any, name: str) -> Array:
    """Integers of either width, for the operand with this name."""
    return integers(values, d.pick(name, i32, i64))


def either_end(d: Draw, axis: int, rank: int) -> int:
    """An axis, counted from the front or from the back."""
    return axis - d.choice(0, rank)


def mixed(d: Draw, op: Op, *operands: Spec | Array, wide: bool = True, **options: Any) -> Recipe:
    """A recipe in which each array is either a constant or an input, so that some operators are deferred.

    Integers are `wide` unless the operator adds them up.
    """
    given: list[Spec | Array] = []
    inputs = []
    for operand in operands:
        if isinstance(operand, Spec):
            given.append(operand)
            inputs += (
                [d.wide_values(operand) if wide else d.values(operand)] if operand.values is None else []
            )
        elif operand.size and d.flag("fed_indices", one_in=3) and d.integer(0, 3):
            given.append(Spec(Spec.of(operand).type, operand.shape))
            inputs.append(operand)
        else:
            given.append(operand)
    return d.recipe(op, *given, inputs=inputs, tolerance=0, **options)


def constant_or_input(d: Draw, spec: Spec) -> Spec:
    return spec if d.boolean() else d.constant(spec)
