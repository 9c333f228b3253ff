"""What a comparison found, over all the operators and signatures of a model."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from oneop.schema.wording import counted
from oneop.testing.judging.contracts import usage_lines

from . import html_report
from .finding import Finding

Status = Literal["equal", "differs", "incomplete"]


@dataclass
class Diff:
    model: str
    against: str
    runs: int
    operators: list[Finding]  # of one signature after another
    outputs: Finding  # of the first signature
    other_outputs: tuple[Finding, ...] = ()  # of each further one
    left_out: tuple[str, ...] = ()  # the signatures that were not asked for
    strict: bool = False
    reduce_command: str = ""  # finds a fault that no operator shows alone
    allowances_used: dict[str, float] = field(default_factory=dict)  # for each clause of a contract

    def __post_init__(self) -> None:
        # Where several rules fit, the likeliest is the one that fits the most operators.
        fits = Counter(rule for finding in self.operators for rule in finding.rules)
        for finding in self.operators:
            finding.rules.sort(key=lambda rule: -fits[rule])

    @property
    def signatures(self) -> list[tuple[Finding, list[Finding]]]:
        """For each signature, the findings for its outputs and for its operators."""
        return [
            (outputs, [finding for finding in self.operators if finding.signature == outputs.signature])
            for outputs in (self.outputs, *self.other_outputs)
        ]

    @property
    def first(self) -> Finding | None:
        """The first operator that differs."""
        return next((finding for finding in self.operators if finding.status == "differs"), None)

    @property
    def profile(self) -> str | None:
        """A value of `rounding=` under which no operator differs, if some differ now."""
        return self.first.profile if self.first else None

    @property
    def status(self) -> Status:
        """It is incomplete if nothing differs, but the other side failed, or could not load the model.

        So it is if nothing was compared, and in a strict comparison, if anything was skipped.
        """
        findings = [*self.operators, self.outputs, *self.other_outputs]
        if any(finding.runs_differing for finding in findings):
            return "differs"
        if any(finding.failed for finding in findings) or not any(finding.runs for finding in findings):
            return "incomplete"
        has_gaps = any(self._has_gap(finding) or finding.fallback for finding in findings)
        return "incomplete" if self.strict and has_gaps else "equal"

    @property
    def was_declined(self) -> bool:
        """Whether the other side took nothing, and failed on nothing."""
        return not any(x.runs or x.failed for x in (*self.operators, self.outputs, *self.other_outputs))

    def _has_gap(self, finding: Finding) -> bool:
        return finding.runs < self.runs

    def summary(self) -> list[str]:
        """The gravest finding comes first."""
        counts, first = Counter(finding.status for finding in self.operators), self.first
        others = "".join(f", {counts[status]} {status}" for status in ("failed", "skipped") if counts[status])
        totals = (
            f"Against {self.against}, in {counted(self.runs, 'run')}: "
            f"{counts['differs']} of {len(self.operators)} operators differ{others}."
        )
        wholes = [self.outputs, *self.other_outputs]
        grave = [
            line for outputs, operators in self.signatures for line in self._difference(outputs, operators)
        ]
        grave += self._gaps(failed=True) + [
            line for x in wholes if x.status == "failed" for line in x.diagnosis
        ]
        if not (grave or any(finding.runs for finding in (*self.operators, *wholes))):
            grave = [f"nothing was compared with {self.against}"]
        grave = [*self._known_faults(), *grave] if first else [*grave, *self._known_faults()]
        lines = [*grave, totals]
        if first:
            lines = [
                totals,
                f"The first is {first}: {first.extent}",
                f"In {first.example}",
                _advice(first),
                *grave,
            ]
        for outputs in wholes:
            drift = f"; errors within the tolerance have added up to {outputs.distance}" * outputs.has_drifted
            lines += [f"{outputs} agree{drift}"] * (outputs.status == "equal")
        return [_sentence(line) for line in lines + self._gaps(failed=False)] + usage_lines(
            self.allowances_used
        )

    def _known_faults(self) -> list[str]:
        """Each once, with the first operator that it fits."""
        fitting: dict[str, list[Finding]] = {}
        for finding in self.operators:
            for text in finding.diagnosis:
                fitting.setdefault(text, []).append(finding)
        return [
            f"for {first}{f' and {len(others):,} more' * bool(others)}: {text}"
            for text, (first, *others) in fitting.items()
        ]

    def _difference(self, outputs: Finding, operators: list[Finding]) -> list[str]:
        if outputs.status != "differs":
            return []
        lines = [f"{outputs} differ between oneop and {self.against}: {outputs.extent}"]
        if any(finding.runs_differing for finding in operators):
            return [*lines, *outputs.diagnosis]
        lines.append(f"in {outputs.example}")
        if all(finding.status == "equal" for finding in operators):
            lines.append("every operator agrees alone, so the fault shows only in the model as a whole")
        else:
            lines.append("no operator that was compared differs alone")
        advice = f"to find the smallest piece that fails, run `{self.reduce_command}`"
        return [*lines, *outputs.diagnosis, *[advice] * bool(self.reduce_command)]

    def not_compared(self) -> list[str]:
        """What was left out, and why."""
        return self._gaps(failed=True) + self._gaps(failed=False)

    def _gaps(self, failed: bool) -> list[str]:
        """Operators of one kind share a line, with the first one's reason."""
        kinds: dict[tuple[str, int], list[Finding]] = {}
        for finding in self.operators:
            if self._has_gap(finding) and finding.failed == failed:
                kinds.setdefault((finding.op, finding.runs), []).append(finding)
        lines = []
        for first, *others in kinds.values():
            subject = f"{first} and {len(others):,} more of its kind were" if others else f"{first} was"
            lines.append(_gap(subject, first))
        for outputs in (self.outputs, *self.other_outputs):
            lines += [_gap(f"{outputs} were", outputs)] * (
                self._has_gap(outputs) and outputs.failed == failed
            )
            if outputs.fallback and not failed:
                lines.append(f"for {outputs}, a fallback ran {len(outputs.fallback):,} of the operators")
        unasked = () if failed else self.left_out
        return lines + [f"signature {key!r} was not compared: another was chosen" for key in unasked]

    def __str__(self) -> str:
        return "\n".join(self.summary())

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "against": self.against,
            "runs": self.runs,
            "status": self.status,
            "first": self.operators.index(self.first) if self.first else None,
            "profile": self.profile,
            "operators": [finding.to_dict() for finding in self.operators],
            "outputs": self.outputs.to_dict(),
            "other_outputs": [finding.to_dict() for finding in self.other_outputs],
            "not_compared": self.not_compared(),
            "allowances_used": self.allowances_used,
        }

    def to_html(self) -> str:
        """One page that needs no other file."""
        title = f"{self.model} against {self.against}"
        return html_report.render(title, self.status, self.summary(), self.signatures)


def _advice(first: Finding) -> str:
    if first.profile:
        return f"The profile {first.profile} explains every difference: use --rounding {first.profile}."
    hint = f": use --rounding {first.op}={first.rules[0]}" if first.rules else ""
    return f"{first.cause}{hint}"


def _gap(subject: str, finding: Finding) -> str:
    when = f" after run {finding.runs - 1}" if finding.runs else ""
    return f"{subject} not compared{when}: {finding.note}"


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].removesuffix('.')}."
