"""The cases that a search tries, in order."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import Any

import numpy as np

from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.errors import Error, UsageError
from oneop.schema.spec import Spec
from oneop.testing.models.sources import Source

from .choosers import PairwiseChooser
from .draw import Recipe, UnsuitableError
from .fitting import Request, drawn
from .like import layers_of, stands_alone
from .pins import Pins, unmet
from .registry import Form, form_of, generators_of

DEFAULT_CASES = 1000
# An operator's features are learnt from this many cases.
_SURVEY_CASES = 250
_ATTEMPTS = 1500  # in a row, after which the pins count as impossible
_MOST_LISTED = 16  # values of an option that is not a named choice
_PER_IMAGE = ("batch", "height", "width", "rows", "steps")  # sizes that say little about a layer


def cases(
    op: Key,
    type: Spec | TensorType,
    *,
    count: int,
    seed: int = 0,
    pin: Mapping[str, Any] | None = None,
    like: Source | Sequence[Source] | None = None,
    rounding: RoundingChoice = "litert",
    max_bytes: int | None = None,
) -> Iterator[Recipe]:
    """`count` valid cases. The same arguments give the same cases, and a larger count only adds to them.

    pin: for any name in `feature_space`, a value, a list of choices or a range.
    like: models whose layers come first, and then variations on them.
    max_bytes: the most that a case's inputs, constants and outputs may take together.
    """
    form = form_of(op, type)
    Rounding.of(rounding)
    if count < 0 or (max_bytes is not None and max_bytes < 1):
        raise UsageError(f"count and max_bytes must be positive; got {count} and {max_bytes}")
    search = _Search(form, seed, pin or {}, rounding, max_bytes)
    if like is None:
        return (search.next_case() for _ in range(count))
    layers = layers_of(like, form, _survey(form), rounding, seed)
    if not layers:
        raise UsageError(f"the models given as `like` have no {form[0]} on {form[1]}")
    return itertools.islice(search.around(layers), count)


def feature_space(op: Key, type: Spec | TensorType) -> dict[str, tuple[Any, ...]]:
    """Each feature, with the values that the search aims at. A `range` among them is a band of sizes.

    One that takes too many values to list has none.
    """
    return dict(_survey(form_of(op, type)))


@dataclass(frozen=True)
class LazyFeatureSpace(Mapping[str, tuple[Any, ...]]):
    """Learning the features takes many cases, which a search that nobody prints can do without."""

    form: Form

    def __getitem__(self, name: str) -> tuple[Any, ...]:
        return _survey(self.form)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_survey(self.form))

    def __len__(self) -> int:
        return len(_survey(self.form))


@cache
def _survey(form: Form) -> dict[str, tuple[Any, ...]]:
    chooser, generators = PairwiseChooser(Random(0), stretches=False), generators_of(form)
    aimed: dict[str, dict[Any, None]] = {}
    seen: dict[str, dict[Any, None]] = {}
    for _ in range(_SURVEY_CASES):
        with contextlib.suppress(UnsuitableError):
            recipe, draw = drawn(generators, chooser, Request(*form))
            for name, value in recipe.features.items():
                if name in draw.extents:
                    aimed.setdefault(name, {}).update(dict.fromkeys(draw.extents[name].bands()))
                elif name in draw.offered:
                    aimed.setdefault(name, {}).update(dict.fromkeys(draw.offered[name]))
                else:
                    seen.setdefault(name, {})[value] = None
    listed = {name: values if len(values) <= _MOST_LISTED else {} for name, values in seen.items()}
    return {name: _tidy([*aimed.get(name, ()), *listed.get(name, ())]) for name in aimed | listed}


def _tidy(values: list[Any]) -> tuple[Any, ...]:
    """Numbers in order, and none that lies in a band."""
    bands = [value for value in values if isinstance(value, range)]
    values = [value for value in dict.fromkeys(values) if not any(value in band for band in bands)]
    if all(isinstance(value, int | float | range) for value in values):
        values.sort(key=lambda value: value.start if isinstance(value, range) else value)
    return tuple(values)


class _Search:
    def __init__(
        self, form: Form, seed: int, pin: Mapping[str, Any], rounding: RoundingChoice, max_bytes: int | None
    ) -> None:
        self._form, self._rounding, self._max_bytes = form, rounding, max_bytes
        self._profile = Rounding.of(rounding).profile(form[0])
        self._name = f"{form[0]} on {form[1]}"
        self._pins = Pins(pin, _survey(form) if pin else {}, self._name)
        self._random = Random(f"{self._name} {seed}")
        self._chooser, self._generators = PairwiseChooser(self._random), generators_of(form)

    def next_case(self, layers: Sequence[Recipe] = ()) -> Recipe:
        """A variation on the first of `layers` that allows one, if there are any."""
        reason = ""
        for attempt in range(_ATTEMPTS):
            pins = self._pins.for_one_case(self._random)
            held = self._varied(layers[attempt // 10 % len(layers)]) if layers else {}
            kept = [name for name in held if name not in _PER_IMAGE]
            most = self._max_bytes or math.inf
            request = Request(*self._form, pins, held, kept, most, self._fits, profile=self._profile)
            try:
                recipe = drawn(self._generators, self._chooser, request)[0]
                if not unmet(pins, recipe.features):
                    if pins or layers:  # they may lead a generator beyond what it knows to be valid
                        self._run(recipe)
                    return recipe
            except (UnsuitableError, Error) as error:
                reason = f": {error}" if str(error) else reason
        wanted = [f"has {self._pins}"] if self._pins else []
        wanted += [f"fits in {self._max_bytes} bytes"] if self._max_bytes else []
        raise UsageError(
            f"found no case of {self._name} that {' and '.join(wanted) or 'is like these layers'}{reason}. "
            f"Its features are {', '.join(sorted(_survey(self._form)))}"
        )

    def around(self, layers: list[Recipe]) -> Iterator[Recipe]:
        for layer in layers:
            if self._pins.admit(layer.features) and stands_alone(layer, self._rounding) and self._fits(layer):
                yield replace(layer, tolerance=self._tolerance(layer))
        while True:
            yield self.next_case(layers)
            layers = [*layers[1:], layers[0]]

    def _tolerance(self, layer: Recipe) -> float:
        """That of a generated case with the same types."""
        types = {name: value for name, value in layer.features.items() if isinstance(value, str)}
        return (
            _Search(self._form, 0, {}, self._rounding, None)
            .next_case([replace(layer, features=types)])
            .tolerance
        )

    def _varied(self, layer: Recipe) -> dict[str, Any]:
        """The layer's features, but for up to two: each is drawn anew or, if a size, moved a little."""
        held = dict(layer.features)
        for name in self._random.sample(list(held), min(self._random.randint(0, 2), len(held))):
            value = held.pop(name)
            is_size = range(1, 2) in _survey(self._form)[name]
            if is_size and self._random.random() < 0.6:
                held[name] = max(1, value + self._random.choice((-3, -2, -1, 1, 2, 3)))
        return held

    def _run(self, recipe: Recipe) -> Sequence[Any]:
        return recipe.model(rounding=self._rounding, target="reference").interpreter.run(*recipe.inputs)

    def _fits(self, recipe: Recipe) -> bool:
        if self._max_bytes is None:
            return True
        specs = [x if isinstance(x, Spec) else Spec.of(x) for x in recipe.operands if x is not None]
        size = sum(math.prod(x.shape) * x.dtype.itemsize for x in specs)
        _, *later = recipe.input_runs()
        size += sum(x.nbytes for inputs in later for x in inputs)
        if size > self._max_bytes:
            return False
        output_size = sum(np.asarray(y).nbytes for y in self._run(recipe))
        return size + (1 + len(later)) * output_size <= self._max_bytes
