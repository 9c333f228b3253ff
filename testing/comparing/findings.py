"""What a comparison found, for each operator and for the whole model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from ...schema.values import Array
from ..matchers import Result, like_golden, widened

Terms = Callable[[], Array | None]  # gives the size of each sum's terms, if the output holds sums
_TERMS_SHARE = 0.1  # of the tolerance: by default, 8 float32 epsilons of the terms
FARTHEST = 8  # the histogram's last bins hold all larger differences
_RULES = {
    "double": "double rounding",
    "single": "single rounding",
    "upward": "ties upward",
    "short": "a 15-bit multiplier",
    "float64": "float64 scaling",
    "float32": "float32 scaling",
    "litert": "LiteRT's arithmetic",
    "tflm": "tflite-micro's arithmetic",
}


@dataclass
class Finding:
    index: int | None  # None for the outputs of the whole model
    op: str
    name: str  # of its first output
    runs: int = 0
    runs_differing: int = 0
    values: int = 0
    values_differing: int = 0
    largest: float = 0  # even if it is within the tolerance
    is_float: bool = False
    # Of the differing values: theirs less ours in steps, or for floats the distance's power of ten.
    histogram: Counter[int] = field(default_factory=Counter)
    example: str = ""
    rules: list[str] = field(default_factory=list)  # the values of `rounding=` that reproduce the other side
    failed: bool = False
    note: str = ""  # why it failed, or was left out

    def __str__(self) -> str:
        return "the model's outputs" if self.index is None else f"op {self.index} ({self.op})"

    @property
    def status(self) -> Literal["differs", "failed", "equal", "skipped"]:
        if self.runs_differing:
            return "differs"
        return "failed" if self.failed else "equal" if self.runs else "skipped"

    @property
    def distance(self) -> str:
        if self.is_float:
            return f"{self.largest:.3g}"
        return f"{self.largest:.0f} step{'s' * (self.largest != 1)}"

    @property
    def extent(self) -> str:
        runs = f", in {self.runs_differing:,} of {self.runs:,} runs" * (self.runs > 1)
        distance = f", by up to {self.distance}" * bool(self.largest)
        return f"{self.values_differing:,} of {self.values:,} values{runs}{distance}"

    @property
    def cause(self) -> str:
        if self.is_float:
            return "rounding rules were not tried, as the outputs are floats"
        if not self.rules:
            return "no rounding rule reproduces it"
        return "reproduced by " + " or ".join(_RULES[rule] for rule in self.rules)

    @property
    def rule_names(self) -> str:
        return " or ".join(self.rules) or ("none fits" if self.runs_differing and not self.is_float else "")

    def add(
        self, ours: Sequence[Array], theirs: Sequence[Array], tolerance: float, terms: Terms | None = None
    ) -> bool:
        """Counts one run, and tells whether it differs."""
        pairs = enumerate(zip(ours, theirs, strict=True))
        differing = [self._add(k, *pair, tolerance, terms) for k, pair in pairs]
        self.runs += 1
        self.runs_differing += any(differing)
        return any(differing)

    def _add(self, position: int, ours: Array, theirs: Array, tolerance: float, terms: Terms | None) -> bool:
        where = f"run {self.runs}, output {position}"
        self.values += ours.size
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            self.values_differing += ours.size
            forms = (f"{array.dtype}{list(array.shape)}" for array in (ours, theirs))
            self.example = self.example or "{}: ours is {}, theirs {}".format(where, *forms)
            return True
        is_float = ours.dtype.kind not in "biuO"
        self.is_float |= is_float
        if np.array_equal(ours, theirs):
            return False
        wrong = like_golden(ours, tolerance).wrong(Result(theirs), ours)
        if is_float and terms and wrong.any() and (sizes := terms()) is not None:
            with np.errstate(all="ignore"):
                wrong &= ~(np.abs(theirs - ours) <= _TERMS_SHARE * tolerance * sizes)
        if not ours.dtype.hasobject:
            self._measure(widened(ours), widened(theirs), wrong, is_float)
        if wrong.any() and not self.example:
            at = tuple(np.argwhere(wrong)[0].tolist())
            self.example = f"{where} at {list(at)}: ours is {ours[at]!s}, theirs {theirs[at]!s}"
        self.values_differing += int(wrong.sum())
        return bool(wrong.any())

    def _measure(self, ours: Array, theirs: Array, wrong: Array, is_float: bool) -> None:
        with np.errstate(all="ignore"):
            gaps = np.asarray(theirs - ours)
            sizes = np.where(np.isnan(gaps), np.where(wrong, np.inf, 0), np.abs(gaps))
            powers = np.floor(np.log10(sizes[wrong])) if is_float else gaps[wrong]
        self.largest = max(self.largest, float(sizes.max()))
        bins, counts = np.unique(np.clip(powers, -FARTHEST, FARTHEST).astype(int), return_counts=True)
        self.histogram.update(dict(zip(bins.tolist(), counts.tolist(), strict=True)))


@dataclass
class Diff:
    model: str
    against: str
    runs: int
    operators: list[Finding]
    outputs: Finding

    def __post_init__(self) -> None:
        # Where several rules fit, the likeliest is the one that fits the most operators.
        fits = Counter(rule for finding in self.operators for rule in finding.rules)
        for finding in self.operators:
            finding.rules.sort(key=lambda rule: -fits[rule])

    @property
    def first(self) -> Finding | None:
        """The first operator that differs."""
        return next((finding for finding in self.operators if finding.status == "differs"), None)

    @property
    def status(self) -> Literal["equal", "differs", "incomplete"]:
        """It is incomplete if nothing differs, but the other side failed somewhere or ran nothing."""
        statuses = {finding.status for finding in self.operators}
        # Float errors that each operator is allowed may add up to more.
        has_drift = any(finding.largest for finding in self.operators)
        if "differs" in statuses or (self.outputs.status == "differs" and not has_drift):
            return "differs"
        statuses.add(self.outputs.status)
        return "incomplete" if "failed" in statuses or statuses == {"skipped"} else "equal"

    def summary(self) -> list[str]:
        counts, first, whole = Counter(finding.status for finding in self.operators), self.first, self.outputs
        lines = [
            f"Against {self.against}, in {self.runs:,} run{'s' * (self.runs != 1)}: {counts['differs']} of "
            f"{len(self.operators)} operators differ"
            + "".join(f", {counts[status]} {status}" for status in ("failed", "skipped") if counts[status])
            + "."
        ]
        if first:
            lines.append(f"The first is {first}: {first.extent}.")
            hint = f": use --rounding {first.op}={first.rules[0]}" if first.rules else ""
            lines += [f"In {first.example}.", f"{first.cause[0].upper()}{first.cause[1:]}{hint}."]
        excuse = "; float errors within the tolerance have added up" * (self.status != "differs")
        verdicts = {"equal": "agree", "differs": f"differ: {whole.extent}{excuse}"}
        return [
            *lines,
            f"The model's outputs {verdicts.get(whole.status, f'were not compared: {whole.note}')}.",
        ]

    def __str__(self) -> str:
        return "\n".join(self.summary())

    def to_dict(self) -> dict[str, Any]:
        def entry(finding: Finding) -> dict[str, Any]:
            histogram = dict(sorted(finding.histogram.items()))
            return asdict(finding) | {"status": finding.status, "histogram": histogram}

        return {
            "model": self.model,
            "against": self.against,
            "runs": self.runs,
            "status": self.status,
            "first": self.first.index if self.first else None,
            "operators": [entry(finding) for finding in self.operators],
            "outputs": entry(self.outputs),
        }

    def to_html(self) -> str:
        """One page that needs no other file."""
        from .html_report import render

        return render(self)
