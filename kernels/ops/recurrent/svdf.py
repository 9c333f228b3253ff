"""SVDF: each filter turns a frame into one feature, and weighs the latest `memory` of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import Rescale, wrap32
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops import ranges
from oneop.kernels.plan import Parameters
from oneop.kernels.registry.op_definition import ResultRange
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import Activation, Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .activations import activate
from .products import Accumulators, FloatGemm, Products, real_weights
from .recurrence import (
    Recurrent,
    hybrid_versions,
    require_matrix,
    require_state,
    require_vector,
    rescale_in_float32,
    saturate,
    tensors_of,
    weight_scale,
)
from .sum_orders import LITERT_DOT, ordered_sum


@dataclass(frozen=True, eq=False)
class Svdf(Recurrent):
    batch: int
    units: int
    rank: int  # neighbouring filters that are summed into one unit
    memory: int  # the state is [batch, units * rank, memory], the newest feature last
    feature_weights: Operand
    time_weights: Operand


@dataclass(frozen=True, eq=False)
class FloatSvdf(Svdf):
    activation: Activation
    asymmetric: bool  # how rows are quantized to meet 8-bit weights
    exact: bool


@dataclass(frozen=True, eq=False)
class IntegerSvdf(Svdf):
    input_zero_point: int
    feature_rescale: Rescale
    state_zero_point: int  # added after a feature is saturated to the state's type
    output_rescale: Rescale
    output_zero_point: int

    def parameters(self) -> Parameters:
        return {
            "input_offset": -self.input_zero_point,
            **self.feature_rescale.parameters("feature_"),
            "state_offset": self.state_zero_point,
            **self.output_rescale.parameters(),
            "output_offset": self.output_zero_point,
        }


def _defaults(operands: Sequence[Operand | None], given: Mapping[str, Any]) -> dict[str, object]:
    x = operands[0]
    return {"rank": 1, "activation": "RELU" if x and x.type == TensorType.INT8 else "NONE"}


def _macs(plan: Svdf, node: Node) -> int:
    return plan.batch * (plan.feature_weights.size + plan.time_weights.size)


def _result_range(node: Node) -> ResultRange:
    """Each unit adds `rank` filters over the state, which saturates at its own range."""
    state, time, rank = node.operand("state"), node.operand("time_weights"), node.options.rank
    shape = time.shape[0] // rank, rank * time.shape[1]
    by_unit = replace(
        time, shape=shape, constant=None if time.constant is None else time.constant.reshape(shape)
    )
    return ranges.weighted_sums(node, state, by_unit, summed=(1,))


@prepare(
    Op.SVDF,
    inputs=("input", "feature_weights", "time_weights", "bias", "state"),
    optional=("bias",),
    pure=False,
    defaults=_defaults,
    versions={3: TensorType.INT8, **hybrid_versions("feature_weights", asymmetric=4)},
    result_range=_result_range,
    example="f32[1, 3], feature_weights=f32[2, 3], time_weights=f32[2, 4], bias=f32[2], "
    "state=f32[1, 8].variable()",
    macs=_macs,
)
def svdf(node: Node) -> Svdf:
    x, feature, time, state = node.inputs
    for matrix in (x, feature, time):
        matrix.require_rank(2)
    (batch, inputs), (filters, memory), rank = x.shape, time.shape, node.options.rank
    require(rank > 0 and filters % rank == 0, f"rank {rank} must divide the {filters} filters of {time}")
    require(memory > 0, f"{time} must weigh at least one frame")
    is_float, units = x.type == TensorType.FLOAT32, filters // rank
    require_matrix(feature, feature.type if is_float else x.type, filters, inputs)
    require_vector(node.optional("bias"), x.type if is_float else TensorType.INT32, units)
    state.require_shape(batch, filters * memory)
    out = node.output((batch, units), x)
    shared = tensors_of(node), batch, units, rank, memory, feature, time
    activation = node.options.fused_activation_function
    if is_float:
        require_matrix(time, feature.type, filters, memory)
        require_state(state, state.size, x.type)
        if node.exact:
            node.work_budget(f"the product of {x} and {feature}").charge(values=batch * feature.size)
        asymmetric = node.options.asymmetric_quantize_inputs
        return FloatSvdf(*shared, activation=activation, asymmetric=asymmetric, exact=node.exact)
    time.require_type(TensorType.INT16, TensorType.INT8)
    require(
        time.type == TensorType.INT16 or node.profile.svdf_takes_int8_state,
        f"LiteRT reads {time} as INT16; this form is tflite-micro's, and needs the tflm rounding",
    )
    require_state(state, state.size, time.type)
    # Neither runtime applies the activation: the output's range is meant to.
    require(
        node.profile.svdf_takes_any_activation or activation in (Activation.RELU, Activation.NONE),
        f"on {x} the activation is RELU or NONE; got {activation}",
    )
    uses_zero_point = state.type == TensorType.INT8 or node.profile.svdf_uses_int16_state_zero_point
    return IntegerSvdf(
        *shared,
        input_zero_point=x.zero_point,
        feature_rescale=rescale_in_float32(node, x.scale, weight_scale(feature), state.scale),
        state_zero_point=state.zero_point if uses_zero_point else 0,
        output_rescale=rescale_in_float32(node, state.scale, weight_scale(time), out.scale),
        output_zero_point=out.zero_point,
    )


@kernel(Op.SVDF, FLOAT32)
def float_svdf(plan: FloatSvdf, *arrays: Array) -> Steps:
    x, _, _, bias, state, out = arrays
    values = plan.values(arrays)
    features = Products(
        [plan.feature_weights],
        values,
        gemm=FloatGemm.LITERT if plan.exact else FloatGemm.ANY,
        asymmetric=plan.asymmetric,
        rows_at_once=plan.batch,
        skips_zeros=False,
    )
    filter_in_time = _filter_in_litert_order if plan.exact else _filter
    temporaries(2 * state.nbytes)

    def run() -> None:
        newest = features.add_to(np.zeros((), np.float32), x)
        sums = filter_in_time(plan, _push(plan, state, newest), real_weights(plan.time_weights, values))
        out[...] = activate(plan.activation, sums if bias is None else sums + bias, plan.exact)

    return [*features.steps, run]


@kernel(Op.SVDF, {TensorType.INT8})
def integer_svdf(plan: IntegerSvdf, *arrays: Array) -> Steps:
    x, _, time_weights, bias, state, out = arrays
    features = Accumulators([plan.feature_weights], plan.values(arrays))

    def run() -> None:
        newest = plan.feature_rescale(wrap32(features(x, plan.input_zero_point)[0]))
        history = _push(plan, state, saturate(newest, plan.time_weights.type) + plan.state_zero_point)
        sums = _filter(plan, history.astype(np.int64) - plan.state_zero_point, time_weights)
        scaled = plan.output_rescale(wrap32(sums if bias is None else sums + bias))
        out[...] = saturate(scaled + plan.output_zero_point, TensorType.INT8)

    return [*features.steps, run]


def _push(plan: Svdf, state: Array, newest: Array) -> Array:
    """Drops each filter's oldest feature for the newest. Gives the state as `[batch, filters, memory]`."""
    flat, history = state.reshape(-1), state.reshape(*newest.shape, plan.memory)
    flat[:-1] = flat[1:]  # what crosses into a neighbouring filter is overwritten next
    history[..., -1] = newest
    return history


def _filter(plan: Svdf, history: Array, weights: Array) -> Array:
    taps = plan.rank * plan.memory
    return np.asarray(np.vecdot(history.reshape(plan.batch, plan.units, taps), weights.reshape(-1, taps)))


def _filter_in_litert_order(plan: Svdf, history: Array, weights: Array) -> Array:
    """Each filter is summed by itself, and then the filters of each unit."""
    filtered = ordered_sum(np.moveaxis(history * weights, -1, 0), LITERT_DOT)
    return ordered_sum(np.moveaxis(filtered.reshape(plan.batch, plan.units, plan.rank), -1, 0), LITERT_DOT)
