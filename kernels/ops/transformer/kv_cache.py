"""The KV caches of LiteRT's GenAI operators. Keys and values are `[1, tokens, heads, depth]`."""

from collections.abc import Hashable
from dataclasses import field
from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Context, Node
from oneop.kernels.node.attributes import integer_attribute
from oneop.kernels.operand import Operand, require, same_type
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

INTERNAL, EXTERNAL = "odml.update_kv_cache", "odml.update_external_kv_cache"
_DEFAULTS = {"kv_cache_max": 2048, "num_layers": 32, "layer_index": 0}


@dataclass(frozen=True)
class InternalUpdate:
    layer: int
    key: Hashable  # of the operator


@dataclass(frozen=True)
class ExternalUpdate:
    """The caches are operands, and the outputs are those with the new tokens written in."""


@dataclass(eq=False)
class _Layer:
    """All signatures share a layer's cache. As in LiteRT, each operator counts only its own evictions."""

    entries: Array  # the keys, and then the values
    evicted: dict[Hashable, int] = field(default_factory=dict)


def _check_tokens(positions: Operand, position_type: Type, key: Operand, value: Operand) -> None:
    same_type(key, value)
    key.require_rank(4)
    key.require_shape(1, *key.shape[1:])
    value.require_shape(*key.shape)
    positions.require_type(position_type)
    positions.require_shape(key.shape[1])


@prepare(
    INTERNAL,
    inputs=("positions", "key", "value"),
    outputs=("key_cache", "value_cache"),
    data="key",
    has_state=True,
    attributes=dict.fromkeys(_DEFAULTS, int),
    defaults=_DEFAULTS,
    example="i64[2], key=f32[1, 2, 2, 4], value=f32[1, 2, 2, 4], kv_cache_max=8",
)
def update_kv_cache(node: Node) -> InternalUpdate:
    (positions, key, value), attributes = node.inputs, node.attributes
    _check_tokens(positions, Type.INT64, key, value)
    given = {name: integer_attribute(attributes, name, least=-(2**31), default=0) for name in _DEFAULTS}
    capacity, layers, layer = (given[name] if given[name] > 0 else usual for name, usual in _DEFAULTS.items())
    require(layer < layers, f"layer_index must be below num_layers, which is {layers}; got {layer}")
    require(0 < key.shape[1] <= capacity, f"{key} must hold 1 to {capacity} tokens, which is kv_cache_max")
    caches = [node.output((1, capacity, *key.shape[2:]), key) for _ in range(2)]
    node.context.budget.hold((_Layer, layer), sum(cache.nbytes for cache in caches), "its KV cache")
    return InternalUpdate(layer, node.key)


def _empty_layer(shape: Shape) -> _Layer:
    return _Layer(np.zeros((2, *shape[1:]), np.float32))


@kernel(INTERNAL, FLOAT32, plan=InternalUpdate, takes_context=True)
def append(
    plan: InternalUpdate,
    positions: Array,
    key: Array,
    value: Array,
    keys: Array,
    values: Array,
    context: Context,
) -> Steps:
    """The tokens follow one another from the first position. The oldest entries make room for them."""
    count, capacity = key.shape[1], keys.shape[1]
    temporaries(2 * keys.nbytes)

    def run() -> None:
        layer = context.state((_Layer, plan.layer), partial(_empty_layer, keys.shape))
        entries, oldest, position = layer.entries, layer.evicted.get(plan.key, 0), int(positions[0])
        require(
            entries.shape[1:] == keys.shape[1:],
            f"layer {plan.layer} has a cache of {list(entries.shape[1:])}, not {list(keys.shape[1:])}",
        )
        last = oldest + 2 * capacity - count
        require(oldest <= position <= last, f"the first position must be {oldest}..{last}; got {position}")
        if shift := max(position + count - oldest - capacity, 0):
            entries[:, :-shift] = entries[:, shift:]
            layer.evicted[plan.key] = oldest + shift
        slot = position - oldest - shift
        entries[:, slot : slot + count] = np.concatenate([key, value])
        keys[0], values[0] = entries

    return [run]


@prepare(
    EXTERNAL,
    inputs=("key_cache", "value_cache", "positions", "key", "value"),
    outputs=("updated_key_cache", "updated_value_cache"),
    example="f32[1, 8, 2, 4], f32[1, 8, 2, 4], positions=i32[2], key=f32[1, 2, 2, 4], value=f32[1, 2, 2, 4]",
)
def update_external_kv_cache(node: Node) -> ExternalUpdate:
    keys, values, positions, key, value = node.inputs
    _check_tokens(positions, Type.INT32, key, value)
    same_type(keys, values, key).require_rank(4)
    for cache in (keys, values):
        cache.require_shape(1, keys.shape[1], *key.shape[2:])
        node.output(cache.shape, cache)
    return ExternalUpdate()


@kernel(EXTERNAL, FLOAT32, plan=ExternalUpdate)
def overwrite(
    plan: ExternalUpdate,
    keys: Array,
    values: Array,
    positions: Array,
    key: Array,
    value: Array,
    new_keys: Array,
    new_values: Array,
) -> Steps:
    """The first position that falls marks the padding. Of equal positions, the last one counts."""
    temporaries(key.nbytes)

    def run() -> None:
        used = positions[np.logical_and.accumulate(positions >= np.append(positions[:1], positions[:-1]))]
        outside = used[(used < 0) | (used >= keys.shape[1])]
        require(not outside.size, f"positions must be 0..{keys.shape[1] - 1}; got {outside[:8].tolist()}")
        tokens = np.flatnonzero(np.diff(used, append=-1))
        new_keys[0, used[tokens]], new_values[0, used[tokens]] = key[0, tokens], value[0, tokens]

    return [Copy(keys, new_keys), Copy(values, new_values), run]
