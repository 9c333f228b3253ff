"""Operators that only move values: the copies that their reference kernels plan, compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.expressions.pointwise import compute, copy
from oneop.kernels.jit.fusion.roles import TakesPrologue
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.node import Node
from oneop.kernels.ops.movement.joining import Join
from oneop.kernels.registry import Kernel, for_reference_kernels
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import ANY, COMPLEX, STRING
from oneop.schema.enums import Op
from oneop.schema.values import Array

_JOINS = (Op.CONCATENATION, Op.PACK)


def native_copy(step: Copy) -> Native:
    """The two sides have one type. They may overlap only as two runs, of which the source starts later."""
    assert step.source.dtype == step.out.dtype
    return copy(np.broadcast_to(step.source, step.out.shape), step.out)


def _keeps_codes(plan: Join, node: Node) -> bool:
    return all(table is None for table in plan.tables)


@kernel(_JOINS, ANY - STRING - COMPLEX, target="jit", when=_keeps_codes)
@partial(TakesPrologue, all_inputs=True)
def join(plan: Join, *operands: Any) -> Steps:
    """Each input is computed straight into its part of the output."""
    *inputs, out = operands
    parts = zip(inputs, plan.of(out), strict=True)
    return [step for x, part in parts if part.size for step in compute(x.expression, part)]


def _compiled(bind: Callable[..., Steps]) -> Callable[..., Steps]:
    def bind_natively(plan: Any, *arrays: Array, **context: Any) -> Steps:
        steps = bind(plan, *arrays, **context)
        return [native_copy(step) if isinstance(step, Copy) and step.out.size else step for step in steps]

    return bind_natively


def _only_copies(plain: Kernel, plan: Any, node: Node) -> bool:
    return plain.serves(plan, node) and (not callable(plain.copies) or bool(plain.copies(plan)))


@for_reference_kernels
def _compile_copies(plain: Kernel) -> None:
    if plain.copies and plain.op not in _JOINS:
        types, when = plain.types - STRING - COMPLEX, partial(_only_copies, plain)
        register = kernel(
            plain.op, types, target="jit", view=plain.view, when=when, takes_context=plain.takes_context
        )
        register(_compiled(plain.bind))
