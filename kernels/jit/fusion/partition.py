"""Decides which operators one kernel computes.

The pass goes from the last operator to the first, so it knows all the readers of a result when it meets
the operator. It tries to put the operator's expression in the place of their loads. If that is declined,
the operator starts a group, which keeps the reason. A layout operator may join all its readers. One that
computes joins a single reader, so nothing is computed twice.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from oneop.kernels.index_maps import Joined, Padded, Rearranged
from oneop.kernels.jit.expressions import tree
from oneop.kernels.jit.expressions.tree import Apply, Constant, Expression, Load, Result, Select
from oneop.kernels.target import KernelCall, Slot
from oneop.kernels.views import View, common_shape, suffix_products
from oneop.schema.values import Shape

from .groups import Feed, Group, Head, Nest, Store
from .roles import Elementwise, Role, TakesEpilogue, data_of, role_of

_MAX_TERMS = 24  # of one expression, which bounds the time that a kernel takes to compile
_MAX_READERS = 32  # of a result that is fused into each of them, which keeps the pass linear
_NEEDS_MEMORY = "a reader takes it only from memory"
_NO_STRIDES = "no strides describe the order in which it is read"


class _DeclinedError(Exception):
    """A fusion that cannot or should not happen. Nothing has changed when it is raised."""


def _decline_if(condition: object, reason: str) -> None:
    if condition:
        raise _DeclinedError(reason)


class _Rewrite(NamedTuple):
    """A nest's next expression, which has passed all checks."""

    nest: Nest
    expression: Expression
    shape: Shape
    loads: list[Load]


def partition(calls: Sequence[KernelCall], kept: Collection[Slot], changing: Collection[Slot]) -> list[Group]:
    """The groups in running order. The arguments are those of `Target.fuse`."""
    return _Partition(kept, changing).run(calls)


class _Partition:
    def __init__(self, kept: Collection[Slot], changing: Collection[Slot]) -> None:
        self._kept, self._changing = kept, changing
        self._stored = dict.fromkeys(kept, "it is an output or a state")  # with the reasons
        self._reads: dict[Slot, dict[Nest, list[View]]] = defaultdict(dict)
        self._accepts: dict[Nest, Callable[[Expression], bool]] = {}  # for each feed
        self._group: dict[Nest, Group] = {}
        self._turn: dict[Group, int] = {}  # the position of the operator that started it
        self._homes: dict[KernelCall, list[Group]] = {}
        self._terms: dict[Slot, KernelCall] = {}  # the elementwise operators, by their results
        self._rewritten: set[Group] = set()

    def run(self, calls: Sequence[KernelCall]) -> list[Group]:
        for turn, call in reversed(list(enumerate(calls))):
            # An operator that may be asked to overwrite an input keeps its own kernel, which can tell.
            is_pinned = bool(self._changing) and any(x in self._changing for x in call.inputs)
            role = None if is_pinned and any(x in self._kept for x in call.outputs) else role_of(call)
            if isinstance(role, Elementwise):
                self._terms[call.outputs[0]] = call
            try:
                self._homes[call] = self._join_readers(call, role, is_pinned)
            except _DeclinedError as reason:
                self._homes[call] = [self._start_group(call, role, turn, str(reason))]
        for call in calls:
            for group in dict.fromkeys(self._homes[call]):
                group.members.append(call)
        for group, turn in self._turn.items():
            group.members = group.members or [calls[turn]]  # only the transposition of its result is left
            if group not in self._rewritten:
                group.stores = []
        return sorted(self._turn, key=self._turn.__getitem__, reverse=True)[::-1]

    def _join_readers(self, call: KernelCall, role: Role | None, is_pinned: bool) -> list[Group]:
        for x in call.outputs:
            _decline_if(x in self._stored, self._stored.get(x, ""))
            _decline_if(len(self._reads[x]) > _MAX_READERS, "it has too many readers")
        _decline_if(not any(self._reads[x] for x in call.outputs), "nothing reads it")
        _decline_if(is_pinned, "its input is overwritten during the run, so it cannot be delayed")
        match role:
            case Rearranged():
                return self._join_as_views(call, role)
            case Padded():
                return self._join_as_masked_load(call, role)
            case Elementwise():
                return self._join_as_term(call, role)
            case TakesEpilogue():
                return self._join_as_head(call, role)
            case Joined():
                raise _DeclinedError("its parts are stored side by side")
        raise _DeclinedError("its kernel takes no part in fusion")

    def _join_as_views(self, call: KernelCall, layout: Rearranged) -> list[Group]:
        source = data_of(call)
        pairs = zip(call.outputs, layout.outputs, strict=True)
        rewrites = self._substitute({x: Load(source, view) for x, view in pairs})
        if len(rewrites) > 1 and not (call.kernel and call.kernel.view):
            stores = [each for each in rewrites if isinstance(each.nest, Store)]
            count = sum(
                any(x.tensor is source and x.view.is_transposed for x in each.loads) for each in stores
            )
            _decline_if(count > 1, "each of its readers would transpose it again")
        return self._commit(rewrites)

    def _join_as_masked_load(self, call: KernelCall, layout: Padded) -> list[Group]:
        (out,), source = call.outputs, data_of(call)
        is_copied = any(isinstance(x, Store) and isinstance(x.expression, Load) for x in self._reads[out])
        _decline_if(is_copied, "its reader only copies it")
        rewrites = self._substitute({out: Select(layout.inside, source, Constant(layout.fill))})
        self._stored.setdefault(source, "it is read through a mask")
        return self._commit(rewrites)

    def _join_as_term(self, call: KernelCall, binder: Elementwise) -> list[Group]:
        _, view = self._only_read(call.outputs[0])
        _decline_if(view.repeats, "its reader broadcasts it, and would compute each value many times")
        return self._commit(self._substitute({call.outputs[0]: _term(call, binder)}))

    def _join_as_head(self, call: KernelCall, binder: TakesEpilogue) -> list[Group]:
        """The reader's expression becomes the epilogue, and so runs in the order of the head's result."""
        (out,) = call.outputs
        nest, view = self._only_read(out)
        _decline_if(isinstance(nest, Store) and nest.head, "its reader is the epilogue of another kernel")
        inverse = view.inverse(out.operand.size)
        if inverse is None:
            raise _DeclinedError("its reader leaves out or repeats some of its values")
        epilogue = tree.substituted(_reindexed(nest.expression, inverse, out), {Load.whole(out): Result(out)})
        _decline_if(out in [x.tensor for x in _loads(epilogue)], _NO_STRIDES)
        place = inverse.through(nest.place) if isinstance(nest, Store) else None
        if isinstance(nest, Store) and place and binder.can_store(out.operand.shape, place):
            shape = _loop_shape(_loads(epilogue), place.shape)
            nest.place, group = place, self._group[nest]
            self._commit([_Rewrite(nest, epilogue, shape, _loads(epilogue))])
        else:
            reason = "its vectors would be split up" if isinstance(nest, Store) else _NEEDS_MEMORY
            # A reader that must be a pass of its own computes its terms at no further cost.
            is_worthwhile = isinstance(nest, Feed) or view.is_transposed
            _decline_if(not (is_worthwhile and isinstance(epilogue, Apply)), reason)
            group = self._take_terms(nest, Load(out, view), epilogue, reason)
            (nest,) = group.stores
        nest.head = self._head(call, binder, group)
        return [group]

    def _take_terms(self, nest: Nest, read: Load, epilogue: Expression, reason: str) -> Group:
        """Moves all terms of a nest to a new group just before it, whose output the nest then loads."""
        assert isinstance(nest.expression, Apply)
        between = _temporary(read.tensor, nest.expression.tensor)
        store = _store(epilogue, Load.whole(between).view)
        rewrite = self._checked(nest, Load(between, read.view))
        for load in _loads(nest.expression):
            self._reads[load.tensor].pop(nest, None)
        self._commit([rewrite])
        group = self._add_group([between], reason, self._turn[self._group[nest]], [store])
        self._rewritten.add(group)
        self._homes.update((self._terms[term.tensor], [group]) for term in tree.nodes(epilogue)[1])
        return group

    def _start_group(self, call: KernelCall, role: Role | None, turn: int, reason: str) -> Group:
        if isinstance(role, Elementwise):
            with suppress(_DeclinedError):
                return self._start_in_readers_order(call, role, turn, reason)
        try:
            stores = _stores_of(call, role)
        except _DeclinedError:
            stores = []
        group = self._add_group(call.outputs, reason, turn, stores)
        if isinstance(role, TakesEpilogue):
            stores[0].head = self._head(call, role, group)
        else:
            loaded = {x.tensor for store in stores for x in _loads(store.expression)}
            self._keep_in_memory([x for x in call.inputs if x and x not in loaded])
        return group

    def _start_in_readers_order(self, call: KernelCall, binder: Elementwise, turn: int, reason: str) -> Group:
        """Stores a result transposed, if all its readers would transpose it alike.

        That moves the transposition towards the operands, where it often cancels another.
        """
        (out,) = call.outputs
        reads = self._reads[out]
        views = {view for nest, each in reads.items() for view in each}
        if out in self._stored or len(views) != 1 or not all(isinstance(nest, Store) for nest in reads):
            raise _DeclinedError
        (view,) = views
        if not (view.is_transposed and (inverse := view.inverse(out.operand.size))):
            raise _DeclinedError
        transposed = _temporary(out, out)
        store = _store(_reindexed(_term(call, binder), view, out), Load.whole(out).view)
        self._commit(self._substitute({out: Load(transposed, inverse)}))
        group = self._add_group([transposed], reason, turn, [store])
        self._rewritten.add(group)
        return group

    def _add_group(self, outputs: Sequence[Slot], reason: str, turn: int, stores: list[Store]) -> Group:
        group = Group(outputs, reason, stores)
        self._turn[group] = turn
        for store in stores:
            self._group[store] = group
            self._note_reads(store, _loads(store.expression))
        return group

    def _head(self, call: KernelCall, binder: TakesEpilogue, group: Group) -> Head:
        assert call.kernel
        feeds = [Feed(Load.whole(x), x.operand.shape, x) for x in call.inputs[: len(binder.prologues)]]
        for feed, accepts in zip(feeds, binder.prologues, strict=True):
            self._group[feed], self._accepts[feed] = group, partial(accepts, call.plan)
            self._note_reads(feed, _loads(feed.expression))
        self._keep_in_memory([x for x in call.inputs[len(feeds) :] if x])
        return Head(
            binder, call.plan, feeds, call.arguments[len(feeds) :], call.kernel.packed, call.outputs[0]
        )

    def _keep_in_memory(self, tensors: Sequence[Slot]) -> None:
        for x in tensors:
            self._stored.setdefault(x, _NEEDS_MEMORY)

    def _only_read(self, tensor: Slot) -> tuple[Nest, View]:
        (nest, views), *others = self._reads[tensor].items()
        _decline_if(others, "it has several readers")
        _decline_if(len(views) > 1, "its reader takes it in several orders")
        return nest, views[0]

    def _substitute(self, definitions: Mapping[Slot, Expression]) -> list[_Rewrite]:
        """What the readers of these tensors become if they compute them. It changes nothing yet."""
        replacements: dict[Nest, dict[Load, Expression]] = defaultdict(dict)
        for x, definition in definitions.items():
            for nest, views in self._reads[x].items():
                replacements[nest].update((Load(x, view), _reindexed(definition, view, x)) for view in views)
        return [
            self._checked(nest, tree.substituted(nest.expression, each))
            for nest, each in replacements.items()
        ]

    def _checked(self, nest: Nest, expression: Expression) -> _Rewrite:
        leaves, terms = tree.nodes(expression)
        loads = [leaf for leaf in leaves if isinstance(leaf, Load)]
        _decline_if(len(terms) > _MAX_TERMS, "its reader's expression is long enough")
        if isinstance(nest, Feed):
            _decline_if(not self._accepts[nest](expression), _NEEDS_MEMORY)
            return _Rewrite(nest, expression, _loop_shape(loads, nest.tensor.operand.shape), loads)
        assert isinstance(nest, Store)
        return _Rewrite(nest, expression, _loop_shape(loads, nest.place.shape), loads)

    def _commit(self, rewrites: Sequence[_Rewrite]) -> list[Group]:
        for nest, expression, shape, loads in rewrites:
            nest.expression, nest.shape = expression, shape
            self._note_reads(nest, loads)
        groups = [self._group[each.nest] for each in rewrites]
        self._rewritten.update(groups)
        return groups

    def _note_reads(self, nest: Nest, loads: Sequence[Load]) -> None:
        for x, _ in loads:
            self._reads[x][nest] = []
        for x, view in loads:
            self._reads[x][nest].append(view)


def _stores_of(call: KernelCall, role: Role | None) -> list[Store]:
    """How an operator alone writes its output. A view has nothing to write."""
    if role is None or len(call.outputs) > 1 or (call.kernel and call.kernel.view):
        return []
    (out,) = call.outputs
    whole = View.whole(out.operand.size)
    match role:
        case Elementwise():
            return [_store(_term(call, role), whole)]
        case TakesEpilogue():
            return [_store(Result(out), whole)]
        case Rearranged():
            return [_store(Load(data_of(call), role.outputs[0]), whole)]
        case Joined():
            return [_store(Load.whole(x), place) for x, place in zip(call.inputs, role.inputs, strict=True)]
        case Padded():
            borders = [_store(Constant(role.fill), box.view) for box in role.inside.borders()]
            return [*borders, _store(Load.whole(data_of(call)), role.inside.view)]


def _term(call: KernelCall, binder: Elementwise) -> Apply:
    assert call.node
    (out,), function = call.outputs, partial(binder.make, call.plan, *call.node.inputs, *call.node.outputs)
    loads = (Load(x, View.broadcast(x.operand.shape, out.operand.shape)) for x in call.inputs)
    return Apply(function, tuple(loads), out)


def _store(expression: Expression, place: View) -> Store:
    return Store(expression, _loop_shape(_loads(expression), place.shape), place)


def _loads(expression: Expression) -> list[Load]:
    return [leaf for leaf in tree.nodes(expression)[0] if isinstance(leaf, Load)]


def _loop_shape(loads: Sequence[Load], shape: Shape) -> Shape:
    """`shape`, with its axes split until each load has a stride along each of them."""
    splits = [suffix_products(x.view.shape) for x in loads if len(x.view.axes) > 1]
    refined = common_shape(suffix_products(shape).union(*splits)) if splits else shape
    if refined is None:
        raise _DeclinedError(_NO_STRIDES)
    return refined


def _reindexed(expression: Expression, view: View, tensor: Slot) -> Expression:
    """An expression that has a point for each element of `tensor`, at the points that `view` lists."""
    moved = expression if view == View.whole(tensor.operand.size) else tree.reindexed(expression, view)
    if moved is None:
        raise _DeclinedError(_NO_STRIDES)
    return moved


def _temporary(like: Slot, typed: Slot) -> Slot:
    """A tensor that the file does not have, so that no user can read it in the wrong order."""
    tensor = copy(like)
    tensor.operand = replace(like.operand, type=typed.operand.type, quantization=None)
    return tensor
