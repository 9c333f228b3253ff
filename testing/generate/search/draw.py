"""The choices that a generator makes.

A named choice is a feature: the search covers it, and a user can pin it. The others are details, which
come from the case's seed, as the values do.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any, TypeVar

import numpy as np

from oneop.kernels.numerics.profiles import LITERT, Profile
from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.spec import Spec
from oneop.schema.values import Array, Shape, integer_range
from oneop.testing.values.comparing import is_float

from .choosers import Chooser
from .features import AXES, axis_names, described, label
from .files import STYLES
from .pins import Allowed
from .recipe import Recipe as Recipe
from .sizes import LARGEST, SizeRange, classes_within
from .values import PATTERNS, SPECIAL, fill, with_special_values

T = TypeVar("T")
_QUANTIZED = (TensorType.INT8, TensorType.UINT8, TensorType.INT16)
_VALUES_PER_RUN = 300  # that cost about as much as an invoke
_WORK_PER_VALUE = 64  # multiply-accumulates that cost about as much as a value in a tensor
_MAX_RANK = 6  # of tflite-micro and XNNPACK. A pin may ask for more.
_GRAPH_REACH = 1.5  # of invented floats in a graph, so that they do not drown the given ones


Generator = Callable[["Draw", Any, Spec], Recipe]


class UnsuitableError(Exception):
    """The choices so far make no valid case, or none that the pins allow."""


class TooLargeError(Exception):
    def __init__(self, excess: float) -> None:
        self.excess = excess  # the case is at least this many times its budget


class Draw:
    """List the plainest choice first, and repeat a choice to make it more frequent.

    `held` features keep their values where they can, and `pins` come before all else. `budget(draw)` is
    how many values the case may hold. In a graph, `given` is the main operand, with its values: `shape`,
    `given_size` and the first call of `quantized` answer from it, and the generator invents the rest.
    `profile` is the runtime's, which may take forms that LiteRT refuses.
    """

    def __init__(
        self,
        op: Key,
        type: Spec,
        chooser: Chooser,
        seed: int,
        pins: Mapping[str, Allowed],
        held: Mapping[str, Any],
        budget: Callable[["Draw"], float],
        given: Spec | None = None,
        profile: Profile = LITERT,
    ) -> None:
        self.profile, self._max_rank = profile, profile.max_ranks.get(op, _MAX_RANK)
        self.given, self._given_quantization = given, given and given.quantization
        self._chooser, self._pins, self._held, self._budget = chooser, pins, held, budget
        self._random, self.rng = Random(seed), np.random.default_rng(seed)
        self._spent, self._has_values, self._has_floats = 0.0, False, is_float(np.empty(0, type.dtype))
        self.features: dict[str, Any] = {}
        self.offered: dict[str, Sequence[Any]] = {}
        self.extents: dict[str, SizeRange] = {}
        self.stretched: set[str] = set()

    # Features

    def pick(self, name: str, *choices: T, on_request: Sequence[T] = ()) -> T:
        """One of the only choices that are valid here. Those `on_request` need a pin, or a user's layer."""
        allowed, held = self._pins.get(name), self.features.get(name, self._held.get(name))
        by_label: dict[Any, T] = {}
        weights: dict[Any, int] = {}
        for position, choice in enumerate((*choices, *on_request)):
            by_label[key := label(choice)] = choice
            if (position < len(choices) or key == held) if allowed is None else key in allowed:
                weights[key] = weights.get(key, 0) + 1
        self.offered[name] = list(by_label)
        self.require(bool(weights))
        # Asking twice gives the same answer.
        self.features[name] = key = held if held in weights else self._chooser.choose(name, weights)
        return by_label[key]

    def flag(self, name: str, one_in: int = 2) -> bool:
        return self.pick(name, *[False] * (one_in - 1), True)

    def axis(self, rank: int, name: str = "axis") -> int:
        """Counted from the front or from the back."""
        likeliest = [-1] if rank else []
        return self.pick(name, *range(rank), *range(-1, -rank - 1, -1), *likeliest)

    def number(self, name: str, *choices: Any) -> Any:
        """One of these numbers, or one from a range among them. A pin may ask for any other."""
        self.offered[name] = choices
        return self._from_classes(name, [x if isinstance(x, range) else (x,) for x in choices])

    def size(
        self,
        name: str,
        usual: int = 35,
        most: int = LARGEST,
        *,
        least: int = 1,
        step: int = 1,
        ones: int = 1,
        given: int = 0,
    ) -> int:
        """An everyday size, and in its turn one up to `most`. A pin may ask for more. See `SizeRange`.

        `given` is the size that the given tensor dictates, or 0.
        """
        if given:
            self.require(least <= given <= most and given % step == 0)
            self.features[name] = given
            return given
        self.extents[name] = extent = SizeRange(least, min(usual, most), most, step, ones)
        is_free = name not in self._pins and name not in self._held
        if is_free and (size := self._chooser.stretched(name, extent)):
            self.stretched.add(name)
        else:
            size = self._from_classes(name, extent.classes())
        self.require(size >= least)
        self.features[name] = size = max(size - size % step, step)
        return int(size)

    def given_size(self, axis: int) -> int:
        """An axis of the given tensor, or 0 if there is no such tensor."""
        if self.given is None:
            return 0
        self.require(-len(self.given.shape) <= axis < len(self.given.shape))
        return self.given.shape[axis]

    def _from_classes(self, name: str, classes: Sequence[Sequence[Any]]) -> Any:
        allowed = self._pins.get(name)
        if name in self._held and (allowed is None or self._held[name] in allowed):
            self.features[name] = self._held[name]
            return self._held[name]
        if allowed is not None:
            classes = classes_within(allowed) if isinstance(allowed, range) else [(x,) for x in allowed]
        weights = dict.fromkeys(classes, 0)
        for each in classes:
            weights[each] += 1
        self.features[name] = self._chooser.member(self._chooser.choose(name, weights))
        return self.features[name]

    def shape(
        self, min_rank: int = 1, max_rank: int = _MAX_RANK, usual: int = 5, most: int = LARGEST, step: int = 1
    ) -> Shape:
        """The main operand's. Its axes end in batch, height, width and channels, which is usually longer.

        `step` divides the channels.
        """
        if self.given:
            shape = self.given.shape
            self.require(min_rank <= len(shape) <= max_rank and max(shape, default=1) <= most)
            self.require(not shape or shape[-1] % step == 0)
            return shape
        takes_any, max_rank = max_rank >= _MAX_RANK, min(max_rank, self._max_rank)
        ranks = [*range(min_rank, max_rank + 1), *range(max(min_rank, 1), min(max_rank, 4) + 1)]
        images = [4] if 4 in ranks else []
        higher = range(max_rank + 1, len(AXES) + 1) if takes_any else ()
        names = axis_names(self.pick("rank", *ranks, *images, on_request=higher))
        usual = usual if len(names) <= 4 else min(usual, 3)
        outer = [self.size(name, usual, most) for name in names[:-1]]
        return (*outer, self.size(names[-1], max(35 // step, 5), most, step=step)) if names else ()

    def runs(self, values: int, memory: int = 0) -> None:
        """For an operator with state, which is all zeros in the first invoke and so hides most faults.

        `values` are what one invoke reads and writes, and the state may take `memory` invokes to fill.
        """
        least = memory + 1 if memory and self.flag("fills_state") else 1
        self.reserve(self.size("runs", 4, least + 3, least=least) * (values + _VALUES_PER_RUN))

    def activation(self) -> str:
        return self.pick("activation", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def pattern(self, *patterns: str) -> str:
        """What the case's values aim at. A generator with patterns of its own names them first."""
        if "values" not in self.features:
            self.pick("values", *(patterns or PATTERNS), on_request=[SPECIAL] * self._has_floats)
        return str(self.features["values"])

    @property
    def aims_at_ties(self) -> bool:
        return self.pattern() == "ties"

    # Details

    def integer(self, low: int, high: int) -> int:
        """Both ends included."""
        self.require(low <= high)
        return low + int(self._random.random() * (high - low + 1))

    def boolean(self) -> bool:
        return bool(self.integer(0, 1))

    def choice(self, *choices: T) -> T:
        return choices[self.integer(0, len(choices) - 1)]

    def small_shape(self, min_rank: int = 1, max_rank: int = 4, largest: int = 5) -> Shape:
        return tuple(self.integer(1, largest) for _ in range(self.integer(min_rank, max_rank)))

    def scale(self, low: float = 2**-8, high: float = 1.0) -> float:
        exponent = self._random.uniform(math.log2(low), math.log2(high))
        return float(np.float32(2.0 ** (round(exponent) if self.aims_at_ties else exponent)))

    def scales(self, count: int) -> Array:
        exponents = self.rng.uniform(-8, 0, count)
        return np.asarray(2.0 ** (np.round(exponents) if self.aims_at_ties else exponents), np.float32)

    # Tensors

    def quantized(self, spec: Spec, scale: float | None = None, name: str | None = None) -> Spec:
        """An 8- or 16-bit type with a scale and a zero point . Other types are unchanged.

        With a `name`, the zero point is the feature `<name>_zero_point`. That of INT16 is 0, but see
        `offset_int16`.
        """
        if spec.type not in _QUANTIZED:
            return spec
        if self.given and self._given_quantization and spec.type == self.given.type:
            quantization, self._given_quantization = self._given_quantization, None
            return replace(spec, quantization=quantization)
        if spec.type == TensorType.INT16:
            scale = scale or self.scale() / 256
            if not (name and self.features.get("int16_zero_points")):
                return spec.quantized(scale)
        low, high = integer_range(spec.type)
        middle = (low + high + 1) // 2
        bands = range(low + 1, middle), range(middle + 1, high)
        if name is None:
            zero_point = self.choice(middle, low, high, *[self.integer(low, high)] * 5)
        else:
            zero_point = self.number(f"{name}_zero_point", middle, low, low, high, *bands, *bands)
            self.require(low <= zero_point <= high)
        return spec.quantized(scale or self.scale(), zero_point)

    def offset_int16(self, spec: Spec, is_legal: bool = True) -> None:
        """Lets the named INT16 tensors of some cases have zero points. If not legal, it needs a pin."""
        if spec.type == TensorType.INT16:
            self.pick("int16_zero_points", False, False, False, is_legal, on_request=[True])

    def values(
        self, spec: Spec, low: float | None = None, high: float | None = None, pattern: str | None = None
    ) -> Array:
        """The first tensor follows the case's pattern. Later ones may not, so that patterns meet."""
        self.reserve(math.prod(spec.shape))
        if pattern is None:
            pattern = self.pattern()
            if self._has_values and pattern != "ties":
                pattern = self.choice(pattern, "random", self.choice(*PATTERNS))
        self._has_values = True
        if self.given and spec.dtype.kind == "f" and low is None and high is None:
            low, high = -_GRAPH_REACH, _GRAPH_REACH
        return fill(self.rng, spec, pattern, low, high)

    def wide_values(self, spec: Spec, share: float = 1) -> Array:
        """As `values`, but a 32- or 64-bit integer often uses this share of its bits."""
        if spec.dtype.kind not in "iu" or spec.dtype.itemsize < 4 or not self.flag("wide_values"):
            return self.values(spec)
        reach = 2 ** int((8 * spec.dtype.itemsize - 1) * share) - 1
        return self.values(spec, -reach if spec.dtype.kind == "i" else 0, reach)

    def constant(self, spec: Spec, low: float | None = None, high: float | None = None) -> Spec:
        """Weights and tables are random, whatever the inputs aim at."""
        return spec.constant(self.values(spec, low, high, "ties" if self.aims_at_ties else "random"))

    def reserve(self, values: int, work: int = 0) -> None:
        """Counts tensors that `values()` does not make, such as a large output, and multiply-accumulates."""
        self._spent += values + work / _WORK_PER_VALUE
        self.foresee(0)

    def foresee(self, values: int) -> None:
        """Gives up now, before anything is drawn, if so many more values will not fit."""
        if (excess := (self._spent + values) / self._budget(self)) > 1:
            raise TooLargeError(excess)

    def require(self, condition: bool) -> None:
        if not condition:
            raise UnsuitableError

    def recipe(
        self,
        op: Key,
        *operands: Any,
        inputs: Sequence[Array] | None = None,
        tolerance: float = 1e-5,
        **options: Any,
    ) -> Recipe:
        """`operands` and `options` are as for `SingleOpModel`. Inputs are drawn unless given."""
        if inputs is None:
            fed = [x for x in operands if isinstance(x, Spec) and x.values is None and not x.is_variable]
            inputs = [self.values(spec) for spec in fed]
        if self._has_floats and self.pattern() == SPECIAL:
            inputs = [with_special_values(self.rng, x) for x in inputs]
        quirks = STYLES[self.pick("file", "plain", *STYLES)]
        features = described(op, operands, options, self.features)
        return Recipe(op, operands, options, tuple(inputs), tolerance, features, quirks=quirks)
