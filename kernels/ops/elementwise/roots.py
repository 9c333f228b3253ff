"""SQRT and RSQRT."""

from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_math import inverse_sqrt
from oneop.kernels.numerics.fixed_point import multiply, split_multiplier
from oneop.kernels.numerics.lut import Lookup, centred_codes, real_value, tabulate
from oneop.kernels.operand import KernelError
from oneop.kernels.ops import ranges
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOATS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range

from .lookup import look_up

_ROOT_BITS = 20  # fractional bits of an inverse square root, between its two roundings


@dataclass(frozen=True)
class QuantizedRoot(Plan):
    """A LUT whose kernel refuses the codes of negative values."""

    lookup: Lookup
    zero_point: int

    def parameters(self) -> Parameters:
        return self.lookup.parameters()

    def refuse_negatives(self, x: Array) -> None:
        if x.min() < self.zero_point:
            raise KernelError(
                f"a negative value has no root: the input has the code {x.min()}, "
                f"below its zero point of {self.zero_point}"
            )


@prepare(
    Op.SQRT,
    inputs=("input",),
    versions={2: (Type.INT8, Type.INT16)},
    result_range=ranges.unary(np.sqrt),
    example="f32[1, 4]",
)
def sqrt(node: Node) -> QuantizedRoot | None:
    (x,) = node.inputs
    out = node.output(x.shape, x)
    if x.type in FLOATS:
        return None
    codes = np.maximum(centred_codes(x), 0)
    steps = np.trunc(np.sqrt(x.scale * codes.astype(np.float32)) / out.scale)
    in_float64 = np.trunc(np.sqrt(x.scale * codes) / out.scale)
    steps = np.where(np.isfinite(steps), steps, in_float64)  # where float32 overflows
    return QuantizedRoot(Lookup.of(steps + out.zero_point, out), x.zero_point)


@prepare(
    Op.RSQRT,
    inputs=("input",),
    versions={3: Type.INT16, 2: Type.INT8},
    result_range=ranges.unary(lambda x: 1 / np.sqrt(x)),
    example="f32[1, 4]",
)
def rsqrt(node: Node) -> QuantizedRoot | None:
    (x,) = node.inputs
    out = node.output(x.shape, x)
    if x.type in FLOATS:
        return None
    codes, highest = np.maximum(centred_codes(x), 0), integer_range(out.type)[1]
    if x.type == Type.INT16 and not node.profile.int16_rsqrt_in_fixed_point:
        most = real_value(highest, out)
        lookup = tabulate(lambda real: np.where(real > 0, 1 / np.sqrt(real), most), x, out)
        return QuantizedRoot(lookup, x.zero_point)
    fraction, exponent = inverse_sqrt(codes)
    roots = multiply(1, fraction, exponent + _ROOT_BITS)
    fraction, exponent = split_multiplier(1 / (np.sqrt(x.scale) * out.scale))
    steps = multiply(roots, fraction, exponent - _ROOT_BITS)
    return QuantizedRoot(Lookup.of(np.where(codes > 0, steps + out.zero_point, highest), out), x.zero_point)


@kernel(Op.SQRT, FLOATS, in_place=(0,))
def sqrt_floats(plan: None, x: Array, out: Array) -> Steps:
    return [partial(np.sqrt, x, out)]


@kernel(Op.RSQRT, FLOATS, in_place=(0,))
def rsqrt_floats(plan: None, x: Array, out: Array) -> Steps:
    return [partial(np.sqrt, x, out), partial(np.reciprocal, out, out)]


@kernel((Op.SQRT, Op.RSQRT), QUANTIZED, in_place=(0,))
def root_of_codes(plan: QuantizedRoot, x: Array, out: Array) -> Steps:
    return [partial(plan.refuse_negatives, x), *look_up(plan.lookup, x, out)]
