"""Bounds on the real results of quantized operators, for the `result_range` of their definitions.

A free dimension is -1 in the shapes that these functions see.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import REAL_BOUNDS
from oneop.kernels.operand import Operand
from oneop.kernels.registry.op_definition import ResultRange
from oneop.schema.enums import Activation
from oneop.schema.spec import FREE
from oneop.schema.values import Array, integer_range


def count_of(sizes: Iterable[int]) -> float:
    """Their product, which has no bound if one is free."""
    listed = list(sizes)
    return math.inf if FREE in listed and 0 not in listed else math.prod(listed)


def real_values(x: Operand) -> Array:
    """A constant's own, in its shape. Otherwise every value that the type can hold."""
    scales = x.scales
    assert x.quantization
    if x.constant is not None:
        scales, zero_points = x.quantization.over(x.shape)
        return np.asarray((x.constant - zero_points) * scales.astype(np.float64))
    low, high = integer_range(x.type)
    codes = np.arange(low, high + 1) if high - low < 1 << 16 else np.array([low, high])
    return np.asarray((codes - x.zero_point) * scales.max())


def ends(x: Operand) -> tuple[float, float]:
    """The least and the greatest value, with 0 between them."""
    values = real_values(x)
    return float(values.min(initial=0)), float(values.max(initial=0))


def unary(function: Callable[[Array], Array]) -> Callable[[Node], ResultRange]:
    """For a function of one value. A pole, such as the logarithm of 0, saturates whatever the range is."""

    def result_range(node: Node) -> ResultRange:
        x = real_values(node.inputs[0])
        results = function(x)
        return _spanning(node, results[~np.isnan(results) & (np.isfinite(results) | (x != 0))])

    return result_range


def binary(function: Callable[[Array, Array], Array]) -> Callable[[Node], ResultRange]:
    """For a function of two values whose extremes lie at their ends, or next to 0."""

    def result_range(node: Node) -> ResultRange:
        a, b = (_landmarks(real_values(x)) for x in node.inputs)
        results = function(a[:, None], b)
        varying = sum(not x.is_constant for x in node.inputs)
        return _spanning(node, results[np.isfinite(results)], terms=varying)

    return result_range


def weighted(over: tuple[int, ...]) -> Callable[[Node], ResultRange]:
    """For an operator that sums its `input` times its `weights`, over these axes of the weights."""
    return lambda node: weighted_sums(node, node.operand("input"), node.operand("weights"), over)


def weighted_sums(node: Node, x: Operand, weights: Operand, summed: Iterable[int]) -> ResultRange:
    """For sums of `x` times `weights` over these axes of the weights, plus the node's bias."""
    weights.require_least_rank(1)
    axes = tuple(axis % weights.rank for axis in summed)
    terms = count_of(weights.shape[axis] for axis in axes)
    low, high = ends(x)
    if weights.is_constant:
        values = real_values(weights)
        plus, minus = np.maximum(values, 0).sum(axes), np.minimum(values, 0).sum(axes)
        sums = np.stack([low * plus + high * minus, high * plus + low * minus]).reshape(2, -1)
    else:
        products = np.outer((low, high), ends(weights))
        sums = np.array([[products.min()], [products.max()]]) * terms
    bias = node.optional("bias") if "bias" in node.signature.positions else None
    if bias and bias.constant is not None:  # it is added in the products' units, whatever its own scale
        offsets = bias.constant.ravel() * x.scale * weights.scales.ravel()
        if sums.shape[1] not in (1, offsets.size):
            sums = np.array([[sums.min()], [sums.max()]])
        sums = sums + offsets
    elif bias:
        sums = np.array([-math.inf, math.inf])  # 32 bits of bias would leave the products no step
    return _spanning(node, sums, terms)


def union(node: Node) -> ResultRange:
    """For an operator whose results are values of its operands."""
    return _spanning(node, np.array([ends(x) for x in node.inputs]))


def _landmarks(values: Array) -> Array:
    sides = values[values < 0], values[values == 0], values[values > 0]
    return np.array([end for side in sides if side.size for end in (side.min(), side.max())])


def _spanning(node: Node, results: Array, terms: float = 1) -> ResultRange:
    activation = getattr(node.options, "fused_activation_function", Activation.NONE)
    results = np.clip(results[~np.isnan(results)], *REAL_BOUNDS.get(activation, (-math.inf, math.inf)))
    return ResultRange(float(results.min(initial=0)), float(results.max(initial=0)), max(terms, 1))
