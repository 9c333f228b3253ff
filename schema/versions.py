"""The operator version that a file must declare for the types and options it uses."""

from collections.abc import Sequence

from .enums import Op
from .options.base import Options
from .tables import Tensor


def operator_version(
    op: Op, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor], options: Options | None
) -> int:
    return 2 if op == Op.BROADCAST_TO else 1
