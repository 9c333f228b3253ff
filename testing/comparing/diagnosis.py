"""Explains a whole model that differs although each of its operators agrees when run alone."""

from collections.abc import Iterator

import numpy as np

from oneop.testing.backends.backend import Backend
from oneop.testing.judging.judge import Judge
from oneop.testing.judging.judgement import Judgement
from oneop.testing.tracing.runs import Trace

from .finding import Finding

_PLAN_HEADER = 3  # an offline plan's version, subgraph and count come before its offsets


def locate(whole: Finding, trace: Trace, judge: Judge, judgement: Judgement, other_side: str) -> None:
    """Adds what the other side's intermediates showed. It names tensors, as no operator is to blame."""
    outputs, exposed = trace.graph.table.outputs, judge.intermediates
    whole.first_tensor = outputs[next(iter(judgement.wrong_outputs), 0)] if outputs else None
    if exposed is None or len(trace.graph.tasks) < 2:
        return
    judge.examine_intermediates()
    if exposed.first_wrong is not None:
        whole.first_tensor = exposed.first_wrong
        found = f"{_described(trace, exposed.first_wrong)} is the first that its operands do not explain"
    else:
        found = str(
            exposed.error or f"none is wrong: suspect how {other_side} reuses memory or fuses operators"
        )
    whole.diagnosis += (f"With every tensor as an output, {found}.",)


def known_causes(trace: Trace, backend: Backend) -> Iterator[str]:
    """What the other side is known to get wrong in a model such as this, as it last ran."""
    if backend.name != "tflm":
        return
    model, graph = trace.model, trace.graph.table
    for index in [*trace.inputs, *trace.dataflow.writers]:
        declared, real = graph.tensors[index].shape, list(trace.graph.slots[index].operand.shape)
        if declared != real:
            writer = trace.dataflow.writers.get(index)
            origin = "an input" if writer is None else f"from {trace.graph.tasks[writer]}"
            yield (
                "tflite-micro keeps the file's shape for a dynamic tensor, and "
                f"{_described(trace, index)}, {origin}, is {declared} in the file and {real} in this run."
            )
            break
    if any(model.buffers[x.buffer].offset > 1 for each in model.subgraphs for x in each.tensors if x.buffer):
        yield "tflite-micro cannot read constants that are stored after the flatbuffer, as here."
    if overlap := next(_planned_overlaps(trace), None):
        first, second = (_described(trace, index) for index in overlap)
        yield f"{first} and {second} are live together, but overlap in the model's offline memory plan."


def _planned_overlaps(trace: Trace) -> Iterator[tuple[int, int]]:
    model, graph, slots = trace.model, trace.graph.table, trace.graph.slots
    plans = [x.buffer for x in model.metadata if x.name == "OfflineMemoryAllocation"]
    data = bytes(model.buffers[plans[0]].data or b"") if plans and plans[0] < len(model.buffers) else b""
    offsets = np.frombuffer(data, "<i4", len(data) // 4)[_PLAN_HEADER:].tolist()
    spans = {
        i: (at, at + x.operand.nbytes)
        for i, (at, x) in enumerate(zip(offsets, slots, strict=False))
        if at >= 0
    }
    last_use = {index: max(readers) for index, readers in trace.dataflow.readers.items() if readers}
    last_use |= dict.fromkeys(graph.outputs, len(graph.operators))
    live = [index for index in trace.inputs if index in spans]
    for op, operator in enumerate(graph.operators):
        live = [index for index in live if last_use.get(index, -1) >= op]
        for new in filter(spans.__contains__, operator.outputs):
            for old in live:
                # An operator may well write over an operand that nothing reads after it.
                is_needed = last_use.get(old, -1) > op or old not in operator.inputs
                if is_needed and max(spans[old][0], spans[new][0]) < min(spans[old][1], spans[new][1]):
                    yield old, new
            live.append(new)


def _described(trace: Trace, index: int) -> str:
    return f"tensor {index} ({trace.graph.table.tensors[index].name or ''!r:.80})"
