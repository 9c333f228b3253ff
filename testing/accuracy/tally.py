"""What the runs have shown about one tensor of the quantized model."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oneop.kernels.operand import Operand
from oneop.schema.values import Array, integer_range

from .measures import (
    Likeness,
    RowErrors,
    Span,
    as_stored,
    clipped,
    code_range,
    decibels,
    is_real,
    power,
    scales_of,
    squared_error,
    to_real,
)

_MASKED = -9e3  # models mask a score by adding -10,000 or less
_MASK_MARGIN = 10  # a score this far below the highest has no weight after a softmax


class Constant(NamedTuple):
    name: str  # in its operator's signature
    tensor: int
    operand: Operand
    likeness: Likeness


@dataclass
class Tally:
    """Signals and errors are sums of squares, over all the runs."""

    operand: Operand
    gap: str = ""  # why it has no figures
    own_gap: str = ""  # why it has none of its own
    values: int = 0
    differing: int = 0  # counted for indices and masks, to which a ratio does not apply
    not_finite: int = 0  # in the reference, and so not compared
    clipped: int = 0
    signal: float = 0
    accumulated_error: float = 0
    coding_error: float = 0  # of the partner's values, stored in this tensor
    own_error: float = 0
    # The own error comes from these four, and from the operator's arithmetic.
    input_error: float = 0  # what the reference's operator makes of the rounded inputs
    error_by_input: dict[int, float] = field(default_factory=dict)  # and of each, if it has a few
    weights_error: float = 0  # and what it makes of the model's constants
    clipping_error: float = 0
    rounding_error: float = 0
    # The error against the reference's operator on the rounded inputs, so without the first of them.
    isolated_error: float = 0
    reference: Span = field(default_factory=Span)
    codes: Span = field(default_factory=Span)
    constants: list[Constant] = field(default_factory=list)
    rows: RowErrors = field(default_factory=RowErrors)
    is_output: bool = False
    ranked: int = 0  # an output's rows, each of which has a top class
    agreeing: int = 0
    may_be_mask: bool = False
    # How an attention mask is ruined by the tensor's codes, and by the operator as a whole.
    mask_in_codes: str = ""
    mask_in_result: str = ""

    def add(self, stored: Array, reference: Array | None) -> None:
        """Takes the tensor from a run of the whole model, and its partner's real values."""
        if scales_of(self.operand):
            self.codes.add(stored)
        if reference is None or self.gap:
            return
        if stored.shape != reference.shape:
            self.gap = f"it had shape {list(stored.shape)} where its partner had {list(reference.shape)}"
            return
        self.values += stored.size
        if not is_real(self.operand):
            self.differing += int(np.count_nonzero(stored != reference))
            return
        real, reference = to_real(stored, self.operand), self._bounded(reference)
        self.not_finite += int(np.count_nonzero(~(np.isfinite(reference) | (real == reference))))
        self.clipped += int(np.count_nonzero(clipped(reference, self.operand)))
        self.signal += power(reference)
        self.accumulated_error += squared_error(real, reference)
        self.coding_error += squared_error(as_stored(reference, self.operand), reference)
        self.reference.add(reference)
        self.rows.add(real, reference)
        if self.is_output and real.size > 1:
            tops = [np.squeeze(x).argmax(-1) for x in (real, reference)]
            has_top, is_ranked = (~np.isnan(np.squeeze(x)).any(-1) for x in (real, reference))
            self.ranked += int(np.count_nonzero(is_ranked))
            self.agreeing += int(np.count_nonzero((tops[0] == tops[1]) & has_top & is_ranked))

    def add_own(self, real: Array, reference: Array, ideal: Array, reweighted: Array) -> None:
        """`real` is from the operator alone.

        `ideal` is the reference's result for rounded inputs, and `reweighted` for rounded constants too.
        """
        if self.gap or not is_real(self.operand):
            return
        if not real.shape == ideal.shape == reference.shape:
            self.own_gap = f"alone, it gave shape {list(real.shape)} for {list(reference.shape)}"
            return
        reference, ideal = self._bounded(reference), self._bounded(ideal)
        ideal, reweighted = (self._in_range(x, reference) for x in (ideal, reweighted))
        if self.may_be_mask:
            self.mask_in_codes = self.mask_in_codes or _mask_fault(
                as_stored(reference, self.operand), reference
            )
            self.mask_in_result = self.mask_in_result or _mask_fault(real, reference)
        self.own_error += squared_error(real, reference)
        self.input_error += squared_error(ideal, reference)
        if reweighted.shape == ideal.shape:  # a constant may set the shape
            self.weights_error += squared_error(self._bounded(reweighted), ideal)
        self.isolated_error += squared_error(real, ideal)
        best, is_clipped = as_stored(ideal, self.operand), clipped(ideal, self.operand)
        self.clipping_error += squared_error(best[is_clipped], ideal[is_clipped])
        self.rounding_error += squared_error(best[~is_clipped], ideal[~is_clipped])

    def add_input(self, index: int, ideal: Array, reference: Array) -> None:
        """`ideal` is the reference's result when only this input is rounded."""
        if ideal.shape == reference.shape and is_real(self.operand):
            error = squared_error(self._in_range(self._bounded(ideal), reference), self._bounded(reference))
            self.error_by_input[index] = self.error_by_input.get(index, 0) + error

    @np.errstate(all="ignore")
    def _in_range(self, real: Array, reference: Array) -> Array:
        """A result that leaves the range only through the error of its operands is not the range's fault."""
        if real.shape != reference.shape or not (codes := code_range(self.operand)):
            return real
        return np.where(clipped(reference, self.operand), real, np.clip(real, codes.low, codes.high))

    def _bounded(self, real: Array) -> Array:
        """Codes clip an infinity, as in an attention mask, so there it counts as the largest float."""
        return np.nan_to_num(real, nan=np.nan) if scales_of(self.operand) else real

    @property
    def why_not_compared(self) -> str:
        is_blank = 0 < self.values == self.not_finite
        return self.gap or "the reference's values are all NaN or infinite" * is_blank

    @property
    def accumulated_snr(self) -> float | None:
        if self.why_not_compared or not is_real(self.operand):
            return None
        return decibels(self.signal, self.accumulated_error)

    @property
    def own_snr(self) -> float | None:
        return None if self.own_gap or self.accumulated_snr is None else decibels(self.signal, self.own_error)

    @property
    def clipped_share(self) -> float | None:
        return self.clipped / self.values if self.codes and self.values and not self.gap else None

    @property
    def range_used(self) -> float | None:
        if not self.codes:
            return None
        first, last = integer_range(self.operand.type)
        return (self.codes.high - self.codes.low + 1) / (last - first + 1)


def _mask_fault(real: Array, reference: Array) -> str:
    """A range that holds the masked scores has no steps left for the others, and any other clips them."""
    masked = reference <= _MASKED
    if masked.all() or not masked.any():
        return ""
    kept, held, wanted = reference[~masked], float(real[masked].max()), float(reference[masked].max())
    if held > float(kept.max()) - _MASK_MARGIN:
        return f"masked positions hold up to {held:.3g} in place of {wanted:.3g}"
    if 2 * squared_error(real[~masked], kept) > power(kept) > 0:
        return f"its range reaches {wanted:.3g}, so the scores that are not masked are rounded away"
    return ""
