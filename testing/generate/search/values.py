"""The contents of a generated tensor."""

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.spec import Spec
from oneop.schema.values import Array, integer_range, is_integer

# random: any value, and the extremes often.
# ties: codes near the zero point and scales that are powers of two, so that rounding often meets a half.
# high, low: nearly all at one end, which fills sums and saturates.
# narrow: close together, so that every value of a row counts, and many are equal.
# sparse: mostly zero, so that one value that is lost from a long sum still shows.
PATTERNS = ("random", "random", "random", "ties", "ties", "high", "low", "narrow", "sparse")
_WORDS = np.array([b"", b"a", b"b", b"ab", b"a b", b"long word"], object)


def zero_of(spec: Spec) -> int:
    return int(spec.quantization.zero_points.flat[0]) if spec.quantization else 0


def scale_of(spec: Spec) -> float:
    return float(spec.quantization.scales.flat[0]) if spec.quantization else 1.0


def sum_tolerance(terms: int) -> float:
    """A float sum's error grows with its length, and a kernel may add in any order."""
    return 1e-5 * max(1.0, terms / 256)


def fill(rng: np.random.Generator, spec: Spec, pattern: str, low: float | None, high: float | None) -> Array:
    """Stored values. Unless bounded, floats lie within 4, wide integers within 100, and codes anywhere."""
    shape = spec.shape
    if spec.type == TensorType.STRING:
        return np.asarray(_WORDS[rng.integers(0, len(_WORDS), shape)], object)
    if spec.type == TensorType.BOOL:
        rare = 0.7 / max(shape, default=1)  # so that ANY and ALL of a long row go both ways
        return np.asarray(
            rng.random(shape) < {"high": 1 - rare, "low": rare, "sparse": rare}.get(pattern, 0.5)
        )
    if is_integer(spec.type):
        first, last = integer_range(spec.type)
        if spec.dtype.itemsize > 2:
            first, last = max(first, -100), 100
        first, last = (first if low is None else int(low)), (last if high is None else int(high))
        return np.asarray(_codes(rng, spec, pattern, first, last), spec.dtype)
    first_real, last_real = -4 if low is None else low, 4 if high is None else high
    real = rng.uniform(*_part(rng, pattern, first_real, last_real), shape)
    if pattern == "sparse" and first_real <= 0 <= last_real:
        real = np.where(few(rng, shape), real, 0)
    if spec.dtype.kind == "c":
        return np.asarray(real + 1j * rng.uniform(first_real, last_real, shape), spec.dtype)
    return np.asarray(real).astype(spec.dtype)


def few(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """A mask of a few places along the longest axis, and often its two ends."""
    if not shape or not all(shape):
        return np.ones(shape, bool)
    chance = np.full(max(shape), min(0.3, 4 / max(shape)))
    chance[[0, -1]] = 0.7
    return rng.random(shape) < chance.reshape(-1, *[1] * (len(shape) - 1 - int(np.argmax(shape))))


def _part(rng: np.random.Generator, pattern: str, low: float, high: float) -> tuple[float, float]:
    width = (high - low) / 32
    starts = {"high": high - width, "low": low, "narrow": rng.uniform(low, high - width)}
    return (starts[pattern], starts[pattern] + width) if pattern in starts else (low, high)


def _codes(rng: np.random.Generator, spec: Spec, pattern: str, first: int, last: int) -> Array:
    shape, zero = spec.shape, min(max(zero_of(spec), first), last)
    if pattern in ("high", "low", "narrow") and 32 <= last - first < 2**32:
        low, high = _part(rng, pattern, first, last)
        return rng.integers(round(low), round(high), shape, endpoint=True)
    codes = rng.integers(first, last, shape, endpoint=True)
    if pattern == "sparse":
        return np.where(few(rng, shape), codes, zero)
    if pattern == "ties" and spec.quantization and rng.random() < 0.5:
        codes = np.clip(zero + rng.integers(-8, 9, shape), first, last)
    chance = rng.random(shape)
    return np.where(chance < 0.025, first, np.where(chance > 0.975, last, codes))
