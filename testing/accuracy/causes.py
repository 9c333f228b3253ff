"""Names the largest part of an operator's own error."""

import math
from typing import Literal

from oneop.kernels.operand import Operand

from .measures import Likeness, code_range, decibels, scales_of
from .tally import Constant, Tally

Cause = Literal[
    "clipping",
    "wide range",
    "rounding",
    "weights",
    "arithmetic",
    "sensitive",
    "inherited",
    "amplified",
    "mask",
    "overflow",
    "underflow",
    "not finite",
]
BAD_RANGES = ("clipping", "wide range", "mask")
FROM_CODES = (*BAD_RANGES, "rounding")  # what the readers of a tensor suffer too
OTHER_WEIGHTS = 0.5  # the cosine below which constants are not the reference's
_WIDE = 4  # times the values' span, so that two bits go unused
_AMPLIFIED = 6  # dB, or one bit
_WRONG_GAIN = 1.2


def largest_part(tally: Tally) -> Cause:
    """It is "sensitive" if the inputs' rounding outweighs all the rest, for `is_inherited` to look into."""
    if tally.mask_in_result:
        return "mask"
    if tally.input_error > tally.isolated_error:
        return "sensitive"
    parts: dict[Cause, float] = {
        "clipping": tally.clipping_error,
        "wide range" if _excess(tally) >= _WIDE else "rounding": tally.rounding_error,
        "weights": tally.weights_error,
    }
    parts["arithmetic"] = tally.isolated_error - sum(parts.values())
    return max((cause for cause in parts if parts[cause] > 0), key=parts.__getitem__, default="sensitive")


def coding_snr(tally: Tally) -> float:
    """What is left of the reference's values when they are stored in this tensor."""
    return decibels(tally.signal, tally.coding_error)


def bad_range(tally: Tally) -> Cause | None:
    """What is wrong with its range, if that would lose nearly as much as its inputs do."""
    if coding_snr(tally) > decibels(tally.signal, tally.own_error) + _AMPLIFIED:
        return None
    most_from_rounding = tally.values * _step(tally.operand) ** 2 / 4
    if tally.clipped and tally.coding_error > most_from_rounding:
        return "clipping"
    return "wide range" if _excess(tally) >= _WIDE else None


def is_inherited(snr: float, source: Tally, source_cause: Cause | None) -> bool:
    """Whether an input's scale is to blame, and not an operator that makes much of a small error."""
    return source_cause in BAD_RANGES or coding_snr(source) < snr + _AMPLIFIED


def explain(cause: Cause, tally: Tally, source: Tally | None, source_name: str) -> str:
    """`source` is the input whose codes do most harm, and `source_name` says where it comes from."""
    codes, values = code_range(tally.operand), tally.reference
    match cause:
        case "mask":
            return f"it ruins an attention mask: {tally.mask_in_result}"
        case "clipping":
            share = f"{100 * (tally.clipped_share or 0):.3g}%"
            return f"its range {codes} clips {share} of the values, which span {values}"
        case "wide range":
            used = f"{(values.high - values.low) / _step(tally.operand) + 1:,.0f}"
            return f"its range {codes} is too wide for the values {values}, which span {used} of the codes"
        case "rounding" if codes:
            size = math.sqrt(tally.signal / tally.values)
            return f"it is rounded in steps of {_step(tally.operand):.3g}, for values of RMS {size:.3g}"
        case "rounding":
            return f"its output is rounded to {tally.operand.type}"
        case "weights":
            name, _, operand, likeness = worst_constant(tally)
            return _weights(name, operand, likeness)
        case "sensitive" if source:
            return (
                f"it amplifies the rounding of its input from {source_name}, at {coding_snr(source):.1f} dB"
            )
        case "sensitive":
            return "it amplifies the rounding of its inputs"
        case "inherited" if source:
            return f"the range and scale of {source_name} leave its input {coding_snr(source):.1f} dB"
    return "the error arises in its arithmetic"


def worst_constant(tally: Tally) -> Constant:
    def harm(constant: Constant) -> tuple[bool, float]:
        """A small bias may round to nothing and do no harm, so it counts only if it explains the error."""
        is_bias = constant.name == "bias"
        is_slight = 4 * constant.likeness.mean_error * tally.values < tally.weights_error
        return (is_bias and is_slight) or constant.likeness.snr == math.inf, constant.likeness.snr

    return min(tally.constants, key=harm)


def _has_wrong_gain(likeness: Likeness) -> bool:
    return not 1 / _WRONG_GAIN < likeness.gain < _WRONG_GAIN


def _weights(name: str, operand: Operand, likeness: Likeness) -> str:
    subject = f"its constant {name!r}"
    if not likeness.gain:
        return f"{subject} is all zeros, unlike the reference's"
    if likeness.cosine < OTHER_WEIGHTS:
        return f"{subject} does not resemble the reference's"
    if _has_wrong_gain(likeness):
        return f"{subject} is {likeness.gain:.3g} times the size of the reference's, as from a wrong scale"
    quantization = scales_of(operand)
    scales = f" with {'one scale' if quantization.per_tensor else quantization}" if quantization else ""
    return f"{subject} keeps {likeness.snr:.1f} dB as {operand.type}{scales}"


def _step(operand: Operand) -> float:
    return float(operand.quantization.scales.max()) if operand.quantization else 0


def _excess(tally: Tally) -> float:
    """How many times wider the range is than it need be. A range always contains 0."""
    codes, needed = code_range(tally.operand), max(tally.reference.high, 0) - min(tally.reference.low, 0)
    return (codes.high - codes.low) / needed if codes and needed else 1
