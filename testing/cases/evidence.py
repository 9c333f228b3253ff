"""What a case failed against, and what that backend gave."""

from dataclasses import dataclass, field

from oneop.schema.values import Array
from oneop.testing.backends.origins import Origin


@dataclass(frozen=True, eq=False)
class Evidence:
    backend: str  # its name
    kind: str  # of the failure, as in "values" or "crash"
    origin: Origin
    versions: dict[str, str]
    timeout: float  # seconds, after which it counted as hanging
    run: int = 0  # the first with wrong values
    outputs: tuple[Array, ...] = field(default=(), repr=False)  # the backend's, in that run
