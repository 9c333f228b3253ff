"""Explains a whole model that differs although each of its operators agrees when run alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from oneop.interpreter.engine.task import Task
from oneop.interpreter.interpreter import Interpreter
from oneop.schema.enums import TensorType
from oneop.schema.errors import InvokeError, PrepareError
from oneop.schema.values import Array
from oneop.testing.backends.backend import Backend, BackendError
from oneop.testing.judging.cancellation import term_sizes
from oneop.testing.models.subgraphs import content_with_main
from oneop.testing.tracing.layers import cut, why_inseparable
from oneop.testing.tracing.runs import Trace

from .tally import Finding

Tensors = Mapping[int, Array]  # the other side's, by index


def name_known_causes(whole: Finding, trace: Trace, backend: Backend) -> None:
    """Adds what the other side is known to get wrong in a model such as this, as it last ran."""
    if backend.name != "tflm":
        return
    model, graph, causes = trace.model, trace.graph.table, []
    for index in [*trace.inputs, *_computed(trace)]:
        declared, real = graph.tensors[index].shape, list(trace.graph.slots[index].operand.shape)
        if declared != real:
            causes.append(
                f"tflite-micro keeps the file's shape for a dynamic tensor. {_described(trace, index)} "
                f"is {declared} in the file and {real} in this run."
            )
            break
    if any(model.buffers[x.buffer].offset > 1 for each in model.subgraphs for x in each.tensors if x.buffer):
        causes.append("tflite-micro cannot read constants that are stored after the flatbuffer, as here.")
    whole.diagnosis += tuple(f"A known cause: {cause}" for cause in causes)
    whole.is_beyond_drift |= bool(causes)


def locate(
    whole: Finding,
    trace: Trace,
    backend: Backend,
    history: Sequence[Sequence[Array]],
    their_outputs: Sequence[Array],
    tolerance: float,
) -> None:
    """Runs the model again on the other side, with every tensor as an output, to find the first that differs.

    `history` has the inputs of the run that `trace` holds, after those that made the model's state.
    """
    outputs = dict(zip(trace.graph.table.outputs, their_outputs, strict=True))
    whole.is_beyond_drift |= any(_has_other_form(trace, index, x) for index, x in outputs.items())
    try:
        theirs = _all_tensors(trace, backend, history)
    except BackendError as error:
        name_first_tensor(whole, trace, outputs, tolerance)
        whole.diagnosis += (f"An earlier one may differ, but with every tensor as an output, {error}",)
        return
    differing = [task for task in trace.graph.tasks if _differences(trace, task, theirs, tolerance)]
    if not differing:
        name_first_tensor(whole, trace, outputs, tolerance)
        whole.diagnosis += (
            f"With every tensor as an output, none differs: suspect how {backend.name} reuses memory "
            "or fuses operators.",
        )
        return
    name_first_tensor(whole, trace, theirs, tolerance)
    if culprit := next((task for task in differing if not _is_drift(trace, task, theirs, tolerance)), None):
        whole.is_beyond_drift = True
        if culprit is not differing[0]:
            whole.diagnosis += (f"Float errors explain that, but not the outputs of {culprit}.",)


def name_first_tensor(whole: Finding, trace: Trace, theirs: Tensors, tolerance: float) -> None:
    for task in trace.graph.tasks:
        for index, finding in _differences(trace, task, theirs, tolerance).items():
            detail = finding.extent
            if _has_other_form(trace, index, theirs[index]):
                ours, other = (f"{x.dtype}{list(x.shape)}" for x in (*trace.tensors([index]), theirs[index]))
                detail = f"ours is {ours}, theirs {other}"
            whole.first_tensor = index
            whole.diagnosis += (f"{_described(trace, index)} is the first that differs: {detail}.",)
            return


def _computed(trace: Trace) -> list[int]:
    """The tensors that operators write and that hold values, in the order in which they are written."""
    graph = trace.graph.table
    written = dict.fromkeys(index for operator in graph.operators for index in operator.outputs)
    return [i for i in written if graph.tensors[i].type not in (TensorType.RESOURCE, TensorType.VARIANT)]


def _all_tensors(trace: Trace, backend: Backend, history: Sequence[Sequence[Array]]) -> Tensors:
    indices = _computed(trace)
    session = backend.open(content_with_main(trace.model, replace(trace.graph.table, outputs=indices)))
    ours = trace.tensors(indices)
    for inputs in history:
        theirs = session(inputs, ours)
    return dict(zip(indices, theirs, strict=True))


def _differences(trace: Trace, task: Task, theirs: Tensors, tolerance: float) -> dict[int, Finding]:
    """The operator's outputs that differ, by tensor index."""
    findings = {index: Finding(None, "", "") for index in task.operator.outputs if index in theirs}
    return {i: x for i, x in findings.items() if x.add(trace.tensors([i]), [theirs[i]], tolerance)}


def _has_other_form(trace: Trace, index: int, theirs: Array) -> bool:
    (ours,) = trace.tensors([index])
    return (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape)


def _is_drift(trace: Trace, task: Task, theirs: Tensors, tolerance: float) -> bool:
    """Whether the other side's outputs are right for the slightly different inputs that it had."""
    if any(_has_other_form(trace, i, theirs[i]) for i in task.operator.outputs if i in theirs):
        return False
    if why_inseparable(trace, task) or (layer := cut(trace, task)).has_state:
        return True  # its state may have drifted, and we cannot see that
    fed = [theirs.get(i, ours) for i, ours in zip(layer.inputs, trace.given(layer.inputs), strict=True)]
    alone = Interpreter(
        model_content=layer.content, target="reference", rounding=trace.rounding, floats=trace.floats
    )
    try:
        expected = alone.run(*fed)
    except (PrepareError, InvokeError):
        return False
    terms = partial(term_sizes, layer.content, fed)
    return not Finding(None, "", "").add(expected, [theirs[i] for i in layer.outputs], tolerance, terms)


def _described(trace: Trace, index: int) -> str:
    writer = next((task for task in trace.graph.tasks if index in task.operator.outputs), None)
    origin = f"from {writer}" if writer else "an input"
    return f"Tensor {index} ({trace.graph.table.tensors[index].name or ''!r:.80}), {origin},"
