"""Reduces a model that fails on a backend to its smallest piece that still fails in the same way."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.atomic import protect_inputs
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.reader import load
from oneop.testing.backends.backend import TIMEOUT, DeclinedError, require_timeout
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.cases.case import Case, is_case
from oneop.testing.cases.folder import MODEL
from oneop.testing.generate.claims import contract_of
from oneop.testing.judging.contracts import ContractSource, usage_lines
from oneop.testing.models.sources import Source, content_of
from oneop.testing.models.subgraphs import other_signatures, signature_content
from oneop.testing.reducing.faults import CONFIRMING_CALLS, Examiner, Fault, Shrunk, shrunk
from oneop.testing.reducing.graphs import Graphs
from oneop.testing.reducing.trials import Trial
from oneop.testing.tracing.cutting import is_unseeded
from oneop.testing.tracing.fed_model import FedModel
from oneop.testing.tracing.runs import Runs, input_runs

from .failures import described
from .verdict import Verdict

REDUCE_CALLS = 150
# These tell whether a fault shows always, never, or now and then.
_MODEL_TRIES, _PIECE_TRIES = 6, 2
_CALLS_PER_TRY = 2  # at most: the judge may ask for intermediates
_LAST_CALLS = 1 + CONFIRMING_CALLS + _PIECE_TRIES * _CALLS_PER_TRY  # that shrinking must leave
_FEWEST_CALLS = 40


class Progress(NamedTuple):
    calls: int  # of the backend, so far
    operators: int  # in the best case so far


@dataclass(frozen=True, repr=False)
class Reduction(Verdict):
    """True if the model does not fail. Otherwise `case` is the smallest piece that does."""

    calls: int = 0  # models given to the backend
    operators: tuple[int, ...] = ()  # those of the case, by their indices in the model
    is_intermittent: bool = False  # the model, or the piece, fails only now and then

    def __repr__(self) -> str:
        return "\n".join([self.case.about, *self.remarks] if self.case else self.remarks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "failure": self.failures[0].to_dict() if self.failures else None,
            "operators": list(self.operators),
            "calls": self.calls,
            "intermittent": self.is_intermittent,
            "remarks": list(self.remarks),
        }


@keeps_subnormals
def reduce(
    model: Source,
    backend: Implementation,
    *inputs: Any,
    signature: str | None = None,
    runs: Runs = 1,
    seed: int = 0,
    rounding: RoundingChoice | None = None,
    floats: str = "exact",
    tolerance: float | None = None,
    contract: ContractSource = None,
    save: str | os.PathLike[str] | None = None,
    timeout: float = TIMEOUT,
    max_calls: int = REDUCE_CALLS,
    progress: Callable[[Progress], object] = lambda progress: None,
    **options: Any,
) -> Reduction:
    """Runs a model on `inputs` or on random ones, and if `backend` fails, finds the smallest piece that does.

    A case, or its folder, brings its own inputs, rounding, tolerance and contract. With no inputs and no
    `signature`, each is tried until one fails. The folder `save` always holds the best case so far. The
    backend gets at most `max_calls` models. `options` are the interpreter's, such as `max_bytes`.
    """
    terms = contract_of(contract, rounding or "litert", tolerance).afresh()
    require_timeout(timeout)
    if max_calls < _FEWEST_CALLS:
        raise UsageError(f"a reduction needs at least {_FEWEST_CALLS} calls; got {max_calls}")
    source = model
    if isinstance(model, str | os.PathLike) and is_case(model):
        source, model = Case.load(model), Path(model, MODEL)
    if isinstance(source, Case):
        rounding = rounding or source.rounding
        tolerance = source.tolerance if tolerance is None else tolerance
        terms = source.contract.afresh() if contract is None else terms
        if not inputs and runs == 1:
            runs = [run.inputs for run in source.runs]
    content = content_of(source)
    family = Graphs(terms.rounding_of(content, rounding or "litert"), floats, tolerance, options=options)
    others = other_signatures(load(content), None) if signature is None else []
    keys = [signature, *(() if inputs or not isinstance(runs, int) else others)]
    with protect_inputs(model), backend_for(backend, family.rounding, timeout, floats, terms) as opened:
        opened.timeout = timeout
        examiner = Examiner(opened, load_errors_fail=True)
        reducer = _Reducer(family, examiner, None if save is None else Path(save), max_calls, progress)
        remarks: list[str] = []
        for key in keys:
            if examiner.calls + _FEWEST_CALLS > max_calls:
                break
            part = signature_content(content, key)
            first, *later = input_runs(load(part), inputs, runs, seed)
            subject = "the model" if key is None else f"signature {key!r}"
            verdict = reducer.reduced(FedModel(part, first, later_inputs=tuple(later)), subject)
            if not verdict:
                return verdict
            remarks += verdict.remarks
            others = [other for other in others if other != key]
    if others:
        remarks.append(f"These signatures were not tried: {', '.join(map(repr, others))}.")
    remarks += usage_lines(terms.used)
    remarks.append("There is nothing to reduce. Other inputs may still fail, or more runs if it has state.")
    return replace(verdict, remarks=tuple(remarks))


@dataclass
class _Reducer:
    family: Graphs
    examiner: Examiner
    folder: Path | None
    max_calls: int
    progress: Callable[[Progress], object]
    _saved: Fault[FedModel] | None = None

    def reduced(self, whole: FedModel, subject: str) -> Reduction:
        backend = self.examiner.backend
        trial = self.family.record(self._repeatable(whole))
        total = len(self.family.traced(whole).origins)
        try:
            tries = self._tries(trial)
        except DeclinedError as error:
            raise UsageError(f"{subject} was not run, so there is nothing to reduce: {error}") from None
        if not (faults := [fault for fault in tries if fault]):
            left = len(self.examiner.fallback)
            share = f", but it left {left:,} of the {total:,} operators to a fallback" if left else ""
            remark = f"{backend.name} does not fail on {subject} in {len(tries)} tries{share}."
            return Reduction(1, 0, remarks=(remark,), calls=self.examiner.calls)
        first = faults[0]
        if len(faults) < len(tries):
            remark = (
                f"It fails only now and then, in {len(faults)} of {len(tries)} tries, so {subject} was not "
                "reduced. Look for a race, or for memory that is read before it is written."
            )
            return self._verdict(Shrunk(first, first), [remark], is_intermittent=True)
        budget = self.max_calls - self.examiner.calls - _LAST_CALLS
        result = shrunk(first, self.family, self.examiner, budget, lambda best: self._keep(first, best))
        smallest = result.smallest
        count = 0 if smallest is first or first.kind == "hang" else _PIECE_TRIES
        again = [self.examiner.recurrence(smallest, smallest.trial) is not None for _ in range(count)]
        origins = self.family.traced(smallest.trial.draft).origins
        remarks = [
            f"The case has {len(origins):,} of the {total:,} operators of {subject}"
            + (f" ({_spans(origins)})" if len(origins) < total else "")
            + f", after {self.examiner.calls:,} calls of the backend."
        ]
        if not all(again):
            remarks.append(
                f"It fails only now and then, in {1 + sum(again)} of {1 + len(again)} tries, "
                "so a smaller piece may fail too."
            )
        return self._verdict(result, remarks, is_intermittent=not all(again))

    def _repeatable(self, whole: FedModel) -> FedModel:
        """No two runtimes agree on random numbers without a seed, so these become inputs."""
        graph = self.family.traced(whole)
        ops = [op for op in graph.origins if not is_unseeded(graph.trace, op)]
        if len(ops) == len(graph.origins):
            return whole
        if not (piece := graph.piece(ops, graph.trace.dataflow.results(ops))):
            raise UsageError("the model only draws random numbers without a seed, so it has no right answer")
        return piece

    def _tries(self, trial: Trial[FedModel]) -> list[Fault[FedModel] | None]:
        tries: list[Fault[FedModel] | None] = []
        first = None
        # Each hang costs a whole timeout.
        while len(tries) < _MODEL_TRIES and sum(x is not None and x.kind == "hang" for x in tries) < 2:
            tries.append(self.examiner.fault_in(trial, first))
            if first := first or tries[-1]:
                self._keep(first, first)
        return tries

    def _keep(self, first: Fault[FedModel], best: Fault[FedModel]) -> None:
        if best is not self._saved and self.folder:
            case = described(self.examiner.backend, Shrunk(first, best), self.family).case
            replace(case, about=f"{case.about}\nThe reduction was not finished.").save(self.folder)
        self._saved = best
        self.progress(Progress(self.examiner.calls, len(best.trial.trace.graph.tasks)))

    def _verdict(self, result: Shrunk[FedModel], remarks: list[str], is_intermittent: bool) -> Reduction:
        failure = replace(described(self.examiner.backend, result, self.family), folder=self.folder)
        if self.folder:
            replace(failure.case, about="\n".join([failure.case.about, *remarks])).save(self.folder)
        return Reduction(
            compared=1,
            declined=0,
            case=failure.case,
            failed=1,
            failures=(failure,),
            remarks=tuple(remarks),
            calls=self.examiner.calls,
            operators=self.family.traced(result.smallest.trial.draft).origins,
            is_intermittent=is_intermittent,
        )


def _spans(numbers: tuple[int, ...]) -> str:
    """As in "3, 7..9"."""
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return ", ".join(str(a) if a == b else f"{a}..{b}" for a, b in zip(starts, ends, strict=True))
