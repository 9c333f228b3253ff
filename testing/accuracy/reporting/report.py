"""What `quantization_error` found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from oneop.schema.errors import UsageError
from oneop.testing.accuracy.fixing.fix import Fix
from oneop.testing.accuracy.fixing.recipe import Entry, RecipePart
from oneop.testing.accuracy.layers import LayerError, ranking

from .page import render
from .summary import summary_of

Status = Literal["measured", "below", "overflows", "incomplete", "unrelated"]


@dataclass
class Section:
    """One signature."""

    signature: str | None
    runs: int
    random_runs: int
    constant_operators: int  # those that get no row
    layers: list[LayerError]
    outputs: list[LayerError]
    gaps: list[str]
    missing_outputs: list[str]  # of the reference
    is_unrelated: bool
    fix: Fix | None = None
    why_no_fix: str = ""  # if the search could not be made
    recipe: RecipePart | None = None

    def to_dict(self) -> dict[str, Any]:
        fix = self.fix and asdict(self.fix) | {"snr": self.fix.snr}
        return {"key": self.signature, "runs": self.runs, "random_runs": self.random_runs, "fix": fix}


@dataclass
class QuantizationReport:
    model: str
    against: str
    sections: list[Section]
    notes: list[str]
    missed_signatures: list[str]  # each with its reason
    ran_every_signature: bool  # that was asked for
    is_float16: bool = False
    min_snr: float | None = None

    @property
    def layers(self) -> list[LayerError]:
        """In the model's order, one signature after another."""
        return [layer for section in self.sections for layer in section.layers]

    @property
    def outputs(self) -> list[LayerError]:
        return [layer for section in self.sections for layer in section.outputs]

    @property
    def worst(self) -> list[LayerError]:
        """The layers that add error, by their effect on the outputs, and then by their own error."""
        return [layer for layer, _ in ranking(self.layers)]

    @property
    def fix(self) -> Fix | None:
        """The first signature's. Each of `sections` has its own."""
        return self.sections[0].fix

    @property
    def overflows(self) -> list[LayerError]:
        """The layers at which float16 gives an infinity or a NaN for finite values, in order."""
        return [layer for layer in self.layers if layer.cause in ("overflow", "not finite")]

    @property
    def below(self) -> list[LayerError]:
        """The outputs whose ratio is less than `min_snr`."""
        least = self.min_snr
        return [
            x
            for x in self.outputs
            if least is not None and x.accumulated_snr is not None and x.accumulated_snr < least
        ]

    @property
    def status(self) -> Status:
        """It is incomplete if a signature did not run, an output was not compared, or the gate has a gap."""
        if any(section.is_unrelated for section in self.sections):
            return "unrelated"
        if self.overflows or self.below:
            return "overflows" if self.overflows else "below"
        has_outputs = all(x.accumulated_snr is not None or x.differing is not None for x in self.outputs)
        has_gate = self.min_snr is None or (
            any(x.accumulated_snr is not None for x in self.outputs)
            and not any(section.missing_outputs for section in self.sections)
        )
        return (
            "measured"
            if self.outputs and has_outputs and has_gate and self.ran_every_signature
            else "incomplete"
        )

    def recipe(self) -> list[Entry]:
        """For ai-edge-quantizer: the model as it is quantized now, and then the fix."""
        parts = [section.recipe for section in self.sections if section.recipe]
        if not any(section.fix for section in self.sections):
            reason = self.sections[0].why_no_fix
            raise UsageError(f"there is no recipe, as no fix was searched for{reason and ': '}{reason}")
        if unnamed := [op for part in parts for op in part.unnamed]:
            raise UsageError(
                f"a recipe goes by tensor names, and {self.against} has no unique one for {unnamed[0]}"
            )
        return [*parts[0].general, *(entry for part in parts for entry in part.specific)]

    def not_compared(self) -> list[str]:
        gaps = [
            gap if section.signature is None else f"in signature {section.signature!r}, {gap}"
            for section in self.sections
            for gap in section.gaps
        ]
        return gaps + self.missed_signatures

    def summary(self) -> list[str]:
        """The verdict comes first."""
        return summary_of(self)

    def __str__(self) -> str:
        return "\n".join(self.summary())

    def to_dict(self) -> dict[str, Any]:
        positions = {id(layer): position for position, layer in enumerate(self.layers)}
        lists = {
            "outputs": self.outputs,
            "worst": self.worst,
            "overflows": self.overflows,
            "below": self.below,
        }
        return {
            "model": self.model,
            "against": self.against,
            "status": self.status,
            "signatures": [section.to_dict() for section in self.sections],
            "layers": [layer.to_dict() for layer in self.layers],
            **{key: [positions[id(layer)] for layer in layers] for key, layers in lists.items()},
            "notes": self.notes,
            "not_compared": self.not_compared(),
        }

    def to_html(self) -> str:
        """One page that needs no other file."""
        return render(self)
