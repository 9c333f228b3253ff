"""Who makes a generator's named choices: chance, or a search that covers pairs of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from random import Random
from typing import Any, TypeVar

from .sizes import SizeRange

Level = TypeVar("Level", bound=Hashable)
_CONTEXT = ("generator", "layer", "rank")  # choices that decide which others follow
_BY_CHANCE = 0.15  # of the choices, so that balancing pairs does not lock larger groups into a cycle
_FIRST_STRETCH = 0.2  # each extent's chance in the first case of a kind, so that a short search has some
_LARGEST_OF_TWO = 300
_COSTLY = 1024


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
        self._met: dict[Hashable, dict[Any, int]] = defaultdict(dict)
        self._extents: dict[Hashable, dict[str, SizeRange]] = defaultdict(dict)
        self._sizes: Counter[tuple[str, int]] = Counter()
        self._earlier: dict[str, Hashable] = {}
        self._known: dict[str, SizeRange] = {}
        self._stretched: dict[str, int] | None = None
        self._is_first = False

    def start(self) -> int:
        self._earlier, self._stretched = {}, None
        return super().start()

    def choose(self, name: str, weights: Mapping[Level, int]) -> Level:
        if len(weights) == 1:
            self._earlier[name] = level = next(iter(weights))
            return level
        layers = {None, self._earlier.get("layer")}
        rows = [self._met[layer, name, pair] for layer in layers for pair in (None, *self._earlier.items())]

        def gain(level: Level) -> float:
            novelty = sum([1 / (row.get(level, 0) + 0.5) for row in rows])
            return weights[level] * novelty * self._random.uniform(1, 1.02)

        is_chance = self._random.random() < _BY_CHANCE
        level = super().choose(name, weights) if is_chance else max(weights, key=gain)
        for row in rows:
            row[level] = row.get(level, 0) + 1
        self._earlier[name] = level
        return level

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
            bands = extent.edges() if count == 1 else extent.edges(_LARGEST_OF_TWO)
            if bands:
                sizes[name] = self._edge(name, bands)
        return sizes

    def _edge(self, name: str, bands: list[tuple[int, ...]]) -> int:
        """The size that has been tried least, in one of the bands."""
        band = self.choose(f"{name} band", {band: 1 if band[0] > _COSTLY else 2 for band in bands})
        size = min(band, key=lambda size: (self._sizes[name, size], self._random.random()))
        self._sizes[name, size] += 1
        return size
