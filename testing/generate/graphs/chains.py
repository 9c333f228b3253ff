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
_COMMON_WEIGHT = 4
_MOST_MISFITS = 3  # in a row, after which an operator is rarely tried on that kind of tensor


class Chains:
    """Greedy coverage, over all the graphs of a search."""

    def __init__(self, ops: Sequence[Key], is_quantized: bool) -> None:
        self._ops, self._is_quantized = ops, is_quantized
        self.common: set[Key] = set()  # those that patterns have written, which rewrites mostly look for
        self._met: Counter[tuple[Key | None, ...]] = Counter()
        # By kind of tensor, how many times in a row each operator has not fitted.
        self._misfits: dict[Hashable, Counter[Key]] = defaultdict(Counter)

    def extend(
        self, draft: Draft, x: Value, among: Sequence[Key] = (), accepts: Callable[[Step], bool] | None = None
    ) -> Step:
        """Takes one of `among`, where a repeated operator counts for more, or else any."""
        last = draft.producer(x)
        earlier = next(filter(None, map(draft.producer, last.operands)), None) if last else None
        chain = earlier.op if earlier else None, last.op if last else None
        misfits = self._misfits[x.spec.type, x.rank, not x.spec.quantization, bool(among), accepts is None]
        shares = Counter(among) or {op: _COMMON_WEIGHT if op in self.common else 1 for op in self._ops}
        if x.spec.quantization and not self._is_quantized:
            raise UnsuitableError  # a check of floats must not depend on a backend's integer rounding
        ops = [op for op in shares if op in draft.ops and (op, x.spec.type) in forms()]
        weights = [shares[op] / (1 + misfits[op] / _MOST_MISFITS) ** 3 for op in ops]

        def coverage(op: Key) -> float:
            return (self._met[chain[1], op] + 2 * self._met[(*chain, op)]) / shares[op]

        candidates = draft.random.choices(ops, weights, k=_CANDIDATES) if ops else []
        for op in sorted(dict.fromkeys(candidates), key=coverage):
            misfits[op] += 1
            with suppress(UnsuitableError), draft.attempt():
                step = graft(draft, op, x)
                if accepts and not accepts(step):
                    raise UnsuitableError
                misfits[op] = 0
                self._met.update([(chain[1], op), (*chain, op)])
                return step
        raise UnsuitableError
