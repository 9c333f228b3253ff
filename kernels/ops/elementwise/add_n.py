"""ADD_N, which adds tensors of one shape in the order of its inputs."""

import numpy as np

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.node import Node
from oneop.kernels.node.signature import Many
from oneop.kernels.numerics.activation import Bounds, activation_bounds, clamped
from oneop.kernels.operand import same_type
from oneop.kernels.types import FLOATS, NUMBERS
from oneop.schema.enums import Activation, Op
from oneop.schema.values import Array


@prepare(Op.ADD_N, inputs=(Many("input"),), is_sum=True, example="f32[1, 4], f32[1, 4], f32[1, 4]")
def add_n(node: Node) -> Bounds | None:
    """As with a chain of ADDs, each partial sum of floats is clamped to the finite range. Integers wrap."""
    first = same_type(*node.inputs)
    for x in node.inputs:
        x.require_shape(*first.shape)
        x.require_unquantized()
    out = node.output(first.shape, first)
    return activation_bounds(Activation.NONE, out) if out.type in FLOATS else None


@formula(Op.ADD_N, NUMBERS, in_place=(0,))
def add_all(bounds: Bounds | None, total: Array, *terms: Array) -> Array:
    for term in terms:
        total = np.add(total, term)
        if bounds:
            total = clamped(total, bounds)
    return total
