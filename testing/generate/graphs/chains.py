"""Chooses the operator that follows a tensor, so that pairs and triples of operators are covered."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from oneop.kernels.registry import Key
from oneop.testing.generate.search.draw import UnsuitableError

from .draft import Draft, Step
from .grafting import forms, graft
from .values import Value

_CANDIDATES = 8  # that are drawn by weight, and tried from the least covered on
_COMMON_WEIGHT = 8


class Chains:
    """Greedy coverage, over all the graphs of a search."""

    def __init__(self, ops: Sequence[Key]) -> None:
        self._ops = ops
        self.common: set[Key] = set()  # those that patterns have written, which rewrites mostly look for
        self._met: Counter[tuple[Key | None, ...]] = Counter()
        # By kind of tensor, how many times in a row each operator has not fitted.
        self._misfits: dict[Hashable, Counter[Key]] = defaultdict(Counter)

    def extend(self, draft: Draft, x: Value, accepts: Callable[[Step], bool] | None = None) -> Step:
        last = draft.producer(x)
        earlier = last and next(filter(None, map(draft.producer, last.operands)), None)
        chain = earlier and earlier.op, last and last.op
        misfits = self._misfits[x.spec.type, x.rank, not x.spec.quantization, accepts is None]
        ops = [op for op in self._ops if (op, x.spec.type) in forms()]
        weights = [self._weight(op) / (1 + misfits[op]) ** 2 for op in ops]

        def coverage(op: Key) -> float:
            return (self._met[chain[1], op] + 2 * self._met[*chain, op] + 1) / self._weight(op) ** 0.5

        candidates = draft.random.choices(ops, weights, k=_CANDIDATES) if ops else []
        for op in sorted(dict.fromkeys(candidates), key=coverage):
            self._met.update([(chain[1], op), (*chain, op)])
            misfits[op] += 1
            with suppress(UnsuitableError), draft.attempt():
                step = graft(draft, op, x)
                if accepts and not accepts(step):
                    raise UnsuitableError
                misfits[op] = 0
                return step
        raise UnsuitableError

    def _weight(self, op: Key) -> float:
        return _COMMON_WEIGHT if op in self.common else 1
