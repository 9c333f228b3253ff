"""Decides which operators one kernel computes.

The pass goes from the last operator to the first. One whose result must be stored starts a group, and
any other joins the expressions that read it. An operator that only rearranges values joins all its
readers, as a change to their strides. One that computes joins a single reader, so nothing is computed twice.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Generic

from oneop.kernels.target import Call, Fused, KernelCall
from oneop.kernels.views import View, common_shape, suffix_products

from .groups import Group, Nest, Use
from .layouts import layout_of
from .roles import Elementwise, TakesEpilogue, TakesPrologue, with_padding

_MOST_TERMS = 24  # of one expression, which bounds the time that a kernel takes to compile


def fuse(calls: Sequence[Call], kept: Collection[Any], changing: Collection[Any]) -> Fused[Call]:
    return _Grouping(calls, kept, changing).run()


class _Grouping(Generic[Call]):
    def __init__(self, calls: Sequence[Call], kept: Collection[Any], changing: Collection[Any]) -> None:
        self._calls, self._kept, self._changing = calls, kept, changing
        self._is_fusible = {call: _is_fusible(call, kept, changing) for call in calls}
        self._readers: dict[Any, list[int]] = defaultdict(list)
        for index, call in enumerate(calls):
            for tensor in call.inputs:
                self._readers[tensor].append(index)
        self._stored = set(kept)
        self._uses: dict[Any, list[Use]] = defaultdict(list)
        self._heads: dict[Any, Group] = {}  # by their first inputs

    def run(self) -> Fused[Call]:
        self._reserve_epilogues()
        groups = [self._start(call) for call in reversed(self._calls) if not self._absorb(call)]
        fused: Fused[Call] = [(group.fused_call(), group.members) for group in reversed(groups)]
        for group in groups:
            group.dissolve()
        return fused

    def _is_movable(self, call: Call) -> bool:
        """Fusion delays an operator, so its inputs must not change in between."""
        return self._is_fusible[call] and not any(x in self._changing for x in call.inputs)

    def _reserve_epilogues(self) -> None:
        """Marks the end of each epilogue as stored. There an operator is cheaper than in a later prologue."""
        taken: set[int] = set()
        for call in self._calls:
            if self._is_movable(call) and _takes_epilogue(call) and (members := self._epilogue(call, taken)):
                taken.update(members)
                self._stored.update(self._calls[members[-1]].outputs)

    def _epilogue(self, head: Call, taken: Collection[int]) -> list[int]:
        """The longest run of elementwise readers of which only the last one's result is needed elsewhere."""
        (tensor,) = head.outputs
        members: list[int] = []
        pending: list[int] = []
        length = 0
        while len(members) < _MOST_TERMS and tensor not in self._kept:
            for index in set(self._readers[tensor]).difference(pending):
                heapq.heappush(pending, index)
            if not pending or (index := heapq.heappop(pending)) in taken:
                break
            call = self._calls[index]
            is_term = isinstance(_binder(call), Elementwise)
            is_reshape = call.kernel and call.kernel.view and call.inputs[0] is not None
            if not (self._is_movable(call) and (is_term or is_reshape)):
                break
            (tensor,) = call.outputs
            if tensor.operand.size != head.outputs[0].operand.size:
                break
            members.append(index)
            if is_term and not pending:
                length = len(members)
        return members[:length]

    def _start(self, call: Call) -> Group:
        group = Group([call])
        binder = _binder(call)
        layout = layout_of(call) if self._is_fusible[call] else None
        is_copy = layout and len(call.outputs) == 1 and call.kernel and not call.kernel.view
        if not self._is_fusible[call]:
            self._stored.update(call.inputs)
        elif isinstance(binder, Elementwise) or is_copy:
            (out,) = call.outputs
            group.output = nest = Nest(group, out)
            self._uses[out] = [nest.root]
            if not (self._fold(call, *layout) if layout else self._expand(call, [nest.root])):
                group.output = None
                self._stored.update(call.inputs)
        else:
            self._set_head(group, call)
        return group

    def _absorb(self, call: Call) -> bool:
        if not self._is_movable(call) or any(x in self._kept for x in call.outputs):
            return False
        if self._absorb_padding(call):
            return True
        uses = [use for x in call.outputs for use in self._uses[x]]
        if not uses or any(x in self._stored for x in call.outputs):
            return False
        groups = dict.fromkeys(use.nest.group for use in uses)
        if layout := layout_of(call):
            joins = self._fold(call, *layout)
        elif any(use.nest is not uses[0].nest or use.view != uses[0].view for use in uses):
            joins = False
        elif isinstance(_binder(call), Elementwise):
            joins = self._absorb_term(call, uses)
        else:
            joins = self._absorb_head(call, uses)
        for group in groups if joins else ():
            group.members.append(call)
        return joins

    def _fold(self, call: Call, source: Any, layouts: Sequence[View]) -> bool:
        """Makes the readers of a rearranged tensor read its source."""
        pairs = [(use, each) for x, each in zip(call.outputs, layouts, strict=True) for use in self._uses[x]]
        moves = [(use, view) for use, layout in pairs if (view := use.view.through(layout))]
        # Each kernel that stores its result would transpose the source for itself.
        transposing = {use.nest for use, view in moves if view.is_transposed and use.nest.is_stored}
        if len(moves) < len(pairs) or len(transposing) > 1 or not _refine([(u.nest, v) for u, v in moves]):
            return False
        for use, view in moves:
            use.tensor, use.view = source, view
            self._uses[source].append(use)
        self._stored.update(x for x in call.inputs if x is not source)
        return True

    def _absorb_term(self, call: Call, uses: Sequence[Use]) -> bool:
        nest, view = uses[0].nest, uses[0].view
        has_room = nest.takes_terms and nest.terms < _MOST_TERMS
        return has_room and not view.repeats and self._expand(call, uses)

    def _expand(self, call: Call, uses: Sequence[Use]) -> bool:
        """Puts an elementwise operator in the place of its result, which all `uses` see alike."""
        nest, shape = uses[0].nest, call.outputs[0].operand.shape
        seen = (uses[0].view.through(View.broadcast(x.operand.shape, shape)) for x in call.inputs)
        views = [view for view in seen if view]
        if len(views) < len(call.inputs) or not _refine([(nest, view) for view in views]):
            return False
        operands = [Use(nest, x, view) for x, view in zip(call.inputs, views, strict=True)]
        for operand in operands:
            self._uses[operand.tensor].append(operand)
        for use in uses:
            use.call, use.operands = call, operands
        nest.terms += 1
        return True

    def _absorb_head(self, call: Call, uses: Sequence[Use]) -> bool:
        """Makes the expression that reads a kernel's result its epilogue."""
        group, nest = uses[0].nest.group, uses[0].nest
        if nest is not group.output or group.head or not _takes_epilogue(call):
            return False
        if uses[0].view != View.whole(call.outputs[0].operand.size):
            return False
        self._set_head(group, call)
        return True

    def _set_head(self, group: Group, call: Call) -> None:
        group.head = call
        for position, tensor in enumerate(call.inputs):
            if nest := group.prologue(position):
                self._uses[tensor].append(nest.root)
            else:
                self._stored.add(tensor)
        if call.inputs and isinstance(_binder(call), TakesEpilogue):
            self._heads[call.inputs[0]] = group

    def _absorb_padding(self, call: Call) -> bool:
        group = self._heads.get(call.outputs[0]) if call.outputs else None
        if not (group and group.head and len(self._readers[call.outputs[0]]) == 1):
            return False
        if (plan := with_padding(group.head.plan, call.plan)) is None:
            return False
        group.head = replace(group.head, inputs=[call.inputs[0], *group.head.inputs[1:]], plan=plan)
        group.members.append(call)
        self._stored.update(call.inputs)
        return True


def _refine(views: Sequence[tuple[Nest, View]]) -> bool:
    """Splits the axes of each nest so that its new views have strides along them, if all of them can."""
    lengths: dict[Nest, set[int]] = {}
    for nest, view in views:
        if len(view.axes) > 1:
            lengths[nest] = lengths.get(nest, nest.suffix_products) | suffix_products(view.shape)
    if any(common_shape(each) is None for each in lengths.values()):
        return False
    for nest, each in lengths.items():
        nest.suffix_products = each
    return True


def _binder(call: KernelCall) -> object:
    return call.kernel and call.kernel.bind


def _is_fusible(call: KernelCall, kept: Collection[Any], changing: Collection[Any]) -> bool:
    """An operator that may be asked to overwrite an input keeps its own kernel, which can tell."""
    if not (call.kernel and call.node and call.kernel.is_builtin and call.kernel.target == "jit"):
        return False
    tensors = [x for x in (*call.inputs, *call.outputs) if x]
    is_empty = any(not x.operand.size for x in (call.outputs if call.kernel.view else tensors))
    may_overwrite = any(x in changing for x in call.inputs) and any(x in kept for x in call.outputs)
    return not (is_empty or call.node.dynamic or may_overwrite)


def _takes_epilogue(call: KernelCall) -> bool:
    binder = _binder(call)
    return isinstance(binder, TakesEpilogue) or (isinstance(binder, TakesPrologue) and not binder.all_inputs)
