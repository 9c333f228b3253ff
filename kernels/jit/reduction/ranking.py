"""ARG_MAX and ARG_MIN along the last axis: a row's extreme, and then its first position."""

import math

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Work, spans
from oneop.kernels.jit.codegen.sizes import varying
from oneop.kernels.jit.codegen.values import I32, Index, maximum, minimum, select, unify
from oneop.kernels.jit.expressions.bound import start_of
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import shapes_vary
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import INT32_MAX
from oneop.kernels.numerics.reductions import Reducer
from oneop.kernels.ops.reduction.ranking import ArgExtreme
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.values import Array

from .folds import Fold, extreme_of


def _is_last_axis(plan: ArgExtreme, node: Node) -> bool:
    return math.prod(node.inputs[0].shape[plan.axis + 1 :]) == 1


@kernel((Op.ARG_MAX, Op.ARG_MIN), FLOAT32 | QUANTIZED, target="jit", when=_is_last_axis)
def first_extreme(plan: ArgExtreme, x: Array, axis: Array, out: Array) -> Steps:
    fold = extreme_of(maximum if plan.reducer == Reducer.MAX else minimum, x.dtype)
    count = x.size // out.size
    width = isa().lanes if shapes_vary() else min(isa().lanes, count)
    arguments = fold, Memory(np.arange(width, dtype=I32)), start_of(x), varying(count), start_of(out)
    return [Native(_find, *arguments, items=out.size, cost=x.size / 2)]


def _find(work: Work, fold: Fold, lane_numbers: Memory, x: Memory, count: Index, out: Memory) -> None:
    (width,), earliest = lane_numbers.shape, Fold(minimum, INT32_MAX, I32)
    for (row,) in work.items(0):
        values, first = x + row * count, earliest.start(width)
        extreme = fold.row(values, count, width)
        for start, lanes in spans(count, width):
            positions = (lane_numbers + 0).load(int(lanes)) + unify(start)[0].to(I32)
            earliest.add_span(
                first, select((values + start).load(lanes).equals(extreme), positions, INT32_MAX)
            )
        position = first.get().fold(minimum)
        (out + row).store(select(position < INT32_MAX, position, 0).to(out.dtype))  # 0 if all are NaN
