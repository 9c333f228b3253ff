"""LSH_PROJECTION: locality-sensitive hashing, with one sign bit for each seed."""

import numpy as np

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.machine.limits import Limits, WorkBudget
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import wrap32
from oneop.kernels.operand import require
from oneop.kernels.types import ANY, FLOAT32
from oneop.schema.enums import LSHProjectionType, Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div, encode, encoded_size

from .fingerprint import fingerprint64

_KEY_BYTES_AT_ONCE = 1 << 22
_SEED_BYTES = 4


@dataclass(frozen=True)
class Projection:
    is_sparse: bool  # each row's bits are packed into one number
    item_type: Type
    limits: Limits


@prepare(
    Op.LSH_PROJECTION,
    inputs=("hash", "input"),
    optional=("weights",),
    data="hash",
    defaults={"type": "DENSE"},
    example="f32[3, 2], input=i32[5]",
)
def lsh_projection(node: Node) -> Projection:
    (seeds, items), weights, kind = node.inputs, node.optional("weights"), node.options.type
    require(
        kind in (LSHProjectionType.SPARSE, LSHProjectionType.DENSE), f"type is SPARSE or DENSE; got {kind}"
    )
    seeds.require_rank(2)
    require(seeds.shape[1] <= 32, f"{seeds} has more than 32 bits for each hash")
    require(items.rank and items.shape[0] and items.type in ANY, f"{items} holds no items to hash")
    if weights:
        weights.require_type(Type.FLOAT32)
        weights.require_shape(items.shape[0])
    is_sparse = kind == LSHProjectionType.SPARSE
    node.output([seeds.shape[0] if is_sparse else seeds.size], Type.INT32)
    return Projection(is_sparse, items.type, node.limits)


@formula(Op.LSH_PROJECTION, FLOAT32)
def signatures(plan: Projection, seeds: Array, items: Array, weights: Array | None) -> Array:
    size = encoded_size(items, plan.item_type)
    what = f"hashing {len(items):,} items with {seeds.size:,} seeds"
    plan.limits.check_bytes(2 * size + 64 * len(items), what)
    blocks = size // len(items) // 64  # of a key, which are hashed in turn
    WorkBudget(plan.limits, what).charge(
        values=seeds.size * (2 * size + 64 * len(items)),
        turns=8 * blocks * ceil_div(seeds.size * size, _KEY_BYTES_AT_ONCE),
    )
    # An item is an equal share of the stored bytes, even where those are strings and their offsets.
    stored = np.frombuffer(encode(items, plan.item_type), np.uint8)
    rows = stored[: stored.size - stored.size % len(items)].reshape(len(items), stored.size // len(items))
    group, flat = max(_KEY_BYTES_AT_ONCE // (rows.size + _SEED_BYTES * len(rows)), 1), seeds.ravel()
    bits = np.zeros(seeds.size, np.int64)
    for start in range(0, seeds.size, group):
        bits[start : start + group] = _scores(flat[start : start + group], rows, weights) > 0
    if not plan.is_sparse:
        return bits
    count, width = seeds.shape
    return wrap32(
        bits.reshape(seeds.shape) @ (1 << np.arange(width)[::-1]) + (np.arange(count) << width % 32)
    )


def _scores(seeds: Array, rows: Array, weights: Array | None) -> Array:
    """For each seed, the sum of the signed hashes of that seed joined to each row."""
    keys = np.empty((len(seeds), len(rows), _SEED_BYTES + rows.shape[1]), np.uint8)
    keys[..., :_SEED_BYTES], keys[..., _SEED_BYTES:] = seeds.view(np.uint8).reshape(-1, 1, _SEED_BYTES), rows
    hashes = fingerprint64(keys.reshape(-1, keys.shape[2])).view(np.int64).reshape(keys.shape[:2])
    return np.cumsum(hashes.astype(np.float64) * (1 if weights is None else weights), axis=1)[:, -1]
