"""The three RNN operators: `state = activation(bias + weights @ x + recurrent @ state)`."""

from collections.abc import Sequence
from dataclasses import replace

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.operand import Operand
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import Activation, Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .activations import activate
from .products import FloatGemm, Products
from .recurrence import (
    Recurrent,
    TimeSweep,
    Values,
    hybrid_versions,
    require_matrix,
    require_state,
    require_vector,
    sweep_both_ways,
    sweep_forward,
    tensors_of,
)

RNNS = (Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_RNN)
_CELL = ("weights", "recurrent_weights", "bias", "hidden_state")
_FORWARD, _BACKWARD = [f"fw_{name}" for name in _CELL], [f"bw_{name}" for name in _CELL]


@dataclass(frozen=True, eq=False)
class Cell:
    weights: Operand  # [units, inputs]
    recurrent: Operand
    bias: Operand
    state: Operand
    aux: Operand | None

    @property
    def units(self) -> int:
        return self.weights.shape[0]


@dataclass(frozen=True, eq=False)
class Rnn(Recurrent):
    passes: tuple[tuple[Cell, TimeSweep], ...]  # one for each direction
    activation: Activation
    asymmetric: bool  # how rows are quantized to meet 8-bit weights
    repeats: int  # how often the sequence is gone through
    exact: bool


def _example(input_shape: str, *cells: Sequence[str]) -> str:
    specs = "f32[2, 3]", "f32[2, 2]", "f32[2]", "f32[1, 2].variable()"
    operands = [f"{name}={spec}" for names in cells for name, spec in zip(names, specs, strict=True)]
    return ", ".join([f"f32[{input_shape}]", *operands])


def _macs(plan: Rnn, node: Node) -> int:
    return sum(
        sweep.steps * sweep.batch * matrix.size
        for cell, sweep in plan.passes
        for matrix in (cell.weights, cell.recurrent, cell.aux)
        if matrix
    )


@prepare(
    Op.RNN,
    inputs=("input", *_CELL),
    pure=False,
    versions=hybrid_versions("weights"),
    example=_example("1, 3", _CELL),
    macs=_macs,
)
@prepare(
    Op.UNIDIRECTIONAL_SEQUENCE_RNN,
    inputs=("input", *_CELL),
    pure=False,
    versions=hybrid_versions("weights"),
    example=_example("1, 4, 3", _CELL),
    macs=_macs,
)
def rnn(node: Node) -> Rnn:
    cell = _cell_named(node, _CELL)
    return _plan(node, (cell, sweep_forward(node, node.operand("input"), cell.units, cell.state)))


@prepare(
    Op.BIDIRECTIONAL_SEQUENCE_RNN,
    inputs=("input", *_FORWARD, *_BACKWARD),
    optional=("aux_input", "fw_aux_weights", "bw_aux_weights", "bw_output"),
    outputs=("fw_output", "bw_output"),
    counts=(12,),
    pure=False,
    versions=hybrid_versions("fw_weights"),
    example=_example("1, 4, 3", _FORWARD, _BACKWARD),
    macs=_macs,
)
def bidirectional_rnn(node: Node) -> Rnn:
    cells = (
        _cell_named(node, _FORWARD, node.optional("fw_aux_weights")),
        _cell_named(node, _BACKWARD, node.optional("bw_aux_weights")),
    )
    forward, backward = sweep_both_ways(node, [cell.aux for cell in cells], [cell.units for cell in cells])
    # Two oddities of LiteRT's: batch-major, both directions read the first input; time-major with
    # 8-bit weights, it goes through the sequence once for each of its steps.
    backward = backward if forward.time_major else replace(backward, x=forward.x)
    repeats = forward.steps if forward.time_major and cells[0].weights.type != TensorType.FLOAT32 else 1
    return _plan(node, (cells[0], forward), (cells[1], backward), repeats=repeats)


def _cell_named(node: Node, names: Sequence[str], aux: Operand | None = None) -> Cell:
    weights, recurrent, bias, state = map(node.operand, names)
    weights.require_rank(2)
    return Cell(weights, recurrent, bias, state, aux)


def _plan(node: Node, *passes: tuple[Cell, TimeSweep], repeats: int = 1) -> Rnn:
    for cell, sweep in passes:
        units, type = cell.units, cell.weights.type
        require_matrix(cell.weights, type, units, sweep.x.shape[-1])
        require_matrix(cell.recurrent, type, units, units)
        if sweep.aux:
            require_matrix(cell.aux, type, units, sweep.aux.shape[-1])
        require_vector(cell.bias, TensorType.FLOAT32, units)
        cell.state.require_shape(sweep.batch, units)
        require_state(cell.state, sweep.batch * units, TensorType.FLOAT32)
        sweep.check_cost(node, 1, units, repeats)
    return Rnn(
        tensors=tensors_of(node),
        passes=passes,
        activation=node.options.fused_activation_function,
        asymmetric=node.options.asymmetric_quantize_inputs,
        repeats=repeats,
        exact=node.exact,
    )


@kernel(RNNS, FLOAT32)
def float_rnn(plan: Rnn, *arrays: Array) -> Steps:
    values = plan.values(arrays)
    return [
        step for cell, sweep in plan.passes if sweep.has_work for step in _bind(plan, cell, sweep, values)
    ]


def _bind(plan: Rnn, cell: Cell, sweep: TimeSweep, values: Values) -> Steps:
    def products(weights: Operand | None) -> Products:
        return Products(
            [weights],
            values,
            gemm=FloatGemm.LITERT if plan.exact else FloatGemm.ANY,
            asymmetric=plan.asymmetric,
            rows_at_once=sweep.rows_at_once,
            skips_zeros=cell.weights.type != TensorType.FLOAT32,
        )

    of_input, of_aux, of_state = map(products, (cell.weights, cell.aux, cell.recurrent))
    x, out, state = sweep.in_order(values[sweep.x]), sweep.results(values), values[cell.state]

    def run() -> None:
        fed = of_input.add_to(values[cell.bias], x)
        if sweep.aux:
            fed = of_aux.add_to(fed, sweep.in_order(values[sweep.aux]))
        for _ in range(plan.repeats):
            for t in range(sweep.steps):
                total = of_state.add_to(fed[t], state)
                out[t] = state[...] = activate(plan.activation, total, plan.exact)

    return [*of_input.steps, *of_aux.steps, *of_state.steps, run]
