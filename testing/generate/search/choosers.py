"""Who makes a generator's named choices: chance, or a search that covers pairs of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from random import Random
from typing import TypeVar

import numpy as np

from oneop.schema.values import Array

from .sizes import SizeRange

Level = TypeVar("Level", bound=Hashable)
_CONTEXT = ("generator", "layer", "rank")  # choices that decide which others follow
_RANDOM_SHARE = 0.15  # of the choices, so that balancing pairs does not lock larger groups into a cycle
_FIRST_STRETCH = 0.2  # each extent's chance in the first case of a kind, so that a short search has some
_MAX_SIZE_WHEN_PAIRED = 300
_COSTLY_SIZE = 1024
_FIRST_LEVELS = 64  # that the tables have room for, and by which they grow
_UNSEEN_PAIR_SCORE = 2.0


class Chooser:
    """Chooses by chance, and stretches nothing."""

    def __init__(self, random: Random) -> None:
        self._random = random

    def start(self) -> int:
        """Begins a case, and gives the seed of its details and values."""
        return self._random.getrandbits(32)

    def choose(self, name: str, weights: Mapping[Level, int]) -> Level:
        return self._random.choices(list(weights), list(weights.values()))[0]

    def member(self, members: Sequence[Level]) -> Level:
        return self._random.choice(members)

    def stretched(self, name: str, extent: SizeRange) -> int | None:
        """An unusually large size, if it is this extent's turn."""
        return None


class PairwiseChooser(Chooser):
    """Greedy pairwise coverage: picks the least-covered value, scaled by its weight.

    Pairs are counted over all cases, and again within each kind of layer, as each has a path of its own.
    """

    def __init__(self, random: Random, *, stretches: bool = True) -> None:
        super().__init__(random)
        self._stretches = stretches
        self._numbers: dict[Hashable, int] = {None: 0}  # of each feature's levels. Every case has 0.
        # For all cases and for each kind of layer: 1 / (the times that two levels have met + 0.5).
        self._novelty: dict[Hashable, Array] = {
            None: np.full((_FIRST_LEVELS, _FIRST_LEVELS), _UNSEEN_PAIR_SCORE)
        }
        self._in_use: list[Array] = []  # those that count in this case
        self._chosen = [0]  # in this case
        self._gains = np.zeros(_FIRST_LEVELS)  # for each level, its novelty beside those, added up
        self._extents: dict[Hashable, dict[str, SizeRange]] = defaultdict(dict)
        self._sizes: Counter[tuple[str, int]] = Counter()
        self._earlier: dict[str, Hashable] = {}
        self._known: dict[str, SizeRange] = {}
        self._stretched: dict[str, int] | None = None
        self._is_first = False

    def start(self) -> int:
        pairs = np.ix_(self._chosen, self._chosen)
        for table in self._in_use:
            table[pairs] = 1 / (1 / table[pairs] + 1)
        self._earlier, self._chosen, self._stretched = {}, [0], None
        self._sum_gains()
        return super().start()

    def choose(self, name: str, weights: Mapping[Level, int]) -> Level:
        if len(weights) == 1:
            self._earlier[name] = level = next(iter(weights))
            return level
        numbers = {level: self._numbers.setdefault((name, level), len(self._numbers)) for level in weights}
        if len(self._numbers) > len(self._gains):
            self._grow()
        if self._random.random() < _RANDOM_SHARE:
            level = super().choose(name, weights)
        else:
            gain, jitter = self._gains.item, self._random.random
            level = max(weights, key=lambda x: gain(numbers[x]) * weights[x] * (1 + jitter() / 50))
        self._earlier[name] = level
        self._chosen.append(numbers[level])
        if name == "layer":
            self._sum_gains()
        else:
            for table in self._in_use:
                self._gains += table[numbers[level]]
        return level

    def _sum_gains(self) -> None:
        layer = self._earlier.get("layer")
        if layer not in self._novelty:
            self._novelty[layer] = np.full_like(self._novelty[None], _UNSEEN_PAIR_SCORE)
        self._in_use = [self._novelty[key] for key in dict.fromkeys([None, layer])]
        self._gains = np.sum([table[self._chosen].sum(0) for table in self._in_use], 0)

    def _grow(self) -> None:
        more = len(self._numbers) + _FIRST_LEVELS - len(self._gains)
        self._novelty = {
            k: np.pad(x, (0, more), constant_values=_UNSEEN_PAIR_SCORE) for k, x in self._novelty.items()
        }
        self._sum_gains()

    def stretched(self, name: str, extent: SizeRange) -> int | None:
        if self._stretched is None:
            self._known = self._extents[tuple(map(self._earlier.get, _CONTEXT))]
            self._stretched, self._is_first = self._stretch(dict(self._known)), not self._known
        is_wider = name not in self._known or extent.least * extent.step == 1
        if self._stretches and is_wider and extent.edges():
            self._known[name] = extent
            if self._is_first and not self._stretched and self._random.random() < _FIRST_STRETCH:
                self._stretched[name] = self._edge(name, extent.edges())
        size = self._stretched.get(name)
        return size if size is not None and extent.least <= size <= extent.most else None

    def _stretch(self, extents: dict[str, SizeRange]) -> dict[str, int]:
        """Sizes for none, one or two of the extents that earlier cases of this kind had."""
        count = min(self.choose("stretches", {0: 4, 1: 5, 2: 1}), len(extents)) if extents else 0
        sizes = {}
        for turn in range(count):
            name = self.choose(f"stretch {turn}", {name: len(x.edges()) for name, x in extents.items()})
            extent = extents.pop(name)
            bands = extent.edges() if count == 1 else extent.edges(_MAX_SIZE_WHEN_PAIRED)
            if bands:
                sizes[name] = self._edge(name, bands)
        return sizes

    def _edge(self, name: str, bands: list[tuple[int, ...]]) -> int:
        """The size that has been tried least, in one of the bands."""
        band = self.choose(f"{name} band", {band: 1 if band[0] > _COSTLY_SIZE else 2 for band in bands})
        size = min(band, key=lambda size: (self._sizes[name, size], self._random.random()))
        self._sizes[name, size] += 1
        return size
