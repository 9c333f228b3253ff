"""The integer LSTM that rounds each product to 8 bits, which twelve intermediates select.

It always has a coupled input gate, normalization and a projection, and no peepholes. LiteRT
works out its normalization and activations in float32.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import Rescale, Rule, shift_right, wrap32
from oneop.kernels.numerics.libm import c_function
from oneop.kernels.numerics.lut import all_codes
from oneop.kernels.operand import Operand, require
from oneop.kernels.plan import Parameters
from oneop.kernels.steps import Steps
from oneop.schema.enums import Op, TensorType
from oneop.schema.quantization import round_away
from oneop.schema.records import dataclass
from oneop.schema.values import Array, frozen

from .lstm_integer import ONE, clip_code, clipped, state_codes
from .lstm_layer import GATES, Gate, Layer
from .lstm_tables import look_up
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

NARROW_INTERMEDIATES = 12  # for each gate: its sum, the input's term, and the state's
_CELL_SCALE = 2.0**-15


@dataclass(frozen=True, eq=False)
class GateTerm:
    """An accumulator on its way to a gate's sum, through 8 bits."""

    narrow: Rescale
    zero_point: int
    widen: Rescale

    def parameters(self, name: str) -> Parameters:
        rescales = named_parameters(name, self.narrow) | named_parameters(f"{name}_widening", self.widen)
        return rescales | {f"{name}_offset": self.zero_point}


@dataclass(frozen=True, eq=False)
class NarrowLstm(Recurrent):
    layer: Layer
    sweep: TimeSweep
    terms: dict[str, tuple[GateTerm, GateTerm]]  # the input's and the state's, for each gate
    input_zero_point: int
    state_zero_point: int
    cell_clip: int | None
    projection_rescale: Rescale
    projection_clip: int | None

    def parameters(self) -> Parameters:
        found: Parameters = {
            "input_offset": -self.input_zero_point,
            "output_state_offset": -self.state_zero_point,
            "quantized_cell_clip": self.cell_clip or 0,
            "quantized_proj_clip": self.projection_clip or 0,
            "sigmoid_table": _logistic_table().copy(),
            "tanh_table": _tanh_table(-12).copy(),
            "cell_tanh_table": _tanh_table(-15).copy(),
        }
        for name, (of_input, of_state) in self.terms.items():
            found |= of_input.parameters(f"input_to_{name}") | of_state.parameters(f"recurrent_to_{name}")
        return found | named_parameters("projection", self.projection_rescale)


def narrow_lstm(node: Node, layer: Layer, sweep: TimeSweep) -> NarrowLstm:
    x, state, options = sweep.x, layer.output_state, node.options
    x.require_type(TensorType.INT8)
    require(
        layer.has_norm and layer.projection and layer.projection_bias,
        f"with {NARROW_INTERMEDIATES} intermediates it needs normalization and a projection with a bias",
    )
    assert layer.projection
    require(layer.cell_state.scale == _CELL_SCALE, f"the scale of {layer.cell_state} must be 2**-15")

    def term(source: Operand, weights: Operand, product: Operand, total: Operand) -> GateTerm:
        narrow = rescale_in_float32(node, weight_scale(weights), source.scale, product.scale)
        zero_point = (product.zero_point + 128) % 256 - 128
        return GateTerm(narrow, zero_point, rescale_in_float32(node, product.scale, 1, total.scale))

    terms = {}
    for k, name in list(enumerate(GATES))[1:]:
        gate, (total, fed, recurrent) = layer.gates[name], node.intermediates[3 * k : 3 * k + 3]
        terms[name] = term(x, gate.weights, fed, total), term(state, gate.recurrent, recurrent, total)
    # For the fraction of the output gate's recurrent term, LiteRT reads past the end of a table and
    # finds the forget gate's exponent, which leaves next to nothing of the term.
    fed_term, last = terms["output"]
    vanishing = replace(last.widen, real=np.zeros(()), fraction=terms["forget"][1].widen.exponent)
    terms["output"] = fed_term, replace(last, widen=vanishing)
    return NarrowLstm(
        tensors=tensors_of(node),
        layer=layer,
        sweep=sweep,
        terms=terms,
        input_zero_point=x.zero_point,
        state_zero_point=state.zero_point,
        cell_clip=clip_code(options.cell_clip, layer.cell_state) if options.cell_clip < 1 else None,
        projection_rescale=rescale_in_float32(
            node, weight_scale(layer.projection), _CELL_SCALE, state.scale, Rule.SHORT
        ),
        projection_clip=clip_code(options.proj_clip, sweep.out),
    )


@kernel(Op.LSTM, {TensorType.INT8}, plan=NarrowLstm)
def narrow_cell(plan: NarrowLstm, *arrays: Array) -> Steps:
    layer, sweep, values = plan.layer, plan.sweep, plan.values(arrays)
    assert layer.projection and layer.projection_bias  # noqa: PT018
    gates = [layer.gates[name] for name in plan.terms]
    of_input = Accumulators([gate.weights for gate in gates], values)
    of_state = Accumulators([gate.recurrent for gate in gates], values)
    project, projection_bias = Accumulators([layer.projection], values), values[layer.projection_bias]
    hidden = state_codes(layer, sweep, values[layer.output_state])
    cell = values[layer.cell_state].reshape(sweep.batch, layer.cells)

    def total(gate: Gate, terms: tuple[GateTerm, GateTerm], fed: Array, recurrent: Array) -> Array:
        assert gate.norm
        sums = saturate(_through_int8(terms[0], fed) + _through_int8(terms[1], recurrent))
        return _normalized(sums, values[gate.norm], weight_scale(gate.norm), values[gate.bias])

    def run() -> None:
        fed = of_input(values[sweep.x], plan.input_zero_point)
        recurrent = of_state(hidden, plan.state_zero_point)
        forget, update, output = map(total, gates, plan.terms.values(), fed, recurrent)
        forget, output = look_up(_logistic_table(), forget), look_up(_logistic_table(), output)
        update = shift_right((ONE - forget) * look_up(_tanh_table(-12), update), 15)
        cell[...] = clipped(saturate(shift_right(forget * cell, 15) + update), plan.cell_clip)
        shown = shift_right(output * look_up(_tanh_table(-15), cell), 15)
        result = plan.projection_rescale(project(shown, 0)[0] + projection_bias)
        result = saturate(result + plan.state_zero_point, TensorType.INT8)
        values[sweep.out][...] = hidden[...] = clipped(result, plan.projection_clip)

    return [*of_input.steps, *of_state.steps, *project.steps, run] if sweep.has_work else []


def _through_int8(term: GateTerm, accumulators: Array) -> Array:
    codes = saturate(term.narrow(wrap32(accumulators)) + term.zero_point, TensorType.INT8)
    return term.widen(codes - term.zero_point)


def _normalized(sums: Array, gains: Array, scale: np.float32, bias: Array) -> Array:
    x, count = sums.astype(np.float32), np.float32(sums.shape[-1])
    mean, mean_square = (np.cumsum(terms, -1)[:, -1:] / count for terms in (x, x * x))  # summed in order
    variance = mean_square - mean * mean
    standard = (x - mean) * (1 / np.sqrt(np.where(variance == 0, np.float32(1e-8), variance)))
    real = standard * gains * scale + bias.astype(np.float32) * (scale / 1024)
    exact = (standard.astype(np.float64) * gains + bias / 1024) * scale
    real = np.where(np.isfinite(real), real, exact)  # where float32 overflows
    return saturate(round_away(real * 4096)).astype(np.int64)


def _truncated(activations: Array) -> Array:
    return frozen(saturate((activations * 32768).astype(np.int32)).astype(np.int16))


def _reals(exponent: int) -> Array:
    return (all_codes(np.dtype(np.int16)) * 2.0**exponent).astype(np.float32)


@cache
def _logistic_table() -> Array:
    return _truncated(1 / (1 + c_function("expf")(-_reals(-12))))


@cache
def _tanh_table(exponent: int) -> Array:
    return _truncated(c_function("tanhf")(_reals(exponent)))
