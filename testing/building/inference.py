"""The outputs of an operator under construction, from the interpreter's own prepare rules."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oneop.interpreter.engine.runtime import Runtime
from oneop.interpreter.engine.tensors import operand_of
from oneop.kernels import registry
from oneop.kernels.node import Deferred, Like, Node
from oneop.kernels.operand import KernelError, Operand, OperandTypeError
from oneop.kernels.registry.op_definition import Definition
from oneop.kernels.types import QUANTIZED
from oneop.schema.enums import TensorType
from oneop.schema.errors import PrepareError, UsageError
from oneop.schema.options.base import called_subgraphs
from oneop.schema.spec import FREE, Spec
from oneop.schema.tables import OMITTED

from .extent import Extent, union
from .outline import Outlines
from .ranges import fitted
from .trials import Trials, prepared

_ATTEMPTS = 20_000  # at finding sizes for the free dimensions, before an operator is refused
_TRIAL_RANKS = (1, 2, 4, 3, 0, 5)  # for an operand whose shape is unknown
_ATTEMPTS_PER_RANK = 100
_SCALAR = Extent.fixed(())

_Extents = Sequence[Extent | None]
_Outputs = list[tuple[Operand, Extent | None]]


class Inferred(NamedTuple):
    spec: Spec
    extent: Extent | None  # None where only running tells the shape
    terms: float | None = None  # of its `ResultRange`, if its quantization was fitted to one


def infer_outputs(node: Node, extents: _Extents, declared: Sequence[Spec | None]) -> list[Inferred]:
    """The node's outputs, given an extent for each operand whose shape is known."""
    if registry.definition(node.op, node.options) is None:
        if not declared or None in declared:
            raise PrepareError(f"{registry.describe_missing([node.op])}. To write it anyway, give output=")
        return [Inferred(spec, Extent.of(spec)) for spec in declared if spec]
    outputs = _outputs(node, extents)
    if len(declared) > len(outputs):
        raise KernelError(f"it gives {len(outputs)} outputs; got {len(declared)}")
    wanted = [*declared, *[None] * (len(outputs) - len(declared))]
    inferred = [_reconciled(node, *output, spec) for output, spec in zip(outputs, wanted, strict=True)]
    if not inferred or (wanted[0] and wanted[0].quantization):
        return inferred
    return _with_fitted_range(node, extents, inferred)


def _with_fitted_range(node: Node, extents: _Extents, inferred: list[Inferred]) -> list[Inferred]:
    """So far, the first output has the quantization of the input."""
    definition, first = _definition(node), inferred[0]
    if not (definition.result_range and first.spec.quantization and first.spec.type in QUANTIZED):
        return inferred
    pairs = zip(node.operands, extents, strict=True)
    operands = [x and replace(x, shape=extent.signature if extent else (FREE,)) for x, extent in pairs]
    named = replace(node, operands=operands)
    named.name_operands(definition.signature)
    with np.errstate(all="ignore"):
        reach = definition.result_range(named)
    if reach is None:
        return inferred
    quantization = fitted(node.op, first.spec, reach)
    # The rule has to accept the new scale too.
    declared = Operand("output", first.spec.type, (), quantization)
    _outputs(replace(node, declared=[declared, *node.declared[1:]]), extents)
    spec = replace(first.spec, quantization=quantization)
    return [Inferred(spec, first.extent, reach.terms), *inferred[1:]]


def unchecked_outputs(node: Node, extents: _Extents, declared: Sequence[Spec | None]) -> list[Inferred]:
    """The outputs as declared. What that leaves open is inferred, or else is as in the data operand."""
    inferred = [_like_data(node, extents)]
    for attempt in (declared, []):  # it may be just the declared outputs that are wrong
        with suppress(KernelError, PrepareError, UsageError):
            trial = replace(node, declared=node.declared if attempt else [])
            inferred = infer_outputs(trial, extents, attempt)
            break
    outputs = []
    for position, spec in enumerate(declared):
        like, extent, _ = inferred[position] if position < len(inferred) else _like_data(node, extents)
        if spec is None:
            outputs.append(Inferred(like, extent))
            continue
        quantization = spec.quantization or (like.quantization if like.type == spec.type else None)
        signature = like.signature if spec.signature is None else spec.signature
        outputs.append(Inferred(Spec(spec.type, signature, quantization), Extent.of(spec) or extent))
    return outputs or inferred


def _like_data(node: Node, extents: _Extents) -> Inferred:
    entry = registry.definition(node.op, node.options)
    position = entry.data if entry else 0
    data = node.optional(position)
    if data is None:
        return Inferred(Spec(TensorType.FLOAT32, ()), _SCALAR)
    quantization = data.quantization if data.quantization and data.quantization.per_tensor else None
    extent = extents[position]
    return Inferred(Spec(data.type, extent.signature if extent else None, quantization), extent)


def _reconciled(node: Node, out: Operand, extent: Extent | None, wanted: Spec | None) -> Inferred:
    declared = wanted.signature if wanted else None
    if declared is None:
        return Inferred(Spec(out.type, extent.signature if extent else None, out.quantization), extent)
    if extent:
        pairs = list(zip(extent.signature, declared, strict=False))
        if len(declared) != len(extent.signature) or any(a != b and FREE not in (a, b) for a, b in pairs):
            raise UsageError(
                f"{node.op} gives shape {list(extent.signature)} here; output= says {list(declared)}"
            )
        declared = tuple(FREE if FREE in pair else pair[0] for pair in pairs)
    spec = Spec(out.type, declared, out.quantization, is_variable=bool(wanted and wanted.is_variable))
    return Inferred(spec, extent or Extent.of(spec))


def _outputs(node: Node, extents: _Extents) -> _Outputs:
    extents = [extent if operand else _SCALAR for extent, operand in zip(extents, node.operands, strict=True)]
    known = [extent for extent in extents if extent]
    try:
        if len(known) < len(extents):
            return _without_shapes(node, extents)
        if not any(extent.free_axes for extent in known):
            done = prepared(node, [extent.shape for extent in known])
            numbered = enumerate(done.outputs)
            return [(out, None if k in done.dynamic else Extent.fixed(out.shape)) for k, out in numbered]
        if _definition(node).calls:
            return _of_call(node, known)
        done, found = Trials(node, known).outputs(_ATTEMPTS)
        return list(zip(done.outputs, found, strict=True))
    except Deferred as signal:
        return _deferred(node, signal.args[0])
    except KernelError:
        if _definition(node).calls and len(known) == len(extents):  # an outline names the types that it wants
            prepared(replace(node, context=Outlines(_runtime(node))), [extent.shape for extent in known])
        raise


def _without_shapes(node: Node, extents: _Extents) -> _Outputs:
    """The outputs' number and types do not depend on shapes, so any shapes that prepare takes will do."""
    if _definition(node).calls:
        node = replace(node, context=Outlines(_runtime(node)))
    for rank in _TRIAL_RANKS:
        trials = Trials(node, [extent or Extent.free(rank) for extent in extents])
        try:
            return [(out, None) for out in trials.node_at(trials.search(_ATTEMPTS_PER_RANK)).outputs]
        except OperandTypeError:
            raise
        except (KernelError, PrepareError):
            continue
    return _deferred(node, None)


def _deferred(node: Node, likes: Sequence[Like] | None) -> _Outputs:
    """Outputs like these; by default, like the data operand but for a type that is declared."""
    entry = registry.definition(node.op, node.options)
    data = node.optional(entry.data) if entry else None

    def default(declared: Operand | None) -> Like:
        if declared and not (data and data.type == declared.type):
            return declared.type
        return data or TensorType.FLOAT32

    trial = node.unprepared(node.operands)
    likes = [default(declared) for declared in node.declared or [None]] if likes is None else likes
    return [(trial.dynamic_output(like), None) for like in likes]


def _definition(node: Node) -> Definition:
    definition = registry.definition(node.op, node.options)
    assert definition
    return definition


def _runtime(node: Node) -> Runtime:
    assert isinstance(node.context, Runtime)
    return node.context


def _of_call(node: Node, extents: Sequence[Extent]) -> _Outputs:
    """Follows free dimensions through an operator's subgraphs. Its own rule checks only the types."""
    runtime = _runtime(node)
    outputs = prepared(replace(node, context=Outlines(runtime)), [extent.shape for extent in extents]).outputs
    found: _Extents
    indices = called_subgraphs(node.options)
    if _definition(node).calls == "in a loop":
        found, before = list(extents), None
        while found != before:  # one value that changes shape can change another on the next turn
            results = _through(runtime, indices[-1], found)
            before, found = found, [_widened(*pair) for pair in zip(found, results, strict=True)]
    else:
        arguments = extents[len(_definition(node).signature.inputs.fixed) :]
        branches = [_through(runtime, index, arguments) for index in indices]
        found = [union(results) for results in zip(*branches, strict=True)]
    return list(zip(outputs, found, strict=True))


def _widened(before: Extent | None, after: Extent | None) -> Extent | None:
    """A loop's value. One that shrinks may end up empty, which saves following it turn by turn."""
    either = union([before, after])
    if either is None or before is None:
        return None
    return replace(
        either, least=tuple(a if a == b else 0 for a, b in zip(either.least, before.least, strict=True))
    )


def _through(runtime: Runtime, index: int, arguments: _Extents) -> list[Extent | None]:
    """The extents of a subgraph's outputs, for these of its inputs."""
    model, graph = runtime.model, runtime.model.subgraphs[index]
    tensors = [operand_of(model, graph, i, runtime.constants) for i in range(len(graph.tensors))]
    extents: dict[int, Extent | None] = {i: Extent.fixed(x.shape) for i, x in enumerate(tensors)}
    extents.update(zip(graph.inputs, arguments, strict=True))
    for position, operator in enumerate(graph.operators):
        node = Node(
            op=model.op(operator),
            operands=[None if i == OMITTED else tensors[i] for i in operator.inputs],
            options=operator.options,
            context=runtime,
            declared=[tensors[i] for i in operator.outputs],
            custom_options=bytes(operator.custom_options or b""),
            intermediates=[tensors[i] for i in operator.intermediates],
        )
        extents.update(dict.fromkeys(operator.outputs))
        if registry.definition(node.op, node.options):
            try:
                outputs = _outputs(node, [extents.get(i) for i in operator.inputs])
            except KernelError as error:
                raise KernelError(f"op {position} ({node.op}) of subgraph {index}: {error}") from None
            extents.update(zip(operator.outputs, (extent for _, extent in outputs), strict=False))
    return [extents[i] for i in graph.outputs]
