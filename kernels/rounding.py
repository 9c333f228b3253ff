"""Which rounding rule each operator uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from ..schema.enums import Op
from ..schema.errors import UsageError
from .fixed_point import Rule

PROFILES = ("litert", "tflm")
_NAMES = (*PROFILES, *map(str, Rule))
RoundingChoice = str | Mapping[str, str] | Mapping[Op, str]


@dataclass(frozen=True)
class Rounding:
    default: str = "litert"  # a profile or a rule
    by_operator: Mapping[Op, str] = field(default_factory=dict)

    @classmethod
    def of(cls, choice: RoundingChoice) -> Self:
        if not isinstance(choice, Mapping):
            return cls(_checked(choice))
        unknown = [op for op in choice if not isinstance(op, Op) and op not in Op.__members__]
        if unknown:
            raise UsageError(
                f"rounding is given for {unknown[0]!r}, which is not the name of a builtin operator"
            )
        return cls(by_operator={Op.__members__[str(op)]: _checked(name) for op, name in choice.items()})

    def name(self, op: Op | str) -> str:
        return self.default if isinstance(op, str) else self.by_operator.get(op, self.default)

    def rule(self, op: Op | str, litert: Rule, tflm: Rule) -> Rule:
        name = self.name(op)
        return {"litert": litert, "tflm": tflm}.get(name) or Rule(name)


def _checked(name: object) -> str:
    if name not in _NAMES:
        raise UsageError(
            f"rounding is one of {', '.join(_NAMES)}, or a dict of them by operator; got {name!r}"
        )
    return str(name)
