"""Decides which operators one kernel computes.

The pass goes from the last operator to the first, so it knows all the readers of a result when it meets
the operator. It tries to put the operator's expression in the place of their loads. If that is declined,
the operator starts a group, which keeps the reason. A layout operator may join all its readers. One that
computes joins a single reader, so nothing is computed twice.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial

from oneop.kernels.index_maps import Joined, Padded, Rearranged
from oneop.kernels.jit.expressions import tree
from oneop.kernels.jit.expressions.tree import Apply, Constant, Expression, HeadResult, Load, Select
from oneop.kernels.target import KernelCall, Slot
from oneop.kernels.views import View

from .groups import Feed, Group, Head, Store
from .nests import (
    NEEDS_MEMORY,
    NO_STRIDES,
    FusionDeclinedError,
    Nest,
    Readers,
    Rewrite,
    decline_if,
    reindexed,
    storing,
)
from .roles import Elementwise, Role, TakesEpilogue, data_of, role_of

_SCATTERED = "its reader would store its channels apart, as in NCHW"
_MAX_READERS = 32  # of a result that is fused into each of them, which keeps the pass linear
_MAX_STORES = 16  # of a group with heads, as their inputs and their scratch are all held at once


def partition(calls: Sequence[KernelCall], kept: Collection[Slot], changing: Collection[Slot]) -> list[Group]:
    """The groups in running order. The arguments are those of `Target.fuse`."""
    return _Partition(kept, changing).run(calls)


class _Partition:
    def __init__(self, kept: Collection[Slot], changing: Collection[Slot]) -> None:
        self._kept, self._changing = kept, changing
        self._stored = dict.fromkeys(kept, "it is an output or a state")  # with the reasons
        self._readers = Readers()
        self._group: dict[Nest, Group] = {}
        self._turn: dict[Group, int] = {}  # the position of the operator at whose place it runs
        self._rewritten: set[Group] = set()
        self._joined: dict[KernelCall, list[Group]] = {}
        self._writer: dict[Slot, KernelCall] = {}

    def run(self, calls: Sequence[KernelCall]) -> list[Group]:
        for turn, call in reversed(list(enumerate(calls))):
            is_pinned = bool(self._changing) and any(x in self._changing for x in call.inputs)
            # An operator that may be asked to overwrite an input keeps its own kernel, which can tell.
            role = None if is_pinned and any(x in self._kept for x in call.outputs) else role_of(call)
            self._writer.update(dict.fromkeys(call.outputs, call))
            try:
                self._joined[call] = self._join_readers(call, role, is_pinned)
            except FusionDeclinedError as reason:
                self._joined[call] = [self._start_group(call, role, turn, str(reason))]
        for call in calls:
            for group in dict.fromkeys(self._joined[call]):
                group.members.append(call)
        for group, turn in self._turn.items():
            group.members = group.members or [calls[turn]]  # only the transposition of its result is left
            if group not in self._rewritten:
                group.stores = []
        # Of two groups with one turn, the one that was split off later runs first.
        return sorted(self._turn, key=self._turn.__getitem__, reverse=True)[::-1]

    def _join_readers(self, call: KernelCall, role: Role | None, is_pinned: bool) -> list[Group]:
        for x in call.outputs:
            if x in self._stored:
                raise FusionDeclinedError(self._stored[x])
        most = max([len(self._readers.of[x]) for x in call.outputs], default=0)
        decline_if(not most, "nothing reads it")
        decline_if(most > _MAX_READERS, "it has too many readers")
        decline_if(is_pinned, "its input is overwritten during the run, so it cannot be delayed")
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
                raise FusionDeclinedError("its parts are stored side by side")
        raise FusionDeclinedError("its kernel takes no part in fusion")

    def _join_as_views(self, call: KernelCall, layout: Rearranged) -> list[Group]:
        source, pairs = data_of(call), zip(call.outputs, layout.outputs, strict=True)
        rewrites = self._readers.computing({x: Load(source, view) for x, view in pairs})
        if len(rewrites) > 1 and not _is_view(call):
            loads = (each.loads for each in rewrites if isinstance(each.nest, Store))
            count = sum(any(x is source and view.is_transposed for x, view in each) for each in loads)
            decline_if(count > 1, "each of its readers would transpose it again")
        return self._commit(*rewrites)

    def _join_as_masked_load(self, call: KernelCall, layout: Padded) -> list[Group]:
        (out,), source = call.outputs, data_of(call)
        is_copied = any(
            isinstance(x, Store) and isinstance(x.expression, Load) for x in self._readers.of[out]
        )
        decline_if(is_copied, "its reader only copies it")
        rewrites = self._readers.computing({out: Select(layout.inside, source, Constant(layout.fill))})
        self._stored.setdefault(source, "a PAD that is fused into its readers takes it from memory")
        return self._commit(*rewrites)

    def _join_as_term(self, call: KernelCall, binder: Elementwise) -> list[Group]:
        _, view = self._readers.only_one(call.outputs[0])
        decline_if(view.repeats, "its reader broadcasts it, and would compute each value many times")
        return self._commit(*self._readers.computing({call.outputs[0]: _term(call, binder)}))

    def _join_as_head(self, call: KernelCall, binder: TakesEpilogue) -> list[Group]:
        """The reader's expression becomes the epilogue, and so runs in the order of the head's result."""
        (out,) = call.outputs
        nest, view = self._readers.only_one(out)
        decline_if(isinstance(nest, Store) and nest.head, "its reader is the epilogue of another kernel")
        decline_if(len(self._group[nest].stores) > _MAX_STORES, "its reader has too many parts")
        is_wasteful = isinstance(nest.expression, Apply) and binder.has_short_rows(out.operand.shape)
        decline_if(is_wasteful, "its rows are too short to fill the vectors of an epilogue")
        inverse = view.inverse(out.operand.size)
        if inverse is None:
            raise FusionDeclinedError("its reader leaves out or repeats some of its values")
        epilogue = tree.substituted(
            reindexed(nest.expression, inverse, out), {Load.whole(out): HeadResult(out)}
        )
        loads = tree.loads(epilogue)
        decline_if(any(x is out for x, _ in loads), NO_STRIDES)
        place = inverse.through(nest.place) if isinstance(nest, Store) else None
        if isinstance(nest, Store) and place and binder.can_store(out.operand.shape, place):
            nest.shape, nest.place = storing(epilogue, place).shape, place
            (group,) = self._commit(Rewrite(nest, epilogue, nest.shape, loads))
        else:
            reason = _SCATTERED if isinstance(nest, Store) else NEEDS_MEMORY
            # A reader that needs no transposition computes its terms in its one pass, at no further cost.
            decline_if(isinstance(nest, Store) and not view.is_transposed, reason)
            group = self._split_off_terms(nest, Load(out, view), epilogue, reason)
            (nest,) = group.stores
        nest.head = self._head(call, binder, group)
        return [group]

    def _split_off_terms(self, nest: Nest, read: Load, epilogue: Expression, reason: str) -> Group:
        """Moves all terms of a nest to a new group just before it, whose output the nest then loads."""
        if not isinstance(epilogue, Apply):
            raise FusionDeclinedError(reason)
        between = _temporary(read.tensor, typed_as=epilogue.tensor)
        store = storing(epilogue, Load.whole(between).view)
        rewrite = Rewrite.checked(nest, Load(between, read.view))
        self._readers.remove(nest)
        (reader,) = self._commit(rewrite)
        group = self._add_group([between], reason, self._turn[reader], [store])
        self._rewritten.add(group)
        self._joined.update((self._writer[term.tensor], [group]) for term in tree.nodes(epilogue)[1])
        return group

    def _start_group(self, call: KernelCall, role: Role | None, turn: int, reason: str) -> Group:
        stores: list[Store] = []
        with suppress(FusionDeclinedError):
            if isinstance(role, Elementwise) and (view := self._common_transposition(call.outputs[0])):
                return self._start_transposed(_term(call, role), view, turn, reason)
        with suppress(FusionDeclinedError):
            stores = _stores_of(call, role)
        group = self._add_group(call.outputs, reason, turn, stores)
        if isinstance(role, TakesEpilogue):
            stores[0].head = self._head(call, role, group)
        else:
            loaded = {x for store in stores for x, _ in tree.loads(store.expression)}
            self._keep_in_memory([x for x in call.inputs if x not in loaded])
        return group

    def _common_transposition(self, tensor: Slot) -> View | None:
        """The view through which all readers would transpose a tensor, if they agree."""
        reads = self._readers.of[tensor]
        if tensor in self._stored or not all(isinstance(nest, Store) for nest in reads):
            return None
        views = {view for each in reads.values() for view in each}
        return next((view for view in views if len(views) == 1 and view.is_transposed), None)

    def _start_transposed(self, term: Apply, view: View, turn: int, reason: str) -> Group:
        """Stores a result as its readers want it.

        That moves the transposition towards the operands, where it often cancels another.
        """
        out, transposed = term.tensor, _temporary(term.tensor, typed_as=term.tensor)
        inverse = view.inverse(out.operand.size)
        if inverse is None:
            raise FusionDeclinedError(NO_STRIDES)
        store = storing(reindexed(term, view, out), Load.whole(out).view)
        self._commit(*self._readers.computing({out: Load(transposed, inverse)}))
        group = self._add_group([transposed], reason, turn, [store])
        self._rewritten.add(group)
        return group

    def _add_group(self, outputs: Sequence[Slot], reason: str, turn: int, stores: list[Store]) -> Group:
        group = Group(outputs, reason, stores)
        self._turn[group] = turn
        for store in stores:
            self._group[store] = group
            self._readers.add(store, tree.loads(store.expression))
        return group

    def _head(self, call: KernelCall, binder: TakesEpilogue, group: Group) -> Head:
        assert call.kernel
        feeds = []
        for x, accepts in zip(call.inputs, binder.prologues, strict=False):
            load = Load.whole(x)
            feeds.append(feed := Feed(load, x.operand.shape, x, partial(accepts, call.plan)))
            self._group[feed] = group
            self._readers.add(feed, [load])
        arguments = call.arguments[len(feeds) :]
        self._keep_in_memory(arguments)
        return Head(binder, call.plan, feeds, arguments, call.kernel.packed, call.outputs[0])

    def _keep_in_memory(self, tensors: Sequence[Slot | None]) -> None:
        for x in filter(None, tensors):
            self._stored.setdefault(x, NEEDS_MEMORY)

    def _commit(self, *rewrites: Rewrite) -> list[Group]:
        for rewrite in rewrites:
            self._readers.commit(rewrite)
        groups = [self._group[each.nest] for each in rewrites]
        self._rewritten.update(groups)
        return groups


def _stores_of(call: KernelCall, role: Role | None) -> list[Store]:
    """How an operator alone writes its output. A view has nothing to write."""
    if role is None or len(call.outputs) > 1 or _is_view(call):
        return []
    (out,) = call.outputs
    whole = View.whole(out.operand.size)
    match role:
        case Elementwise():
            return [storing(_term(call, role), whole)]
        case TakesEpilogue():
            return [storing(HeadResult(out), whole)]
        case Rearranged():
            return [storing(Load(data_of(call), role.outputs[0]), whole)]
        case Joined():
            return [storing(Load.whole(x), place) for x, place in zip(call.inputs, role.inputs, strict=True)]
        case Padded():
            borders = [storing(Constant(role.fill), box.view) for box in role.inside.borders()]
            return [*borders, storing(Load.whole(data_of(call)), role.inside.view)]


def _term(call: KernelCall, binder: Elementwise) -> Apply:
    assert call.node
    (out,), function = call.outputs, partial(binder.make, call.plan, *call.node.inputs, *call.node.outputs)
    loads = [Load(x, View.broadcast(x.operand.shape, out.operand.shape)) for x in call.inputs]
    return Apply(function, tuple(loads), out)


def _is_view(call: KernelCall) -> bool:
    return bool(call.kernel and call.kernel.view)


def _temporary(like: Slot, typed_as: Slot) -> Slot:
    """A tensor that the file does not have, so that no user can read it in the wrong order."""
    tensor = copy(like)
    tensor.operand = replace(like.operand, type=typed_as.operand.type, quantization=None)
    return tensor
