"""SQUARED_DIFFERENCE."""

from functools import partial
from types import NoneType

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.operand import broadcast, same_type
from oneop.kernels.ops import ranges
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, NUMBERS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range

from .quantized_binary import (
    EXAMPLE,
    OPERANDS,
    CommonScaleBinary,
    Float64Add,
    QuantizedBinary,
    bind_quantized,
    require_small_products,
)


@dataclass(frozen=True, eq=False)
class QuantizedSquaredDifference(CommonScaleBinary):
    def combine(self, a: Array, b: Array) -> Array:
        a, b = self.terms(a, b)
        return self.rescale((a - b) ** 2)


@prepare(
    Op.SQUARED_DIFFERENCE,
    inputs=OPERANDS,
    versions={2: Type.INT8},
    result_range=ranges.binary(lambda a, b: (a - b) ** 2),
    float_error="rounded once",
    example=EXAMPLE,
)
def squared_difference(node: Node) -> QuantizedBinary | None:
    a, b = node.inputs
    out = node.output(broadcast(a.shape, b.shape), same_type(a, b))
    if not any(x.is_quantized for x in (a, b, out)):
        return None
    left_shift = 7 if a.type in EIGHT_BIT else 0
    common_scale = 2 * max(a.scale, b.scale)
    codes = a.zero_point, b.zero_point, out.zero_point, Bounds(*integer_range(out.type))
    a_rescale, b_rescale = (node.rescale(x.scale, over=common_scale) for x in (a, b))
    rescale = node.rescale(common_scale, common_scale, over=out.scale * 4**left_shift)
    require_small_products(a, b)
    # LiteRT aborts at any shift to the left; tflite-micro's is defined within 32 bits.
    if rescale.exponent > (30 if node.profile.squared_difference_shifts_left else 0):
        return Float64Add(*codes, a.scale, -b.scale, out.scale, squares=True)
    return QuantizedSquaredDifference(
        *codes, left_shift=left_shift, a_rescale=a_rescale, b_rescale=b_rescale, rescale=rescale
    )


@kernel(Op.SQUARED_DIFFERENCE, NUMBERS, in_place=(0, 1), plan=NoneType)
def plain(plan: None, a: Array, b: Array, out: Array) -> Steps:
    return [partial(np.subtract, a, b, out), partial(np.square, out, out)]


kernel(Op.SQUARED_DIFFERENCE, QUANTIZED, in_place=(0, 1), plan=QuantizedBinary)(bind_quantized)
