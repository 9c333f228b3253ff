"""What the recurrent operators share: passes over a sequence, checks of operands, and rescaling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import Rescale, Rule
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops.versions import Test, all_of, has_option, has_types
from oneop.kernels.plan import Parameters, Plan
from oneop.schema.enums import Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range

Values = Mapping[Operand, Array]
_EXACT_TURNS = 4  # an exact float gate takes as long as this many fast ones


@dataclass(frozen=True, eq=False)
class Recurrent(Plan):
    """A plan that names its operands, because there are too many to take by position."""

    tensors: tuple[Operand | None, ...]  # the inputs, then the outputs

    def values(self, arrays: Sequence[Array]) -> Values:
        """A kernel's arrays, by operand."""
        return {tensor: array for tensor, array in zip(self.tensors, arrays, strict=True) if tensor}


def tensors_of(node: Node) -> tuple[Operand | None, ...]:
    return (*map(node.optional, node.signature.inputs.fixed), *node.outputs)


def hybrid_versions(weights: str, symmetric: int = 2, asymmetric: int = 3) -> dict[int, Test]:
    """The versions for int8 weights on float input, by how that input is quantized."""
    is_hybrid = has_types(input=TensorType.FLOAT32, **{weights: TensorType.INT8})
    return {asymmetric: all_of(is_hybrid, has_option("asymmetric_quantize_inputs")), symmetric: is_hybrid}


@dataclass(frozen=True, eq=False)
class TimeSweep:
    """One pass of a cell over a sequence. An input of rank 2 is a sequence of one step."""

    x: Operand
    out: Operand
    columns: slice  # the part of the output's last axis that this pass fills
    time_major: bool
    backward: bool = False
    aux: Operand | None = None  # a second input, with weights of its own

    @property
    def steps(self) -> int:
        return 1 if self.x.rank == 2 else self.x.shape[0 if self.time_major else 1]

    @property
    def batch(self) -> int:
        return self.x.shape[1 if self.x.rank == 3 and self.time_major else 0]

    @property
    def rows_at_once(self) -> int:
        """LiteRT takes a batch-major sequence row by row, which shows in the last bits of floats."""
        return self.batch if self.time_major else 1

    @property
    def has_work(self) -> bool:
        return bool(self.out.size and self.columns.stop > self.columns.start)

    def in_order(self, array: Array) -> Array:
        """A view shaped `[steps, batch, features]`, with the steps in the order that they are taken."""
        if array.ndim == 2:
            return array[None]
        sequence = array if self.time_major else array.swapaxes(0, 1)
        return sequence[::-1] if self.backward else sequence

    def results(self, values: Values) -> Array:
        return self.in_order(values[self.out])[..., self.columns]

    def check_cost(self, node: Node, gates: int, cells: int, repeats: int = 1) -> None:
        """Kernels multiply the inputs of all steps at once, and then take the steps in turn."""
        sums, outputs = self.steps * self.batch * gates * cells, self.columns.stop - self.columns.start
        node.limits.check_bytes(8 * sums, f"the product of {self.x} and its weights")
        budget = node.work_budget(f"going through the {self.steps:,} steps of {self.x}")
        turns = repeats * self.steps * gates
        if self.x.type == TensorType.FLOAT32 and node.exact:
            inputs = sum(x.shape[-1] for x in (self.x, self.aux) if x)
            budget.charge(values=sums * (inputs + repeats * outputs), turns=_EXACT_TURNS * turns)
        else:
            budget.charge(products=repeats * sums * outputs, turns=turns)


def sweep_forward(node: Node, x: Operand, width: int, state: Operand) -> TimeSweep:
    """Adds the output, which is the state after each step."""
    is_sequence = node.op not in (Op.LSTM, Op.RNN)
    x.require_rank(3 if is_sequence else 2)
    out = node.output((*x.shape[:-1], width), x.type, state.quantization)
    return TimeSweep(x, out, slice(0, width), not is_sequence or node.options.time_major)


def sweep_both_ways(
    node: Node, aux_weights: Sequence[Operand | None], widths: Sequence[int]
) -> tuple[TimeSweep, TimeSweep]:
    """Adds the outputs. A second input without weights of its own is what the backward pass reads."""
    x, aux = node.operand("input"), node.optional("aux_input")
    x.require_rank(3)
    if any(aux_weights):
        require(aux and all(aux_weights), "auxiliary weights need aux_input, and both directions")
    if aux:
        aux.require_rank(3)
        aux.require_type(x.type)
        aux.require_shape(*x.shape[:2], (aux if any(aux_weights) else x).shape[2])
    first, second = widths
    if node.options.merge_outputs:
        out = backward_out = node.output((*x.shape[:2], first + second), x)
        columns = slice(first, first + second)
    else:
        out, backward_out = (node.output((*x.shape[:2], width), x) for width in widths)
        columns = slice(0, second)
    forward = TimeSweep(
        x, out, slice(0, first), node.options.time_major, aux=aux if any(aux_weights) else None
    )
    source = aux if aux and not forward.aux else x
    return forward, replace(forward, x=source, out=backward_out, columns=columns, backward=True)


def require_matrix(weights: Operand | None, type: TensorType, *shape: int) -> None:
    """Checks weights unless they are omitted. `type` is that of the layer's other weights."""
    if weights:
        weights.require_type(TensorType.FLOAT32, TensorType.INT8, TensorType.UINT8)
    require_vector(weights, type, *shape)


def require_vector(operand: Operand | None, type: TensorType, *shape: int) -> None:
    if operand:
        operand.require_type(type)
        operand.require_shape(*shape)
        if operand.dtype.itemsize == 1:
            weight_scale(operand)


def require_state(state: Operand, size: int, *types: TensorType) -> None:
    require(state.is_variable and state.constant is None, f"{state} is state, so it must be a variable")
    state.require_type(*types)
    require(state.size == size, f"{state} must hold {size} values, a row for each of the batch")


def weight_scale(weights: Operand) -> np.float32:
    """The one scale of quantized weights. It is 0, or missing, where they are all zero."""
    if weights.quantization is None and not weights.unsupported_quantization:
        return np.float32(0)
    require(weights.scales.size == 1, f"{weights} needs one scale; it has {weights.quantization}")
    return np.float32(weights.scales.flat[0])


def rescale_in_float32(
    node: Node, a: float | np.float32, b: float | np.float32, over: float, rule: Rule = Rule.DOUBLE
) -> Rescale:
    """These operators work out `a * b / over` in float32, unlike most. Float64 serves if that overflows."""
    real = np.float32(a) * np.float32(b) / np.float32(over)
    return node.rescale(real if np.isfinite(real) else float(a) * float(b) / over, usual=rule)


def saturate(x: Any, type: TensorType = TensorType.INT16) -> Array:
    low, high = integer_range(type)
    return np.asarray(np.minimum(np.maximum(x, low), high))


def named_parameters(name: str, rescale: Rescale | None) -> Parameters:
    """Those of one rescale among several, which need not all round alike."""
    return {f"{name}_{key}": value for key, value in rescale.parameters().items()} if rescale else {}
