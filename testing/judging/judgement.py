"""What the judge says of one run's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from oneop.schema.quantization import Quantization
from oneop.schema.values import Array
from oneop.testing.values.comparing import Comparison, ErrorBounds


@dataclass(frozen=True)
class Judgement:
    comparisons: Sequence[Comparison]  # one for each output, or none if there is a `mismatch`
    mismatch: str = ""  # in the number of outputs, or in the type or shape of one
    quantizations: Sequence[Quantization | None] = ()  # of the outputs, if any is wrong
    is_drift: bool = False  # it is right only because errors that operators are allowed have added up

    @property
    def is_right(self) -> bool:
        return not (self.mismatch or self.wrong_outputs)

    @property
    def wrong_outputs(self) -> dict[int, Comparison]:
        return {position: x for position, x in enumerate(self.comparisons) if x.count}

    @property
    def region(self) -> str:
        """Where the wrong values of the first wrong output lie, if they show a pattern."""
        for position, comparison in self.wrong_outputs.items():
            region = comparison.region
            return f"{region} of output {position}" if region and position else region
        return ""

    @property
    def is_off_by_one(self) -> bool:
        """Whether all that is wrong is integers that are one step away, as a rounding fault leaves them."""
        wrong = self.wrong_outputs.values()
        return bool(wrong) and all(x.expected.dtype.kind in "iu" and x.largest == 1 for x in wrong)

    def lines(self, run: int = 0) -> list[str]:
        """Nothing if it is right; otherwise an explanation."""
        lines = [f"run {run}, {self.mismatch}"] if self.mismatch else []
        for position, comparison in self.wrong_outputs.items():
            headline, *values = comparison.lines(self.quantizations[position])
            lines += [f"run {run}, output {position}: {headline}", *values]
        return lines


def mismatch_of(outputs: Sequence[Array], goldens: Sequence[Array]) -> str:
    if len(outputs) != len(goldens):
        return f"{len(outputs)} outputs, expected {len(goldens)}"
    for position, (got, golden) in enumerate(zip(outputs, goldens, strict=True)):
        if got.dtype != golden.dtype:
            return f"output {position}: type {got.dtype}, expected {golden.dtype}"
        if got.shape != golden.shape:
            return f"output {position}: shape {list(got.shape)}, expected {list(golden.shape)}"
    return ""


def are_identical(outputs: Sequence[Array], goldens: Sequence[Array]) -> bool:
    """Every bit must be the same, except that any NaN matches any other."""
    comparisons = (Comparison(*x, ErrorBounds(signed_zeros=True)) for x in zip(outputs, goldens, strict=True))
    return not mismatch_of(outputs, goldens) and not any(x.count for x in comparisons)
