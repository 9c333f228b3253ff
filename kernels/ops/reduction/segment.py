"""Reductions over parts of an axis: rows that share a segment id, or every prefix."""

from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.reductions import Reducer, first_zero_wins
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.steps import Step, Steps
from oneop.kernels.types import INT32, NUMBERS
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

_UNSORTED: dict[Op | str, Reducer] = {
    Op.UNSORTED_SEGMENT_SUM: Reducer.SUM,
    Op.UNSORTED_SEGMENT_PROD: Reducer.PRODUCT,
    Op.UNSORTED_SEGMENT_MAX: Reducer.MAX,
    Op.UNSORTED_SEGMENT_MIN: Reducer.MIN,
}
_UNSORTED_INPUTS = ("input", "segment_ids", "num_segments")
_UNSORTED_EXAMPLE = "f32[3, 2], segment_ids=[1, 0, 1], num_segments=2"


@dataclass(frozen=True)
class Segments:
    reducer: Reducer
    count: int
    ids: Operand
    exact: bool = False  # float32, where the first of two zeros wins an extreme


@dataclass(frozen=True)
class RunningSum:
    data: Operand
    exclusive: bool
    reverse: bool


def _check_data_and_ids(x: Operand, ids: Operand) -> None:
    x.require_unquantized()
    require(x.shape[: ids.rank] == ids.shape, f"the shape of {x} must begin with that of {ids}")


@prepare(
    Op.SEGMENT_SUM,
    inputs=("input", "segment_ids"),
    is_sum=True,
    operand_types={"segment_ids": INT32},
    example="f32[3, 2], segment_ids=[0, 0, 1]",
)
def sorted_segments(node: Node) -> Segments:
    x, ids = node.inputs
    ids.require_rank(1)
    _check_data_and_ids(x, ids)
    values = node.values(ids).astype(np.int64)
    rises = np.diff(values, prepend=-1)
    wrong = np.flatnonzero((values < 0) | (rises < 0) | (rises > 1))
    if wrong.size:
        raise KernelError(f"{ids} must start at 0 and rise by 0 or 1; got {values[wrong[0]]} at {wrong[0]}")
    count = int(values.max(initial=-1)) + 1
    node.output((count, *x.shape[1:]), x)
    return Segments(Reducer.SUM, count, ids)


@prepare(
    Op.UNSORTED_SEGMENT_SUM,
    inputs=_UNSORTED_INPUTS,
    is_sum=True,
    operand_types={"segment_ids": INT32, "num_segments": INT32},
    example=_UNSORTED_EXAMPLE,
)
@prepare(
    Op.UNSORTED_SEGMENT_PROD,
    Op.UNSORTED_SEGMENT_MAX,
    Op.UNSORTED_SEGMENT_MIN,
    inputs=_UNSORTED_INPUTS,
    operand_types={"segment_ids": INT32, "num_segments": INT32},
    example=_UNSORTED_EXAMPLE,
)
def unsorted_segments(node: Node) -> Segments:
    x, ids, segments = node.inputs
    _check_data_and_ids(x, ids)
    require(segments.shape in ((), (1,)), f"{segments} must hold one number")
    (count,) = node.integers(segments)
    require(count >= 0, f"{segments} must not be negative; got {count}")
    out = node.output((count, *x.shape[ids.rank :]), x)
    plan = Segments(_UNSORTED[node.op], count, ids, exact=x.type == Type.FLOAT32 and node.exact)
    if ids.size and not out.size:  # no kernel runs for an empty output
        _check_ids(plan, node.values(ids))
    return plan


def _check_ids(plan: Segments, ids: Array) -> None:
    if (last := ids.max(initial=-1)) >= plan.count:
        raise KernelError(f"id {last} in {plan.ids} is not below the number of segments, {plan.count}")


@kernel((Op.SEGMENT_SUM, *_UNSORTED), NUMBERS)
def reduce_segments(plan: Segments, x: Array, ids: Array, *rest: Array) -> Steps:
    """Rows with a negative id are left out."""
    out, ids = rest[-1].reshape(plan.count, -1), ids.reshape(-1)
    rows = x.reshape(len(ids), out.shape[1])

    def scatter(combine: np.ufunc, source: Array, totals: Array, initial: Any) -> Steps:
        def run() -> None:
            wanted = ids >= 0
            combine.at(totals, ids[wanted], source[wanted])

        return [partial(totals.fill, initial), run]

    steps: list[Step] = [
        partial(_check_ids, plan, ids),
        *scatter(plan.reducer.ufunc, rows, out, plan.reducer.initial(out.dtype)),
    ]
    if plan.exact and plan.reducer.is_extreme:
        steps += first_zero_wins(rows, out, partial(scatter, np.minimum))
    return steps


@prepare(
    Op.CUMSUM,
    inputs=("input", "axis"),
    is_sum=True,
    operand_types={"axis": INT32},
    example="f32[2, 3], axis=1",
)
def cumsum(node: Node) -> RunningSum:
    x, axis = node.inputs
    x.require_unquantized()
    axis.require_single()
    if axis.constant is not None:
        x.axis(axis.constant.item())
    node.output(x.shape, x)
    return RunningSum(x, node.options.exclusive, node.options.reverse)


@kernel(Op.CUMSUM, NUMBERS)
def running_sum(plan: RunningSum, x: Array, axis: Array, out: Array) -> Steps:
    def run() -> None:
        along, direction = plan.data.axis(axis.item()), -1 if plan.reverse else 1
        terms, sums = (array.swapaxes(0, along)[::direction] for array in (x, out))
        if plan.exclusive:
            sums[0] = 0
            terms, sums = terms[:-1], sums[1:]
        np.add.accumulate(terms, 0, sums.dtype, sums)
        if out.dtype.kind == "f":  # LiteRT starts from 0, so no sum is a negative zero
            np.add(out, 0, out)

    return [run]
