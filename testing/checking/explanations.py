"""What a failure may be put down to: another rounding, or a known fault of the other side."""

from oneop.schema.reader import load
from oneop.testing.comparing.attribution import RoundingEvidence, fitting_roundings
from oneop.testing.comparing.known_faults import known_faults
from oneop.testing.reducing.faults import Fault, Shrunk
from oneop.testing.reducing.trials import Draft
from oneop.testing.tracing.cutting import Piece
from oneop.testing.tracing.runs import Run


def passing_roundings(backend_name: str, result: Shrunk[Draft]) -> list[str]:
    """Those under which oneop gives the backend's answers, both before shrinking and after."""
    faults = result.smallest, result.first
    return fitting_roundings(list(map(_evidence, faults)), backend_name) if result.first.answers else []


def known_causes(backend_name: str, fault: Fault[Draft]) -> list[str]:
    """In a graph that did not shrink to one operator, no operator is to blame alone."""
    trace = fault.trial.trace
    if len(trace.graph.tasks) != 1:
        return []
    return list(known_faults(backend_name, trace, trace.graph.tasks[0], fault.gap))


def _evidence(fault: Fault[Draft]) -> RoundingEvidence:
    case = fault.trial.case
    evidence = RoundingEvidence(Piece(load(case.content), [], []))
    for run, answer in zip(case.runs, fault.answers, strict=True):
        evidence.add(Run(run.inputs, tuple(answer)), differs=True)
    return evidence
