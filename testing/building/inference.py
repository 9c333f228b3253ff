"""The outputs of an operator under construction, from the interpreter's own prepare rules."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

from ...kernels import registry
from ...kernels.node import Deferred, Like, Node
from ...kernels.operand import KernelError, Operand
from ...schema.enums import TensorType
from ...schema.errors import PrepareError, UsageError
from ...schema.spec import FREE, Spec, fits
from ...schema.values import Shape

_TRIAL_SIZE = 12  # for a free dimension: most strides and splits divide it
_TRIAL_RANKS = (1, 2, 4, 3, 0)  # for an operand whose shape is unknown


@dataclass(frozen=True)
class Extent:
    """A tensor's shape, and what it would be if the graph's free dimensions were larger."""

    shape: Shape
    larger: Shape

    @classmethod
    def of(cls, spec: Spec) -> Self | None:
        if spec.signature is None:
            return None
        return cls(spec.shape, tuple(_TRIAL_SIZE if size == FREE else size for size in spec.signature))

    @property
    def signature(self) -> Shape:
        if len(self.shape) != len(self.larger):
            return self.shape
        return tuple(a if a == b else FREE for a, b in zip(self.shape, self.larger, strict=True))


Inferred = tuple[Spec, Extent | None]  # no extent where only running tells the shape


def infer_outputs(
    node: Node, extents: Sequence[Extent | None], declared: Sequence[Spec | None]
) -> list[Inferred]:
    """The node's outputs, given an extent for each operand whose shape is known."""
    if registry.preparation(node.op) is None:
        if not declared or None in declared:
            raise PrepareError(f"{registry.describe_missing([node.op])}. To write it anyway, give output=")
        return [(spec, Extent.of(spec)) for spec in declared if spec]
    try:
        is_known = all(extent or not operand for extent, operand in zip(extents, node.operands, strict=True))
        outputs = _with_shapes(node, extents) if is_known else _without_shapes(node, extents)
    except Deferred as signal:
        outputs = _deferred(node, signal.args[0])
    if len(declared) > len(outputs):
        raise KernelError(f"it gives {len(outputs)} outputs; got {len(declared)}")
    wanted = [*declared, *[None] * (len(outputs) - len(declared))]
    return [_reconciled(node, *output, spec) for output, spec in zip(outputs, wanted, strict=True)]


def _reconciled(node: Node, out: Operand, extent: Extent | None, wanted: Spec | None) -> Inferred:
    said = wanted.signature if wanted else None
    if said is None:
        return Spec(out.type, extent.signature if extent else None, out.quantization), extent
    if extent and not fits(out.shape, said):
        raise UsageError(f"{node.op} gives shape {list(out.shape)} here; output= says {list(said)}")
    spec = Spec(out.type, said, out.quantization)
    return spec, extent or Extent.of(spec)


_Outputs = list[tuple[Operand, Extent | None]]


def _with_shapes(node: Node, extents: Sequence[Extent | None]) -> _Outputs:
    prepared = larger = _prepared(node, [extent.shape if extent else () for extent in extents])
    if any(extent and extent.shape != extent.larger for extent in extents):
        with suppress(KernelError, PrepareError, Deferred):
            larger = _prepared(node, [extent.larger if extent else () for extent in extents])
    pairs = enumerate(zip(prepared.outputs, larger.outputs, strict=True))
    return [(x, None if k in prepared.dynamic else Extent(x.shape, other.shape)) for k, (x, other) in pairs]


def _without_shapes(node: Node, extents: Sequence[Extent | None]) -> _Outputs:
    """The outputs' number and types do not depend on shapes, so any shapes that prepare takes will do."""
    for size, rank in product((1, _TRIAL_SIZE), _TRIAL_RANKS):
        with suppress(KernelError, PrepareError):
            prepared = _prepared(node, [extent.shape if extent else (size,) * rank for extent in extents])
            return [(out, None) for out in prepared.outputs]
    return _deferred(node, None)


def _deferred(node: Node, likes: Sequence[Like] | None) -> _Outputs:
    """Outputs like these; by default, like the data operand but for a type that is declared."""
    entry = registry.preparation(node.op)
    data = node.optional(entry.data) if entry else None

    def default(declared: Operand | None) -> Like:
        if declared and not (data and data.type == declared.type):
            return declared.type
        return data or TensorType.FLOAT32

    trial = replace(node, outputs=[], dynamic=set())
    likes = [default(declared) for declared in node.declared or [None]] if likes is None else likes
    return [(trial.dynamic_output(like), None) for like in likes]


def _prepared(node: Node, shapes: Sequence[Shape]) -> Node:
    """A copy of the node, prepared with these shapes for its operands that are not constant."""
    operands = [
        replace(x, shape=shape) if x and x.constant is None and shape != x.shape else x
        for x, shape in zip(node.operands, shapes, strict=True)
    ]
    trial = replace(node, operands=operands, outputs=[], dynamic=set())
    registry.plan_for(trial)
    return trial
