"""SVDF: a product gives the newest features, the history moves up, and each unit filters its own."""

from collections.abc import Callable, Sequence

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, loop, spans
from oneop.kernels.jit.codegen.values import (
    F32,
    I8,
    I32,
    Index,
    Value,
    concatenate,
    constant,
    multiply_add,
    select,
)
from oneop.kernels.jit.elementwise import arithmetic
from oneop.kernels.jit.expressions.bound import Staged
from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.jit.linear.launch import Factors, float_product, integer_product
from oneop.kernels.jit.movement.copies import native_copy
from oneop.kernels.jit.numerics.requantize import requantize, scale
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.ops.recurrent.sum_orders import LITERT_DOT, Region, joined
from oneop.kernels.ops.recurrent.svdf import FloatSvdf, IntegerSvdf, Svdf
from oneop.kernels.steps import Copy, Steps
from oneop.schema.enums import Activation, Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .ordered_gemm import ordered_gemm


@dataclass(frozen=True)
class _ToState:
    """The zero point is added after saturating, and may wrap."""

    zero_point: Memory

    def __call__(self, value: Value, site: Site) -> Value:
        return value.saturate(self.zero_point.dtype) + site.fetch(self.zero_point)


@dataclass(frozen=True)
class _Relu:
    """NaN and -0.0 become 0, as in LiteRT's recurrent kernels."""

    def __call__(self, value: Value, site: Site) -> Value:
        return select(value > 0, value, 0)


def _has_work(plan: Svdf, node: Node) -> bool:
    return bool(node.operand("input").size and plan.units)


def _is_plain_float(plan: FloatSvdf, node: Node) -> bool:
    weights = plan.feature_weights
    is_packable = weights.type == TensorType.FLOAT32 and (weights.constant is not None or not plan.exact)
    return _has_work(plan, node) and is_packable and plan.activation in (Activation.NONE, Activation.RELU)


@kernel(Op.SVDF, {TensorType.FLOAT32}, target="jit", when=_is_plain_float)
def float_svdf(plan: FloatSvdf, *arrays: Array) -> Steps:
    x, features, times, bias, state, out = arrays
    newest, sums = scratch((len(x), len(times)), F32), scratch(out.shape, F32)
    product: Steps
    if plan.exact:
        everything = Region(slice(None), slice(None), LITERT_DOT, block=x.shape[1])
        product = ordered_gemm(x[None], features[None], [everything], newest[None, :, None])
        filtering = _filtering(_filter_in_litert_order, plan.rank, state, times, sums)
    else:
        product = float_product(Factors.of_matrices(x[None], features[None]), None, [], newest)
        filtering = _filtering(_filter, 0, state, times, sums)
    stages = [_Relu()] if plan.activation == Activation.RELU else []
    return [*product, *_push(plan, state, newest), filtering, *_finish(sums, bias, stages, out)]


@kernel(Op.SVDF, {TensorType.INT8}, target="jit", when=_has_work)
def integer_svdf(plan: IntegerSvdf, *arrays: Array) -> Steps:
    x, features, times, bias, state, out = arrays
    newest, sums = scratch((len(x), len(times)), state.dtype), scratch(out.shape, I32)
    factors = Factors.of_matrices(x[None], features[None])
    to_state = [scale(plan.feature_rescale), _ToState(Memory(np.array(plan.state_zero_point, state.dtype)))]
    to_output = requantize(plan.output_rescale, plan.output_zero_point, Bounds(-128, 127), I8)
    return [
        *integer_product(factors, plan.input_zero_point, 0, None, to_state, newest),
        *_push(plan, state, newest),
        _filtering(_filter, plan.state_zero_point, state, times, sums),
        *_finish(sums, bias, to_output, out),
    ]


def _finish(sums: Array, bias: Array | None, stages: Sequence[Stage], out: Array) -> Steps:
    if bias is None:
        return pointwise(Staged(None, stages), [sums], out)
    return pointwise(Staged(arithmetic.add, stages), [sums, bias], out)


def _push(plan: Svdf, state: Array, newest: Array) -> Steps:
    flat = state.reshape(-1)
    append = native_copy(Copy(newest, state.reshape(*newest.shape, -1)[..., -1]))
    return [native_copy(Copy(flat[1:], flat[:-1])), append] if plan.memory > 1 else [append]


def _filtering(code: Callable[..., None], argument: int, state: Array, times: Array, sums: Array) -> Native:
    """Calls `code` for each unit of each row, with the taps of all the unit's filters side by side."""
    history, weights = state.reshape(*sums.shape, -1), times.reshape(sums.shape[1], -1)
    return Native(
        code, argument, *map(Memory, (history, weights, sums)), items=sums.size, cost=state.size / 4
    )


def _filter(work: Work, zero_point: int, history: Memory, weights: Memory, sums: Memory) -> None:
    width = min(isa().lanes, weights.shape[1])
    for row, unit in work.items(*sums.shape):
        total = Variable(constant(0, sums.dtype, width))
        for start, lanes in spans(weights.shape[1], width):
            a, b = (
                (at + start).load(lanes).to(sums.dtype) for at in (history.at(row, unit), weights.at(unit))
            )
            total.set(multiply_add((a - zero_point).resize(width), b.resize(width), total.get()))
        sums.at(row, unit).store(total.get().fold(arithmetic.add))


def _filter_in_litert_order(work: Work, rank: int, history: Memory, weights: Memory, sums: Memory) -> None:
    memory = weights.shape[1] // rank
    for row, unit in work.items(*sums.shape):
        unit_sum = _sum_of_filters(history.at(row, unit), weights.at(unit), rank, memory)
        sums.at(row, unit).store(unit_sum)


def _sum_of_filters(history: Pointer, weights: Pointer, rank: int, memory: int) -> Value:
    def filtered(index: Index) -> Value:
        a, b = history + index * memory, weights + index * memory
        return _litert_sum(memory, lambda k, lanes: (a + k).load(lanes) * (b + k).load(lanes))

    def several(first: Index, lanes: int) -> Value:
        return concatenate([filtered(first + k).splat(1) for k in range(lanes)])

    return _litert_sum(rank, several)


def _litert_sum(count: int, terms: Callable[[Index, int], Value]) -> Value:
    """In the order of `LITERT_DOT`. `terms(first, lanes)` gives a vector of consecutive terms."""
    width, tail = LITERT_DOT.accumulators, LITERT_DOT.tail_start(count)
    accumulators = Variable(constant(0, F32, width))
    for first in loop(tail, width):
        accumulators.set(accumulators.get() + terms(first, width))
    total: Value = joined(LITERT_DOT.tree, [accumulators.get().lane(k) for k in range(width)])
    for k in range(tail, count):
        total += terms(k, 1).lane(0)
    return total
