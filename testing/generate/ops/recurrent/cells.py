"""Generators for the LSTM, RNN and SVDF operators."""

import math
from collections.abc import Callable
from typing import Any

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i8, i16, i32, u8
from oneop.schema.values import Shape
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import scale_of

Weights = Callable[..., Spec]
_FLOAT_TOLERANCE = 1e-4
_DYNAMIC_RANGE_TOLERANCE = 0.03  # a last bit can move a value of the state to the next code


def _damping(shape: Shape) -> float:
    """Longer rows have smaller weights, so that gates do not saturate and the state does not grow."""
    return 2.0 ** -max(0, round(math.log(shape[-1] / 8, 4))) if len(shape) > 1 else 1.0


def _activation(d: Draw) -> str:
    return d.pick("activation", "TANH", "TANH", "RELU", "RELU6", "RELU_N1_TO_1", "NONE")


def _floats(d: Draw, *shape: int) -> Spec:
    size = 0.5 * _damping(shape)
    return d.constant(f32[shape], -size, size)


def _codes(d: Draw, *shape: int) -> Spec:
    return d.constant(i8.quantized(d.scale(2**-10, 2**-7) * _damping(shape))[shape], -127, 127)


def _float_form(d: Draw) -> tuple[Weights, dict[str, Any]]:
    """Float or 8-bit weights, and the options that go with them."""
    if d.flag("dynamic_range"):
        options = {
            "asymmetric_quantize_inputs": d.flag("asymmetric_quantize_inputs"),
            "tolerance": _DYNAMIC_RANGE_TOLERANCE,
        }
        return lambda *shape: _codes(d, *shape), options
    return lambda *shape: _floats(d, *shape), {"tolerance": _FLOAT_TOLERANCE}


def _step(d: Draw) -> tuple[int, int]:
    return d.size("batch", 3, 33, ones=2), d.size("depth", most=1100)


def _sequence(d: Draw, op: Op) -> tuple[Shape, int, dict[str, Any]]:
    """The input's shape, its batch size, and the option that tells which axis that is."""
    batch, inputs = _step(d)
    d.runs(batch * inputs)
    if op in (Op.LSTM, Op.RNN):
        return (batch, inputs), batch, {}
    steps, time_major = d.size("steps", 4, 33), d.flag("time_major")
    return (steps, batch, inputs) if time_major else (batch, steps, inputs), batch, {"time_major": time_major}


def _clips(d: Draw) -> dict[str, Any]:
    return {
        "cell_clip": d.number("cell_clip", 0.0, 0.3, 10.0),
        "proj_clip": d.number("proj_clip", 0.0, 0.2, 10.0),
    }


class _LstmLayer:
    """The sizes and optional parts of one direction."""

    def __init__(self, d: Draw, inputs: int, cells: int | None = None) -> None:
        parts = ("coupled_gates", "peepholes", "projection")
        # Only the first direction's parts are features.
        self.coupled, self.peepholes, self.projects = (d.boolean() if cells else d.flag(x, 3) for x in parts)
        self.projection_has_bias = self.projects and d.boolean()
        self.inputs, self.cells = inputs, cells or d.size("channels", 19, 300)
        self.outputs = d.integer(1, self.cells) if self.projects else self.cells

    def per_gate(self, make: Weights, *shape: int, gates: int = 4) -> list[Spec | None]:
        return [None if k == 0 and self.coupled else make(self.cells, *shape) for k in range(gates)]

    def operands(self, matrix: Weights, peephole: Weights, bias: Weights) -> list[Spec | None]:
        return [
            *self.per_gate(matrix, self.inputs),
            *self.per_gate(matrix, self.outputs),
            *(self.per_gate(peephole, gates=3) if self.peepholes else [None] * 3),
            *self.per_gate(bias),
            matrix(self.outputs, self.cells) if self.projects else None,
            bias(self.outputs) if self.projection_has_bias else None,
        ]

    def states(self, batch: int, output: Spec = f32, cell: Spec = f32) -> list[Spec]:
        return [output[batch, self.outputs].variable(), cell[batch, self.cells].variable()]


@generator((Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM), f32)
def float_lstm(d: Draw, op: Op, t: Spec) -> Recipe:
    (shape, batch, order), (weights, options) = _sequence(d, op), _float_form(d)
    layer = _LstmLayer(d, shape[-1])
    operands = layer.operands(weights, weights, lambda size: _floats(d, size))
    norms = layer.per_gate(lambda size: _floats(d, size)) if d.flag("layer_norm", one_in=3) else [None] * 4
    options |= {"activation": _activation(d), **_clips(d)}
    return d.recipe(op, t[shape], *operands, *layer.states(batch), *norms, **order, **options)


@generator(Op.BIDIRECTIONAL_SEQUENCE_LSTM, f32)
def bidirectional_lstm(d: Draw, op: Op, t: Spec) -> Recipe:
    (shape, batch, order), (weights, options) = _sequence(d, op), _float_form(d)
    forward = _LstmLayer(d, shape[-1])
    layers = forward, _LstmLayer(d, shape[-1], forward.cells)
    layers[1].projects, layers[1].outputs = forward.projects, forward.outputs  # LiteRT wants equal sizes
    layers[1].projection_has_bias = forward.projection_has_bias
    operands = [x for layer in layers for x in layer.operands(weights, weights, lambda n: _floats(d, n))]
    states = [state for layer in layers for state in layer.states(batch)]
    aux: list[Spec | None] = [d.choice(None, t[shape]), *[None] * 8]
    if d.boolean():
        width = d.integer(1, 9)
        aux = [t[(*shape[:2], width)], *(x for layer in layers for x in layer.per_gate(weights, width))]
    # Merged and batch-major, LiteRT reads past the end of the state of any row but the first.
    merge = (order["time_major"] or batch == 1) and d.flag("merge_outputs")
    return d.recipe(
        op, t[shape], *operands, *states, *aux, merge_outputs=merge, **_clips(d), **order, **options
    )


@generator((Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM), i8)
def integer_lstm(d: Draw, op: Op, t: Spec) -> Recipe:
    shape, batch, order = _sequence(d, op)
    layer = _LstmLayer(d, shape[-1])

    def gains(size: int) -> Spec:
        return d.constant(i16.quantized(d.scale(2**-17, 2**-14))[size], -32767, 32767)

    operands = layer.operands(lambda *s: _codes(d, *s), gains, lambda n: d.constant(i32[n], -9000, 9000))
    norms = layer.per_gate(gains) if d.flag("layer_norm", one_in=3) else [None] * 4
    x = d.quantized(t, d.scale(2**-8, 2**-3), "input")
    output, hidden = (d.quantized(t, d.scale(2**-8, 2**-6), name) for name in ("output", None))
    states = layer.states(batch, output, i16.quantized(2.0 ** d.pick("cell_scale_log2", *range(-15, -8))))
    sums = [i16.quantized(d.scale(2**-13, 2**-9)) for _ in range(4)]
    options = {"intermediates": [*sums, hidden], **_clips(d), **order}
    return d.recipe(op, x[shape], *operands, *states, *norms, **options)


@generator(Op.LSTM, f32, u8)
def basic_lstm(d: Draw, op: Op, t: Spec) -> Recipe:
    (batch, inputs), cells = _step(d), d.size("channels", 19, 300)
    shape = 4 * cells, inputs + cells
    if t.type == f32.type:
        cell, weights, bias = t, _floats(d, *shape), _floats(d, 4 * cells)
    else:
        t, cell, scale = t.quantized(2**-7, 128), i16.quantized(2**-11), d.scale(2**-9, 2**-5)
        weights = d.constant(u8.quantized(scale, d.integer(1, 255))[shape])
        bias = d.constant(i32.quantized(scale / 128)[4 * cells], -9000, 9000)
    return d.recipe(
        op, t[batch, inputs], t[batch, cells], weights, bias, cell[batch, cells], kernel_type="BASIC"
    )


@generator((Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_RNN), f32)
def rnn(d: Draw, op: Op, t: Spec) -> Recipe:
    (shape, batch, order), (weights, options) = _sequence(d, op), _float_form(d)
    options |= {"activation": _activation(d), **order}

    def cell(units: int) -> list[Spec]:
        return [
            weights(units, shape[-1]),
            weights(units, units),
            _floats(d, units),
            t[batch, units].variable(),
        ]

    if op != Op.BIDIRECTIONAL_SEQUENCE_RNN:
        return d.recipe(op, t[shape], *cell(d.size("channels", 19, 300)), **options)
    sizes = d.size("channels", 19, 300), d.integer(1, 9)
    aux: list[Spec | None] = [d.choice(None, t[shape]), None, None]
    if aux[0] and d.boolean():
        aux[1:] = [weights(units, shape[-1]) for units in sizes]
    # Merging a time-major batch of symmetric rows, LiteRT follows a null pointer.
    crashes = order["time_major"] and batch > 1 and options.get("asymmetric_quantize_inputs") is False
    merge = not crashes and d.flag("merge_outputs")
    return d.recipe(op, t[shape], *cell(sizes[0]), *cell(sizes[1]), *aux, merge_outputs=merge, **options)


@generator(Op.SVDF, f32, i8)
def svdf(d: Draw, op: Op, t: Spec) -> Recipe:
    batch, inputs, units = (
        d.size("batch", 3, 33, ones=2),
        d.size("depth", most=4100),
        d.size("channels", 19, 300),
    )
    rank, memory = d.size("rank", 3, 9), d.size("memory", 18, 300)
    filters, options = units * rank, dict[str, Any]()
    d.runs(batch * (inputs + units), memory)
    if t.type == f32.type:
        weights, options = _float_form(d)
        options["activation"] = d.pick("activation", "NONE", "RELU", "RELU6", "TANH")
        feature, time, bias, state = weights(filters, inputs), weights(filters, memory), _floats(d, units), t
    else:
        t = d.quantized(t, d.scale(2**-6, 2**-3), "input")
        state = d.pick("state", i16, *[i8] * d.profile.svdf_takes_int8_state, on_request=[i8])
        codes = 2 ** (8 * state.dtype.itemsize - 1)
        most = max(min(2**30 // (codes * rank * memory), codes - 1), 1)  # so that no sum overflows 32 bits
        time_scale = d.scale(0.5, 2) / most / math.sqrt(rank * memory)
        feature = _codes(d, filters, inputs)
        time = d.constant(state.quantized(time_scale)[filters, memory], -most, most)
        state, reach = d.quantized(state, d.scale(4, 64) / codes), most * codes // 32
        bias = d.constant(i32.quantized(scale_of(state) * time_scale)[units], -reach, reach)
        options["output"] = d.quantized(i8, d.scale(2**-7, 2**-3), "output")
    state = state[batch, filters * memory].variable()
    return d.recipe(
        op, t[batch, inputs], feature, time, d.pick("bias", bias, bias, None), state, rank=rank, **options
    )
