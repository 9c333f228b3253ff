"""Scaled dot-product attention as one custom operator, in the order of LiteRT's GenAI kernel."""

import math
from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import scratch, temporaries
from oneop.kernels.node import Node
from oneop.kernels.operand import broadcast, require, same_type
from oneop.kernels.ops.activation.softmax import FloatSoftmax, float_softmax
from oneop.kernels.ops.linear.ordered import add_matmul, reserve_products
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.records import dataclass
from oneop.schema.values import Array

ATTENTION = "odml.scaled_dot_product_attention"
_SCORE_BYTES = 8  # a score, and the running sum of its softmax


@dataclass(frozen=True)
class Attention:
    scale: np.float32  # of the queries
    softmax: FloatSoftmax


def _macs(plan: Attention, node: Node) -> int:
    query, key, _, _ = node.inputs
    return (query.size + node.outputs[0].size) * key.shape[1]


@prepare(
    ATTENTION,
    inputs=("query", "key", "value", "mask"),
    attributes={"scale": float},
    defaults={"scale": 0.0},
    example="f32[1, 2, 4, 8], key=f32[1, 5, 2, 8], value=f32[1, 5, 2, 8], mask=f32[1, 1, 2, 5]",
    macs=_macs,
)
def attention(node: Node) -> Attention:
    """The operands are `[batch, tokens, heads, depth]`. Neighbouring query heads share a key head."""
    (query, key, value, mask), attributes = node.inputs, node.attributes
    same_type(*node.inputs)
    for operand in node.inputs:
        operand.require_rank(4)
        require(operand.size, f"{operand} is empty")
    (batch, tokens, heads, depth), (length, key_heads) = query.shape, key.shape[1:3]
    key.require_shape(batch, length, key_heads, depth)
    value.require_shape(batch, length, key_heads, value.shape[3])
    require(heads % key_heads == 0, f"the heads of {query} must be a multiple of those of {key}")
    scores = batch, heads, tokens, length
    require(broadcast(mask.shape, scores) == scores, f"{mask} must broadcast to {list(scores)}")
    scale, cap = attributes.get("scale") or 0, attributes.get("logit_cap")
    require(isinstance(scale, int | float), f"scale is a number; got {scale!r:.40}")
    require(not cap, f"logit_cap is {cap!r:.40}, which XNNPACK applies and LiteRT's own kernel ignores")
    node.limits.check_bytes(_SCORE_BYTES * math.prod(scores), f"scoring {query} against {key}")
    node.output((batch, tokens, heads, value.shape[3]), query)
    softmax = FloatSoftmax(beta=1.0, exact=node.exact)
    plan = Attention(np.float32(scale if scale > 0 else 1 / math.sqrt(depth)), softmax)
    node.work_budget(f"attention of {query} to {key}").charge(values=_macs(plan, node))
    return plan


@kernel(ATTENTION, FLOAT32, plan=Attention)
def attend(plan: Attention, query: Array, key: Array, value: Array, mask: Array, out: Array) -> Steps:
    (batch, tokens, heads, depth), (length, key_heads) = query.shape, key.shape[1:3]
    queries, scores, results = (
        scratch((batch, heads, tokens, size), np.float32) for size in (depth, length, out.shape[3])
    )

    def product(left: Array, right: Array, sums: Array) -> Steps:
        """The query heads that share a key head are more rows of its matrix product."""
        left, sums = (x.reshape(batch, key_heads, -1, x.shape[3]) for x in (left, sums))
        reserve_products(sums, left.shape[3])
        temporaries(right.nbytes)
        if not plan.softmax.exact:
            return [partial(np.matmul, left, right, sums)]
        return [partial(sums.fill, 0), partial(add_matmul, left, right, sums)]

    return [
        partial(np.multiply, query.swapaxes(1, 2), plan.scale, queries),
        *product(queries, key.transpose(0, 2, 3, 1), scores),
        partial(np.add, mask, scores, scores),
        *float_softmax(plan.softmax, scores, scores),
        *product(scores, value.swapaxes(1, 2), results),
        partial(np.copyto, out, results.swapaxes(1, 2)),
    ]
