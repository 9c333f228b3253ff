"""RELU and its kin: the clamps, LEAKY_RELU, PRELU and ELU."""

import math

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds, clamp
from oneop.kernels.numerics.fixed_point import Rescale
from oneop.kernels.numerics.libm import apply_c, widened
from oneop.kernels.numerics.lut import (
    Lookup,
    all_codes,
    centred_codes,
    tabulate,
    tabulate_exactly,
    tabulate_to_even,
)
from oneop.kernels.operand import Operand, broadcast, require, same_type
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.ops.elementwise.lookup import lookup_kernel
from oneop.kernels.ops.elementwise.quantized_binary import QuantizedBinary, bind_quantized
from oneop.kernels.ops.elementwise.unary import Unary
from oneop.kernels.plan import Parameters
from oneop.kernels.registry.op_definition import ResultRange
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, FLOATS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import round_away
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range

_CLAMPS: dict[Op | str, Bounds] = {
    Op.RELU: Bounds(0.0, math.inf),
    Op.RELU6: Bounds(0.0, 6.0),
    Op.RELU_N1_TO_1: Bounds(-1.0, 1.0),
    Op.RELU_0_TO_1: Bounds(0.0, 1.0),
}


@prepare(Op.RELU, inputs=("input",), versions={3: Type.INT16, 2: EIGHT_BIT}, example="f32[1, 4]")
@prepare(Op.RELU6, inputs=("input",), versions={3: Type.INT16, 2: Type.INT8}, example="f32[1, 4]")
@prepare(Op.RELU_N1_TO_1, Op.RELU_0_TO_1, inputs=("input",), example="f32[1, 4]")
def relu(node: Node) -> Bounds | Lookup:
    (x,) = node.inputs
    out = node.output(x.shape, x)
    if x.type in FLOATS:
        return _CLAMPS[node.op]
    if node.profile.relu6_only_clamps and node.op == Op.RELU6:
        bounds = _as_codes(_CLAMPS[node.op], x)
        return Lookup.of(all_codes(x.dtype), out, bounds, constants=bounds.parameters())
    rescale, bounds = node.rescale(x.scale, over=out.scale), _as_codes(_CLAMPS[node.op], out)
    constants = rescale.parameters() | bounds.parameters()
    return Lookup.of(rescale(centred_codes(x)) + out.zero_point, out, bounds, constants=constants)


def _as_codes(bounds: Bounds, x: Operand) -> Bounds:
    steps = round_away(np.array(bounds, np.float32) / np.float32(x.scale))
    return Bounds(*map(int, np.clip(steps + x.zero_point, *integer_range(x.type))))


@kernel(_CLAMPS, FLOATS, in_place=(0,))
def clamp_floats(plan: Bounds, x: Array, out: Array) -> Steps:
    return clamp(x, plan, out)


@dataclass(frozen=True)
class LeakyRelu:
    alpha: float


def _leaky_range(node: Node) -> ResultRange:
    return ranges.unary(lambda x: np.where(x < 0, x * node.options.alpha, x))(node)


@prepare(
    Op.LEAKY_RELU,
    inputs=("input",),
    defaults={"alpha": 0.2},
    versions={2: Type.INT16},
    result_range=_leaky_range,
    example="f32[1, 4], alpha=0.1",
)
def leaky_relu(node: Node) -> LeakyRelu | Lookup:
    (x,), alpha = node.inputs, node.options.alpha
    out = node.output(x.shape, x)
    if x.type in FLOATS:
        return LeakyRelu(alpha)
    codes = centred_codes(x)
    node.offer(delegation.leaky_relu)
    if node.profile.slopes_in_256ths:
        ratio = np.float32(x.scale) / np.float32(out.scale)
        above, below = (Rescale.in_256ths(ratio * np.float32(slope)) for slope in (1, alpha))
    else:
        above, below = (node.rescale(x.scale, slope, over=out.scale) for slope in (1, alpha))
    steps = np.where(codes >= 0, above(codes), below(codes))
    return Lookup.of(steps + out.zero_point, out, constants=above.parameters() | below.parameters("alpha_"))


@formula(Op.LEAKY_RELU, FLOATS, in_place=(0,))
def leaky_relu_floats(plan: LeakyRelu, x: Array) -> Array:
    return np.where(x > 0, x, widened(x) * plan.alpha)


@dataclass(frozen=True, eq=False)
class QuantizedPrelu(QuantizedBinary):
    rescale: Rescale  # of a value that is not negative
    alpha_rescale: Rescale  # of a negative value times its slope

    def combine(self, a: Array, b: Array) -> Array:
        return np.where(a >= 0, self.rescale(a), self.alpha_rescale(a * b))

    def parameters(self) -> Parameters:
        return super().parameters() | self.rescale.parameters() | self.alpha_rescale.parameters("alpha_")


@prepare(
    Op.PRELU,
    inputs=("input", "alpha"),
    result_range=ranges.binary(lambda x, alpha: np.where(x < 0, x * alpha, x)),
    example="f32[1, 2, 2, 3], alpha=f32[3]",
)
def prelu(node: Node) -> QuantizedPrelu | None:
    x, alpha = node.inputs
    if x.type == Type.INT16:
        alpha.require_type(Type.INT8)  # the runtimes read any alpha's bytes as int8
    else:
        same_type(x, alpha)
    require(broadcast(x.shape, alpha.shape) == x.shape, f"{alpha} must broadcast to the shape of {x}")
    out = node.output(x.shape, x)
    if x.type in FLOATS:
        return None
    rescales = node.rescale(x.scale, over=out.scale), node.rescale(x.scale, alpha.scale, over=out.scale)
    return QuantizedPrelu(
        x.zero_point, alpha.zero_point, out.zero_point, Bounds(*integer_range(out.type)), *rescales
    )


@formula(Op.PRELU, FLOATS, in_place=(0,))
def prelu_floats(plan: None, x: Array, alpha: Array) -> Array:
    return np.where(x >= 0, x, x * alpha)


kernel(Op.PRELU, QUANTIZED, in_place=(0,))(bind_quantized)


@prepare(Op.ELU, inputs=("input",), float_error="absolute", example="f32[1, 4]")
def elu(node: Node) -> Unary | Lookup:
    (x,) = node.inputs
    out = node.output(x.shape, x)
    if x.type in FLOATS:
        return Unary(node.op, exact=node.exact)
    node.offer(delegation.elu)
    if node.profile.tables_round_to_even:
        return tabulate_to_even(_elu, x, out)
    return tabulate_exactly(_elu, x, out) if x.type == Type.INT16 else tabulate(_elu, x, out)


def _elu(x: Array) -> Array:
    return np.where(x < 0, apply_c("expm1", x), x)


@formula(Op.ELU, FLOATS, in_place=(0,))
def elu_floats(plan: Unary, x: Array) -> Array:
    return _elu(x) if plan.exact else np.where(x < 0, np.expm1(x), x)


lookup_kernel(*_CLAMPS, Op.LEAKY_RELU, Op.ELU)
