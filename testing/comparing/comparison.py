"""Compares a model with another runtime one operator at a time, so that errors do not pile up."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...interpreter.interpreter import Interpreter
from ...interpreter.task import Task
from ...schema.errors import UsageError
from ...schema.values import Array
from ..golden.cases import Run
from ..matchers import TOLERANCE
from ..runtimes.native import RUNTIMES
from ..runtimes.peer import TIMEOUT, DeclinedError, Peer, PeerError, Session
from ..runtimes.peers import Implementation, peer_for
from ..sources import Source
from ..tracing.layers import UNSEEDED, Layer, cut, is_unseeded, why_inseparable
from ..tracing.runs import Runs, Trace
from .attribution import Evidence
from .cancellation import term_sizes
from .dumps import Dump
from .findings import Diff, Finding

Progress = Callable[[], object]


def diff(
    model: Source,
    against: Implementation,
    *inputs: Any,
    runs: Runs = 1,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    timeout: float = TIMEOUT,
    progress: Progress = lambda: None,
    **options: Any,
) -> Diff:
    """Gives each operator the same inputs on both sides, and counts the outputs that differ.

    `against` is a runtime's name, a folder of dumped tensors, or an implementation as for `check`.
    `runs` is a count, of which those after `inputs` are random, or lists each run's inputs.
    `progress` is called for each operator of each run. `options` are the interpreter's.
    """
    if not (tolerance >= 0 and timeout > 0):
        raise UsageError(
            f"the tolerance must be 0 or more and the timeout positive; got {tolerance}, {timeout}"
        )
    trace = Trace(model, **options)
    name = Path(model).name if isinstance(model, str | os.PathLike) else "model"
    if isinstance(against, str | os.PathLike) and against not in ("", *RUNTIMES) and os.path.isdir(against):
        if runs != 1:
            raise UsageError("a folder of dumped tensors holds one run")
        dump = Dump(Path(against), [slot.declared for slot in trace.graph.slots])
        return Diff(name, dump.name, 1, *_against_dump(trace, dump, inputs, tolerance, progress))
    with peer_for(against, trace.rounding, timeout) as peer:
        whole, session = Finding(None, "", ""), peer.open(trace.content)
        operators: list[_Operator] = []
        count = 0
        for count, arrays in enumerate(trace.input_runs(inputs, runs, seed), 1):
            outputs = trace.run(arrays)
            if count == 1:
                operators = [_Operator(trace, task, peer) for task in trace.graph.tasks]
                if any(map(is_unseeded, trace.graph.tasks)):
                    whole.note = UNSEEDED
            for operator in operators:
                operator.compare(tolerance)
                progress()
            if (theirs := _ask(session, whole, arrays, outputs)) is not None:
                whole.add(outputs, theirs, tolerance)
        return Diff(name, peer.name, count, [operator.concluded() for operator in operators], whole)


class _Operator:
    def __init__(self, trace: Trace, task: Task, peer: Peer | None) -> None:
        name = task.outputs[0].declared.name if task.outputs else ""
        reason = why_inseparable(trace, task)
        self.finding, self._trace = Finding(task.index, str(task.op), name, note=reason or ""), trace
        self.layer: Layer | None = None
        if not reason:
            self.layer = cut(trace, task)
            self._evidence = Evidence(self.layer)
            self._session = peer.open(self.layer.content) if peer else None

    def compare(self, tolerance: float) -> None:
        if self.layer and self._session:
            inputs, ours = self._trace.given(self.layer.inputs), self._trace.tensors(self.layer.outputs)
            if (theirs := _ask(self._session, self.finding, inputs, ours)) is not None:
                self.add(inputs, ours, theirs, tolerance)

    def add(
        self, inputs: Sequence[Array], ours: Sequence[Array], theirs: Sequence[Array], tolerance: float
    ) -> None:
        terms = partial(term_sizes, self.layer.content, inputs) if self.layer else None
        differs = self.finding.add(ours, theirs, tolerance, terms)
        if not self.finding.is_float:
            self._evidence.add(Run(tuple(inputs), tuple(theirs)), differs)

    def concluded(self) -> Finding:
        if self.finding.status == "differs" and not self.finding.is_float:
            self.finding.rules = self._evidence.rules(self._session)
        return self.finding


def _ask(
    session: Session, finding: Finding, inputs: Sequence[Array], ours: Sequence[Array]
) -> Sequence[Array] | None:
    """The other side's outputs. After it fails once, it is not asked again."""
    if finding.note:
        return None
    try:
        return session(inputs, ours)
    except PeerError as error:
        finding.failed, finding.note = not isinstance(error, DeclinedError), str(error)
        return None


def _against_dump(
    trace: Trace, dump: Dump, inputs: Sequence[Any], tolerance: float, progress: Progress
) -> tuple[list[Finding], Finding]:
    """Each operator gets the device's own inputs, or where those are missing, what we compute from them."""
    graph = trace.graph
    if missing := [i for i in trace.inputs if i not in dump.files and not inputs]:
        raise UsageError(f"{dump.name} lacks the input, tensor {missing[0]}: add it, or give the inputs")
    dumped = inputs or [dump.read(i, graph.slots[i].operand) for i in trace.inputs]
    outputs = trace.run(*trace.input_runs(dumped, 1, 0))
    theirs = {index: dump.read(index, graph.slots[index].operand) for index in dump.files}
    known = {index: slot.array for index, slot in enumerate(graph.slots) if slot.array is not None} | theirs
    findings = []
    for task in graph.tasks:
        operator = _Operator(trace, task, None)
        finding = operator.finding
        if layer := operator.layer:
            fed = [known[index] for index in layer.inputs]
            alone = Interpreter(model_content=layer.content, target="reference", rounding=trace.rounding)
            ours = alone.run(*fed)
            known |= {i: theirs.get(i, array) for i, array in zip(layer.outputs, ours, strict=True)}
            if not any(index in theirs for index in layer.outputs):
                finding.note = f"its output, tensor {layer.outputs[0]}, was not dumped"
            else:
                operator.add(fed, ours, [known[index] for index in layer.outputs], tolerance)
                if guessed := [i for i in layer.inputs if i not in (*theirs, *graph.table.inputs)]:
                    finding.note = f"tensor {guessed[0]} was not dumped, so a difference may start earlier"
        findings.append(operator.concluded())
        progress()
    whole = Finding(None, "", "")
    if all(index in theirs for index in graph.table.outputs):
        whole.add(outputs, [theirs[index] for index in graph.table.outputs], tolerance)
    else:
        whole.note = "they were not dumped"
    return findings, whole
