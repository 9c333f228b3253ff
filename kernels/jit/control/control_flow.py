"""WHILE, IF and CASE with fixed shapes: the rows of their subgraphs, with jumps between them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.language import Memory, Work, when
from oneop.kernels.jit.codegen.sizes import Size
from oneop.kernels.jit.codegen.values import I64, Value, select
from oneop.kernels.jit.movement.copies import native_copy
from oneop.kernels.jit.runtime.program import Native, ProgramRow, RowBlock, rows_of
from oneop.kernels.jit.runtime.scheduler import hand_back, jump
from oneop.kernels.machine.limits import Meter
from oneop.kernels.machine.scratch import private
from oneop.kernels.node import BoundGraph, Context, Node
from oneop.kernels.ops.control.control_flow import PASSABLE, Branches, Loop
from oneop.kernels.steps import Copy, Steps
from oneop.schema.enums import Op
from oneop.schema.values import Array


def _has_fixed_shapes(plan: Branches | Loop, node: Node) -> bool:
    tensors = [*node.inputs, *node.outputs]
    if node.dynamic or any(x.dtype.hasobject or x.dtype.itemsize > 8 for x in tensors):
        return False
    return all(node.context.subgraph(index).bound() for index in plan.subgraphs)


@kernel(Op.WHILE, PASSABLE, target="jit", plan=Loop, when=_has_fixed_shapes, takes_context=True)
def run_loop(plan: Loop, *arrays: Array, context: Context) -> Steps:
    """The loop's values live in the body's inputs."""
    condition, body = (_bound(context, index) for index in plan.subgraphs)
    values = body.inputs
    initial, outputs = arrays[: len(values)], arrays[len(values) :]
    test = [*_pass(values, condition), *rows_of(condition.steps)]
    turn = [
        *_count(context.meter, body.work + condition.work),
        *rows_of(body.steps),
        *_copies_at_once(body.outputs, values),
    ]
    rows = [
        *rows_of([*condition.restart, *body.restart]),
        *_copies(zip(initial, values, strict=True)),
        *test,
        *_branch(condition.outputs[0], [len(turn) + 2, 1]),
        *turn,
        *_jump(-len(turn) - len(test) - 1),
        *_copies(zip(values, outputs, strict=True)),
    ]
    return [RowBlock(rows)]


@kernel(
    (Op.IF, Op.STABLEHLO_CASE),
    PASSABLE,
    target="jit",
    plan=Branches,
    when=_has_fixed_shapes,
    takes_context=True,
)
def run_branch(plan: Branches, selector: Array, *arrays: Array, context: Context) -> Steps:
    branches = []
    for graph in (_bound(context, index) for index in plan.subgraphs):
        arguments, outputs = arrays[: len(graph.inputs)], arrays[len(graph.inputs) :]
        branches.append(
            [
                *_count(context.meter, graph.work),
                *rows_of(graph.restart),
                *_pass(arguments, graph),
                *rows_of(graph.steps),
                *_copies(zip(graph.outputs, outputs, strict=True)),
            ]
        )
    # Each branch ends with a jump past the last.
    *starts, end = accumulate((len(branch) + 1 for branch in branches), initial=1)
    rows = _branch(selector, starts)
    for branch in branches:
        rows += [*branch, *_jump(end - len(rows) - len(branch))]
    return [RowBlock(rows)]


def _bound(context: Context, index: int) -> BoundGraph:
    graph = context.subgraph(index).bound()
    assert graph
    return graph


def _pass(arguments: Sequence[Array], graph: BoundGraph) -> list[ProgramRow]:
    places = zip(arguments, graph.inputs, graph.is_read, strict=True)
    return _copies((argument, place) for argument, place, is_read in places if is_read)


def _copies(pairs: Iterable[tuple[Array, Array]]) -> list[ProgramRow]:
    steps = (native_copy(Copy(source, out)) for source, out in pairs if _needs_copy(source, out))
    return [row for step in steps for row in step.rows]


def _needs_copy(source: Array, out: Array) -> bool:
    """A constant that is handed round unchanged is the same memory throughout."""
    return out.size > 0 and not np.may_share_memory(source, out)


def _copies_at_once(results: Sequence[Array], values: Sequence[Array]) -> list[ProgramRow]:
    """A body may swap its values, so a result that is itself one of them is set aside first."""
    moves = [
        (result, value) for result, value in zip(results, values, strict=True) if _needs_copy(result, value)
    ]
    sources = [
        private(result.shape, result.dtype)
        if any(np.may_share_memory(result, x) for _, x in moves)
        else result
        for result, _ in moves
    ]
    aside = _copies((result, source) for (result, _), source in zip(moves, sources, strict=True))
    return aside + _copies((source, value) for (_, value), source in zip(moves, sources, strict=True))


def _branch(selector: Array, distances: Sequence[int]) -> list[ProgramRow]:
    """Jumps by the distance that the selector picks. Out of range, it picks the last."""
    table = Memory(np.array(distances, np.int64))
    return Native(_pick, Memory(selector.reshape(1).view(f"u{selector.itemsize}")), table).rows


def _pick(work: Work, selector: Memory, distances: Memory) -> None:
    index, last = selector.at().load().to(I64), distances.shape[0] - 1
    jump(work, (distances + select(index < last, index, last)).load())


def _jump(distance: int) -> list[ProgramRow]:
    return Native(jump, Size(distance)).rows


def _count(meter: Meter, work: int) -> list[ProgramRow]:
    return Native(_count_turn, Memory(meter.words), Size(work), fallback=meter.charge).rows


def _count_turn(work: Work, meter: Memory, amount: Value) -> None:
    turns, total = (meter + Meter.TURNS).load() + 1, (meter + Meter.WORK).load() + amount
    (meter + Meter.TURNS).store(turns)
    (meter + Meter.WORK).store(total)
    with when((turns > (meter + Meter.TURNS_MARK).load()) | (total > (meter + Meter.WORK_MARK).load())):
        hand_back(work)
