"""Checks a partition against the graph, with no kernel and no compiler.

Each element of each tensor gets a fingerprint of how it is computed: which operator, from which elements.
The operators are run on fingerprints one by one, and then the groups are. Whatever a group stores must have
the same fingerprints both ways. This takes time for every element, so it is for tests.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from oneop.kernels.index_maps import Joined, Padded, Rearranged
from oneop.kernels.jit.expressions import tree
from oneop.kernels.jit.expressions.tree import Constant, HeadResult, Load, Select
from oneop.kernels.target import KernelCall, Slot
from oneop.kernels.views import View
from oneop.schema.values import Array

from .groups import Feed, Group, Head, Store
from .roles import Elementwise, data_of, role_of

Memory = dict[Slot, Array]  # the flat fingerprints of the tensors that are stored so far
_ODD = np.uint64(0x9E3779B97F4A7C15)


def verify(
    calls: Sequence[KernelCall], kept: Collection[Slot], changing: Collection[Slot], groups: Sequence[Group]
) -> None:
    """Raises an AssertionError that says what is wrong with the groups that `partition` made."""
    results = {x for call in calls for x in call.outputs}
    sources = {x: _opaque(x, []) for call in calls for x in call.inputs if x and x not in results}
    expected, memory, computed = dict(sources), dict(sources), Counter[Slot]()
    for call in calls:
        _run_operator(call, expected)
    for group in groups:
        if group.stores:
            memory[group.outputs[0]] = _run_stores(group, memory, computed)
        else:
            (call,) = group.members
            _check(all(x in memory for x in call.inputs if x), f"an input of {call} is not stored")
            _run_operator(call, memory)
            computed.update(call.outputs)
    for x in results:
        _check(x in memory or x not in kept, f"{x.operand} is not stored")
        _check(x not in memory or (memory[x] == expected[x]).all(), f"{x.operand} gets other values")
        _check(computed[x] < 2, f"{x.operand} is computed twice")
    members = [call for group in groups for call in group.members]
    _check(set(members) == set(calls), "an operator is in no group")
    pinned = {call for call in calls if any(x in changing for x in (*call.inputs, *call.outputs))}
    orders = [[call for call in dict.fromkeys(each) if call in pinned] for each in (calls, members)]
    _check(orders[0] == orders[1], "an operator moved past one that overwrites its input")


def _check(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _run_operator(call: KernelCall, memory: Memory) -> None:
    role = role_of(call)
    for position, out in enumerate(call.outputs):
        memory[out] = values = np.zeros(out.operand.size, np.uint64)
        if isinstance(role, Rearranged):
            values[:] = _elements(memory[data_of(call)], role.outputs[position]).ravel()
        elif isinstance(role, Joined):
            for x, place in zip(call.inputs, role.inputs, strict=True):
                _elements(values, place).flat[:] = memory[x]
        elif isinstance(role, Padded):
            values[:] = _constant(role.fill)
            _elements(values, role.inside.view).flat[:] = memory[data_of(call)]
        elif isinstance(role, Elementwise):
            operands = [memory[x].reshape(x.operand.shape) for x in call.inputs]
            values[:] = _mix(out, [np.broadcast_to(x, out.operand.shape).ravel() for x in operands])
        else:
            values[:] = _opaque(out, [memory[x] for x in call.inputs if x])


def _run_stores(group: Group, memory: Memory, computed: Counter[Slot]) -> Array:
    out = group.outputs[0].operand
    values, writes = np.zeros(out.size, np.uint64), np.zeros(out.size, np.uint64)
    for store in group.stores:
        _check(tree.type_of(store.expression) == out.dtype, f"{out} gets values of another type")
        result = _run_head(store.head, store.place, memory, computed) if store.head else None
        store.place.array(values, store.shape).flat[:] = _evaluate(store, memory, computed, result)
        _elements(writes, store.place)[...] += 1
    _check((writes == 1).all(), f"the stores do not cover {out} once")
    return values


def _run_head(head: Head, place: View, memory: Memory, computed: Counter[Slot]) -> Array:
    result = head.result.operand
    _check(head.binder.can_store(result.shape, place), f"the store map of {result} splits its vectors")
    for feed, accepts in zip(head.feeds, head.binder.prologues, strict=True):
        is_plain = feed.expression == Load.whole(feed.tensor)
        _check(is_plain or accepts(head.plan, feed.expression), f"{result} cannot take its prologue")
    _check(all(x in memory for x in head.arguments if x), f"an operand of {result} is not stored")
    computed[head.result] += 1
    fed = [_evaluate(feed, memory, computed) for feed in head.feeds]
    return _opaque(head.result, [*fed, *(memory[x] for x in head.arguments if x)])


def _evaluate(
    nest: Feed | Store, memory: Memory, computed: Counter[Slot], result: Array | None = None
) -> Array:
    (leaves, terms), size = tree.nodes(nest.expression), math.prod(nest.shape)
    values: dict[tree.Expression, Array] = {}
    for leaf in leaves:
        if isinstance(leaf, Load | Select):
            _check(leaf.tensor in memory, f"{leaf.tensor.operand} is read, but is not stored")
        match leaf:
            case Load(tensor, view):
                _check(view.strides_for(nest.shape) is not None, f"{tensor.operand} lacks strides")
                values[leaf] = view.array(memory[tensor], nest.shape).ravel()
            case Select():
                values[leaf] = np.full(size, _constant(leaf.otherwise.value))
                _elements(values[leaf], leaf.mask.view).flat[:] = memory[leaf.tensor]
            case Constant():
                values[leaf] = np.full(size, _constant(leaf.value))
            case HeadResult():
                assert result is not None, f"no head computes {leaf.tensor.operand}"
                values[leaf] = result
    for term in terms:
        values[term] = _mix(term.tensor, [values[x] for x in term.arguments])
        computed[term.tensor] += 1
    return values[nest.expression]


def _elements(values: Array, view: View) -> Array:
    return view.array(values, view.shape)


def _constant(value: Array) -> np.uint64:
    return np.uint64(int.from_bytes(value.tobytes()))


def _mix(result: Slot, arguments: Sequence[Array]) -> Array:
    """A function of its own for each operator, which tells its arguments apart by their order."""
    mixed = np.full(1, id(result), np.uint64)
    for argument in arguments:
        mixed = (mixed ^ argument) * _ODD
        mixed ^= mixed >> np.uint64(29)
    return mixed


def _opaque(result: Slot, inputs: Sequence[Array]) -> Array:
    """Each element depends on its own position, and on every element of the inputs with its position."""
    digests = [_mix(result, [np.arange(x.size, dtype=np.uint64), x]).sum(keepdims=True) for x in inputs]
    return _mix(result, [*digests, np.arange(result.operand.size, dtype=np.uint64)])
