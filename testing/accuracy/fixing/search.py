"""Measures each layer's effect on the outputs, and searches for the fewest layers that restore them.

Some layers gain only together: a mask, the ADD that applies it and the SOFTMAX each ruin it alone. So the
search starts with everything in float. A layer's effect is what the outputs lose when it alone is quantized,
and the layers with the least effect go back first. The shrinker then takes back whole groups.
"""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import pairwise

from oneop.schema.errors import InvokeError, PrepareError, UsageError
from oneop.testing.reducing.shrinker import Pass, Shrinker, chunks, decrements
from oneop.testing.reports.tables import scope_of

from .mixing import Mixer, Moves, Precision

Ops = tuple[int, ...]
FEWEST_TRIALS = 10
_ENOUGH = 60  # dB; nothing is gained above it
_USABLE = 25  # dB; the default goal for a model that is far below it
_ONE_BIT = 6  # dB
_PRICE = 40  # dB that moving all the layers would have to gain to be worth it
_STEP = 3  # dB; layers that gain less are listed with the next ones
_SLACK = 0.5  # dB that are given up for fewer layers, or for 16 bits in place of float
_SUSPECTS = 8  # layers with the largest own error, whose effect is measured however many there are


class Search:
    """`trials` is the budget. Each runs the mixed model on all the mixer's samples."""

    def __init__(self, mixer: Mixer, trials: int, progress: Callable[[], object]) -> None:
        self.mixer, self.left, self._trials, self._progress = mixer, trials, trials, progress
        self.stopped_early = False
        self.effects: dict[int, float] = {}  # by operator
        self._tried: dict[Hashable, float] = {}
        self._failed = False  # the last new mixture did not run

    def snr(self, moves: Moves, rounded: Collection[int] | None = None) -> float:
        """A mixture that does not run, or that the budget does not cover, is the worst there is."""
        key = frozenset(moves.items()), None if rounded is None else frozenset(rounded)
        if key not in self._tried:
            if not self.left:
                self.stopped_early = True
                return -math.inf
            self.left, self._failed = self.left - 1, False
            self._progress()
            try:
                self._tried[key] = self.mixer.snr(self.mixer.run(moves, rounded))
            except (PrepareError, InvokeError, UsageError):
                self._tried[key], self._failed = -math.inf, True
        return self._tried[key]

    def in_float(self, ops: Iterable[int], rounded: Collection[int] | None = None) -> float:
        return self.snr(dict.fromkeys(ops, "float32"), rounded)

    def by_effect(self, suspects: Sequence[int]) -> Ops:
        """The movable operators, the most harmful first.

        If there are too many to try singly, the most harmful group is split while half the budget lasts.
        """
        ops, reserve = self.mixer.movable, self._trials // 2
        singles = (
            ops if len(ops) <= self.left - reserve else suspects[: min(_SUSPECTS, (self.left - reserve) // 2)]
        )
        groups: list[tuple[float, Ops]] = [(self._effect((op,)), (op,)) for op in sorted(singles)]
        rest = tuple(sorted(set(ops) - set(singles)))
        waiting = [(-math.inf, rest)] * bool(rest)
        while waiting:
            snr, group = heapq.heappop(waiting)
            splits = [parts for parts in self._splits(group) if 1 < len(parts) <= self.left - reserve]
            if not splits:
                groups.append((snr if group != rest else math.inf, group))
            for part in splits[0] if splits else ():
                heapq.heappush(waiting, (self._effect(part), part))
        places = {op: place for place, op in enumerate(suspects)}
        shares = {op: snr + 10 * math.log10(len(group)) for snr, group in groups for op in group}
        return tuple(sorted(ops, key=lambda op: (shares[op], places[op])))

    def _effect(self, group: Ops) -> float:
        snr = self.in_float(set(self.mixer.movable) - set(group), rounded=())
        if len(group) == 1 and not self._failed:
            self.effects[group[0]] = snr
        return snr

    def _splits(self, ops: Ops) -> list[list[Ops]]:
        """By operator type, by the kind of module that the names show, and into two chains."""
        tasks, middle = self.mixer.model.tasks, len(ops) // 2
        return [
            _grouped(ops, lambda op: tasks[op].op),
            _grouped(ops, lambda op: re.sub(r"\d+", "", self._scope(op))),
            [half for half in (ops[:middle], ops[middle:]) if half],
        ]

    def _scope(self, op: int) -> str:
        return scope_of(self.mixer.model.name(self.mixer.model.tasks[op].operator.outputs[0]))

    def fix(self, order: Ops, wanted: float | None) -> list[Moves]:
        """The fewest of these that reach the goal or come near it, in steps."""
        curve = {
            count: self.in_float(order[:count]) for count in _counts(len(order), min(self.left // 3, 14))
        }
        before, goal = self.in_float(()), self._goal(curve, wanted)
        if not is_worth(before, goal, wanted):
            return []
        passes = [
            Pass[Ops](name, edits, lambda ops, dropped: tuple(op for op in ops if op not in dropped))
            for name, edits in {
                "the least harmful": lambda ops: (frozenset(ops[-count:]) for count in decrements(len(ops))),
                "types and modules": lambda ops: (
                    frozenset(x) for parts in self._splits(ops)[:2] for x in parts[::-1]
                ),
                "scopes": lambda ops: map(frozenset, _grouped(ops, self._scope)[::-1]),
                "single layers": lambda ops: (frozenset([op]) for op in reversed(ops)),
                "chains": lambda ops: map(frozenset, chunks(sorted(ops), len(ops) // 2 or 1)),
            }.items()
        ]
        first = order[: min(count for count, snr in curve.items() if snr >= goal)]
        budget = max(self.left - self._trials // 8, 0)
        shrinker = Shrinker(first, passes, len, frozenset, lambda ops: self.in_float(ops) >= goal, budget)
        smallest = shrinker.run()
        self.stopped_early |= shrinker.stopped_early
        return self._steps(smallest, goal)

    def _goal(self, curve: dict[int, float], wanted: float | None) -> float:
        """By default, all that a few layers give; and at least one more bit, and a usable model."""
        before, best, total = self.in_float(()), max(curve.values()), max(curve)
        if wanted is not None and before < wanted:
            return min(wanted + 2 * _SLACK, max(best - _SLACK, min(wanted, best)))
        few = {count: min(snr, _ENOUGH) for count, snr in curve.items() if count <= max(total // 2, 3)}
        bargain = few[max(few, key=lambda count: few[count] - _PRICE * count / total)]
        best = max(snr for count, snr in curve.items() if count <= max(3 * total // 4, 3))  # not all of them
        one_more_bit = min(before + _ONE_BIT, best - _STEP, _ENOUGH)
        return max(bargain - _SLACK, one_more_bit, min(_USABLE, best - _SLACK))

    def _steps(self, ops: Ops, goal: float) -> list[Moves]:
        """Parts that each gain something. A part gets 16 bits if that is nearly as good as float."""
        final, ends, reached = self.in_float(ops), [0], self.in_float(())
        for count in _counts(len(ops), self.left // 2)[1:-1]:
            if reached + _STEP <= (snr := self.in_float(ops[:count])) <= final - 2 * _SLACK:
                ends.append(count)
                reached = snr
        parts = [ops[start:end] for start, end in pairwise([*ends, len(ops)])]
        moves: dict[int, Precision] = dict.fromkeys(ops, "float32")
        for part in parts:
            narrower: dict[int, Precision] = {
                **moves,
                **dict.fromkeys(filter(self.mixer.takes_int16, part), "int16"),
            }
            if self.left >= len(parts) + 1 and self.snr(narrower) >= max(goal, min(final, _ENOUGH) - _SLACK):
                moves = narrower
        return [{op: moves[op] for op in part} for part in parts]


def is_worth(before: float, after: float, wanted: float | None) -> bool:
    """A slight gain counts only if it passes the gate."""
    return after > before + _SLACK or (wanted is not None and before < wanted <= after)


def _counts(total: int, most: int) -> list[int]:
    """From 0 to `total`, with up to `most` between them that grow geometrically."""
    between = range(total) if total <= most else (round(total ** (k / most)) for k in range(most))
    return sorted({0, *between, total})


def _grouped(ops: Ops, key: Callable[[int], Hashable]) -> list[Ops]:
    groups = defaultdict(list)
    for op in ops:
        groups[key(op)].append(op)
    return list(map(tuple, groups.values()))
