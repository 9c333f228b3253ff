"""One operator of a model, cut out and compared alone."""

from collections.abc import Callable, Sequence

from oneop.schema.values import Array
from oneop.testing.backends.backend import Session
from oneop.testing.judging.judge import Judge
from oneop.testing.judging.judgement import Judgement
from oneop.testing.tracing.cutting import cut, unread_weights, why_inseparable
from oneop.testing.tracing.runs import Run, Trace

from .attribution import RoundingEvidence
from .finding import Finding

NewJudge = Callable[..., Judge]  # for a model's file, under the comparison's contract and options


class ComparedOperator:
    def __init__(self, trace: Trace, op: int, new_judge: NewJudge) -> None:
        task, reason = trace.graph.tasks[op], why_inseparable(trace, [op])
        name = task.outputs[0].declared.name if task.outputs else ""
        self.finding = Finding(op, str(task.op), name, note=reason or "")
        self.piece = None if reason else cut(trace, [op], fed=unread_weights(trace, [op]))
        self.is_explained = False  # the known faults are looked up for its first wrong run
        if self.piece:
            self.judge, self.evidence = new_judge(self.piece.content), RoundingEvidence(self.piece)

    def add(
        self, run: Run, outputs: Sequence[Array], other_side: str, judgement: Judgement | None = None
    ) -> None:
        judgement = judgement or self.judge(run, outputs)
        self.finding.add(judgement, other_side)
        if not self.finding.is_float:
            self.evidence.add(Run(run.inputs, tuple(outputs)), not judgement.is_right)

    def conclude(self, session: Session | None) -> None:
        if self.finding.status == "differs" and not self.finding.is_float:
            self.finding.rules = self.evidence.rules(session)


Findings = tuple[list[ComparedOperator], Finding]  # for one signature: its operators, and its outputs
