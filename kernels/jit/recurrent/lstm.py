"""Plain LSTMs: one product for the inputs of all steps, then a product and a cell update for each step."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Work, spans
from oneop.kernels.jit.codegen.values import F32, I8, I16, I32, Value, clamp
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.jit.expressions.tables import look_up
from oneop.kernels.jit.linear.launch import Factors, float_product, integer_product
from oneop.kernels.jit.numerics.functions import logistic, tanh
from oneop.kernels.jit.numerics.requantize import requantize, scale
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import as_constant, scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.operand import Operand
from oneop.kernels.ops.recurrent.lstm_float import LSTMS, FloatLstm
from oneop.kernels.ops.recurrent.lstm_integer import IntegerLstm, state_codes
from oneop.kernels.ops.recurrent.lstm_layer import Layer
from oneop.kernels.ops.recurrent.recurrence import TimeSweep, Values
from oneop.kernels.steps import Step, Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import Activation, Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array

_MOST_STEPS = 4096  # each is a row of the scheduler's table
# From the gates' two terms and the old cell, to the new cell and the output.
CellUpdate = Callable[[list[Value], list[Value], Value, Site], tuple[Value, Value]]


@dataclass(frozen=True)
class _FloatCell:
    clip: float

    def __call__(
        self, fed: list[Value], recurrent: list[Value], cell: Value, site: Site
    ) -> tuple[Value, Value]:
        admit, forget, update, output = (a + b for a, b in zip(fed, recurrent, strict=True))
        cell = logistic(forget) * cell + logistic(admit) * tanh(update)
        cell = clamp(cell, -self.clip, self.clip) if self.clip else cell
        return cell, logistic(output) * tanh(cell)


@dataclass(frozen=True)
class _IntegerCell:
    gates: list[tuple[Stage, Stage, Memory]]  # the input's rescale, the state's, and the activation
    saturates_terms: bool
    forget: Stage
    update: Stage
    clip: int | None
    tanh: Memory
    to_hidden: list[Stage]

    def __call__(
        self, fed: list[Value], recurrent: list[Value], cell: Value, site: Site
    ) -> tuple[Value, Value]:
        gates = []
        for a, b, (of_input, of_state, table) in zip(fed, recurrent, self.gates, strict=True):
            term = of_state(b, site)
            term = _saturated(term) if self.saturates_terms else clamp(term, -(2**17), 2**17)
            gates.append(look_up(table, (_saturated(of_input(a, site)) + term).saturate(I16)).to(I32))
        admit, forget, update, output = gates
        update = self.update(admit * update, site)
        update = _saturated(update) if self.saturates_terms else update.to(I16).to(I32)
        cell = (self.forget(forget * cell.to(I32), site) + update).saturate(I16)
        cell = clamp(cell, -self.clip, self.clip) if self.clip is not None else cell
        hidden = output * look_up(self.tanh, cell).to(I32)
        for stage in self.to_hidden:
            hidden = stage(hidden, site)
        return cell, hidden


def _saturated(x: Value) -> Value:
    return clamp(x, -(2**15), 2**15 - 1)


def _is_plain(layer: Layer, sweep: TimeSweep) -> bool:
    operands = [x for gate in layer.gates.values() for x in (gate.weights, gate.recurrent, gate.bias)]
    is_fixed = all(x.constant is not None for x in operands) and operands[0].type == sweep.x.type
    has_work = sweep.has_work and bool(sweep.x.size)
    return layer.is_plain and is_fixed and has_work and sweep.steps <= _MOST_STEPS


def is_plain_float(plan: FloatLstm) -> bool:
    return plan.activation == Activation.TANH and all(_is_plain(*each) for each in plan.passes)


def _is_fast(plan: FloatLstm, node: Node) -> bool:
    return not plan.exact and is_plain_float(plan)


def _is_plain_integer(plan: IntegerLstm, node: Node) -> bool:
    return plan.cell_table is not None and _is_plain(plan.layer, plan.sweep)


@kernel(LSTMS, FLOAT32, target="jit", plan=FloatLstm, when=_is_fast)
def float_lstm(plan: FloatLstm, *arrays: Array) -> Steps:
    cell, values = _FloatCell(plan.cell_clip), plan.values(arrays)
    return [step for layer, sweep in plan.passes for step in _sweep(cell, layer, sweep, values)]


@kernel(
    (Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM),
    {TensorType.INT8},
    target="jit",
    plan=IntegerLstm,
    when=_is_plain_integer,
)
def integer_lstm(plan: IntegerLstm, *arrays: Array) -> Steps:
    assert plan.cell_table is not None
    cell = _IntegerCell(
        gates=[
            (scale(g.input_rescale), scale(g.recurrent_rescale), Memory(g.table)) for g in plan.gates.values()
        ],
        saturates_terms=plan.saturates_terms,
        forget=scale(plan.forget_rescale),
        update=scale(plan.update_rescale),
        clip=plan.cell_clip,
        tanh=Memory(plan.cell_table),
        to_hidden=requantize(plan.hidden_rescale, plan.hidden_zero_point, Bounds(-128, 127), I8),
    )
    zero_points = plan.input_zero_point, plan.state_zero_point
    return list(_sweep(cell, plan.layer, plan.sweep, plan.values(arrays), zero_points))


def _sweep(
    update: CellUpdate,
    layer: Layer,
    sweep: TimeSweep,
    values: Values,
    zero_points: Sequence[int] = (0, 0),
) -> Iterator[Step]:
    def stacked(operands: Iterable[Operand]) -> Array:
        return as_constant(np.concatenate([values[operand] for operand in operands]))

    def product(x: Array, weights: Array, zero_point: int, bias: Array | None) -> tuple[Array, Steps]:
        sums = scratch((*x.shape[:-1], len(weights)), F32 if x.dtype == F32 else I32)
        factors = Factors.of_matrices(x.reshape(1, -1, x.shape[-1]), weights[None])
        if x.dtype == F32:
            return sums, float_product(factors, bias, [], sums)
        return sums, integer_product(factors, zero_point, 0, bias, [], sums)

    gates, hidden = layer.gates.values(), state_codes(layer, sweep, values[layer.output_state])
    fed, feeding = product(
        values[sweep.x], stacked(g.weights for g in gates), zero_points[0], stacked(g.bias for g in gates)
    )
    recurrent, recurring = product(hidden, stacked(g.recurrent for g in gates), zero_points[1], None)
    yield from feeding
    fed = sweep.in_order(fed)
    yield from time_steps(update, layer, sweep, values, fed=fed, recurrent=recurrent, recurring=recurring)


def time_steps(
    update: CellUpdate,
    layer: Layer,
    sweep: TimeSweep,
    values: Values,
    *,
    fed: Array,
    recurrent: Array,
    recurring: Steps,
) -> Iterator[Step]:
    """`fed` holds the input's terms for all steps, and `recurring` puts the state's in `recurrent`."""
    hidden = state_codes(layer, sweep, values[layer.output_state])
    cell = values[layer.cell_state].reshape(sweep.batch, layer.cells)
    for now, out in zip(fed, sweep.results(values), strict=True):
        yield from recurring
        yield Native(_advance, update, *map(Memory, (now, recurrent, cell, hidden, out)), items=sweep.batch)


def _advance(
    work: Work,
    update: CellUpdate,
    fed: Memory,
    recurrent: Memory,
    cell: Memory,
    *outputs: Memory,
) -> None:
    batch, cells = cell.shape
    for (row,) in work.items(batch):
        for start, lanes in spans(cells, isa().lanes):
            a, b = ([(x.at(row) + start + k * cells).load(lanes) for k in range(4)] for x in (fed, recurrent))
            state = cell.at(row) + start
            kept, hidden = update(a, b, state.load(lanes), Site(cell.shape, row, start, lanes))
            state.store(kept)
            for out in outputs:
                (out.at(row) + start).store(hidden)
