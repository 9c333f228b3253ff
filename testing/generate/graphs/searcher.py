"""The graphs that a search tries, in order."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from random import Random
from typing import Any

from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.kernels.registry import Key, definition, key_of
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec
from oneop.schema.values import Shape
from oneop.testing.generate.search import feature_space
from oneop.testing.generate.search.draw import UnsuitableError
from oneop.testing.generate.search.features import axis_names
from oneop.testing.generate.search.pins import Allowed, Pins
from oneop.testing.generate.search.registry import generated_forms

from . import blocks, rewrites  # noqa: F401 - they register the patterns
from .chains import Chains
from .draft import Draft, GeneratedGraph
from .grafting import forms, graft
from .values import Value, with_range
from .writer import PATTERNS, Miss, Writer

DEFAULT_GRAPHS = 3000
_SIZES = (2, 3, 4, 6, 8, 8, 10, 12, 14)  # operators, after which a graph takes no new pattern or chain
_RANKS = (4, 4, 4, 4, 4, 4, 4, 3, 3, 3, 2, 2, 1, 5)
_QUANTIZED = (TensorType.INT8, TensorType.UINT8, TensorType.INT16)
_INVENTED_SHARE = 0.08  # of the graphs: the first operator invents its input, as some fit few tensors
_MOST_PINNED_VALUES = 2**22  # in an input
_PATTERN_SHARE = 0.65  # of a graph's parts; the others are chains
_NEAR_MISS_SHARE = 0.55  # of the patterns
_ATTEMPTS = 300  # in a row at a graph, after which there counts as being none


class GraphSearch:
    """Gives graphs without end. The same arguments give the same ones.

    `ops` are the operators that they may hold. The search drops any that is removed from `self.ops`.
    """

    def __init__(
        self,
        type: Spec | TensorType,
        *,
        seed: int = 0,
        ops: Collection[Key] | None = None,
        pin: Mapping[str, Any] | None = None,
        rounding: RoundingChoice = "litert",
    ) -> None:
        Rounding.of(rounding)
        self.type = type.type if isinstance(type, Spec) else type
        self.name = f"graphs on {self.type}"
        self._like = with_range(self.type, -1, 1) if self.type in _QUANTIZED else Spec(self.type)
        self._rounding, self._random = rounding, Random(f"{self.name} {seed}")
        self.ops = _operators(ops, self.type)
        self._pins = Pins(pin or {}, self._pinnable() if pin else {}, f"the search of {self.name}")
        self._chains = Chains(self.ops)
        self._misses: dict[str, Counter[Miss]] = defaultdict(Counter)  # by pattern, the tries of each
        self._misfits: Counter[str] = Counter()  # by pattern, how many times in a row it has not fitted

    def __iter__(self) -> Iterator[GeneratedGraph]:
        while True:
            yield self._graph()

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
                self._grow(draft, self._start(draft), self._random.choice(sizes or _SIZES))
                if len(draft.steps) in sizes if sizes else len(draft.steps) > 1:
                    return draft.finish()
        pinned = f" with {self._pins}" if self._pins else ""
        raise UsageError(f"found no {self.name}{pinned} that are made of {', '.join(map(str, self.ops))}")

    def _start(self, draft: Draft) -> Value:
        if self.ops and self._random.random() < _INVENTED_SHARE:
            return graft(draft, self._random.choice(self.ops), self._like).results[0]
        return draft.input(self._like, self._shape(draft.pins))

    def _shape(self, pins: Mapping[str, Allowed]) -> Shape:
        """Axes are often of one size, so that a rewrite can mix them up and still give a valid graph."""
        choice = self._random.choice
        rank = choice(pins.get("rank", _RANKS))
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
            with suppress(UnsuitableError), draft.attempt():
                x = self._pattern(draft, x) if random.random() < _PATTERN_SHARE else self._chain(draft, x)
            if len(draft.steps) >= size:
                break
            # Going on from an earlier tensor gives it several readers, and a long life in the arena.
            is_poor = x.array.size < 8 or not x.has_form(self._like[x.shape])
            if random.random() < (0.85 if is_poor else 0.2):
                earlier = [y for y in draft.values if not y.is_constant and y.has_form(self._like[y.shape])]
                x = random.choice([y for y in earlier if y.array.size >= 8] or [x])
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
        weights = [each.weight / (1 + self._misfits[each.name] / 8) for each in fitting]
        (chosen,) = self._random.choices(fitting, weights)
        tries, miss = self._misses[chosen.name], None
        if tries and self._random.random() < _NEAR_MISS_SHARE:
            miss = min(tries, key=lambda miss: tries[miss] + self._random.random())
            tries[miss] += 1
        writer = Writer(draft, self._chains, miss)
        self._misfits[chosen.name] += 1
        y = chosen.write(writer, x)
        self._misfits[chosen.name] = 0
        tries.update(dict.fromkeys(writer.offered, 0))
        draft.labels.append(("pattern", chosen.name))
        return y


def _operators(wanted: Collection[Key] | None, type: TensorType) -> list[Key]:
    """By default, every builtin operator that can join a graph."""
    known = [op for op in dict.fromkeys(op for op, _ in generated_forms()) if _can_join(op)]
    if isinstance(wanted, str | Op):
        wanted = [wanted]
    ops = (
        [op for op in known if isinstance(op, Op)]
        if wanted is None
        else list(dict.fromkeys(map(key_of, wanted)))
    )
    if unknown := [str(op) for op in ops if definition(op) is None]:
        raise UsageError(f"oneop has no operator {', '.join(unknown)}")
    # A backend's own list may well name a loop or an LSTM.
    ops = [op for op in known if op in ops]
    if not any((op, type) in forms() for op in ops):
        takers = ", ".join(str(op) for op in known if (op, type) in forms())
        raise UsageError(
            f"none of these operators can join a graph on {type}; those that can are {takers or 'none'}"
        )
    return ops


def _can_join(op: Key) -> bool:
    """Not if it has state, draws random numbers or calls a subgraph."""
    entry = definition(op)
    return bool(entry and entry.pure and not entry.calls and not entry.rewrites)
