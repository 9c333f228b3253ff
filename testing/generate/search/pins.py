"""A user's bounds on sizes, options and operand types."""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from random import Random
from typing import Any

from oneop.schema import spec
from oneop.schema.errors import UsageError

from .features import GROUPS, SYNONYMS, label

Allowed = Sequence[Any]  # a tuple of labels, or a range
_SHORT_TYPES = {
    name: label(value).lower() for name, value in vars(spec).items() if isinstance(value, spec.Spec)
}


def parse_pins(texts: Iterable[str]) -> dict[str, Any]:
    """Reads `filter=3`, `filter=1x5`, `channels=120..260` (with both ends) and `weights=int4,int8`."""
    pins = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        parts = [part.strip() for part in value.split(",")]
        if not (name and all(parts)):
            raise UsageError(f"a pin is NAME=VALUE, NAME=A,B or NAME=LOW..HIGH; got {text!r}")
        if name in pins:
            raise UsageError(f"{name} is pinned twice; list its choices once, as in {name}=A,B")
        choices = [_parsed(part, text) for part in parts]
        pins[name] = choices if len(choices) > 1 else choices[0]
    return pins


def _parsed(word: str, text: str) -> Any:
    if ".." in word:
        ends = re.fullmatch(r"(-?\d{1,18})\s*\.\.\s*(-?\d{1,18})", word)
        if not ends or int(ends[1]) > int(ends[2]):
            raise UsageError(f"a range is LOW..HIGH, in whole numbers with the lower first; got {text!r}")
        return range(int(ends[1]), int(ends[2]) + 1)
    if re.fullmatch(r"\d{1,18}(\s*[xX]\s*\d{1,18})+", word):
        return tuple(map(int, word.lower().split("x")))
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(word)
    return {"true": True, "false": False}.get(word.lower(), word)


class Pins:
    """Checked against the features of one operator and type, which `space` gives."""

    def __init__(self, given: Mapping[str, Any], space: Mapping[str, Collection[Any]], form: str) -> None:
        self._given = given
        self._choices: list[list[dict[str, Allowed]]] = []  # for each pin, the ways to satisfy it
        groups = {group: [name for name in names if name in space] for group, names in GROUPS.items()}
        for name, value in given.items():
            names = groups.get(name) or [SYNONYMS.get(name, name)]
            if names[0] not in space:
                known = ", ".join(sorted({*space, *(group for group in groups if groups[group])}))
                raise UsageError(f"{form} has no {name!r} to pin; it has {known}")
            is_several = isinstance(value, list | set | frozenset) or (
                isinstance(value, tuple) and len(names) == 1 and not _holds_tuples(space[names[0]])
            )
            values = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            choices = [_way(name, names, each, space) for each in (values if is_several else [value])]
            if not choices:
                raise UsageError(f"the pin on {name} has no choices")
            if len(names) == 1 and all(isinstance(way[names[0]], tuple) for way in choices):
                choices = [{names[0]: tuple(way[names[0]][0] for way in choices)}]
            self._choices.append(choices)

    def __bool__(self) -> bool:
        return bool(self._choices)

    def __str__(self) -> str:
        return ", ".join(f"{name}={shown(value)}" for name, value in self._given.items())

    def for_one_case(self, random: Random) -> dict[str, Allowed]:
        """`filter=[3, 5]` means 3x3 or 5x5, so each case takes one of them for all its axes."""
        return {name: allowed for ways in self._choices for name, allowed in random.choice(ways).items()}

    def only_way(self) -> dict[str, Allowed]:
        """For one pin with one choice."""
        return self._choices[0][0]

    def admit(self, features: Mapping[str, Any]) -> bool:
        return all(any(not unmet(way, features) for way in ways) for ways in self._choices)


def unmet(pins: Mapping[str, Allowed], features: Mapping[str, Any]) -> list[str]:
    return [name for name, allowed in pins.items() if name not in features or features[name] not in allowed]


def shown(value: Any) -> str:
    if isinstance(value, range):
        return f"{value.start}..{value.stop - 1}" if len(value) != 1 else str(value.start)
    if isinstance(value, list | set | frozenset):
        return ",".join(map(shown, value))
    return str(label(value))


def _holds_tuples(values: Collection[Any]) -> bool:
    return any(isinstance(value, tuple) for value in values)


def _way(pin: str, names: list[str], value: Any, space: Mapping[str, Collection[Any]]) -> dict[str, Allowed]:
    each = value if isinstance(value, tuple) and len(names) > 1 else [value] * len(names)
    if len(each) != len(names):
        raise UsageError(f"{pin} is one value, or one each for {', '.join(names)}; got {value}")
    return {name: _allowed(name, one, space[name]) for name, one in zip(names, each, strict=True)}


def _allowed(name: str, value: Any, known: Collection[Any]) -> Allowed:
    if words := {word.lower(): word for word in known if isinstance(word, str)}:
        word = str(label(value)).lower()
        if (found := words.get(_SHORT_TYPES.get(word, word))) is None:
            raise UsageError(f"{name} is one of {', '.join(words.values())}; got {shown(value)}")
        return (found,)
    if isinstance(value, range):
        if not value:
            raise UsageError(f"the range for {name} is empty: {value}")
        return value
    value = label(value)
    if known and not _holds_tuples(known):
        is_whole = not any(isinstance(each, float) for each in known)
        if not isinstance(value, int if is_whole else int | float):
            kind = "a whole number" if is_whole else "a number"
            kind = "true or false" if all(isinstance(each, bool) for each in known) else kind
            raise UsageError(f"{name} is {kind}; got {value!r:.80}")
    return (value,)
