"""Generators for attention, the KV caches and the Hadamard rotation."""

import numpy as np

from oneop.kernels.ops.transformer.attention import ATTENTION
from oneop.kernels.ops.transformer.hadamard import HADAMARD
from oneop.kernels.ops.transformer.kv_cache import EXTERNAL, INTERNAL
from oneop.schema.spec import Spec, f32, i32, i64
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import sum_tolerance


@generator(HADAMARD, f32, runtime="litert-optimized")
def hadamard_rotation(d: Draw, op: str, t: Spec) -> Recipe:
    size = d.pick("hadamard_size", 4, 1, 2, 8, 32, 64, 128, 512)
    x = t[*d.small_shape(1, 2), size * d.size("blocks", 3, 9)]
    return d.recipe(op, x, hadamard_size=size)


@generator(ATTENTION, f32)
def attention(d: Draw, op: str, t: Spec) -> Recipe:
    key_heads, depth = d.size("key_heads", 3, 9), d.size("depth", most=130)
    heads, length = key_heads * d.size("group", 3, 5), d.size("length")
    # LiteRT's kernel mixes up the tokens if there are several key heads, and takes one batch if not.
    tokens = d.size("tokens", 5, 65) if key_heads == 1 else d.pick("tokens", 1)
    batch = d.pick("batch", *([1] if key_heads == 1 else [1, 1, 2]))
    d.reserve(batch * heads * tokens * length, 2 * batch * heads * tokens * length * depth)
    query, key = t[batch, tokens, heads, depth], t[batch, length, key_heads, depth]
    mask = t[d.choice(1, batch), d.choice(1, heads), d.choice(tokens, tokens, 1), length]
    bias = d.values(mask)
    if d.flag("causal"):
        bias = np.triu(np.full(mask.shape, -np.inf, np.float32), 1)
    return d.recipe(
        op,
        query,
        key,
        key,
        mask,
        inputs=[d.values(query, -1, 1), d.values(key, -1, 1), d.values(key), bias],
        tolerance=sum_tolerance(depth * length),
        scale=d.number("scale", 0.0, 0.25, 1.0),
    )


def _tokens(d: Draw, t: Spec) -> tuple[Spec, int]:
    """The new keys, and the length of a cache that can hold them."""
    key = t[1, d.size("tokens", 5, 65), d.size("heads", 3, 9), d.size("depth", most=130)]
    capacity = key.shape[1] + d.size("spare", 9, 130, least=0)
    d.reserve(2 * capacity * key.shape[2] * key.shape[3])
    return key, capacity


@generator(INTERNAL, f32)
def update_kv_cache(d: Draw, op: str, t: Spec) -> Recipe:
    key, capacity = _tokens(d, t)
    count = key.shape[1]
    positions = d.integer(0, 2 * capacity - count if d.flag("evicts") else capacity - count) + np.arange(
        count
    )
    inputs = [positions, d.values(key), d.values(key)]
    layer = d.integer(0, 1)
    return d.recipe(
        op, i64[count], key, key, inputs=inputs, kv_cache_max=capacity, num_layers=2, layer_index=layer
    )


@generator(EXTERNAL, f32)
def update_external_kv_cache(d: Draw, op: str, t: Spec) -> Recipe:
    key, capacity = _tokens(d, t)
    cache, count = t[1, capacity, *key.shape[2:]], key.shape[1]
    positions = np.sort(d.rng.integers(0, capacity, count, np.int32))
    if d.flag("padded"):
        positions[d.integer(1, count) :] = 0
    inputs = [d.values(cache), d.values(cache), positions, d.values(key), d.values(key)]
    return d.recipe(op, cache, cache, i32[count], key, key, inputs=inputs)
