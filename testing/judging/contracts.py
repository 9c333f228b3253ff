"""How far a backend's results may be from oneop's, for each operator and type."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oneop.kernels.registry import definition
from oneop.kernels.registry.op_definition import Key
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError

TOLERANCE = 1e-5  # between two runtimes' floats, unless the user says otherwise


@dataclass(frozen=True)
class Allowance:
    """For the results of one operator. The parts add up, and with none, values must be equal."""

    tolerance: float = 0  # for floats: a share of the value, and of what it was computed from
    relative: float = 0  # for floats: a share of the value alone
    ulps: float = 0  # for floats
    steps: int = 0  # for integers
    every_bit: bool = False  # the sign of a zero counts too


@dataclass(frozen=True)
class Contract:
    """`allowances` go by operator and type of result, where None stands for any. The rest get `tolerance`."""

    tolerance: float = TOLERANCE
    allowances: Mapping[tuple[Key | None, TensorType | None], Allowance] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_tolerance(self.tolerance)

    def allowance(self, op: Key | None, type: TensorType) -> Allowance:
        keys = (op, type), (op, None), (None, type), (None, None)
        if listed := [self.allowances[key] for key in keys if key in self.allowances]:
            return listed[0]
        entry = None if op is None else definition(op)
        return Allowance(0 if entry and entry.float_error == "none" else self.tolerance)


def require_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise UsageError(f"the tolerance must be 0 or more; got {tolerance}")
