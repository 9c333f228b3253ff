"""Compares a model with another runtime one operator at a time, so that errors do not pile up."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from oneop.interpreter.engine.task import Task
from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.numerics.profiles import PROFILES
from oneop.schema.errors import InvokeError, ModelError, PrepareError, UsageError
from oneop.schema.reader import load
from oneop.schema.values import Array
from oneop.testing.backends.backend import TIMEOUT, Backend, BackendError, DeclinedError, Session
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.backends.native import RUNTIMES
from oneop.testing.cases.case import Run
from oneop.testing.judging.cancellation import term_sizes
from oneop.testing.models.sources import Source, content_of, has_state, names_model
from oneop.testing.models.subgraphs import main_signature, other_signatures
from oneop.testing.tracing.layers import UNSEEDED, Layer, cut, is_unseeded, why_inseparable
from oneop.testing.tracing.runs import Runs, Trace
from oneop.testing.values.matchers import TOLERANCE

from .attribution import Evidence
from .diagnosis import locate, name_first_tensor, name_known_causes
from .dumps import Dump
from .findings import Diff
from .tally import Finding

Progress = Callable[[], object]
Findings = tuple[list["_Operator"], Finding]  # for one signature: its operators, and its outputs


def diff(
    model: Source,
    against: Implementation,
    *inputs: Any,
    signature: str | None = None,
    strict: bool = False,
    runs: Runs = 1,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    timeout: float = TIMEOUT,
    progress: Progress = lambda: None,
    **options: Any,
) -> Diff:
    """Gives each operator the same inputs on both sides, and counts the outputs that differ.

    `against` is a runtime's name, a folder of dumped tensors, or an implementation as for `check`.
    `signature` picks one signature. Without it all are compared: the main subgraph on `inputs` and `runs`,
    and the others on as many runs of random values. If `strict`, a skip makes the status "incomplete".
    `runs` is a count, of which those after `inputs` are random, or lists each run's inputs.
    `progress` is called for each operator of each run. `options` are the interpreter's.
    """
    if not (tolerance >= 0 and timeout > 0):
        raise UsageError(
            f"the tolerance must be 0 or more and the timeout positive; got {tolerance}, {timeout}"
        )
    if names_model(against):
        raise UsageError(f"{against} is a model: use oneop.testing.quantization_error to compare two")
    content = content_of(model)
    trace, source = Trace(content, signature=signature, **options), load(content)
    others = other_signatures(source, signature)
    first_key = main_signature(source) if signature is None and others else signature
    further, left_out = (others, []) if signature is None else ([], others)
    found: dict[str | None, Findings] = {}
    if isinstance(against, str | os.PathLike) and against not in ("", *RUNTIMES) and os.path.isdir(against):
        if runs != 1:
            raise UsageError("a folder of dumped tensors holds one run")
        dump = Dump(Path(against), [slot.declared for slot in trace.graph.slots])
        other_side, count = dump.name, 1
        found[first_key] = _against_dump(trace, dump, inputs, tolerance, progress)
        for key in further:
            found[key] = [], Finding(None, "", "", note="a folder holds the tensors of one signature")
    else:
        with backend_for(against, trace.rounding, timeout, trace.floats) as backend:
            compare = partial(_against_backend, backend=backend, tolerance=tolerance, progress=progress)
            found[first_key], count = compare(trace, trace.input_runs(inputs, runs, seed))
            other_side = backend.name
            for key in further:
                try:
                    trace = Trace(content, signature=key, **options)
                    found[key], _ = compare(trace, trace.input_runs((), count, seed))
                except (ModelError, PrepareError, InvokeError) as error:
                    note = f"oneop cannot run it on random inputs: {error}"
                    found[key] = [], Finding(None, "", "", failed=True, note=note)
    for label, (each, whole) in found.items():
        for finding in (*(operator.finding for operator in each), whole):
            finding.signature = label
    name = Path(model).name if isinstance(model, str | os.PathLike) else "model"
    compared = [operator for each, _ in found.values() for operator in each]
    _name_profile(compared, other_side)
    operators = [operator.finding for operator in compared]
    outputs, *other_outputs = (whole for _, whole in found.values())
    return Diff(name, other_side, count, operators, outputs, tuple(other_outputs), tuple(left_out), strict)


def _name_profile(operators: Sequence["_Operator"], other_side: str) -> None:
    """Looks for a profile that gives every difference, and keeps the operators that agree as they are."""
    differing = [x for x in operators if x.finding.status == "differs"]
    if not differing or any(x.finding.is_float for x in differing):
        return
    agreeing = [x for x in operators if x.finding.status == "equal" and not x.finding.is_float]
    for profile in sorted(PROFILES, key=lambda name: name != other_side):
        if all(x.evidence.fits(profile) for x in (*differing, *agreeing)):
            for operator in differing:
                operator.finding.profile = profile
            return


def _against_backend(
    trace: Trace, runs: Iterable[Sequence[Array]], backend: Backend, tolerance: float, progress: Progress
) -> tuple[Findings, int]:
    """Also gives the number of runs."""
    whole, session = Finding(None, "", ""), backend.open(trace.content)
    operators: list[_Operator] = []
    history: list[Sequence[Array]] = []  # the inputs that led to the current outputs
    count, is_stateful = 0, has_state(trace.model)
    for count, arrays in enumerate(runs, 1):
        outputs = trace.run(arrays)
        if count == 1:
            operators = [_Operator(trace, task, backend) for task in trace.graph.tasks]
            if any(map(is_unseeded, trace.graph.tasks)):
                whole.note = UNSEEDED
        for operator in operators:
            operator.compare(tolerance)
            progress()
        has_agreed = not (whole.note or whole.runs_differing)
        theirs = _ask(session, whole, arrays, outputs)
        differs = theirs is not None and whole.add(outputs, theirs, tolerance)
        if not has_agreed:
            continue  # only the first run that goes wrong is explained
        history = [*history, arrays] if is_stateful else [arrays]
        if theirs is not None and differs and not any(x.finding.runs_differing for x in operators):
            locate(whole, trace, backend, history, theirs, tolerance)
        if theirs is None or differs:
            name_known_causes(whole, trace, backend)
    for operator in operators:
        operator.conclude()
    return (operators, whole), count


class _Operator:
    def __init__(self, trace: Trace, task: Task, backend: Backend | None) -> None:
        name = task.outputs[0].declared.name if task.outputs else ""
        reason = why_inseparable(trace, task)
        self.finding, self._trace = Finding(task.index, str(task.op), name, note=reason or ""), trace
        self.layer: Layer | None = None
        if not reason:
            self.layer = cut(trace, task)
            self.evidence = Evidence(self.layer)
            self._session = backend.open(self.layer.content) if backend else None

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
            self.evidence.add(Run(tuple(inputs), tuple(theirs)), differs)

    def conclude(self) -> None:
        if self.finding.status == "differs" and not self.finding.is_float:
            self.finding.rules = self.evidence.rules(self._session)


def _ask(
    session: Session, finding: Finding, inputs: Sequence[Array], ours: Sequence[Array]
) -> Sequence[Array] | None:
    """The other side's outputs. After it fails once, it is not asked again."""
    if finding.note:
        return None
    try:
        return session(inputs, ours)
    except BackendError as error:
        finding.failed, finding.note = not isinstance(error, DeclinedError), str(error)
        return None


def _against_dump(
    trace: Trace, dump: Dump, inputs: Sequence[Any], tolerance: float, progress: Progress
) -> Findings:
    """Each operator gets the device's own inputs, or where those are missing, what we compute from them."""
    graph = trace.graph
    if missing := [i for i in trace.inputs if i not in dump.files and not inputs]:
        raise UsageError(f"{dump.name} lacks the input, tensor {missing[0]}: add it, or give the inputs")
    dumped = inputs or [dump.read(i, graph.slots[i].operand) for i in trace.inputs]
    outputs = trace.run(*trace.input_runs(dumped, 1, 0))
    theirs = {index: dump.read(index, graph.slots[index].operand) for index in dump.files}
    known = {index: slot.array for index, slot in enumerate(graph.slots) if slot.array is not None} | theirs
    operators = []
    for task in graph.tasks:
        operator = _Operator(trace, task, None)
        finding = operator.finding
        if layer := operator.layer:
            fed = [known[index] for index in layer.inputs]
            alone = Interpreter(
                model_content=layer.content, target="reference", rounding=trace.rounding, floats=trace.floats
            )
            ours = alone.run(*fed)
            known |= {i: theirs.get(i, array) for i, array in zip(layer.outputs, ours, strict=True)}
            if not any(index in theirs for index in layer.outputs):
                finding.note = f"its output, tensor {layer.outputs[0]}, was not dumped"
            else:
                operator.add(fed, ours, [known[index] for index in layer.outputs], tolerance)
                if guessed := [i for i in layer.inputs if i not in (*theirs, *graph.table.inputs)]:
                    finding.note = f"tensor {guessed[0]} was not dumped, so a difference may start earlier"
        operator.conclude()
        operators.append(operator)
        progress()
    whole = Finding(None, "", "")
    if all(index in theirs for index in graph.table.outputs):
        differs = whole.add(outputs, [theirs[index] for index in graph.table.outputs], tolerance)
        if differs and not any(x.finding.runs_differing for x in operators):
            name_first_tensor(whole, trace, theirs, tolerance)
    else:
        whole.note = "they were not dumped"
    return operators, whole
