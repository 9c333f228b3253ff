"""The fully integer LSTM: 8-bit weights, with the gates and the cell in 16 bits.

A gate's sum has 12 fraction bits, and its activation 15. tflite-micro's cell has the same outline
as LiteRT's, with other tables and roundings, and it alone takes 16-bit input.
"""

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.node import Node
from oneop.kernels.numerics import fixed_math
from oneop.kernels.numerics.fixed_point import Rescale, Rule, multiply, wrap32
from oneop.kernels.numerics.lut import exact_log2
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.plan import Parameters
from oneop.kernels.steps import Steps
from oneop.schema.enums import Activation, Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range

from .lstm_layer import GATES, Gate, Layer
from .lstm_tables import (
    SUM_EXPONENT,
    interpolated_logistic_table,
    interpolated_tanh_table,
    logistic_table,
    look_up,
    tanh_table,
)
from .products import Accumulators
from .recurrence import (
    Recurrent,
    TimeSweep,
    named_parameters,
    rescale_in_float32,
    saturate,
    tensors_of,
    weight_scale,
)

ONE = 32767  # 1.0 as an activation, which has 15 fraction bits
_ACTIVATION_EXPONENT = -15
_INTERMEDIATES = 5  # each gate's sum before normalization, then the output before projection


@dataclass(frozen=True, eq=False)
class IntegerGate:
    operands: Gate
    input_rescale: Rescale  # of the input's accumulator, which includes the bias unless it is normalized
    recurrent_rescale: Rescale
    table: Array  # the activation of each sum, indexed by its 16 bits
    peephole_rescale: Rescale | None = None
    norm_rescale: Rescale | None = None
    fallback_variance: int = 1  # for sums that are all the same


@dataclass(frozen=True, eq=False)
class IntegerLstm(Recurrent):
    layer: Layer
    sweep: TimeSweep
    gates: dict[str, IntegerGate]
    saturates_terms: bool  # the recurrent term and the cell's update saturate to int16 before they are added
    input_zero_point: int
    state_zero_point: int
    cell_exponent: int  # of the cell's scale, a power of two
    forget_rescale: Rescale  # of the forget gate times the cell; in LiteRT, shift_right by 15
    update_rescale: Rescale  # of the input gate times the cell gate; by 30 + cell_exponent
    cell_clip: int | None
    cell_table: Array | None  # tanh; None at a scale for which LiteRT has none, and uses the input gate
    hidden_rescale: Rescale  # of the output gate times that tanh
    hidden_zero_point: int
    projection_rescale: Rescale | None = None
    projection_clip: int | None = None

    def parameters(self) -> Parameters:
        found: Parameters = {
            "rounding": str(self.gates["forget"].input_rescale.rule),
            "input_offset": -self.input_zero_point,
            "output_state_offset": -self.state_zero_point,
            "hidden_offset": self.hidden_zero_point,
            "cell_scale_power": self.cell_exponent,
            "quantized_cell_clip": self.cell_clip or 0,
            "quantized_proj_clip": self.projection_clip or 0,
            "sigmoid_table": self.gates["forget"].table.copy(),
            "tanh_table": self.gates["cell"].table.copy(),
        }
        if self.cell_table is not None:
            found["cell_tanh_table"] = self.cell_table.copy()
        for name, gate in self.gates.items():
            found |= self._gate_parameters(name, gate)
        found |= named_parameters("forget_times_cell", self.forget_rescale)
        found |= named_parameters("input_times_update", self.update_rescale)
        found |= named_parameters("hidden", self.hidden_rescale)
        found |= named_parameters("projection", self.projection_rescale)
        layer = self.layer
        if layer.projection:
            found |= _effective_bias(
                "projection", layer.projection, self.hidden_zero_point, layer.projection_bias
            )
        return found

    def _gate_parameters(self, name: str, gate: IntegerGate) -> Parameters:
        operands, of_input, of_state = gate.operands, f"input_to_{name}", f"recurrent_to_{name}"
        bias = None if operands.norm else operands.bias
        found = named_parameters(of_input, gate.input_rescale)
        found |= _effective_bias(of_input, operands.weights, self.input_zero_point, bias)
        found |= named_parameters(of_state, gate.recurrent_rescale)
        found |= _effective_bias(of_state, operands.recurrent, self.state_zero_point, None)
        found |= named_parameters(f"cell_to_{name}", gate.peephole_rescale)
        found |= named_parameters(f"{name}_layer_norm", gate.norm_rescale)
        if operands.norm:
            found[f"{name}_variance_guard"] = gate.fallback_variance
        return found


def _effective_bias(name: str, weights: Operand, zero_point: int, bias: Operand | None) -> Parameters:
    """The bias with the zero point folded in, for a kernel that multiplies raw codes. It needs constants."""
    start = bias.constant if bias else np.zeros((), np.int32)
    if weights.constant is None or start is None:
        return {}
    folded = start - zero_point * weights.constant.sum(1, np.int64)
    return {f"{name}_effective_bias": folded.astype(start.dtype)}


def integer_lstm(node: Node, layer: Layer, sweep: TimeSweep) -> IntegerLstm:
    is_wide = sweep.x.type == TensorType.INT16
    require(layer.is_plain or not is_wide, f"on {sweep.x} it takes four gates, and no optional part")
    is_plain_sequence = node.op == Op.UNIDIRECTIONAL_SEQUENCE_LSTM and layer.is_plain
    may_interpolate = is_plain_sequence and layer.output_state.type == sweep.x.type
    if is_wide or (may_interpolate and node.profile.lstm_uses_interpolated_tables):
        return _interpolated_plan(node, layer, sweep)
    return _fixed_point_plan(node, layer, sweep)


def _fixed_point_plan(node: Node, layer: Layer, sweep: TimeSweep) -> IntegerLstm:
    """LiteRT's cell, whose activations are gemmlowp's fixed-point functions."""
    count, state = len(node.intermediates), layer.output_state
    require(count == _INTERMEDIATES, f"on {sweep.x} it needs {_INTERMEDIATES} intermediates; got {count}")
    hidden, exponent = node.intermediates[-1], _cell_exponent(layer)
    has_tanh = 0 <= 15 + exponent <= 6
    require(has_tanh or "input" in layer.gates, f"the scale of {layer.cell_state} must be 2**-15 to 2**-9")

    def gate_plan(name: str, gate: Gate) -> IntegerGate:
        sum_scale = node.intermediates[GATES.index(name)].scale if gate.norm else 2.0**SUM_EXPONENT
        gain = weight_scale(gate.norm) if gate.norm else np.float32(0)

        def to_sum(weights: Operand, scale: float) -> Rescale:
            return rescale_in_float32(node, weight_scale(weights), scale, sum_scale)

        return IntegerGate(
            operands=gate,
            input_rescale=to_sum(gate.weights, sweep.x.scale),
            recurrent_rescale=to_sum(gate.recurrent, state.scale),
            table=tanh_table(3) if name == "cell" else logistic_table(),
            peephole_rescale=to_sum(gate.peephole, 2.0**exponent) if gate.peephole else None,
            norm_rescale=node.rescale(gain, over=2.0**SUM_EXPONENT) if gate.norm else None,
            fallback_variance=int(np.clip(10000 * gain, 1, 2**30)),
        )

    projection = layer.projection
    return IntegerLstm(
        tensors=tensors_of(node),
        layer=layer,
        sweep=sweep,
        gates={name: gate_plan(name, gate) for name, gate in layer.gates.items()},
        saturates_terms=False,
        input_zero_point=sweep.x.zero_point,
        state_zero_point=state.zero_point,
        cell_exponent=exponent,
        forget_rescale=Rescale.of(Rule.FLOAT64, 2.0**_ACTIVATION_EXPONENT),
        update_rescale=Rescale.of(Rule.FLOAT64, 2.0 ** (2 * _ACTIVATION_EXPONENT - exponent)),
        cell_clip=clip_code(node.options.cell_clip, layer.cell_state),
        cell_table=tanh_table(15 + exponent) if has_tanh else None,
        hidden_rescale=rescale_in_float32(node, 2.0**-15, 2.0**-15, hidden.scale),
        hidden_zero_point=-hidden.zero_point if projection else hidden.zero_point,
        projection_rescale=(
            rescale_in_float32(node, weight_scale(projection), hidden.scale, state.scale)
            if projection
            else None
        ),
        projection_clip=clip_code(node.options.proj_clip, sweep.out) if projection else None,
    )


def _interpolated_plan(node: Node, layer: Layer, sweep: TimeSweep) -> IntegerLstm:
    """tflite-micro's cell, whose activations are interpolated from a short table."""
    x, state, cell, exponent = sweep.x, layer.output_state, layer.cell_state, _cell_exponent(layer)
    activation, clip = node.options.fused_activation_function, node.options.cell_clip
    require(activation == Activation.TANH, f"on {x} the activation must be TANH; got {activation}")
    rule = Rule.SHORT if x.type == TensorType.INT16 else Rule.DOUBLE

    def to_sum(source: Operand, weights: Operand) -> Rescale:
        weights.require_symmetric()
        factors = source.scale, weight_scale(weights)
        return node.rescale(*factors, over=2.0**SUM_EXPONENT, usual=rule)

    gates = {
        name: IntegerGate(
            operands=gate,
            input_rescale=to_sum(x, gate.weights),
            recurrent_rescale=to_sum(state, gate.recurrent),
            table=interpolated_tanh_table(SUM_EXPONENT) if name == "cell" else interpolated_logistic_table(),
        )
        for name, gate in layer.gates.items()
    }
    return IntegerLstm(
        tensors=tensors_of(node),
        layer=layer,
        sweep=sweep,
        gates=gates,
        saturates_terms=True,
        input_zero_point=x.zero_point,
        state_zero_point=state.zero_point,
        cell_exponent=exponent,
        forget_rescale=node.rescale(2.0**_ACTIVATION_EXPONENT),
        update_rescale=node.rescale(2.0 ** (2 * _ACTIVATION_EXPONENT), over=cell.scale),
        cell_clip=int(min(clip / cell.scale, ONE)) if clip else None,
        cell_table=interpolated_tanh_table(exponent),
        hidden_rescale=node.rescale(2.0 ** (2 * _ACTIVATION_EXPONENT), over=state.scale),
        hidden_zero_point=state.zero_point,
    )


def _cell_exponent(layer: Layer) -> int:
    cell = layer.cell_state
    exponent = exact_log2(cell.scale)
    if exponent is None or not -30 <= exponent <= 1:
        raise KernelError(f"the scale of {cell} must be a power of two, 2**-30 to 2; got {cell.scale}")
    return exponent


def clip_code(limit: float, tensor: Operand) -> int | None:
    """A limit on the magnitude of codes, which ignores the zero point. Below one step, it is none."""
    steps = np.float32(limit) / np.float32(tensor.scale)
    return int(np.minimum(steps, integer_range(tensor.type)[1])) or None


def clipped(codes: Array, limit: int | None) -> Array:
    return codes if limit is None else np.asarray(np.minimum(np.maximum(codes, -limit), limit))


def state_codes(layer: Layer, sweep: TimeSweep, state: Array) -> Array:
    """The output state, in the input's type whichever one it declares."""
    codes = state.reshape(-1).view(sweep.x.dtype)
    return codes[: sweep.batch * layer.outputs].reshape(sweep.batch, layer.outputs)


@kernel((Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM), {TensorType.INT8, TensorType.INT16}, plan=IntegerLstm)
def integer_cell(plan: IntegerLstm, *arrays: Array) -> Steps:
    layer, sweep, values = plan.layer, plan.sweep, plan.values(arrays)
    if not sweep.has_work:
        return []
    of_input = Accumulators([gate.weights for gate in layer.gates.values()], values)
    of_state = Accumulators([gate.recurrent for gate in layer.gates.values()], values)
    project = Accumulators([layer.projection], values)
    x, out = sweep.in_order(values[sweep.x]), sweep.results(values)
    hidden = state_codes(layer, sweep, values[layer.output_state])
    cell = values[layer.cell_state].reshape(sweep.batch, layer.cells)
    accumulated = wrap32 if sweep.x.type == TensorType.INT8 else np.asarray

    def from_input(gate: IntegerGate, sums: Array) -> Array:
        bias = 0 if gate.operands.norm else values[gate.operands.bias]
        return saturate(gate.input_rescale(accumulated(sums + bias)))

    def activation(name: str, fed: Array, recurrent: Array) -> Array:
        gate = plan.gates[name]
        peephole, norm, bias = gate.operands.peephole, gate.operands.norm, gate.operands.bias
        term = gate.recurrent_rescale(accumulated(recurrent))
        total = saturate(fed + (saturate(term) if plan.saturates_terms else term))
        if peephole and gate.peephole_rescale:
            total = saturate(total + gate.peephole_rescale(_peepholes(plan, values[peephole]) * cell))
        if norm and gate.norm_rescale:
            weighed = wrap32(_standardized(total, gate.fallback_variance) * values[norm] + values[bias])
            total = saturate(gate.norm_rescale(np.sign(weighed) * ((np.abs(weighed) + 512) >> 10)))
        return look_up(gate.table, total)

    def advance(terms: dict[str, tuple[Array, Array]]) -> None:
        forget = activation("forget", *terms["forget"])
        admit = activation("input", *terms["input"]) if "input" in terms else ONE - forget
        update = plan.update_rescale(admit * activation("cell", *terms["cell"]))
        update = saturate(update) if plan.saturates_terms else update.astype(np.int16)
        cell[...] = clipped(saturate(plan.forget_rescale(forget * cell) + update), plan.cell_clip)
        shown = admit if plan.cell_table is None else look_up(plan.cell_table, cell)
        result = plan.hidden_rescale(activation("output", *terms["output"]) * shown)
        result = saturate(result + plan.hidden_zero_point, sweep.x.type)
        if plan.projection_rescale:
            bias = values[layer.projection_bias] if layer.projection_bias else 0
            result = plan.projection_rescale(wrap32(project(result, plan.hidden_zero_point)[0] + bias))
            result = clipped(saturate(result + plan.state_zero_point, sweep.x.type), plan.projection_clip)
        hidden[...] = result

    def run() -> None:
        fed = list(map(from_input, plan.gates.values(), of_input(x, plan.input_zero_point)))
        for t in range(sweep.steps):
            recurrent = of_state(hidden, plan.state_zero_point)
            advance({name: (a[t], b) for name, a, b in zip(plan.gates, fed, recurrent, strict=True)})
            out[t] = hidden

    return [*of_input.steps, *of_state.steps, *project.steps, run]


def _peepholes(plan: IntegerLstm, weights: Array) -> Array:
    """LiteRT takes the cell's rows to be as long as the output's, which a projection can make shorter."""
    cells, used = plan.layer.cells, min(plan.layer.outputs, plan.layer.cells)
    rows = plan.sweep.rows_at_once
    spread = np.zeros(rows * cells, np.int64)
    spread[: rows * used] = np.tile(weights[:used], rows)
    return spread.reshape(rows, cells)


def _standardized(sums: Array, fallback_variance: int) -> Array:
    """Each row less its mean and over its deviation, with 10 fraction bits."""
    count = max(sums.shape[-1], 1)
    total, squares = sums.sum(-1, keepdims=True), (sums * sums).sum(-1, keepdims=True)
    mean = np.sign(total) * (np.abs(total << 10) // count)
    variance = (squares * (2**20 // count) - mean * mean) >> 20
    inverse = fixed_math.inverse_sqrt(np.where(variance < 1, fallback_variance, variance))
    return multiply((sums << 10) - mean, *inverse)
