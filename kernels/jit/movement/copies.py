"""Operators that only move values: the copies that their reference kernels plan, compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.expressions.pointwise import copy
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.node import Node
from oneop.kernels.registry import Kernel, for_reference_kernels
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import COMPLEX, STRING
from oneop.schema.values import Array


def native_copy(step: Copy) -> Native:
    """The two sides have one type. They may overlap only as two runs, of which the source starts later."""
    assert step.source.dtype == step.out.dtype
    return copy(np.broadcast_to(step.source, step.out.shape), step.out)


def _compiled(bind: Callable[..., Steps]) -> Callable[..., Steps]:
    def bind_natively(plan: Any, *arrays: Array, **context: Any) -> Steps:
        steps = bind(plan, *arrays, **context)
        return [native_copy(step) if isinstance(step, Copy) and step.out.size else step for step in steps]

    return bind_natively


def _only_copies(plain: Kernel, plan: Any, node: Node) -> bool:
    return plain.serves(plan, node) and (not callable(plain.copies) or bool(plain.copies(plan)))


@for_reference_kernels
def _compile_copies(plain: Kernel) -> None:
    if plain.copies:
        types, when = plain.types - STRING - COMPLEX, partial(_only_copies, plain)
        register = kernel(
            plain.op, types, target="jit", view=plain.view, when=when, takes_context=plain.takes_context
        )
        register(_compiled(plain.bind))
