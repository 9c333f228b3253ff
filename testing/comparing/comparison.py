"""Compares a model with another runtime one operator at a time, so that errors do not pile up."""

import math
import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from oneop.schema.errors import InvokeError, ModelError, PrepareError, UsageError
from oneop.schema.process.collector import pauses_collector
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.reader import load
from oneop.schema.values import Array
from oneop.testing.backends.backend import (
    TIMEOUT,
    Backend,
    BackendError,
    DeclinedError,
    LoadError,
    Session,
    require_timeout,
)
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.backends.native import RUNTIMES
from oneop.testing.backends.user_code.functions import FunctionBackend
from oneop.testing.generate.claims import Claims, contract_of
from oneop.testing.judging.contracts import TOLERANCE, Contract, ContractSource
from oneop.testing.judging.judge import Judge
from oneop.testing.models.sources import FLOAT16, Source, content_of, names_model
from oneop.testing.models.subgraphs import main_signature, other_signatures
from oneop.testing.tracing.cutting import UNSEEDED, is_unseeded
from oneop.testing.tracing.runs import Run, Runs, Trace

from .attribution import name_profile
from .diagnosis import known_causes, locate
from .dumps import Dump, compare_dump
from .finding import Finding
from .known_faults import known_faults
from .operators import ComparedOperator, Findings, NewJudge
from .report import Diff

Progress = Callable[[], object]


@keeps_subnormals
def diff(
    model: Source,
    against: Implementation,
    *inputs: Any,
    signature: str | None = None,
    strict: bool = False,
    runs: Runs = 1,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    contract: ContractSource = None,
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
    require_timeout(timeout)
    if isinstance(against, str) and against == FLOAT16:
        raise UsageError('float16 is no runtime: use oneop.testing.quantization_error(model, "float16")')
    if names_model(against):
        raise UsageError(f"{against} is a model: use oneop.testing.quantization_error to compare two")
    content, rounding = content_of(model), options.get("rounding", "litert")
    terms = contract_of(contract, rounding, None if tolerance == TOLERANCE else tolerance).afresh()
    options["rounding"] = terms.rounding_of(content, rounding)
    new_judge = partial(Judge, contract=terms, **options)
    trace, source = Trace(content, signature=signature, **options), load(content)
    others = other_signatures(source, signature)
    first_key = main_signature(source) if signature is None and others else signature
    further, left_out = (others, []) if signature is None else ([], others)
    found: dict[str | None, Findings] = {}
    path = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    choice = os.fspath(against) if isinstance(against, str | os.PathLike) else None
    reduce_command = shlex.join(["oneop", "reduce", path or "MODEL", *["INPUTS"] * bool(inputs)])
    reduce_command += f" --against {shlex.quote(choice or 'X')} -o DIR"
    if choice and against not in RUNTIMES and os.path.isdir(choice):
        if runs != 1:
            raise UsageError("a folder of dumped tensors holds one run")
        dump = Dump(Path(choice), [slot.declared for slot in trace.graph.slots])
        other_side, count, reduce_command = dump.name, 1, ""
        found[first_key] = compare_dump(trace, dump, inputs, new_judge, progress)
        for key in further:
            found[key] = [], Finding(note="a folder holds the tensors of one signature")
    else:
        with backend_for(against, trace.rounding, timeout, trace.floats, terms) as backend:
            compare = partial(_compare, backend=backend, new_judge=new_judge, progress=progress)
            found[first_key], count = compare(
                trace, trace.input_runs(inputs, runs, seed), runs if isinstance(runs, int) else None
            )
            other_side = backend.name
            for key in further:
                try:
                    trace = Trace(content, signature=key, **options)
                    found[key], _ = compare(trace, trace.input_runs((), count, seed), count)
                except (ModelError, PrepareError, InvokeError) as error:
                    found[key] = (
                        [],
                        Finding(failed=True, note=f"oneop cannot run it on random inputs: {error}"),
                    )
    for label, (each, whole) in found.items():
        for finding in (*(operator.finding for operator in each), whole):
            finding.signature = label
    compared = [operator for each, _ in found.values() for operator in each]
    name_profile([(x.finding, x.evidence) for x in compared if x.piece], other_side)
    outputs, *other_outputs = (whole for _, whole in found.values())
    return Diff(
        model=Path(path).name if path else "model",
        against=other_side,
        runs=count,
        operators=[operator.finding for operator in compared],
        outputs=outputs,
        other_outputs=tuple(other_outputs),
        left_out=tuple(left_out),
        strict=strict,
        reduce_command=reduce_command,
        allowances_used=terms.used,
    )


def _compare(
    trace: Trace,
    runs: Iterable[Sequence[Array]],
    last: int | None,
    backend: Backend,
    new_judge: NewJudge,
    progress: Progress,
) -> tuple[Findings, int]:
    """Also gives the number of runs, which is `last` if that is known beforehand."""
    whole, session = Finding(), backend.open(trace.content)
    judge = new_judge(trace.content, open=backend.open)
    operators: list[ComparedOperator] = []
    count, claims = 0, Claims(backend.contract or Contract())
    for count, arrays in enumerate(runs, 1):
        run = Run(tuple(arrays), trace.run(arrays))
        if count == 1:
            operators = _cut_apart(trace, new_judge)
            sessions = {x: backend.open(x.piece.content) for x in operators if x.piece}
            for operator, task in zip(operators, trace.graph.tasks, strict=True):
                if reason := claims.why_operator_is_unclaimed(trace, task):
                    operator.finding.note = whole.note = reason
        for operator, task in zip(operators, trace.graph.tasks, strict=True):
            if operator.piece:
                seen = operator.piece.run_in(trace)
                if (outputs := _ask(sessions[operator], operator.finding, seen)) is not None:
                    operator.add(seen, outputs, backend.name)
                finding = operator.finding
                if (finding.failed or finding.runs_differing) and not operator.is_explained:
                    gap, operator.is_explained = math.inf if finding.failed else finding.largest, True
                    finding.diagnosis = tuple(known_faults(backend.name, trace, task, gap))
                if count == last and not finding.runs_differing:  # so compiled operators do not pile up
                    sessions[operator].reset()
            progress()
        has_agreed = not (whole.note or whole.runs_differing)
        if (outputs := _ask(session, whole, run)) is None:
            # If it takes each operator and not the model, it cannot load it. A function never gets a model.
            takes_all = count == 1 and all(x.finding.runs for x in operators if x.piece)
            whole.failed |= takes_all and not isinstance(backend, FunctionBackend)
        elif any(is_unseeded(trace, op) for op in range(len(operators))):
            whole.note = UNSEEDED
        else:
            whole.add(judgement := judge(run, outputs), backend.name)
            whole.fallback = sorted(session.fallback)
            if has_agreed and not judgement.is_right and not any(x.finding.runs_differing for x in operators):
                locate(whole, trace, judge, judgement, backend.name)
        if has_agreed and (whole.failed or whole.runs_differing):  # only the first such run is explained
            whole.diagnosis += tuple(f"A known cause: {cause}" for cause in known_causes(trace, backend))
    for operator in operators:
        operator.conclude(sessions.get(operator))
    return (operators, whole), count


@pauses_collector
def _cut_apart(trace: Trace, new_judge: NewJudge) -> list[ComparedOperator]:
    return [ComparedOperator(trace, op, new_judge) for op in range(len(trace.graph.tasks))]


def _ask(session: Session, finding: Finding, run: Run) -> Sequence[Array] | None:
    """The other side's outputs. After it fails once, it is not asked again."""
    if finding.note:
        return None
    try:
        return session(*run)
    except BackendError as error:
        finding.failed, finding.note = not isinstance(error, DeclinedError), str(error)
        finding.failed |= isinstance(error, LoadError) and finding.index is None
        return None
