"""GELU. Its LUTs come from the C library's functions, and its float32 form from Eigen's."""

import math
from functools import partial

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.libm import RealFunction, apply_c, c_function, widened
from oneop.kernels.numerics.lut import Lookup, tabulate
from oneop.kernels.ops import ranges
from oneop.kernels.ops.elementwise.lookup import lookup_kernel
from oneop.kernels.registry.op_definition import ResultRange
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, FLOAT32, FLOATS
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .gelu_polynomials import Float32Gelu

_PACKET = 4  # lanes of the SSE vectors that LiteRT's x86-64 wheel is built for
_BLOCK = 1 << 14  # values at a time, so that the many temporaries stay in the cache


def _patched(condition: Array, function: RealFunction, x: Array, usual: Array) -> Array:
    places = np.flatnonzero(condition)
    usual[places] = function(x[places])
    return usual


_IN_NUMPY = Float32Gelu(
    select=np.where,
    clamp=np.clip,
    floor=np.floor,
    ldexp=lambda x, power: np.ldexp(x, power.astype(np.int32)),
    fused=lambda a, b, c: (np.multiply(a, b, dtype=np.float64) + c).astype(np.float32),
    patched=_patched,
)


@dataclass(frozen=True)
class Gelu:
    approximate: bool  # through tanh rather than erfc
    exact: bool
    # How many last values do not fill one of LiteRT's vectors. Their erfc calls the C library's `expf`.
    scalar_tail: int


def _result_range(node: Node) -> ResultRange:
    return ranges.unary(partial(_through_c, node.options.approximate))(node)


@prepare(
    Op.GELU,
    inputs=("input",),
    versions={3: Type.FLOAT16, 2: EIGHT_BIT},
    result_range=_result_range,
    float_error="absolute",
    example="f32[1, 4]",
)
def gelu(node: Node) -> Gelu | Lookup:
    (x,), approximate = node.inputs, node.options.approximate
    out = node.output(x.shape, x)
    if x.type not in FLOATS:
        return tabulate(partial(_through_c, approximate), x, out)
    has_tail = node.exact and not approximate
    return Gelu(approximate, exact=node.exact, scalar_tail=x.size % _PACKET if has_tail else 0)


def _through_c(approximate: bool, x: Array) -> Array:
    if approximate:
        gate = 1 + apply_c("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        gate = apply_c("erfc", x * -math.sqrt(0.5))
    return np.asarray(0.5 * x * gate)


@formula(Op.GELU, FLOATS - FLOAT32, in_place=(0,))
def gelu_other_floats(plan: Gelu, x: Array) -> Array:
    return _through_c(plan.approximate, widened(x))


@kernel(Op.GELU, FLOAT32, in_place=(0,))
def gelu_float32(plan: Gelu, x: Array, out: Array) -> Steps:
    values, results = x.reshape(-1), out.reshape(-1)
    function = _IN_NUMPY.through_tanh if plan.approximate else _IN_NUMPY.through_erfc
    end = x.size - plan.scalar_tail

    def run() -> None:
        for start in range(0, end, _BLOCK):
            block = slice(start, min(start + _BLOCK, end))
            results[block] = function(values[block])
        if plan.scalar_tail:
            results[end:] = _IN_NUMPY.through_erfc(values[end:], exp=c_function("expf"))

    return [run]


lookup_kernel(Op.GELU)
