"""A user's choice of arithmetic: a profile for each operator's integers, and exact or fast floats."""

from collections.abc import Mapping
from dataclasses import field
from typing import Self

from oneop.schema.enums import Op
from oneop.schema.errors import UsageError
from oneop.schema.records import dataclass

from .profiles import BY_NAME, Profile

RoundingChoice = str | Mapping[str, str] | Mapping[Op, str]
ANY_OPERATOR = "*"  # in a mapping, stands for those that it does not list


@dataclass(frozen=True)
class Rounding:
    default: str = "litert"  # the name of a profile or a rule
    by_operator: Mapping[Op | str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, choice: RoundingChoice) -> Self:
        if not isinstance(choice, Mapping):
            return cls(_checked(choice))
        listed = {op: name for op, name in choice.items() if op != ANY_OPERATOR}
        unknown = [op for op in listed if not isinstance(op, Op) and op not in Op.__members__]
        if unknown:
            raise UsageError(
                f"rounding is given for {unknown[0]!r}, which is not the name of a builtin operator"
            )
        default = next((name for op, name in choice.items() if op == ANY_OPERATOR), "litert")
        return cls(_checked(default), {Op.__members__[str(op)]: _checked(x) for op, x in listed.items()})

    def profile(self, op: Op | str) -> Profile:
        return BY_NAME[self.by_operator.get(op, self.default)]


FLOAT_MODES = ("exact", "fast")


def is_exact(floats: str) -> bool:
    if floats not in FLOAT_MODES:
        raise UsageError(f"floats is {' or '.join(FLOAT_MODES)}; got {floats!r}")
    return floats == "exact"


def _checked(name: object) -> str:
    if not isinstance(name, str) or name not in BY_NAME:
        raise UsageError(
            f"rounding is one of {', '.join(BY_NAME)}, or a dict of them by operator; got {name!r}"
        )
    return name
