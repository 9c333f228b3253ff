"""Operators that divide each value by a norm of its channels."""

from functools import partial

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_math import inverse_sqrt
from oneop.kernels.numerics.fixed_point import INT32_MAX, multiply
from oneop.kernels.numerics.libm import c_function
from oneop.kernels.numerics.reductions import reduce_in_order, working_float
from oneop.kernels.operand import require
from oneop.kernels.ops.sliding import charge_in_order, slide, slide_in_order
from oneop.kernels.ops.window import Axis
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, FLOATS
from oneop.schema.enums import Activation, Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import Quantization
from oneop.schema.records import dataclass
from oneop.schema.values import Array

SMALLEST_NORM = 1e-6
_OUTPUT_BITS = 7  # the codes span -1..1


@dataclass(frozen=True)
class L2Norm(Plan):
    input_zero_point: int
    output_zero_point: int
    exact: bool  # float32, with the squares added in order

    def parameters(self) -> Parameters:
        return {"input_offset": -self.input_zero_point, "output_offset": self.output_zero_point}


@dataclass(frozen=True)
class LocalResponse:
    channels: Axis
    bias: float
    alpha: float
    beta: float
    exact: bool  # float32, with the squares added in order


@prepare(Op.L2_NORMALIZATION, inputs=("input",), versions={2: Type.INT8}, example="f32[2, 4]")
def l2_normalization(node: Node) -> L2Norm:
    (x,), activation = node.inputs, node.options.fused_activation_function
    x.require_least_rank(1)
    require(activation == Activation.NONE, f"it takes no fused activation; got {activation}")
    centre = 128 if x.type == Type.UINT8 else 0
    fixed = Quantization.of(2.0**-_OUTPUT_BITS, centre) if x.type in EIGHT_BIT else None
    out = node.output(x.shape, x, fixed)
    require(fixed in (None, out.quantization), f"{out} must have {fixed}; it has {out.quantization}")
    return L2Norm(x.zero_point, centre, exact=x.type == Type.FLOAT32 and node.exact)


@formula(Op.L2_NORMALIZATION, FLOATS, in_place=(0,))
def l2_norm(plan: L2Norm, x: Array) -> Array:
    x = x.astype(working_float(x.dtype), copy=False)
    squares = np.square(x)
    total = (
        reduce_in_order(np.add, 0, squares, (x.ndim - 1,)) if plan.exact else squares.sum(-1, keepdims=True)
    )
    return np.asarray(x / np.maximum(np.sqrt(total), SMALLEST_NORM))


@formula(Op.L2_NORMALIZATION, EIGHT_BIT, in_place=(0,))
def quantized_l2_norm(plan: L2Norm, x: Array) -> Array:
    centred = x.astype(np.int64) - plan.input_zero_point
    squares = np.square(centred).sum(-1, keepdims=True)
    require(squares.max() <= INT32_MAX, f"the squares of a row of {x.shape[-1]} values overflow 32 bits")
    fraction, exponent = inverse_sqrt(squares)
    if x.dtype == np.uint8:  # the two types are scaled up on different sides of the rounding
        scaled = multiply(centred << _OUTPUT_BITS, fraction, exponent)
    else:
        scaled = multiply(centred, fraction, exponent + _OUTPUT_BITS)
    return np.asarray(np.clip(scaled, -128, 127) + plan.output_zero_point)


@prepare(
    Op.LOCAL_RESPONSE_NORMALIZATION,
    inputs=("input",),
    defaults={"radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
    example="f32[1, 2, 2, 8], radius=2",
)
def local_response_normalization(node: Node) -> LocalResponse:
    (x,), options = node.inputs, node.options
    x.require_rank(4)
    require(options.radius >= 0, f"radius must not be negative; got {options.radius}")
    node.output(x.shape, x)
    depth, radius = x.shape[-1], options.radius
    channels = Axis(input=depth, output=depth, size=2 * radius + 1, stride=1, dilation=1, before=radius)
    exact = x.type == Type.FLOAT32 and node.exact
    if exact:
        charge_in_order(node, {3: channels})
    return LocalResponse(channels, bias=options.bias, alpha=options.alpha, beta=options.beta, exact=exact)


@kernel(Op.LOCAL_RESPONSE_NORMALIZATION, FLOATS, in_place=(0,))
def local_response(plan: LocalResponse, x: Array, out: Array) -> Steps:
    squares, sums = (scratch(x.shape, working_float(x.dtype)) for _ in range(2))
    # LiteRT holds the options as doubles, so it computes the factor in float64 and then rounds it.
    factor = scratch(x.shape, np.float64) if plan.exact else sums
    add_windows = slide_in_order if plan.exact else slide
    power = c_function("pow") if plan.exact else np.power
    return [
        partial(np.square, x, squares, dtype=squares.dtype),
        *add_windows(np.add, 0, squares, {3: plan.channels}, sums),
        partial(np.multiply, sums, plan.alpha, factor, dtype=factor.dtype),
        partial(np.add, factor, plan.bias, factor),
        partial(power, factor, -plan.beta, sums),
        partial(np.multiply, x, sums, out, casting="unsafe"),
    ]
