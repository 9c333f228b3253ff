"""Shapes that depend on the values of an operand, such as a RESHAPE to sizes computed from a SHAPE.

Small tensors that come from shapes and constants alone are computed three times: with the free dimensions
as the file stores them, and at two larger sizes. An output's dimension is fixed if all three agree on it.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import numpy as np

from oneop.kernels import registry
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.node import Context, Deferred, Node
from oneop.kernels.operand import KernelError
from oneop.kernels.target import REFERENCE
from oneop.schema.builder import Wire
from oneop.schema.errors import Error
from oneop.schema.spec import FREE
from oneop.schema.values import Array, Shape, blank

from .extent import Extent, union
from .trials import LARGEST_LIST, Trials

_GROWTHS = (0, 12, 840)  # of a free dimension in each sample, times a factor of its own
_ATTEMPTS = 500  # at finding sizes of the other operands that go with a sample

_Wires = Sequence[Wire | None]
_Values = Sequence[Array | None]  # for each operand that is not a constant, if they are known


@dataclass(frozen=True)
class _Step:
    make_node: Callable[..., Node]  # given a context, which is not kept, so that builders can be copied
    inputs: _Wires
    extents: Sequence[Extent | None]
    outputs: Sequence[Wire]


class ShapeValues:
    """The computable tensors of one graph. Nothing runs until a shape depends on one."""

    def __init__(self) -> None:
        self._pending: list[_Step] = []
        self._computable: set[Wire] = set()
        self._samples: list[dict[Wire, Array]] = [{} for _ in _GROWTHS]

    def record(
        self, node: Node, inputs: _Wires, extents: Sequence[Extent | None], outputs: Sequence[Wire]
    ) -> None:
        entry = registry.definition(node.op, node.options)
        if not (entry and entry.is_builtin and entry.pure) or None in _present(extents, inputs):
            return
        is_known = all(x in self._computable or x.spec.values is not None for x in inputs if x)
        if (is_known or entry.shape_only) and all(_is_list(x.spec.signature) for x in outputs):
            make_node = partial(
                Node, op=node.op, operands=node.operands, options=node.options, declared=node.declared
            )
            self._pending.append(_Step(make_node, inputs, extents, outputs))
            self._computable.update(outputs)

    def extents(self, node: Node, inputs: _Wires, extents: Sequence[Extent | None]) -> list[Extent | None]:
        """Of the node's outputs, if its computable operands settle them."""
        if not self._computable.intersection(inputs):
            return []
        self._compute(node.context)
        samples = [[sample.get(x) if x else None for x in inputs] for sample in self._samples]
        if any((a is None) != (b is None) for each in samples for a, b in zip(each, samples[0], strict=True)):
            return []
        found = [outputs for values in samples if (outputs := _with_values(node, extents, values))]
        merged = [union(each) for each in zip(*found, strict=True)]
        return merged if len(found) > 1 else list(map(_all_free, merged))

    def _compute(self, context: Context) -> None:
        factors = cycle((1, 2, 3, 5, 7))
        for step in self._pending:
            own = [[next(factors) for _ in extent.shape] if extent else [] for extent in step.extents]
            for growth, sample in zip(_GROWTHS, self._samples, strict=True):
                shapes = [_grown(x, growth, f) if x else () for x, f in zip(step.extents, own, strict=True)]
                values = [sample.get(x) if x else None for x in step.inputs]
                with suppress(Error, Deferred):
                    results = _run(step.make_node(context=context), shapes, values)
                    sample.update(zip(step.outputs, results, strict=True))
        self._pending.clear()


def ranks_only(node: Node, extents: Sequence[Extent | None]) -> list[Extent | None]:
    """The outputs' extents when only running tells the values: free, at a rank that some guesses agree on."""
    entry = registry.definition(node.op, node.options)
    if not (entry and entry.is_builtin) or entry.calls:
        return []
    guessed = [
        x if x and not x.is_constant and extent and _is_list(extent.signature) and x.dtype != object else None
        for x, extent in zip(node.operands, extents, strict=True)
    ]
    found = []
    for guess in (np.zeros, np.ones, np.arange, lambda size: np.where(np.arange(size), 1, -1)):
        values = [guess(x.size).astype(x.dtype).reshape(x.shape) if x else None for x in guessed]
        found += [outputs] if (outputs := _with_values(node, extents, values)) else []
    return [_all_free(union(each)) for each in zip(*found, strict=True)]


def _is_list(signature: Shape | None) -> bool:
    return signature is not None and FREE not in signature and math.prod(signature) <= LARGEST_LIST


def _present(extents: Sequence[Extent | None], operands: Sequence[object]) -> list[Extent | None]:
    """With a scalar's in the place of an omitted operand."""
    return [extent if x else Extent.fixed(()) for extent, x in zip(extents, operands, strict=True)]


def _all_free(extent: Extent | None) -> Extent | None:
    return extent and Extent.free(len(extent.shape))


def _grown(extent: Extent, growth: int, factors: Sequence[int]) -> Shape:
    sizes = zip(extent.shape, extent.signature, factors, strict=True)
    return tuple(growth * factor if growth and declared == FREE else size for size, declared, factor in sizes)


def _as_constants(node: Node, values: _Values) -> Node:
    pairs = zip(node.operands, values, strict=True)
    operands = [x if x is None or v is None else replace(x, shape=v.shape, constant=v) for x, v in pairs]
    return node.unprepared(operands)


def _with_values(node: Node, extents: Sequence[Extent | None], values: _Values) -> list[Extent | None]:
    """The outputs' extents, or none if the rule refuses these values or needs more."""
    known = [extent for extent in _present(extents, node.operands) if extent]
    with suppress(Error, Deferred):
        if len(known) == len(extents):
            return Trials(_as_constants(node, values), known).outputs(_ATTEMPTS)[1]
    return []


@np.errstate(all="ignore")
def _run(node: Node, shapes: Sequence[Shape], values: _Values) -> list[Array]:
    """The results of the reference kernel."""
    entry = registry.definition(node.op, node.options)
    assert entry
    if entry.shape_only:
        pairs = zip(node.operands, shapes, strict=True)
        values = [np.broadcast_to(blank((), x.dtype), shape) if x else None for x, shape in pairs]
    node = _as_constants(node, values)
    arrays = [x.constant if x else None for x in node.operands]
    if any(x and not x.is_constant for x in node.operands):
        raise Deferred
    plan = registry.plan_for(node)
    kernel = REFERENCE.choose(node, plan, entry.data)
    if node.dynamic or kernel.takes_context or not all(_is_list(out.shape) for out in node.outputs):
        raise KernelError("its results are not a short list")
    omitted = [None] * (len(entry.signature.positions) - len(arrays))
    results = [blank(out.shape, out.dtype) for out in node.outputs]
    if any(result.size for result in results):
        with Workspace(node.context.budget).binding(None):
            for step in kernel.bind(plan, *arrays, *omitted, *results):
                step()
    return results
