"""What the binary operators share: their operands, and the plan and kernel of their quantized forms."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.machine.scratch import private, scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rescale, round_saturating
from oneop.kernels.numerics.lut import all_codes, unsigned
from oneop.kernels.operand import KernelError, Operand
from oneop.kernels.ops.versions import shape_of
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Steps
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

OPERANDS = ("input0", "input1")
EXAMPLE = "f32[2, 3], input1=f32[3]"
_MIN_OUTPUTS_FOR_LUT = 2048  # filling a LUT costs as much as 65,536 outputs, but only once


@dataclass(frozen=True, eq=False)
class QuantizedBinary(Plan, ABC):
    """`clamp(combine(a - a_zero_point, b - b_zero_point) + out_zero_point)`."""

    a_zero_point: int
    b_zero_point: int
    out_zero_point: int
    bounds: Bounds

    @abstractmethod
    def combine(self, a: Array, b: Array) -> Array:
        """The result in the output's steps, from int64 codes less their zero points."""

    def __call__(self, a: Array, b: Array) -> Array:
        steps = self.combine(a.astype(np.int64) - self.a_zero_point, b.astype(np.int64) - self.b_zero_point)
        return np.asarray(
            np.minimum(np.maximum(steps + self.out_zero_point, self.bounds.low), self.bounds.high)
        )

    def parameters(self) -> Parameters:
        return {
            "input0_offset": -self.a_zero_point,
            "input1_offset": -self.b_zero_point,
            "output_offset": self.out_zero_point,
            **self.bounds.parameters(),
        }


@dataclass(frozen=True, eq=False)
class CommonScaleBinary(QuantizedBinary):
    """Both inputs are shifted left and brought to one scale. What they combine to is requantized."""

    left_shift: int
    a_rescale: Rescale
    b_rescale: Rescale
    rescale: Rescale

    def terms(self, a: Array, b: Array) -> tuple[Array, Array]:
        return self.a_rescale(a << self.left_shift), self.b_rescale(b << self.left_shift)

    def parameters(self) -> Parameters:
        return {
            **super().parameters(),
            "left_shift": self.left_shift,
            **self.a_rescale.parameters("input0_"),
            **self.b_rescale.parameters("input1_"),
            **self.rescale.parameters(),
        }


@dataclass(frozen=True, eq=False)
class Float64Add(QuantizedBinary):
    """A sum, or its square, in float64. It serves output scales that are too fine for fixed point."""

    a_scale: float
    b_scale: float  # negative for a difference
    out_scale: float
    squares: bool = False

    def combine(self, a: Array, b: Array) -> Array:
        total = a * self.a_scale + b * self.b_scale
        return round_saturating((total * total if self.squares else total) / self.out_scale)


def require_small_products(*operands: Operand) -> None:
    """With a zero point, products of 16-bit codes could outgrow 32 bits."""
    for x in operands:
        if x.type == Type.INT16:
            x.require_symmetric()


def broadcasts_above_rank_4(node: Node) -> bool:
    """A test for `versions=`."""
    a, b = (shape_of(node, name) for name in OPERANDS)
    return a != b and max(len(a), len(b)) > 4


def bind_quantized(plan: QuantizedBinary, a: Array, b: Array, out: Array) -> Steps:
    """Large 8-bit operands look their results up in a LUT of all pairs of codes."""
    if a.itemsize > 1 or b.itemsize > 1 or out.size < _MIN_OUTPUTS_FOR_LUT:
        return [partial(_compute, plan, a, b, out)]
    table = private((256, 256), out.dtype, plan(all_codes(a.dtype)[:, None], all_codes(b.dtype)))
    rows, index = scratch(a.shape, np.uint16), scratch(out.shape, np.uint16)
    return [
        partial(np.multiply, unsigned(a), np.uint16(256), rows),
        partial(np.add, rows, unsigned(b), index),
        partial(table.reshape(-1).take, index, None, out, "wrap"),
    ]


def _compute(plan: QuantizedBinary, a: Array, b: Array, out: Array) -> None:
    """Works in pieces, so that the int64 temporaries stay small."""
    access: Any = [["readonly"], ["readonly"], ["writeonly"]]
    with np.nditer([a, b, out], ["external_loop", "buffered"], access) as pieces:
        for a_piece, b_piece, out_piece in pieces:
            out_piece[...] = plan(a_piece, b_piece)


def refuse_zero(divisor: Array, zero_point: int = 0) -> None:
    zeros = divisor == zero_point
    if zeros.any():
        first = int(zeros.argmax())  # listing every zero would take gigabytes at a high rank
        index = [first // math.prod(zeros.shape[k + 1 :]) % size for k, size in enumerate(zeros.shape)]
        code = f" (its zero point, {zero_point})" if zero_point else ""
        raise KernelError(f"division by zero: the divisor, input1, is zero{code} at index {index}")
