"""Makes one kernel call of a group."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oneop.kernels.index_maps import Padded
from oneop.kernels.jit.expressions.bound import BoundExpression, Masked
from oneop.kernels.jit.expressions.epilogue import as_stages
from oneop.kernels.jit.expressions.pointwise import compute, padded_copy
from oneop.kernels.jit.expressions.tables import tabulated
from oneop.kernels.jit.expressions.tree import Constant, Leaf, Load, Select, nodes, numbered
from oneop.kernels.steps import Step, Steps
from oneop.kernels.target import KernelCall, Slot
from oneop.schema.values import Array, Shape

from .groups import Feed, Group, Head, Store
from .roles import Elementwise, Prologue, TakesEpilogue

Input = tuple[Slot, bool]  # a tensor, and whether it is taken packed
Arrays = Mapping[Input, Array]


def lower(group: Group, changing: Collection[Slot]) -> KernelCall:
    """A copy of the group's main operator, with a kernel that does the work of them all."""
    if not group.stores:
        return group.members[0]
    runner, (first, *others) = min(group.members, key=_precedence), group.stores
    inputs = [*dict.fromkeys(each for store in group.stores for each in _inputs(store))]
    (out,), in_order = group.outputs, set() if others or first.head else _read_in_order(first)
    is_view = isinstance(first.expression, Load) and any(x.operand.size == out.operand.size for x in in_order)
    assert runner.kernel
    kernel = replace(
        runner.kernel,
        bind=partial(_bind, group.stores, inputs),
        in_place=tuple(k for k, (x, _) in enumerate(inputs) if x in in_order),
        view=is_view and not any(x in changing for x in (out, *in_order)),
        packed=tuple(k for k, (_, is_packed) in enumerate(inputs) if is_packed),
    )
    return replace(runner, inputs=[x for x, _ in inputs], outputs=[out], kernel=kernel)


def _read_in_order(store: Store) -> set[Slot]:
    """The inputs that it may overwrite, as each element is read only where its own result is stored."""
    reads = [leaf for leaf in nodes(store.expression)[0] if isinstance(leaf, Load | Select)]
    return {x.tensor for x in reads} - {x.tensor for x in reads if x != Load(x.tensor, store.place)}


def _precedence(call: KernelCall) -> tuple[bool, bool, bool]:
    assert call.kernel
    binder = call.kernel.bind
    return not isinstance(binder, TakesEpilogue), not isinstance(binder, Elementwise), call.kernel.view


def _inputs(store: Store) -> Iterator[Input]:
    expressions = [store.expression]
    if head := store.head:
        yield from filter(None, _arguments(head))
        expressions += [feed.expression for feed in head.feeds]
    for expression in expressions:
        yield from ((x.tensor, False) for x in nodes(expression)[0] if isinstance(x, Load | Select))


def _arguments(head: Head) -> list[Input | None]:
    return [(x, k in head.packed) if x else None for k, x in enumerate(head.arguments, len(head.feeds))]


def _bind(stores: Sequence[Store], inputs: Sequence[Input], plan: object, *arguments: Array) -> Steps:
    arrays, out = dict(zip(inputs, arguments, strict=False)), arguments[-1]
    return [step for store in stores for step in _bind_store(store, arrays, out)]


def _bind_store(store: Store, arrays: Arrays, out: Array) -> Iterator[Step]:
    leaves, terms = numbered(tabulated(store.expression))
    operands = [_operand(leaf, store.shape, arrays) for leaf in leaves[bool(store.head) :]]
    if head := store.head:
        result = head.result.operand
        staging, then = as_stages(terms, operands, store.place, head.binder.channels(result.shape))
        prologues = [_prologue(feed, arrays) for feed in head.feeds]
        arguments = [None if each is None else arrays[each] for each in _arguments(head)]
        start = out.reshape(-1)[store.place.offset :][: result.size].reshape(result.shape)
        yield from staging
        yield from head.binder.bind(head.plan, *prologues, *arguments, start, then=then)
        return
    unmasked = []
    for x in operands:
        steps, array = padded_copy(x) if isinstance(x, Masked) else ([], x)
        unmasked.append(array.reshape(store.shape))
        yield from steps
    yield from compute(BoundExpression(terms, unmasked, store.shape), store.place.array(out, store.shape))


def _operand(leaf: Leaf, shape: Shape, arrays: Arrays) -> Array | Masked:
    if isinstance(leaf, Select):
        inside = arrays[leaf.tensor, False].reshape([*map(len, leaf.mask.ranges)])
        return Masked(inside, leaf.mask, leaf.otherwise.value)
    return _array(leaf, shape, arrays)


def _array(leaf: Leaf, shape: Shape, arrays: Arrays) -> Array:
    if isinstance(leaf, Constant):
        return np.broadcast_to(leaf.value, shape)
    assert isinstance(leaf, Load)
    return leaf.view.array(arrays[leaf.tensor, False], shape)


def _prologue(feed: Feed, arrays: Arrays) -> Prologue:
    if isinstance(masked := feed.expression, Select):
        return Prologue.of(arrays[masked.tensor, False], Padded(masked.mask, masked.otherwise.value))
    leaves, terms = numbered(tabulated(feed.expression))
    expression = BoundExpression(terms, [_array(leaf, feed.shape, arrays) for leaf in leaves], feed.shape)
    return Prologue(expression, feed.tensor.operand.shape, feed.tensor.operand.dtype)
