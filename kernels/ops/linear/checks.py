"""Checks that the prepare rules of convolutions and matrix products share."""

import math

import numpy as np

from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.ops.window import Window

from .plans import Arithmetic, sums_in_order


def check_filter(x: Operand, weights: Operand, rank: int) -> None:
    x.require_rank(rank)
    weights.require_rank(rank)
    require(all(x.shape[1:]), f"only the batch of {x} may be empty")
    require(weights.size, f"{weights} may not be empty")


def check_sliding(node: Node, window: Window, x: Operand, weights: Operand) -> None:
    """A small input and a small filter can still meet in very many places."""
    places, taps = x.shape[0] * math.prod(window.output), math.prod(window.sizes)
    node.work_budget(f"sliding {weights} over {x}").charge(
        values=places * taps * x.shape[-1], products=places * weights.size, turns=taps
    )


def check_ordered_work(node: Node, arithmetic: Arithmetic | None, macs: int) -> None:
    """Without BLAS, a product costs about half a unit of work."""
    if sums_in_order(arithmetic):
        node.work_budget(f"adding {macs:,} products in order, for exact floats,").charge(values=macs // 2)


def check_bias(bias: Operand | None, channels: int) -> None:
    if bias and bias.size != channels:
        raise KernelError(f"{bias} must hold one value for each of {channels} channels")


def check_bias_scale(x: Operand, weights: Operand, bias: Operand | None, out: Operand) -> None:
    """The bias is added unscaled. LiteRT refuses one whose steps are off by over 2% of an output step."""
    if bias and bias.quantization and bias.quantization.per_tensor:
        scale, wanted = float(bias.quantization.scales.flat[0]), x.scale * float(weights.scales.flat[0])
        # With a large multiplier, even the nearest float32 is off by more.
        require(
            scale == np.float32(wanted) or abs(scale - wanted) / out.scale <= 0.02,
            f"{bias} has the scale {scale:.7g}; it must be the input's times the weights', {wanted:.7g}",
        )
