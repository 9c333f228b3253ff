"""The contents of a generated tensor."""

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.spec import Spec
from oneop.schema.values import Array, integer_range, is_integer
from oneop.testing.values.comparing import float_info, is_float

# random: any value, and the extremes often.
# ties: codes near the zero point and scales that are powers of two, so that rounding often meets a half.
# high, low: nearly all at one end, which fills sums and saturates.
# narrow: close together, so that every value of a row counts, and many are equal.
# sparse: mostly zero, so that one value that is lost from a long sum still shows.
PATTERNS = ("random", "random", "random", "ties", "ties", "high", "low", "narrow", "sparse")
NEAR_OVERFLOW = "near_overflow"  # for operators that rescale: results that need all of their 32 bits
SPECIAL = "special"  # on request, for floats: NaN, infinities, zeros, subnormals and the largest numbers
_WORDS = np.array([b"", b"a", b"b", b"ab", b"a b", b"long word"], object)


def zero_of(spec: Spec) -> int:
    return int(spec.quantization.zero_points.flat[0]) if spec.quantization else 0


def scale_of(spec: Spec) -> float:
    return float(spec.quantization.scales.flat[0]) if spec.quantization else 1.0


def reach_of(spec: Spec, codes: Array) -> int:
    """How far the codes go from the zero point."""
    return int(np.abs(codes.astype(np.int64) - zero_of(spec)).max(initial=0))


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


def with_special_values(rng: np.random.Generator, x: Array) -> Array:
    """Often of one kind, and few, since a NaN hides whatever else goes into its result."""
    if not (is_float(x) and x.size):
        return x
    info = float_info(x)
    kinds: list[list[float]] = [
        [np.nan],
        [np.inf],
        [0],
        [info.smallest_subnormal, info.tiny / 2, info.tiny],
        [info.max],
    ]
    chosen = np.concatenate(kinds) if rng.random() < 0.3 else kinds[rng.integers(len(kinds))]
    specials = rng.choice(np.array(chosen, np.float64), x.shape) * rng.choice([1, -1], x.shape)
    places = np.asarray(rng.random(x.shape) < rng.choice([0, 0.03, 0.3, 1], p=[0.3, 0.3, 0.3, 0.1]))
    places.flat[rng.integers(x.size)] = True
    return np.where(places, np.asarray(specials).astype(x.dtype), x)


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
    if pattern == "ties" and spec.quantization and rng.random() < 0.5:
        codes = np.asarray(rng.integers(max(zero - 8, first), min(zero + 8, last), shape, endpoint=True))
    else:
        codes = np.asarray(rng.integers(first, last, shape, endpoint=True))
    if pattern == "sparse":
        return np.where(few(rng, shape), codes, zero)
    for extreme in (first, last):
        codes.flat[rng.integers(0, codes.size or 1, rng.binomial(codes.size, 0.025))] = extreme
    return codes
