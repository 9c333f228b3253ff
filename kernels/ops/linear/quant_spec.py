"""FULLY_CONNECTED with a `quant_spec`: 2-bit weights, and inputs quantized to 4 bits as it runs (A4W2).

Each block of 32 inputs gets its own scale, which is a power of two.
"""

import numpy as np

from oneop.kernels.builtin import formula
from oneop.kernels.node import Node
from oneop.kernels.node.attributes import read_attributes
from oneop.kernels.numerics.activation import REAL_BOUNDS, Bounds, clamped
from oneop.kernels.numerics.libm import apply_c
from oneop.kernels.operand import KernelError, require
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import Activation, Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .plans import UNBOUNDED

_BLOCK = 32
_LOWEST, _HIGHEST = -8, 7
# What each spec adds to a weight's code. The centred one has the values -1.5, -0.5, 0.5 and 1.5.
_WEIGHT_OFFSETS = {"cint2_fp32_int4_e8m0_drq": 0.5, "int2_fp32_int4_e8m0_drq": 0.0}


@dataclass(frozen=True)
class A4W2FullyConnected:
    weight_offset: float
    weight_scales: Array
    reach: np.float32  # a block's largest magnitude is at most this many times its scale
    bounds: Bounds


def a4w2(node: Node) -> A4W2FullyConnected:
    (x, weights), (out,), activation = node.inputs, node.outputs, node.options.fused_activation_function
    try:
        spec = read_attributes(bytes(node.options.quant_spec))
    except KernelError:
        raise KernelError("quant_spec must be a flexbuffer map") from None
    name, dilation = spec.get("spec"), spec.get("act_dilation")
    if not (isinstance(name, str) and name in _WEIGHT_OFFSETS):
        raise KernelError(f"quant_spec names the spec {name!r:.60}; oneop knows {', '.join(_WEIGHT_OFFSETS)}")
    if not (isinstance(dilation, int | float) and 0 <= np.float32(dilation) < np.inf):
        raise KernelError(f"quant_spec needs an act_dilation of 0 or more; got {dilation!r:.40}")
    for operand in (x, node.optional("bias") or x):
        operand.require_type(Type.FLOAT32)
    weights.require_type(Type.INT2)
    weights.require_symmetric()
    channels, depth = weights.shape
    require(depth and depth % _BLOCK == 0, f"{weights} must have rows of whole blocks of {_BLOCK}")
    require(
        weights.scales.shape == (channels,) and not weights.is_sparse,
        f"{weights} must be dense, with one scale for each of its {channels} channels",
    )
    require(activation in (Activation.NONE, *REAL_BOUNDS), f"a quant_spec cannot fuse {activation}")
    blocks = depth // _BLOCK
    node.work_budget(f"multiplying {x}").charge(values=4 * out.size * blocks, turns=blocks)
    return A4W2FullyConnected(
        weight_offset=_WEIGHT_OFFSETS[name],
        weight_scales=weights.scales,
        reach=np.float32(dilation) + np.float32(_HIGHEST),
        bounds=Bounds(*REAL_BOUNDS.get(activation, UNBOUNDED)),
    )


@formula(Op.FULLY_CONNECTED, FLOAT32, plan=A4W2FullyConnected)
def blockwise(plan: A4W2FullyConnected, x: Array, weights: Array, bias: Array | None) -> Array:
    """A block's dot product is exact in float32. The blocks are scaled and added in float64, in order."""
    channels, depth = weights.shape
    blocks = x.reshape(-1, depth // _BLOCK, _BLOCK)
    least = np.abs(blocks).max(axis=2, keepdims=True) / plan.reach
    scales = apply_c("exp2", np.ceil(apply_c("log2", np.where(least == 0, np.float32(1), least))))
    codes = np.clip(np.rint(blocks / scales), _LOWEST, _HIGHEST)
    totals = np.zeros((len(blocks), channels))
    for k in range(depth // _BLOCK):
        part = weights[:, k * _BLOCK : (k + 1) * _BLOCK].astype(np.float32) + plan.weight_offset
        totals += (codes[:, k] @ part.T) * (scales[:, k] * plan.weight_scales)
    return clamped(totals.astype(np.float32) + (0 if bias is None else bias.ravel()), plan.bounds)
