"""What a search tried, what was declined, and what it never reached."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from oneop.schema.wording import listed
from oneop.testing.backends.backend import without_numbers

Values = dict[str, list[Any]]  # by feature; a `range` is a band of sizes
_LISTED = 8  # values of a feature, or reasons, in the text


@dataclass
class Coverage:
    aims: Mapping[str, Iterable[Any]]  # by feature, the values that the search tries to reach
    max_bytes: int | None = None  # of a case
    # By feature, how many of the compared cases had each value.
    tried: dict[str, Counter[Any]] = field(default_factory=lambda: defaultdict(Counter))
    reasons: Counter[str] = field(default_factory=Counter)  # of the declined cases
    _declined: dict[str, set[Any]] = field(default_factory=lambda: defaultdict(set))
    _wordings: dict[str, str] = field(default_factory=dict)  # the first of each reason

    def add_compared(self, features: Mapping[str, Any]) -> None:
        for name, value in _each(features):
            self.tried[name][value] += 1

    def add_declined(self, features: Mapping[str, Any], reason: str) -> None:
        self.reasons[self._wordings.setdefault(without_numbers(reason), reason)] += 1
        for name, value in _each(features):
            self._declined[name].add(value)

    @property
    def only_declined(self) -> Values:
        """What the search aims at and drew, but only in cases that were declined."""
        return self._missed(was_drawn=True)

    @property
    def never_reached(self) -> Values:
        """What the search aims at and never drew."""
        return self._missed(was_drawn=False, is_too_large=False)

    @property
    def left_out(self) -> Values:
        """The sizes that the search aims at, but which are above any that it reached within `max_bytes`."""
        return self._missed(was_drawn=False, is_too_large=True)

    def _is_too_large(self, name: str, aim: Any) -> bool:
        sizes = [x for x in (*self.tried.get(name, ()), *self._declined.get(name, ())) if isinstance(x, int)]
        return bool(self.max_bytes) and isinstance(aim, range) and aim.start > max(sizes, default=0)

    def _missed(self, was_drawn: bool, is_too_large: bool = False) -> Values:
        missed: Values = {}
        for name, aims in self.aims.items():
            for aim in aims:
                is_tried = _meets(self.tried.get(name, ()), aim)
                if (
                    not is_tried
                    and _meets(self._declined.get(name, ()), aim) == was_drawn
                    and self._is_too_large(name, aim) == is_too_large
                ):
                    missed.setdefault(name, []).append(aim)
        return {name: _joined(aims) for name, aims in missed.items()}

    def lines(self) -> list[str]:
        reasons = [f"{count:,} times: {reason}" for reason, count in self.reasons.most_common(_LISTED)]
        if rest := self.reasons.most_common()[_LISTED:]:
            reasons.append(f"{sum(count for _, count in rest):,} times for other reasons")
        sections = {
            "Tried": _table({name: _spread(counts) for name, counts in self.tried.items()}),
            "Declined": reasons,
            "Only in declined models": _table({k: _listed(aims) for k, aims in self.only_declined.items()}),
            "Never reached": _table({name: _listed(aims) for name, aims in self.never_reached.items()}),
        }
        if self.max_bytes:
            sizes = _table({name: _listed(aims) for name, aims in self.left_out.items()})
            sections[f"Left out by the limit of {self.max_bytes:,} bytes for a case"] = [
                *sizes,
                "any sizes that are too large together",
            ]
        lines = []
        for title, rows in sections.items():
            lines += [f"{title}:", *(f"  {row}" for row in rows)] if rows else []
        return lines

    def to_dict(self) -> dict[str, Any]:
        return {
            "tried": {name: _sorted(counts) for name, counts in self.tried.items()},
            "declined": [{"reason": reason, "count": n} for reason, n in self.reasons.most_common()],
            "only_declined": _as_json(self.only_declined),
            "never_reached": _as_json(self.never_reached),
            "max_bytes": self.max_bytes,
            "left_out": _as_json(self.left_out),
        }


def _each(features: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A list holds several values of one feature, such as a graph's operators."""
    return [
        (name, x) for name, value in features.items() for x in (value if isinstance(value, list) else [value])
    ]


def _meets(values: Collection[Any], aim: Any) -> bool:
    if isinstance(aim, range):
        return any(isinstance(value, int) and value in aim for value in values)
    return aim in values


def _joined(aims: list[Any]) -> list[Any]:
    """Bands that touch become one."""
    joined: list[Any] = []
    for aim in aims:
        if (
            joined
            and isinstance(aim, range)
            and isinstance(joined[-1], range)
            and joined[-1].stop == aim.start
        ):
            joined[-1] = range(joined[-1].start, aim.stop)
        else:
            joined.append(aim)
    return joined


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _sorted(values: Collection[Any]) -> list[Any]:
    return sorted(values) if all(map(_is_number, values)) else sorted(values, key=str)


def _spread(values: Collection[Any]) -> str:
    if len(values) > _LISTED and all(map(_is_number, values)):
        return f"{len(values):,} values from {_shown(min(values))} to {_shown(max(values))}"
    return _listed(_sorted(values))


def _listed(values: list[Any]) -> str:
    return listed([*map(_shown, values[: 2 * _LISTED])], len(values))


def _shown(value: Any) -> str:
    if isinstance(value, range):
        return f"{value[0]}..{value[-1]}" if len(value) > 1 else str(value[0])
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _table(rows: Mapping[str, str]) -> list[str]:
    width = max(map(len, rows), default=0)
    return [f"{name:{width}}  {text}" for name, text in rows.items()]


def _as_json(missed: Mapping[str, Iterable[Any]]) -> Values:
    return {
        name: [{"from": aim[0], "to": aim[-1]} if isinstance(aim, range) else aim for aim in aims]
        for name, aims in missed.items()
    }
