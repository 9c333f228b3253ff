"""The outputs of an operator under construction, from the interpreter's own prepare rules."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..kernels import registry
from ..kernels.node import Deferred, Like, Node
from ..kernels.operand import KernelError, Operand
from ..schema.enums import TensorType
from ..schema.errors import PrepareError, UsageError
from ..schema.spec import FREE, Spec
from ..schema.values import Shape

Specs = Sequence[Spec | None]
_TRIAL_SIZE = 12  # for a free dimension: most strides and splits divide it
_TRIAL_RANKS = (1, 2, 4, 3, 0)  # for an operand whose shape is unknown


def infer_outputs(node: Node, inputs: Specs, declared: Specs) -> list[Spec]:
    """The outputs' specs. One without a shape has a shape that only running tells."""
    if registry.preparation(node.op) is None:
        if not declared or None in declared:
            raise PrepareError(f"{registry.describe_missing([node.op])}. To write it anyway, give output=")
        return [spec for spec in declared if spec]
    shapes: Sequence[Shape | None]
    try:
        if any(spec and spec.signature is None for spec in inputs):
            outputs = _outputs_without_shapes(node, inputs)
            shapes = [None] * len(outputs)
        else:
            prepared = _prepared(node, [x and x.shape for x in node.operands])
            outputs, shapes = prepared.outputs, _signatures(prepared, inputs)
    except Deferred as signal:
        outputs = _deferred_outputs(node, signal.args[0])
        shapes = [None] * len(outputs)
    if len(declared) > len(outputs):
        raise KernelError(f"it gives {len(outputs)} outputs; got {len(declared)}")
    wanted = [*declared, *[None] * (len(outputs) - len(declared))]
    return [_spec(node, *each) for each in zip(outputs, shapes, wanted, strict=True)]


def _spec(node: Node, out: Operand, shape: Shape | None, wanted: Spec | None) -> Spec:
    if wanted is None or wanted.signature is None:
        return Spec(out.type, shape, out.quantization)
    said = wanted.signature
    if shape is not None and (
        len(said) != out.rank or any(s not in (FREE, n) for s, n in zip(said, out.shape, strict=True))
    ):
        raise UsageError(f"{node.op} gives shape {list(out.shape)} here; output= says {list(said)}")
    return Spec(out.type, said, out.quantization)


def _prepared(node: Node, shapes: Sequence[Shape | None]) -> Node:
    """A copy of the node, prepared with these shapes for its operands that are not constant."""
    operands = [
        replace(x, shape=shape) if x and shape is not None and shape != x.shape and x.constant is None else x
        for x, shape in zip(node.operands, shapes, strict=True)
    ]
    trial = replace(node, operands=operands, outputs=[], dynamic=set())
    registry.plan_for(trial)
    return trial


def _signatures(node: Node, inputs: Specs) -> list[Shape | None]:
    """The outputs' shapes, with -1 for each size that follows a free dimension of an input."""
    others = node.outputs
    if any(spec and FREE in (spec.signature or ()) for spec in inputs):
        larger = [s and tuple(_TRIAL_SIZE if n == FREE else n for n in s.signature or ()) for s in inputs]
        with suppress(KernelError, PrepareError, Deferred):
            others = _prepared(node, larger).outputs
    pairs = enumerate(zip(node.outputs, others, strict=True))
    return [None if k in node.dynamic else _common(out.shape, other.shape) for k, (out, other) in pairs]


def _common(shape: Shape, other: Shape) -> Shape:
    if len(shape) != len(other):
        return shape
    return tuple(a if a == b else FREE for a, b in zip(shape, other, strict=True))


def _outputs_without_shapes(node: Node, inputs: Specs) -> list[Operand]:
    """The outputs' number and types do not depend on shapes, so any shapes that prepare takes will do."""
    for rank in _TRIAL_RANKS:
        shapes = [spec and ((1,) * rank if spec.signature is None else spec.shape) for spec in inputs]
        with suppress(KernelError, PrepareError):
            return _prepared(node, shapes).outputs
    raise Deferred(None)


def _deferred_outputs(node: Node, likes: Sequence[Like] | None) -> list[Operand]:
    """Outputs like these; by default, like the data operand but for a type that is declared."""
    if likes is None:
        entry = registry.preparation(node.op)
        data = node.optional(entry.data) if entry else None
        likes = [
            data
            if data and (out is None or out.type == data.type)
            else out.type
            if out
            else TensorType.FLOAT32
            for out in node.declared or [None]
        ]
    trial = replace(node, outputs=[], dynamic=set())
    return [trial.dynamic_output(like) for like in likes]
