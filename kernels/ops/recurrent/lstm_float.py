"""The LSTM on floats, with float or 8-bit weights."""

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.node import Node
from oneop.kernels.operand import Operand
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import Activation, Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .activations import activate, logistic, unvectorized_places
from .lstm_layer import Layer
from .products import FloatGemm, Products, is_nonzero, real_weights
from .recurrence import Recurrent, TimeSweep, Values, tensors_of
from .sum_orders import IN_ORDER, ordered_sum

LSTMS = (Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM, Op.BIDIRECTIONAL_SEQUENCE_LSTM)
_VARIANCE_EPSILON = np.float32(1e-8)
_ZERO = np.zeros((), np.float32)
_BUFFER_ORDER = ("input", "cell", "forget", "output")  # of the gates in LiteRT's scratch


@dataclass(frozen=True, eq=False)
class FloatLstm(Recurrent):
    passes: tuple[tuple[Layer, TimeSweep], ...]  # one for each direction
    activation: Activation  # of the cell gate, and of the cell on its way out
    cell_clip: float  # 0 for none
    projection_clip: float
    asymmetric: bool  # how rows are quantized to meet 8-bit weights
    sparse: bool  # LiteRT's kernel for sparse 8-bit weights, which has arithmetic of its own
    exact: bool


def float_lstm(node: Node, *passes: tuple[Layer, TimeSweep]) -> FloatLstm:
    options, weights = node.options, passes[0][0].gates["output"].weights
    return FloatLstm(
        tensors=tensors_of(node),
        passes=passes,
        activation=options.fused_activation_function,
        cell_clip=options.cell_clip,
        projection_clip=options.proj_clip,
        asymmetric=options.asymmetric_quantize_inputs,
        sparse=node.op == Op.LSTM and weights.is_sparse and weights.type != TensorType.FLOAT32,
        exact=node.exact,
    )


def unvectorized_gates(layer: Layer, sweep: TimeSweep) -> dict[str, Array]:
    """The `unvectorized_places` of each gate that has a logistic."""
    names = [name for name in _BUFFER_ORDER if name in layer.gates]
    size = sweep.batch * layer.cells
    return {
        name: unvectorized_places(sweep.batch, layer.cells, sweep.rows_at_once, offset=position * size)
        for position, name in enumerate(names)
        if name != "cell"
    }


@kernel(LSTMS, FLOAT32, plan=FloatLstm)
def float_cell(plan: FloatLstm, *arrays: Array) -> Steps:
    values = plan.values(arrays)
    passes = [_Pass(plan, layer, sweep, values) for layer, sweep in plan.passes if sweep.has_work]
    return [step for each in passes for step in (*each.steps, each.run)]


class _Pass:
    """One direction, bound to its arrays."""

    def __init__(self, plan: FloatLstm, layer: Layer, sweep: TimeSweep, values: Values) -> None:
        self.plan, self.layer, self.sweep, self.values = plan, layer, sweep, values
        self.hidden = values[layer.output_state].reshape(sweep.batch, layer.outputs)
        self.cell = values[layer.cell_state].reshape(sweep.batch, layer.cells)
        self.columns = {
            name: slice(k * layer.cells, (k + 1) * layer.cells) for k, name in enumerate(layer.gates)
        }
        masks, none = unvectorized_gates(layer, sweep), np.zeros(self.cell.shape, bool)
        self.unvectorized = np.hstack([masks.get(name, none) for name in layer.gates])
        self.is_hybrid = layer.gates["output"].weights.type != TensorType.FLOAT32
        self.steps: Steps = []
        gates = layer.gates.values()
        self.of_input = self._products([gate.weights for gate in gates], skips_zeros=True)
        self.of_aux = self._products([gate.aux for gate in gates], skips_zeros=True)
        self.of_state = self._products([gate.recurrent for gate in gates], skips_zeros=self.is_hybrid)
        self.projection = self._products([layer.projection], skips_zeros=self.is_hybrid)

    def run(self) -> None:
        gates, sweep, values = self.layer.gates, self.sweep, self.values
        x, out = sweep.in_order(values[sweep.x]), sweep.results(values)
        fed = self.of_input.add_to(np.concatenate([self._start(name) for name in gates]), x)
        if sweep.aux:
            fed = self.of_aux.add_to(fed, sweep.in_order(values[sweep.aux]))
        for t in range(sweep.steps):
            # The sparse kernel scales the state's codes by the scale of the input's.
            scaled_like = x[t] if self.plan.sparse else None
            self._advance(t, self.of_state.add_to(fed[t], self.hidden, scaled_like), fed[t])
            out[t] = self.hidden

    def _products(self, weights: list[Operand | None], skips_zeros: bool) -> Products:
        products = Products(
            weights,
            self.values,
            gemm=FloatGemm.EIGEN if self.plan.exact else FloatGemm.ANY,
            asymmetric=self.plan.asymmetric,
            rows_at_once=self.sweep.rows_at_once,
            skips_zeros=skips_zeros,
        )
        self.steps = [*self.steps, *products.steps]
        return products

    def _start(self, name: str) -> Array:
        """With layer normalization, the bias comes after it."""
        bias = self.values[self.layer.gates[name].bias]
        return np.zeros_like(bias) if self.layer.has_norm else bias

    def _advance(self, t: int, totals: Array, fed: Array) -> None:
        """Both arrays have the gates side by side, so that one call of the logistic serves them all."""
        plan, layer, cell, columns = self.plan, self.layer, self.cell, self.columns
        waits_for_cell = layer.gates["output"].peephole is not None
        for name, gate in layer.gates.items():
            if (gate.peephole or gate.norm) and not (name == "output" and waits_for_cell):
                totals[:, columns[name]] = self._before_activation(name, totals[:, columns[name]])
        gates = self._logistic(totals, slice(None))
        forget = gates[:, columns["forget"]]
        admit = gates[:, columns["input"]] if "input" in columns else 1 - forget
        update = activate(plan.activation, totals[:, columns["cell"]], plan.exact)
        if plan.activation == Activation.NONE and not self.is_hybrid:
            update = self._left_in_buffer(t, update, fed[:, columns["cell"]])
        cell[...] = _clipped(forget * cell + admit * update, plan.cell_clip)
        # With no activation LiteRT skips the copy of the cell, and its buffer still holds the cell gate.
        shown = update if plan.activation == Activation.NONE else activate(plan.activation, cell, plan.exact)
        last = columns["output"]
        if waits_for_cell:
            gates[:, last] = self._logistic(self._before_activation("output", totals[:, last]), last)
        result = gates[:, last] * shown
        if layer.projection:
            bias = self.values[layer.projection_bias] if layer.projection_bias else _ZERO
            result = _clipped(self.projection.add_to(bias, result), plan.projection_clip)
        self.hidden[...] = result

    def _logistic(self, x: Array, columns: slice) -> Array:
        return logistic(x, self.unvectorized[:, columns] if self.plan.exact else None)

    def _before_activation(self, name: str, total: Array) -> Array:
        gate, values = self.layer.gates[name], self.values
        if gate.peephole:
            total = total + real_weights(gate.peephole, values) * self.cell
        return _normalized(total) * values[gate.norm] + values[gate.bias] if gate.norm else total

    def _left_in_buffer(self, t: int, total: Array, fed: Array) -> Array:
        """The cell gate of LiteRT's float kernel when there is no activation to copy it into place.

        Each matrix product moves the total between two buffers, and an input of zeros has no product.
        After an odd number of moves, the gate's buffer holds the total from before the last.
        """
        sweep, is_diagonal = self.sweep, self.layer.gates["cell"].recurrent.rank == 1
        inputs = [sweep.in_order(self.values[x])[t] for x in (sweep.x, sweep.aux) if x]
        moves = sum((is_nonzero(x, sweep.rows_at_once) for x in inputs), 0 if is_diagonal else 1)
        return np.where(moves % 2, self._start("cell") if is_diagonal else fed, total)


def _normalized(x: Array) -> Array:
    def mean(terms: Array) -> Array:
        return ordered_sum(terms.T, IN_ORDER)[:, None] / np.float32(x.shape[-1])

    centred = x - mean(x)
    return np.asarray(centred * (1 / np.sqrt(mean(centred * centred) + _VARIANCE_EPSILON)))


def _clipped(x: Array, limit: float) -> Array:
    """NaN becomes the upper limit."""
    return np.maximum(np.fmin(x, limit), -limit) if limit else x
