"""The plain float LSTM with LiteRT's bits: Eigen's order of sums, and its tanh and logistic."""

from collections.abc import Iterator, Sequence

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.language import Memory, Variable, when
from oneop.kernels.jit.codegen.values import F32, I32, Value, clamp, intrinsic, maximum, minimum, select
from oneop.kernels.jit.expressions.stages import Site
from oneop.kernels.jit.numerics.libm import call_c
from oneop.kernels.machine.scratch import private, scratch
from oneop.kernels.node import Node
from oneop.kernels.ops.recurrent import activations
from oneop.kernels.ops.recurrent.lstm_float import LSTMS, FloatLstm, unvectorized_gates
from oneop.kernels.ops.recurrent.lstm_layer import GATES, Layer
from oneop.kernels.ops.recurrent.products import LARGEST_FLOAT
from oneop.kernels.ops.recurrent.recurrence import TimeSweep, Values
from oneop.kernels.ops.recurrent.sum_orders import eigen_regions
from oneop.kernels.steps import Step, Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .lstm import is_plain_float, time_steps
from .ordered_gemm import ordered_gemm


@dataclass(frozen=True)
class _ExactCell:
    clip: float
    biases: list[Memory]
    is_row_by_row: bool
    # For the input, forget and output gates: nonzero where the logistic calls `expf`; None if nowhere.
    unvectorized: list[Memory | None]

    def __call__(
        self, fed: list[Value], recurrent: list[Value], cell: Value, site: Site
    ) -> tuple[Value, Value]:
        admit, forget, update, output = (
            self._add(self._add(site.fetch(bias), of_input), of_state)
            for bias, of_input, of_state in zip(self.biases, fed, recurrent, strict=True)
        )
        admit, forget, output = (
            _logistic(gate, site.fetch(mask) if mask else None)
            for gate, mask in zip((admit, forget, output), self.unvectorized, strict=True)
        )
        cell = forget * cell + admit * _tanh(update)
        if self.clip:
            cell = maximum(minimum(self.clip, cell), -self.clip)  # NaN becomes the upper limit
        return cell, output * _tanh(cell)

    def _add(self, total: Value, sums: Value) -> Value:
        if self.is_row_by_row:
            return clamp(sums + total, -LARGEST_FLOAT, LARGEST_FLOAT)
        return clamp(sums, -LARGEST_FLOAT, LARGEST_FLOAT) + total


def _tanh(x: Value) -> Value:
    result: Value = activations.rational_tanh(clamp(x, -activations.TANH_LIMIT, activations.TANH_LIMIT))
    return result


def _logistic(x: Value, unvectorized: Value | None) -> Value:
    limited = minimum(x, activations.LOGISTIC_HIGH)
    half = maximum(limited, activations.LOGISTIC_LOW) * 0.5
    power = intrinsic("floor", half * activations.LOG2_E + 0.5)
    exponent = select(power.equals(power), power, 0).to(I32)  # NaN has no integer
    root = activations.exp_over_power_of_two(half, power) * ((exponent + 127) << 23).view(F32)
    exponential = Variable(select(x < activations.LOGISTIC_LOW, 0, root * root))
    if unvectorized is not None:
        mask = unvectorized.splat(x.lanes)
        with when(mask.fold(maximum) > 0):
            exponential.set(select(mask > 0, call_c("expf", limited), exponential.get()))
    return exponential.get() / (exponential.get() + 1)


def _is_supported(plan: FloatLstm, node: Node) -> bool:
    """LiteRT skips the product of an input of zeros, which only shows with weights that are not finite."""
    gates = [gate for layer, _ in plan.passes for gate in layer.gates.values()]
    constants = (operand.constant for gate in gates for operand in (gate.weights, gate.bias))
    return (
        plan.exact and is_plain_float(plan) and all(x is not None and np.isfinite(x).all() for x in constants)
    )


@kernel(LSTMS, FLOAT32, target="jit", plan=FloatLstm, when=_is_supported)
def exact_lstm(plan: FloatLstm, *arrays: Array) -> Steps:
    values = plan.values(arrays)
    return [step for layer, sweep in plan.passes for step in _sweep(plan, layer, sweep, values)]


def _sweep(plan: FloatLstm, layer: Layer, sweep: TimeSweep, values: Values) -> Iterator[Step]:
    def product(x: Array, weights: Sequence[Array]) -> tuple[Array, Steps]:
        sums = scratch((*x.shape[:2], len(GATES), layer.cells), F32)
        regions = eigen_regions(sweep.rows_at_once, layer.cells, x.shape[-1])
        return sums.reshape(*x.shape[:2], -1), ordered_gemm(x, np.stack(weights), regions, sums)

    gates, masks = layer.gates.values(), unvectorized_gates(layer, sweep).values()
    cell = _ExactCell(
        clip=plan.cell_clip,
        biases=[Memory(values[gate.bias]) for gate in gates],
        is_row_by_row=sweep.rows_at_once == 1,
        unvectorized=[Memory(private(mask.shape, I32, mask)) if mask.any() else None for mask in masks],
    )
    hidden = values[layer.output_state].reshape(1, sweep.batch, layer.outputs)
    fed, feeding = product(sweep.in_order(values[sweep.x]), [values[gate.weights] for gate in gates])
    recurrent, recurring = product(hidden, [values[gate.recurrent] for gate in gates])
    yield from feeding
    yield from time_steps(cell, layer, sweep, values, fed=fed, recurrent=recurrent[0], recurring=recurring)
