"""Sums, means, extremes and logical reductions over any axes, and L2_NORMALIZATION."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import F32, I32, U8, DType, Value, clamp, intrinsic, maximum, minimum
from oneop.kernels.jit.elementwise import arithmetic, logic
from oneop.kernels.jit.expressions.bound import BoundExpression
from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.expressions.stages import Combine, Site, Stage
from oneop.kernels.jit.expressions.tree import Expression, Select, nodes
from oneop.kernels.jit.fusion.roles import Prologue, TakesEpilogue
from oneop.kernels.jit.numerics.functions import round_away, sqrt, square
from oneop.kernels.jit.numerics.requantize import narrow, requantize
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.reductions import Reducer
from oneop.kernels.ops.reduction.float32_total import Float32Total
from oneop.kernels.ops.reduction.normalization import SMALLEST_NORM, L2Norm
from oneop.kernels.ops.reduction.reduce import ReductionPlan
from oneop.kernels.steps import Steps
from oneop.kernels.types import BOOL, FLOAT32, INDICES, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .folds import Fold, ReductionOutput, fold_axes, sum_of

_TYPES = FLOAT32 | QUANTIZED


def _is_unmasked(plan: object, expression: Expression) -> bool:
    return not any(isinstance(leaf, Select) for leaf in nodes(expression)[0])


_folding = partial(TakesEpilogue, prologues=[_is_unmasked], by_rows=False)


def _is_supported(plan: ReductionPlan, node: Node) -> bool:
    x = node.inputs[0]
    if not x.size or plan.initial is None or abs(plan.output_zero_point) > 2**14:  # in 16-bit lanes
        return False
    return plan.rescale is not None or plan.reducer.is_extreme or x.type not in QUANTIZED


def _fold_for(plan: ReductionPlan, dtype: DType) -> Fold:
    if plan.reducer.is_logical:
        return Fold(logic.both, 1, U8) if plan.reducer == Reducer.ALL else Fold(logic.either, 0, U8)
    initial = float(plan.initial) if dtype == F32 else int(plan.initial)
    if plan.reducer.is_extreme:
        return Fold(maximum if plan.reducer == Reducer.MAX else minimum, initial, dtype)
    return Fold(arithmetic.add, initial, I32 if plan.rescale else dtype)


def _reduce(
    plan: ReductionPlan,
    x: Prologue,
    axes: Array,
    out: Array,
    then: Sequence[Stage],
    divides: bool = False,
) -> Steps:
    stages: list[Stage] = []
    if plan.rescale:
        limits, offset = np.iinfo(x.dtype.name), np.array(plan.count * plan.input_zero_point).astype(I32)
        stages.append(Combine(arithmetic.subtract, Memory(offset)))
        stages += requantize(plan.rescale, plan.output_zero_point, Bounds(limits.min, limits.max), x.dtype)
    elif divides:
        stages.append(Combine(arithmetic.divide, Memory(np.array(plan.count, F32))))
    reduced = _expression_axes(x, plan.axes)
    return fold_axes(
        _fold_for(plan, x.dtype), x.expression, reduced, ReductionOutput([*stages, *then], out), plan.exact
    )


def _expression_axes(x: Prologue, axes: Shape) -> list[int]:
    """The axes of the expression into which these axes of the tensor are split."""
    spans = [(math.prod(x.shape[axis + 1 :]), math.prod(x.shape[axis:])) for axis in axes]
    shape = x.expression.shape
    return [k for k in range(len(shape)) if any(a < math.prod(shape[k:]) <= b for a, b in spans)]


_register = partial(kernel, target="jit", plan=ReductionPlan, when=_is_supported)
_register((Op.SUM, Op.REDUCE_MAX, Op.REDUCE_MIN), _TYPES | INDICES)(_folding(_reduce))
_register((Op.REDUCE_ALL, Op.REDUCE_ANY), BOOL)(_folding(_reduce))
_register(Op.MEAN, _TYPES)(_folding(partial(_reduce, divides=True)))


@dataclass(frozen=True)
class _Float32Scale:
    scale: Memory
    offset: Memory
    ties_to_even: bool

    def __call__(self, total: Value, site: Site) -> Value:
        real = clamp(total.to(F32) * site.fetch(self.scale) + site.fetch(self.offset), -(2**30), 2**30)
        return intrinsic("roundeven", real).to(I32) if self.ties_to_even else round_away(real)


@kernel(
    (Op.MEAN, Op.SUM), QUANTIZED, target="jit", plan=Float32Total, when=lambda _, node: node.inputs[0].size
)
@_folding
def float32_total(plan: Float32Total, x: Prologue, axes: Array, out: Array, then: Sequence[Stage]) -> Steps:
    scale, offset = (Memory(np.array(number, F32)) for number in (plan.scale, plan.offset))
    stages = _Float32Scale(scale, offset, plan.ties_to_even), narrow(plan.zero_point, plan.bounds, x.dtype)
    reduced = _expression_axes(x, plan.axes)
    return fold_axes(
        sum_of(I32), x.expression, reduced, ReductionOutput([*stages, *then], out), in_order=False
    )


def _norm(total: Value, site: Site) -> Value:
    return maximum(sqrt(total), SMALLEST_NORM)


@kernel(Op.L2_NORMALIZATION, FLOAT32, target="jit", in_place=(0,))
def l2_normalize(plan: L2Norm, x: Array, out: Array) -> Steps:
    norms = scratch((*x.shape[:-1], 1), F32)
    squares = BoundExpression.applying(square, [x], x.shape)
    steps = fold_axes(sum_of(F32), squares, [x.ndim - 1], ReductionOutput([_norm], norms), plan.exact)
    return [*steps, *pointwise(arithmetic.divide, [x, norms], out)]
