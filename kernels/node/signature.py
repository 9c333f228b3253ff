"""The names and the order of an operator's operands."""

import math
from collections.abc import Sequence
from typing import Self

from oneop.kernels.operand import KernelError
from oneop.schema.errors import UsageError
from oneop.schema.process.forks import cached_property
from oneop.schema.records import dataclass

MANY = -1  # as a count of inputs: one or more


@dataclass(frozen=True)
class Many:
    """The last entry of `inputs` or `outputs`: any number of operands, as in `input0`, `input1`."""

    name: str
    least: int = 1


Names = Sequence[str | Many]


@dataclass(frozen=True)
class Side:
    """The inputs or the outputs of an operator."""

    kind: str  # "input" or "output"
    fixed: tuple[str, ...]
    repeated: Many | None = None

    @classmethod
    def of(cls, kind: str, names: Names) -> Self:
        repeated = names[-1] if names and isinstance(names[-1], Many) else None
        fixed = names[:-1] if repeated else names
        for name in fixed:
            if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
                raise UsageError(
                    f"an {kind}'s name is an identifier, and only the last is Many; got {name!r}"
                )
        return cls(kind, tuple(map(str, fixed)), repeated)

    def names(self, count: int) -> Sequence[str]:
        """Of an operator that has this many."""
        if count <= len(self.fixed):
            return self.fixed[:count]
        return [self.name(position, count) for position in range(count)]

    def name(self, position: int, count: int) -> str:
        if count <= len(self.fixed) or (self.repeated and position < len(self.fixed)):
            return self.fixed[position]
        if self.repeated is None or (not self.fixed and self.repeated.name == self.kind):
            return self.kind if count == 1 else f"{self.kind}{position}"
        return f"{self.repeated.name}{position - len(self.fixed)}"


def numbered(kind: str, count: int) -> list[str]:
    """Names by position: `input` for a lone one, and otherwise `input0`, `input1` and so on."""
    return [kind] if count == 1 else [f"{kind}{k}" for k in range(count)]


@dataclass(frozen=True)
class Signature:
    inputs: Side
    outputs: Side
    optional: frozenset[str] = frozenset()  # inputs that may be omitted, and outputs that some forms lack
    counts: tuple[int, ...] = ()  # if given, the only numbers of inputs that a file may list
    is_named: bool = True  # not if the inputs were only counted
    is_checked: bool = True  # not if their number is left to the prepare rule

    @classmethod
    def of(
        cls, inputs: Names | int | None, optional: Sequence[str] | int, outputs: Names, counts: Sequence[int]
    ) -> Self:
        """From the arguments of `prepare`."""
        for names in (inputs, optional, outputs):
            if isinstance(names, str):
                raise UsageError(f"operands are a tuple of names, as in ({names!r},); got a string")
        results = Side.of("output", outputs)
        if inputs is None or inputs == MANY:
            any_number = Side("input", (), Many("input", least=0 if inputs is None else 1))
            return cls(any_number, results, is_named=False, is_checked=inputs is not None)
        if isinstance(inputs, int) and isinstance(optional, int):
            names = tuple(numbered("input", inputs + optional))
            return cls(Side("input", names), results, frozenset(names[inputs:]), is_named=False)
        if isinstance(inputs, int) or (optional and isinstance(optional, int)):
            raise UsageError(
                f"inputs and optional are both counts or both names; got {inputs!r} and {optional!r}"
            )
        omissible = () if isinstance(optional, int) else optional
        trailing = [name for name in omissible if name not in inputs and name not in results.fixed]
        operands = Side.of("input", [*inputs, *trailing])
        if len({*operands.fixed, *results.fixed}) < len(operands.fixed) + len(results.fixed):
            raise UsageError(f"an operand's name is used twice in {[*operands.fixed, *results.fixed]}")
        return cls(operands, results, frozenset(omissible), tuple(counts))

    def __str__(self) -> str:
        """The inputs, with the optional ones in brackets."""
        names = [f"[{name}]" if name in self.optional else name for name in self.inputs.fixed]
        if self.inputs.repeated:
            names.append(f"{self.inputs.repeated.name}0, ...")
        return ", ".join(names)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.inputs.fixed)}

    @cached_property
    def least(self) -> int:
        """The fewest inputs that a file may list."""
        if self.inputs.repeated:
            return len(self.inputs.fixed) + self.inputs.repeated.least
        return max((k + 1 for name, k in self.positions.items() if name not in self.optional), default=0)

    def check(self, operands: Sequence[object]) -> None:
        """Refuses a wrong number of inputs, and a required one that is None."""
        if not self.is_checked:
            return
        given, most = len(operands), math.inf if self.inputs.repeated else len(self.inputs.fixed)
        if not (given in self.counts if self.counts else self.least <= given <= most):
            span = f"{self.least} or more" if most == math.inf else f"{self.least} to {most}"
            wanted = " or ".join(map(str, self.counts)) or (span if most > self.least else str(most))
            listed = f" ({self})" if self.is_named and str(self) else ""
            raise KernelError(f"it takes {wanted} input{'' if wanted == '1' else 's'}{listed}; got {given}")
        if None in operands:
            for position, (name, operand) in enumerate(zip(self.inputs.names(given), operands, strict=True)):
                if operand is None and name not in self.optional:
                    raise KernelError(f"{name} (input {position}) may not be omitted")
