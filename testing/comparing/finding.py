"""Counts how the outputs of one operator, or of a whole model, differ between the two sides."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np

from oneop.schema.values import Array
from oneop.testing.judging.judgement import Judgement
from oneop.testing.values.comparing import Comparison, is_float
from oneop.testing.values.regions import region_of

FARTHEST = 8  # the histogram's last bins hold all larger differences
_RULES = {
    "double": "double rounding",
    "single": "single rounding",
    "upward": "ties upward",
    "short": "a 15-bit multiplier",
    "float64": "float64 scaling",
    "float32": "float32 scaling",
}


@dataclass
class Finding:
    index: int | None = None  # None for the outputs of the whole model
    op: str = ""
    name: str = ""  # of its first output
    runs: int = 0
    runs_differing: int = 0
    values: int = 0
    values_differing: int = 0
    largest: float = 0  # even if it is within the tolerance
    is_float: bool = False
    # Of the differing values: the steps from oneop's, or for floats the distance's power of ten.
    histogram: Counter[int] = field(default_factory=Counter)
    example: str = ""
    rules: list[str] = field(default_factory=list)  # the values of `rounding=` that reproduce the other side
    profile: str | None = None  # one that explains this difference and all the others
    failed: bool = False
    note: str = ""  # why it failed, or was left out
    signature: str | None = None  # if the model has several, or one was chosen
    diagnosis: tuple[str, ...] = ()  # known causes, and for a whole model what its intermediates showed
    # These three explain the outputs of a whole model.
    fallback: list[int] = field(default_factory=list)  # the operators that the other side left to another
    first_tensor: int | None = None  # the first that differs, if no operator does alone
    has_drifted: bool = False  # they agree only because errors that operators are allowed have added up
    # For the first output that differs, its position and the values that were wrong in any run.
    _wrong: tuple[int, Array] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        where = "" if self.signature is None else f" of signature {self.signature!r}"
        if self.index is not None:
            return f"op {self.index} ({self.op}){where}"
        return f"the outputs{where}" if where else "the model's outputs"

    def to_dict(self) -> dict[str, Any]:
        public = {x.name: getattr(self, x.name) for x in fields(self) if not x.name.startswith("_")}
        histogram = dict(sorted(self.histogram.items()))
        return public | {"status": self.status, "histogram": histogram, "where": self.where}

    @property
    def where(self) -> str:
        """The region that holds the wrong values of every run, or "" if they show no pattern."""
        if self._wrong is None:
            return ""
        position, wrong = self._wrong
        region = region_of(wrong)
        return f"{region} of output {position}" if region and position else region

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
        if self.runs_differing and not self.values_differing:
            return "not the same type or shape"
        runs = f", in {self.runs_differing:,} of {self.runs:,} runs" * (self.runs > 1)
        distance = f", by up to {self.distance}" * bool(self.largest)
        region = f", all in {where}" if (where := self.where) else ""
        return f"{self.values_differing:,} of {self.values:,} values{runs}{distance}{region}"

    @property
    def cause(self) -> str:
        if self.is_float:
            return "rounding rules were not tried, as the outputs are floats"
        if self.profile:
            return f"reproduced by the profile {self.profile}"
        if not self.rules:
            return "no rounding rule reproduces it"
        return "reproduced by " + " or ".join(_RULES.get(rule, f"the profile {rule}") for rule in self.rules)

    @property
    def rule_names(self) -> str:
        if self.profile:
            return self.profile
        return " or ".join(self.rules) or ("none fits" if self.runs_differing and not self.is_float else "")

    def add(self, judgement: Judgement, other_side: str) -> None:
        """Counts one run."""
        if judgement.mismatch:
            self.example = self.example or f"run {self.runs} on {other_side}, {judgement.mismatch}"
        for position, comparison in enumerate(judgement.comparisons):
            got, golden = comparison.got, comparison.expected
            self.values += golden.size
            self.is_float |= is_float(golden)
            self.largest = max(self.largest, 0 if golden.dtype.hasobject else comparison.largest)
            for at in comparison.places(1):
                place = f"run {self.runs}, output {position} at {list(at)}"
                self.example = (
                    self.example or f"{place}: oneop gives {golden[at]!s}, {other_side} {got[at]!s}"
                )
                self.values_differing += comparison.count
                self._mark(position, comparison.wrong)
                self._count_gaps(comparison)
        self.has_drifted |= judgement.is_drift
        self.runs += 1
        self.runs_differing += not judgement.is_right

    def _mark(self, position: int, wrong: Array) -> None:
        marked, earlier = self._wrong or (position, wrong)
        if marked == position:
            # Runs of different shapes share no region, which a scalar stands for.
            self._wrong = position, earlier | wrong if earlier.shape == wrong.shape else np.array(True)

    def _count_gaps(self, comparison: Comparison) -> None:
        if comparison.got.dtype.hasobject:
            return
        got, golden, gaps = (
            x[comparison.wrong] for x in (comparison.got, comparison.expected, comparison.gaps)
        )
        with np.errstate(divide="ignore"):
            keys = np.floor(np.log10(gaps)) if is_float(got) else np.where(got < golden, -gaps, gaps)
        bins, counts = np.unique(np.clip(keys, -FARTHEST, FARTHEST).astype(int), return_counts=True)
        self.histogram.update(dict(zip(bins.tolist(), counts.tolist(), strict=True)))
