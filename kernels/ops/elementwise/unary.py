"""Mathematical functions of one operand, such as ABS, EXP and ROUND."""

from functools import partial

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import Rescale, Rule
from oneop.kernels.numerics.libm import apply_c, c_function_for
from oneop.kernels.numerics.lut import Lookup, centred_codes, real_value, tabulate, tabulate_exactly
from oneop.kernels.operand import Operand
from oneop.kernels.ops import ranges
from oneop.kernels.ops.versions import has_type, scales_of
from oneop.kernels.registry.op_definition import ResultRange
from oneop.kernels.steps import Steps
from oneop.kernels.types import BOOL, COMPLEX, FLOATS, NUMBERS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import Quantization
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range

from .lookup import lookup_kernel

_UFUNCS: dict[Op | str, np.ufunc] = {
    Op.ABS: np.absolute,
    Op.NEG: np.negative,
    Op.SIGN: np.sign,
    Op.SQUARE: np.square,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.LOGICAL_NOT: np.logical_not,
}
_C_NAMES: dict[Op | str, str] = {Op.EXP: "exp", Op.LOG: "log", Op.SIN: "sin", Op.COS: "cos"}
_EXAMPLE = "f32[1, 4]"


@dataclass(frozen=True)
class Unary:
    """A function of the stored values."""

    op: Op | str
    exact: bool = True  # if not, a faster function that is off by a few ULPs may replace the C library's


@prepare(Op.NEG, Op.FLOOR, Op.CEIL, Op.ROUND, inputs=("input",), example=_EXAMPLE)
@prepare(Op.LOGICAL_NOT, inputs=("input",), example="boolean[1, 4]")
def on_stored_values(node: Node) -> Unary:
    """As in LiteRT, NEG negates codes and ignores their quantization."""
    (x,) = node.inputs
    node.output(x.shape, x, _mirrored(x) if node.op == Op.NEG else None)
    return Unary(node.op)


def _mirrored(x: Operand) -> Quantization | None:
    """The quantization under which negated codes are negated values, if there is one."""
    if not (x.quantization and x.quantization.per_tensor and x.type in QUANTIZED):
        return None
    zero_point = (256 if x.type == Type.UINT8 else 0) - x.quantization.zero_points
    fits = zero_point.item() <= integer_range(x.type)[1]
    return Quantization(x.quantization.scales, zero_point) if fits else None


@prepare(Op.SIGN, inputs=("input",), versions={2: Type.INT32}, example=_EXAMPLE)
def sign(node: Node) -> Unary:
    node.operand("input").require_unquantized()
    return on_stored_values(node)


def _result_range(node: Node) -> ResultRange:
    return ranges.unary(_UFUNCS[node.op])(node)


def _is_unquantized_int16(node: Node) -> object:
    return has_type("input", Type.INT16)(node) and not scales_of(node, "input")


@prepare(
    Op.ABS,
    inputs=("input",),
    versions={5: Type.INT32, 4: _is_unquantized_int16, 3: Type.INT16, 2: (Type.INT8, Type.UINT8)},
    result_range=_result_range,
    example=_EXAMPLE,
)
@prepare(Op.SQUARE, inputs=("input",), result_range=_result_range, example=_EXAMPLE)
def algebraic(node: Node) -> Unary | Lookup:
    (x,), ufunc = node.inputs, _UFUNCS[node.op]
    out = node.output(x.shape, x)
    if not x.is_quantized:
        return Unary(node.op)
    if node.op == Op.SQUARE:  # no runtime has it, so there is no rounding to follow
        rescale = Rescale.of(Rule.FLOAT64, x.scale, x.scale, over=out.scale)
    else:
        rescale = node.rescale(x.scale, over=out.scale)
    return Lookup.of(rescale(ufunc(centred_codes(x))) + out.zero_point, out, constants=rescale.parameters())


@prepare(
    Op.EXP,
    Op.LOG,
    inputs=("input",),
    versions={2: (Type.INT8, Type.INT16)},
    result_range=_result_range,
    example=_EXAMPLE,
)
@prepare(
    Op.SIN,
    Op.COS,
    inputs=("input",),
    versions={2: Type.FLOAT16},
    result_range=_result_range,
    example=_EXAMPLE,
)
def transcendental(node: Node) -> Unary | Lookup:
    (x,) = node.inputs
    out = node.output(x.shape, x)
    if x.type in FLOATS:
        return Unary(node.op, exact=node.exact)
    function = partial(apply_c, _C_NAMES[node.op])
    if node.op in (Op.SIN, Op.COS):
        return tabulate_exactly(function, x, out)
    if node.op == Op.EXP:
        return tabulate(function, x, out)
    least = real_value(integer_range(out.type)[0], out)
    return tabulate(lambda real: np.where(real > 0, function(real), least), x, out)


@kernel((Op.NEG, Op.SIGN, Op.ABS, Op.SQUARE), NUMBERS, in_place=(0,), plan=Unary)
@kernel((Op.FLOOR, Op.CEIL), FLOATS, in_place=(0,))
@kernel(Op.LOGICAL_NOT, BOOL, in_place=(0,))
def apply_ufunc(plan: Unary, x: Array, out: Array) -> Steps:
    return [partial(_UFUNCS[plan.op], x, out)]


@kernel(_C_NAMES, FLOATS, in_place=(0,))
def transcendental_floats(plan: Unary, x: Array, out: Array) -> Steps:
    ufunc = c_function_for(_C_NAMES[plan.op], x.dtype) if plan.exact else _UFUNCS[plan.op]
    return [partial(ufunc, x, out, casting="unsafe")]


@formula(Op.ROUND, FLOATS, in_place=(0,))
def round_to_even(plan: Unary, x: Array) -> Array:
    """As in LiteRT, a negative value that rounds to zero gives +0. Adding 0 does that."""
    rounded = np.rint(x)
    return np.where(x < 0, rounded + 0, rounded)


@prepare(Op.REAL, Op.IMAG, Op.COMPLEX_ABS, inputs=("input",), example="c64[1, 4]")
def complex_to_real(node: Node) -> None:
    (x,) = node.inputs
    node.output(x.shape, Type.FLOAT32 if x.type == Type.COMPLEX64 else Type.FLOAT64)


@formula(Op.REAL, COMPLEX)
def real_part(plan: None, x: Array) -> Array:
    return x.real


@formula(Op.IMAG, COMPLEX)
def imaginary_part(plan: None, x: Array) -> Array:
    return x.imag


@formula(Op.COMPLEX_ABS, COMPLEX)
def magnitude(plan: None, x: Array) -> Array:
    return apply_c("hypot", x.real, x.imag)


lookup_kernel(Op.ABS, Op.SQUARE, *_C_NAMES)
