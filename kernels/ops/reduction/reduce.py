"""Sums, means, products and extremes over any set of axes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.machine.scratch import scratch, temporaries
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import INT32_MAX, Rescale, Rule, round_saturating, wrap32
from oneop.kernels.numerics.reductions import Reducer, first_zero_wins, reduce_in_order, working_float
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.registry.op_definition import ResultRange
from oneop.kernels.registry.tails import with_scalar_tail
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import BOOL, EIGHT_BIT, FLOATS, INT32, INTEGERS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .float32_total import float32_total

_EXTREMES = (Op.REDUCE_MAX, Op.REDUCE_MIN)
_INPUTS = ("input", "axes")
_VERSIONS = {3: Type.INT16, 2: Type.INT8}
_EXAMPLE = "f32[2, 3], axes=[1]"


@dataclass(frozen=True)
class ReductionPlan(Plan):
    """A quantized sum or mean is `rescale(total - count * input_zero_point) + output_zero_point`."""

    reducer: Reducer
    axes: Shape  # ascending, without repeats
    count: int  # inputs for each output
    initial: Any  # None where an extreme starts from the first value, even a NaN or an infinity
    exact: bool  # float32, with the values combined one by one in row-major order
    rescale: Rescale | None = None  # a mean's includes the division
    input_zero_point: int = 0
    output_zero_point: int = 0

    def parameters(self) -> Parameters:
        return (self.rescale.parameters() if self.rescale else {}) | {
            "input_offset": -self.input_zero_point,
            "output_offset": self.output_zero_point,
            "reduced_axes": np.array(self.axes, np.int32),
            "reduced_count": self.count,
        }


def _most_terms(node: Node) -> float:
    """Axes that only running tells may be any."""
    x, listed = node.inputs
    is_known = listed.is_constant and x.rank > 1
    axes = {x.axis(axis) for axis in node.integers(listed)} if is_known else range(x.rank)
    return ranges.count_of(x.shape[axis] for axis in axes)


def _sum_range(node: Node) -> ResultRange:
    terms = max(_most_terms(node), 1)
    low, high = (end and end * terms for end in ranges.ends(node.inputs[0]))
    return ResultRange(low, high, terms)


def _product_range(node: Node) -> ResultRange:
    terms, (low, high) = _most_terms(node), ranges.ends(node.inputs[0])
    largest = max(-low, high)
    # Factors below 1 give the most when there are fewest.
    is_counted = node.inputs[1].is_constant and math.isfinite(terms)
    reach = float(np.power(largest, terms)) if is_counted or largest > 1 else 1.0
    return ResultRange(-reach if low else 0, reach, max(terms, 1))


@prepare(
    Op.SUM,
    inputs=_INPUTS,
    versions={2: Type.INT8},
    is_sum=True,
    result_range=_sum_range,
    operand_types={"axes": INT32},
    example=_EXAMPLE,
)
def reduce_sum(node: Node) -> Plan:
    plan = _with_rescale(node, _plan(node, Reducer.SUM), _sum_rescale)
    node.offer(delegation.reduction)
    if plan.rescale and (total := float32_total(node, plan.axes, plan.count, is_mean=False)):
        return total
    if plan.exact and _starts_from_first_value(node, plan):
        return replace(plan, initial=-0.0)  # adding it changes nothing, not even a zero's sign
    return plan


@prepare(
    Op.MEAN, inputs=_INPUTS, versions=_VERSIONS, is_sum=True, operand_types={"axes": INT32}, example=_EXAMPLE
)
def mean(node: Node) -> Plan:
    plan = _with_rescale(node, _plan(node, Reducer.SUM), _mean_rescale)
    node.offer(delegation.reduction)
    if plan.rescale and (total := float32_total(node, plan.axes, plan.count, is_mean=True)):
        return total
    return _image_mean(node, plan) if node.profile.image_mean_rounds_offset else plan


@prepare(
    Op.REDUCE_PROD,
    inputs=_INPUTS,
    versions={2: (Type.INT8, Type.INT16)},
    result_range=_product_range,
    operand_types={"axes": INT32},
    example=_EXAMPLE,
)
def reduce_product(node: Node) -> ReductionPlan:
    plan = _plan(node, Reducer.PRODUCT)
    if node.profile.product_of_one_copies and plan.count == 1:
        return plan
    return _with_rescale(node, plan, _product_rescale)


@prepare(*_EXTREMES, inputs=_INPUTS, versions=_VERSIONS, operand_types={"axes": INT32}, example=_EXAMPLE)
def reduce_extreme(node: Node) -> ReductionPlan:
    plan = _plan(node, Reducer.MAX if node.op == Op.REDUCE_MAX else Reducer.MIN)
    x, (out,) = node.operand("input"), node.outputs
    require(
        x.type not in QUANTIZED or x.quantization == out.quantization,
        f"{x} and {out} must be quantized alike; they have {x.quantization} and {out.quantization}",
    )
    return replace(plan, initial=None) if _starts_from_first_value(node, plan) else plan


@prepare(
    Op.REDUCE_ANY,
    Op.REDUCE_ALL,
    inputs=_INPUTS,
    operand_types={"axes": INT32},
    example="boolean[2, 3], axes=[1]",
)
def reduce_logical(node: Node) -> ReductionPlan:
    return _plan(node, Reducer.ANY if node.op == Op.REDUCE_ANY else Reducer.ALL)


def _plan(node: Node, reducer: Reducer) -> ReductionPlan:
    x, listed = node.inputs
    named = set(node.integers(listed))
    axes = tuple(sorted({x.axis(axis) for axis in named})) if x.rank else ()  # a scalar takes any axis
    kept = [axis for axis in range(x.rank) if node.options.keep_dims or axis not in axes]
    node.output([1 if axis in axes else x.shape[axis] for axis in kept], x)
    count = math.prod(x.shape[axis] for axis in axes)
    exact = x.type == Type.FLOAT32 and node.exact
    return ReductionPlan(reducer, axes, count, initial=reducer.initial(x.dtype), exact=exact)


def _starts_from_first_value(node: Node, plan: ReductionPlan) -> bool:
    """LiteRT has a separate kernel for a reduction over all axes."""
    return len(plan.axes) == node.operand("input").rank and plan.count > 0


def _with_rescale(
    node: Node, plan: ReductionPlan, rescale_of: Callable[[Node, Operand, Operand, int], Rescale]
) -> ReductionPlan:
    x, (out,) = node.operand("input"), node.outputs
    # LiteRT's sums read 8- and 16-bit integers as quantized even without a scale, and give zeros.
    if not (x.is_quantized or (x.type in QUANTIZED and plan.reducer == Reducer.SUM)):
        return plan
    rescale = rescale_of(node, x, out, plan.count) if plan.count else node.rescale(1.0, over=out.scale)
    return replace(plan, rescale=rescale, input_zero_point=x.zero_point, output_zero_point=out.zero_point)


def _sum_rescale(node: Node, x: Operand, out: Operand, count: int) -> Rescale:
    return node.rescale(x.scale, over=out.scale)


def _product_rescale(node: Node, x: Operand, out: Operand, count: int) -> Rescale:
    """Every factor takes an equal share of the output's scale."""
    node.work_budget(f"multiplying {count:,} factors of {x} in turn").charge(turns=count)
    return node.rescale(x.scale, over=out.scale ** (1 / count), usual=Rule.SHORT)


def _mean_rescale(node: Node, x: Operand, out: Operand, count: int) -> Rescale:
    """The fraction is divided by the count. It is shifted left first, so truncating costs one bit at most."""
    whole = _sum_rescale(node, x, out, count)
    bits = min(count.bit_length() - 1, 32, 31 + int(whole.exponent))
    real = np.asarray(whole.real / count, whole.real.dtype)
    fraction = np.asarray((int(whole.fraction) << bits) // count)
    return Rescale(whole.rule, real, fraction, np.asarray(whole.exponent - bits))


def _image_mean(node: Node, plan: ReductionPlan) -> Plan:
    """The 8-bit mean of each channel of an image rescales the codes' sum and the zero point separately."""
    x, (out,) = node.operand("input"), node.outputs
    is_image = x.rank == 4 and node.options.keep_dims and plan.axes == (1, 2)
    if not (is_image and plan.rescale and x.type in EIGHT_BIT and x.size):
        return plan
    scale, out_scale = np.float32(x.scale), np.float32(out.scale)
    zero, real = x.zero_point * scale / out_scale, scale / (plan.count * out_scale)
    if not (abs(zero) < 2**24 and real < 2**24):  # the runtime overflows
        return plan
    offset, rescale = (
        out.zero_point - int(zero + np.copysign(np.float32(0.5), zero)),
        Rescale.of(Rule.DOUBLE, real),
    )
    scalar = replace(plan, rescale=rescale, input_zero_point=0, output_zero_point=offset)
    vector = replace(scalar, rescale=replace(rescale, rule=node.profile.vector_rule or rescale.rule))
    return with_scalar_tail(vector, scalar, run=x.shape[3], lanes=16)


def _is_plain(plan: ReductionPlan, node: Node) -> bool:
    return plan.rescale is None


def _is_rescaled(plan: ReductionPlan, node: Node) -> bool:
    return plan.rescale is not None


def _with_kept_axes(plan: ReductionPlan, x: Array, out: Array) -> Array:
    return out.reshape([1 if axis in plan.axes else size for axis, size in enumerate(x.shape)])


def _reduce(plan: ReductionPlan, x: Array, out: Array) -> Steps:
    combine, kept = plan.reducer.ufunc, _with_kept_axes(plan, x, out)
    if plan.exact and not plan.reducer.is_extreme:
        temporaries(x.nbytes + 2 * out.nbytes)
        return [lambda: np.copyto(kept, reduce_in_order(combine, plan.initial, x, plan.axes))]
    return [partial(combine.reduce, x, plan.axes, out.dtype, kept, keepdims=True, initial=plan.initial)]


@kernel((Op.REDUCE_ANY, Op.REDUCE_ALL), BOOL)
@kernel((Op.SUM, Op.REDUCE_PROD), INTEGERS | BOOL, plan=ReductionPlan, when=_is_plain)
@kernel(_EXTREMES, INTEGERS | BOOL)
def integer_reduction(plan: ReductionPlan, x: Array, axes: Array, out: Array) -> Steps:
    return _reduce(plan, x, out)


@kernel(_EXTREMES, FLOATS)
def float_extreme(plan: ReductionPlan, x: Array, axes: Array, out: Array) -> Steps:
    def bind_minimum(keys: Array, least: Array, initial: int) -> Steps:
        return _reduce(replace(plan, reducer=Reducer.MIN, initial=initial), keys, least)

    steps = [*_reduce(plan, x, out)]
    if plan.exact:
        steps += first_zero_wins(x, out, bind_minimum)
    if plan.initial is None:
        first, result = x.reshape(-1)[:1], out.reshape(1)
        steps.append(lambda: np.copyto(result, first, where=np.isnan(first)))
    return steps


@kernel((Op.SUM, Op.REDUCE_PROD), FLOATS)
def float_total(plan: ReductionPlan, x: Array, axes: Array, out: Array) -> Steps:
    total = scratch(out.shape, working_float(out.dtype))
    return [*_reduce(plan, x, total), Copy(total, out)]


@kernel(Op.MEAN, FLOATS)
def float_mean(plan: ReductionPlan, x: Array, axes: Array, out: Array) -> Steps:
    total = scratch(out.shape, working_float(out.dtype))
    return [*_reduce(plan, x, total), partial(np.divide, total, plan.count, out, casting="unsafe")]


@formula(Op.MEAN, INTEGERS, plan=ReductionPlan, when=_is_plain)
def integer_mean(plan: ReductionPlan, x: Array, axes: Array) -> Array:
    """Rounds towards zero."""
    total = np.sum(x, plan.axes, np.uint64 if x.dtype.kind == "u" else np.int64)
    count = max(plan.count, 1)
    return np.asarray((total - np.fmod(total, count)) // count)


@kernel((Op.MEAN, Op.SUM), QUANTIZED, plan=ReductionPlan, when=_is_rescaled)
def quantized_total(plan: ReductionPlan, x: Array, axes: Array, out: Array) -> Steps:
    if not plan.count:
        return [partial(out.fill, 0)]  # the code 0, whatever the zero point
    assert plan.rescale
    total, rescale = scratch(out.shape, np.int32), plan.rescale

    def requantize() -> None:
        centred = wrap32(total.astype(np.int64) - plan.count * plan.input_zero_point)
        np.copyto(out, _codes(plan, rescale(centred), out), "unsafe")

    return [*_reduce(plan, x, total), requantize]


@formula(Op.REDUCE_PROD, QUANTIZED, when=_is_rescaled)
def quantized_product(plan: ReductionPlan, x: Array, axes: Array) -> Array:
    """Rescales after every factor, so the factors go strictly in order."""
    assert plan.rescale
    outputs = math.prod(size for axis, size in enumerate(x.shape) if axis not in plan.axes)
    ordered = np.moveaxis(x, plan.axes, range(len(plan.axes))).reshape(plan.count, outputs)
    factors = ordered.astype(np.int64) - plan.input_zero_point
    product = factors[0] if plan.count else np.ones(outputs, np.int64)
    overflowed = np.zeros(outputs, bool)
    for factor in factors[1:]:
        product = plan.rescale(product * factor)
        overflowed |= np.abs(product) > INT32_MAX
        product[overflowed] = 0
        if not product.any():
            break
    scaled = plan.rescale(product)
    scaled[overflowed] = _real_product(factors[:, overflowed] * plan.rescale.real.astype(np.float64))
    return _codes(plan, scaled, x)


def _real_product(factors: Array) -> Array:
    """Down each column, through logarithms so that no partial product overflows."""
    return round_saturating(np.sign(factors).prod(0) * np.exp(np.log(np.abs(factors)).sum(0)))


def _codes(plan: ReductionPlan, scaled: Array, like: Array) -> Array:
    limits = np.iinfo(like.dtype)
    return np.asarray(np.minimum(np.maximum(scaled + plan.output_zero_point, limits.min), limits.max))
