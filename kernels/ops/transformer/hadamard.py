"""ai-edge-quantizer's Hadamard rotation, which spreads outliers over a block before it is quantized."""

import math

import numpy as np

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.node import Node
from oneop.kernels.node.attributes import integer_attribute
from oneop.kernels.operand import require
from oneop.kernels.types import FLOAT32
from oneop.schema.records import dataclass
from oneop.schema.values import Array

HADAMARD = "aeq.hadamard_rotation"


@dataclass(frozen=True)
class Rotation:
    size: int


@prepare(HADAMARD, inputs=("input",), attributes={"hadamard_size": int}, example="f32[2, 8], hadamard_size=4")
def hadamard_rotation(node: Node) -> Rotation:
    """As in LiteRT, the signs in the option `random_binary_vector` are not read."""
    (x,), size = node.inputs, integer_attribute(node.attributes, "hadamard_size", least=1)
    x.require_least_rank(1)
    require(size.bit_count() == 1, f"hadamard_size must be a power of two; got {size}")
    require(x.shape[-1] % size == 0, f"{x} must end in a multiple of hadamard_size, which is {size}")
    node.output(x.shape, x)
    return Rotation(size)


@formula(HADAMARD, FLOAT32, plan=Rotation, in_place=(0,))
def rotated(plan: Rotation, x: Array) -> Array:
    """The fast Walsh-Hadamard transform, from the nearest pairs to the farthest."""
    for level in range(plan.size.bit_length() - 1):
        first, second = x.reshape(-1, 2, 1 << level).swapaxes(0, 1)
        x = np.stack([first + second, first - second], axis=1)
    return x * np.float32(1 / math.sqrt(plan.size))
