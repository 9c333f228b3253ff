"""LSTM's basic kernel: one matrix for all four gates, over the input joined to the last output.

The gates are in the order input, cell, forget, output.
"""

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import is_constant, temporaries
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_math import product, shift_left
from oneop.kernels.numerics.fixed_point import Rescale, shift_right, wrap32
from oneop.kernels.numerics.lut import exact_log2
from oneop.kernels.operand import require
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Copy, Steps, derived
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import LSTMKernelType, Op, TensorType
from oneop.schema.quantization import Quantization
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .activations import clamped, logistic, tanh, unvectorized_places
from .lstm_tables import logistic_table, look_up, tanh_table
from .products import LARGEST_FLOAT
from .recurrence import saturate
from .sum_orders import eigen_product

_ZERO_POINT = 128  # of the input and the output, whatever they declare
_CELL_BITS = 4  # integer bits


class BasicLstm(Plan):
    """The base of the float and the integer plan."""


@dataclass(frozen=True, eq=False)
class FloatBasicLstm(BasicLstm):
    exact: bool


@dataclass(frozen=True, eq=False)
class IntegerBasicLstm(BasicLstm):
    weights_zero_point: int
    rescale: Rescale  # to sums with 12 fraction bits

    def parameters(self) -> Parameters:
        return self.rescale.parameters() | {
            "input_offset": -_ZERO_POINT,
            "weights_offset": -self.weights_zero_point,
            "output_offset": _ZERO_POINT,
            "sigmoid_table": logistic_table().copy(),
            "tanh_table": tanh_table(3).copy(),
        }


def _macs(plan: BasicLstm, node: Node) -> int:
    return node.operand("input").shape[0] * node.operand("weights").size


@prepare(
    Op.LSTM,
    form={"kernel_type": LSTMKernelType.BASIC},
    inputs=("input", "prev_activation", "weights", "bias", "prev_state"),
    outputs=("output", "state", "concat_temp", "activation_temp"),
    rewrites=("prev_activation", "prev_state"),
    pure=False,
    defaults={"activation": "TANH"},
    versions={2: lambda node: True},
    float_error="absolute",
    example="f32[1, 3], prev_activation=f32[1, 2], weights=f32[8, 5], bias=f32[8], prev_state=f32[1, 2], "
    'kernel_type="BASIC"',
    macs=_macs,
)
def basic_lstm(node: Node) -> BasicLstm:
    x, hidden, weights, bias, cell = node.inputs
    x.require_type(TensorType.FLOAT32, TensorType.UINT8)
    x.require_rank(2)
    hidden.require_rank(2)
    is_float, (batch, inputs), cells = x.type == TensorType.FLOAT32, x.shape, hidden.shape[1]
    for operand, integer_type, shape in (
        (hidden, TensorType.UINT8, (batch, cells)),
        (weights, TensorType.UINT8, (4 * cells, inputs + cells)),
        (bias, TensorType.INT32, (4 * cells,)),
        (cell, TensorType.INT16, (batch, cells)),
    ):
        operand.require_type(x.type if is_float else integer_type)
        operand.require_shape(*shape)
    node.output(hidden.shape, hidden)
    new_cell = node.output(cell.shape, cell)
    node.output((batch, inputs + cells), x)
    node.output((batch, 4 * cells), cell, None if is_float else Quantization.of(2.0**-12))
    if is_float:
        if node.exact:
            node.work_budget(f"the product of {x} and {weights}").charge(values=batch * weights.size)
        return FloatBasicLstm(node.exact)
    require(exact_log2(new_cell.scale) == _CELL_BITS - 15, f"the scale of {new_cell} must be 2**-11")
    return IntegerBasicLstm(weights.zero_point, node.rescale(4096, bias.scale, form="basic"))


@kernel(Op.LSTM, FLOAT32, plan=FloatBasicLstm)
def float_basic_cell(plan: FloatBasicLstm, *arrays: Array) -> Steps:
    x, hidden, weights, bias, cell, new_hidden, new_cell, joined, sums = arrays
    matrix, steps = derived(np.transpose, weights)
    temporaries(2 * weights.nbytes + 8 * sums.nbytes)
    batch, cells = cell.shape
    unvectorized = unvectorized_places(batch, cells, rows_at_once=1) if plan.exact else None

    def run() -> None:
        np.concatenate([x, hidden], 1, out=joined)
        products = eigen_product(joined, matrix, batch) if plan.exact else joined @ matrix
        sums[...] = clamped(products + bias, LARGEST_FLOAT)
        admit, update, forget, output = np.split(sums, 4, 1)
        admit, forget, output = (logistic(gate, unvectorized) for gate in (admit, forget, output))
        new_cell[...] = admit * tanh(update, plan.exact) + forget * cell
        new_hidden[...] = output * tanh(new_cell, plan.exact)

    return [*steps, run, *_keep_state((hidden, new_hidden), (cell, new_cell))]


@kernel(Op.LSTM, {TensorType.UINT8}, plan=IntegerBasicLstm)
def integer_basic_cell(plan: IntegerBasicLstm, *arrays: Array) -> Steps:
    x, hidden, weights, bias, cell, new_hidden, new_cell, joined, sums = arrays
    matrix, steps = derived(lambda w: w.T.astype(np.float64) - plan.weights_zero_point, weights)

    def run() -> None:
        np.concatenate([x, hidden], 1, out=joined)
        products = (joined.astype(np.float64) - _ZERO_POINT) @ matrix
        sums[...] = saturate(plan.rescale(wrap32(products.astype(np.int64) + bias)))
        new_hidden[...], new_cell[...] = _advance_codes(cell, *np.split(sums, 4, 1))

    return [*steps, run, *_keep_state((hidden, new_hidden), (cell, new_cell))]


def _keep_state(*states: tuple[Array, Array]) -> Steps:
    """LiteRT copies the new state over its inputs, whether or not they are variables."""
    return [Copy(new, old) for old, new in states if not is_constant(old)]


def _advance_codes(cell: Array, admit: Array, update: Array, forget: Array, output: Array) -> list[Array]:
    admit, forget, output = (look_up(logistic_table(), sums) for sums in (admit, forget, output))
    update = shift_right(product(admit, look_up(tanh_table(3), update), bits=16), _CELL_BITS)
    cell = saturate(update + product(forget, cell, bits=16))
    shown = product(output, look_up(tanh_table(3), shift_left(cell, _CELL_BITS - 3, bits=16)), bits=16)
    return [saturate(shift_right(shown, 8), TensorType.INT8) + _ZERO_POINT, cell]
