"""The graphs that a search tries, in order."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from random import Random
from typing import Any

from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.kernels.registry import Key, definition, describe_missing, key_of
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec
from oneop.schema.values import Shape
from oneop.testing.generate.search import feature_space
from oneop.testing.generate.search.draw import UnsuitableError
from oneop.testing.generate.search.features import AXES, axis_names
from oneop.testing.generate.search.pins import Allowed, Pins
from oneop.testing.generate.search.registry import generated_forms
from oneop.testing.models.sources import Source

from . import blocks, rewrites  # noqa: F401 - they register the patterns
from .chains import Chains
from .draft import Draft
from .generated import TRAITS, GeneratedGraph
from .grafting import forms, graft
from .pieces import Pieces
from .values import QUANTIZED, Value, with_range
from .writer import AFTER_A_STEP, MISSES, PATTERNS, Miss, Pattern, Writer

DEFAULT_GRAPHS = 3000
_SIZES = (2, 3, 4, 6, 8, 8, 10, 12, 14)  # operators, after which a graph takes no new pattern or chain
_RANKS = (*[4] * 17, 3, 3, 3, 3, 2, 2, 2, 1, 5)
_MOST_RANKS = 32  # to choose from, as a pin may be any range
_INVENTED_SHARE = 0.08  # of the graphs: the first operator invents its input, as some fit few tensors
_MOST_PINNED_VALUES = 2**22  # in an input
_PIECE_SHARE = 0.95  # of the graphs, with `like`; the others only have the same operators
_PATTERN_SHARE = 0.78  # of a graph's parts; the others are chains
_NEAR_MISS_SHARE = 0.55  # of the patterns
# After this many failed attempts in a row, the search concludes that no such graph exists.
_ATTEMPTS = 300


class GraphSearch:
    """Gives graphs without end. The same arguments give the same ones.

    `ops` are the operators that they may hold. With `like`, they are pieces of those models, and variations.
    """

    def __init__(
        self,
        type: Spec | TensorType,
        *,
        seed: int = 0,
        ops: Collection[Key] | None = None,
        pin: Mapping[str, Any] | None = None,
        like: Source | Sequence[Source] | None = None,
        rounding: RoundingChoice = "litert",
    ) -> None:
        Rounding.of(rounding)
        self.type = type.type if isinstance(type, Spec) else type
        self.name = f"graphs on {self.type}"
        self._like = with_range(self.type, -1, 1) if self.type in QUANTIZED else Spec(self.type)
        self._rounding, self._random = rounding, Random(f"{self.name} {seed}")
        wanted = _known(ops)
        self._pieces = None if like is None else Pieces(like, self.type, wanted, rounding, seed)
        self.ops = _joinable(self._pieces.ops if self._pieces else wanted, self.type)
        self.named = wanted or []
        self._pins = Pins(pin or {}, self._pinnable() if pin else {}, f"the search of {self.name}")
        self._chains = Chains(self.ops, is_quantized=self.type in QUANTIZED)
        self._misses: dict[str, Counter[Miss]] = defaultdict(Counter)  # by pattern, the tries of each
        self._written: Counter[str] = Counter()
        self._misfits: Counter[str] = Counter()  # by pattern, how many times in a row it has not fitted

    def __iter__(self) -> Iterator[GeneratedGraph]:
        while True:
            if self._pieces and not self._pins and (piece := self._pieces.unseen()):
                yield piece
            yield self._graph()

    @property
    def aims(self) -> dict[str, Sequence[str]]:
        """By feature, the values that the search tries to reach."""
        ops = [str(op) for op in self.ops if (op, self.type) in forms()]
        patterns = [] if self._pieces else [each.name for each in PATTERNS]
        return {"operator": ops, "pattern": patterns, "near_miss": MISSES, "trait": TRAITS}

    def _pinnable(self) -> dict[str, tuple[Any, ...]]:
        space: dict[str, tuple[Any, ...]] = {"graph_size": _SIZES}
        for form in filter(forms().__contains__, ((op, self.type) for op in self.ops)):
            for name, values in feature_space(*form).items():
                space[name] = tuple(dict.fromkeys((*space.get(name, ()), *values)))
        return space

    @keeps_subnormals
    def _graph(self) -> GeneratedGraph:
        for _ in range(_ATTEMPTS):
            pins = self._pins.for_one_case(self._random)
            draft = Draft(self._random, self._rounding, set(self.ops), pins)
            sizes = pins.get("graph_size")
            with suppress(UnsuitableError):
                x = self._start(draft)
                usual = [len(draft.steps) + more for more in (0, 0, 1, 2)] if draft.labels else _SIZES
                self._grow(draft, x, self._random.choice(sizes or usual))
                if len(draft.steps) in sizes if sizes else len(draft.steps) > 1:
                    return draft.finish()
        pinned = f" with {self._pins}" if self._pins else ""
        raise UsageError(f"found no {self.name}{pinned} that are made of {', '.join(map(str, self.ops))}")

    def _start(self, draft: Draft) -> Value:
        pinned = draft.pins.keys() & set(AXES)
        ranks = [x for x in draft.pins.get("rank", _RANKS)[:_MOST_RANKS] if pinned <= set(axis_names(x))]
        if not ranks:
            raise UnsuitableError
        if self._pieces and self._random.random() < _PIECE_SHARE:
            return self._pieces.write(draft, self._chains)
        if self._random.random() < _INVENTED_SHARE:
            return graft(draft, self._random.choice(self.ops), self._like).results[0]
        return draft.input(self._like, self._shape(ranks, draft.pins))

    def _shape(self, ranks: Sequence[int], pins: Mapping[str, Allowed]) -> Shape:
        """Axes are often of one size, so that a rewrite can mix them up and still give a valid graph."""
        choice = self._random.choice
        rank = choice(ranks)
        side = choice((2, 3, 4) if rank == 5 else (3, 4, 4, 5, 6, 6, 7, 8))
        inner = [choice((side, side, side, side, 1, 2, 3, 4, 5, 6)) for _ in range(rank - 2)]
        channels = choice((side, side, side, 1, 2, 3, 4, 4, 8, 8, 12, 16, 17, 20, 32))
        batch = choice((1, 1, 1, 2, 3)) if rank > 2 else choice((1, side, side, 9))
        shape = (batch, *inner, channels) if rank > 1 else (4 * channels,)
        shape = tuple(
            choice(pins.get(name, [size])) for name, size in zip(axis_names(rank), shape, strict=False)
        )
        if not 0 < math.prod(shape) <= _MOST_PINNED_VALUES or min(shape, default=1) < 1:
            raise UnsuitableError
        return shape

    def _grow(self, draft: Draft, x: Value, size: int) -> None:
        random = self._random
        for _ in range(size):
            if len(draft.steps) >= size:
                break
            with suppress(UnsuitableError):  # what a pattern has written so far is a graph too
                x = self._pattern(draft, x) if random.random() < _PATTERN_SHARE else self._chain(draft, x)
            # Going on from an earlier tensor gives it several readers, and a long life in the arena.
            is_poor = x.array.size < 8 or not x.has_form(self._like[x.shape])
            if random.random() < (0.9 if is_poor else 0.15 if x.rank == 4 else 0.4):
                earlier = [y for y in draft.activations if y.has_form(self._like[y.shape])]
                earlier = [y for y in earlier if y.array.size >= 8] or [x]
                x = random.choice([y for y in earlier if y.rank == 4] or earlier)  # most operators fit these
        if draft.steps and random.random() < 0.3:
            draft.exposed += [random.choice(random.choice(draft.steps).results) for _ in range(2)]

    def _chain(self, draft: Draft, x: Value) -> Value:
        with suppress(UnsuitableError):
            for _ in range(self._random.choice((2, 3))):
                x = self._random.choice(self._chains.extend(draft, x).results)
        return x

    def _pattern(self, draft: Draft, x: Value) -> Value:
        fitting = [each for each in PATTERNS if x.rank in each.ranks]
        if not fitting or not x.has_form(self._like[x.shape]):
            raise UnsuitableError

        def need(pattern: Pattern) -> float:
            """One that fits few tensors catches up when it can."""
            shortage = pattern.weight / (pattern.weight + self._written[pattern.name])
            return pattern.weight * shortage**3 / (1 + self._misfits[pattern.name] / 8) ** 4

        (chosen,) = self._random.choices(fitting, list(map(need, fitting)))
        first, tries = len(draft.steps), self._misses[chosen.name]
        writer = Writer(draft, self._chains, miss := self._least_tried(tries))
        self._misfits[chosen.name] += 1
        y = chosen.write(writer, x)
        self._misfits[chosen.name] = 0
        self._written[chosen.name] += 1
        # The graph gives the last result readers, or makes it an output, anyway.
        last = writer.offered[-1][0] if writer.offered else 0
        tries.update({each: 0 for each in writer.offered if each[0] < last or each[1] not in AFTER_A_STEP})
        draft.labels.append(("pattern", chosen.name, draft.steps[first:]))
        if miss and miss in writer.offered:
            draft.labels.append(("near_miss", miss[1], draft.steps[first:]))
        return y

    def _least_tried(self, tries: Counter[Miss]) -> Miss | None:
        """Of the near misses that a pattern has allowed so far. Those after a step come half as often."""
        if not tries or self._random.random() > _NEAR_MISS_SHARE:
            return None
        miss = min(tries, key=lambda x: tries[x] * (2 if x[1] in AFTER_A_STEP else 1) + self._random.random())
        tries[miss] += 1
        return miss


def _known(wanted: Collection[Key] | None) -> list[Key] | None:
    if wanted is None:
        return None
    ops = list(map(key_of, [wanted] if isinstance(wanted, str | Op) else wanted))
    if unknown := [op for op in ops if definition(op) is None]:
        raise UsageError(describe_missing(unknown))
    return ops


def _joinable(wanted: Collection[Key] | None, type: TensorType) -> list[Key]:
    """By default every builtin operator that can join a graph. A backend's own list may well have others."""
    known = [op for op in dict.fromkeys(op for op, _ in generated_forms()) if _can_join(op)]
    ops = [op for op in known if (isinstance(op, Op) if wanted is None else op in wanted)]
    if not any((op, type) in forms() for op in ops):
        others = ", ".join(str(op) for op in known if (op, type) in forms()) or "none"
        raise UsageError(f"none of these operators can join a graph on {type}; those that can are {others}")
    return ops


def _can_join(op: Key) -> bool:
    """Not if it has state, draws random numbers or calls a subgraph."""
    entry = definition(op)
    return bool(entry and entry.pure and not entry.calls and not entry.rewrites)
