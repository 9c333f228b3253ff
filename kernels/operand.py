"""A tensor as prepare sees it, and how prepare and kernels refuse what they are given."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.errors import Error
from oneop.schema.process.forks import cached_property
from oneop.schema.quantization import Quantization
from oneop.schema.records import dataclass
from oneop.schema.values import DTYPES, Array, Shape, decode, integer_range, is_integer

from .types import QUANTIZED


class KernelError(Error, RuntimeError):
    """An operator rejects its operands or their values. The interpreter adds which operator it is."""


class OperandTypeError(KernelError):
    """An operand has the wrong type. A builder uses `wanted` to convert a bare array."""

    def __init__(self, message: str, wanted: Mapping[str, Collection[TensorType]] | None = None) -> None:
        super().__init__(message)
        self.wanted = wanted or {}  # by role, the types that would do; changing one operand is enough


def require(condition: object, message: str) -> None:
    if not condition:
        raise KernelError(message)


@dataclass(frozen=True, eq=False)
class Packed:
    """A 4- or 2-bit constant as the file stores it: in row-major order, from each byte's low bits up."""

    data: Array  # flat, read-only uint8
    type: TensorType
    shape: Shape
    reserve: Callable[[], object]  # counts the unpacked values against `max_bytes`

    @cached_property
    def values(self) -> Array:
        self.reserve()
        return decode(self.data.data, self.type, self.shape)


class _UnpackedOnDemand:
    """The field `Operand.constant`, which takes a `Packed` too, and unpacks it when it is first read."""

    def __get__(self, operand: "Operand | None", owner: type) -> Array | None:
        held = operand.__dict__["constant"] if operand else None
        return held.values if isinstance(held, Packed) else held

    def __set__(self, operand: "Operand", held: Array | Packed | None) -> None:
        operand.__dict__["constant"] = held


@dataclass(frozen=True, eq=False)
class Operand:
    name: str
    type: TensorType
    shape: Shape
    quantization: Quantization | None = None
    constant: _UnpackedOnDemand = _UnpackedOnDemand()
    is_variable: bool = False
    is_sparse: bool = False
    is_folded: bool = False  # a constant that oneop computed, and the file does not store
    unsupported_quantization: str = ""  # a kind that no kernel reads, such as "multi-axis"
    role: str = ""  # its name in the signature of the operator that is being prepared

    if TYPE_CHECKING:
        dtype: np.dtype[Any] = field(init=False)
        rank: int = field(init=False)
        size: int = field(init=False)
        is_constant: bool = field(init=False)  # unlike a look at `constant`, this unpacks nothing

    def __post_init__(self) -> None:
        """Properties would take a twentieth of an allocation."""
        fields, shape = self.__dict__, self.shape
        fields["dtype"], fields["is_constant"] = DTYPES[self.type], fields["constant"] is not None
        fields["rank"], fields["size"] = len(shape), math.prod(shape)

    def __str__(self) -> str:
        return f"{self.role} {self.name!r} ({self.type!s}{list(self.shape)})".lstrip()

    def in_role(self, role: str) -> "Operand":
        """A copy that messages call by this name."""
        return self._with({"role": role})

    def folded_to(self, values: Array) -> "Operand":
        return self._with({"constant": values, "is_constant": True, "is_folded": True})

    def _with(self, changes: dict[str, object]) -> "Operand":
        """`replace` would cost a small model a tenth of its time."""
        copy = object.__new__(Operand)
        object.__setattr__(copy, "__dict__", self.__dict__ | changes)
        return copy

    @property
    def packed(self) -> Packed | None:
        """The stored bytes, if it is a 4- or 2-bit constant of the file."""
        held = self.__dict__["constant"]
        return held if isinstance(held, Packed) else None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_quantized(self) -> bool:
        """Whether it holds 8- or 16-bit codes. Wider integers are plain numbers, even with a scale."""
        return self.type in QUANTIZED and bool(self.quantization or self.unsupported_quantization)

    @property
    def scale(self) -> float:
        """The one scale of a tensor that must be quantized as a whole."""
        stored = None if self.unsupported_quantization else self.quantization
        if stored and stored.per_tensor and 0 < (scale := stored.scales.item()) < math.inf:
            return float(scale)
        self.scales  # noqa: B018 - it has the better message for a scale that is missing or not finite
        raise KernelError(f"{self} needs one positive scale; it has {self.quantization}")

    @property
    def scales(self) -> Array:
        """Every scale, in float64. A channel of all-zero weights may have the scale 0."""
        if kind := self.unsupported_quantization:
            raise KernelError(
                f"{self} has {kind} quantization; oneop reads scales per tensor, per channel or per block"
            )
        if self.quantization is None:
            raise KernelError(f"{self} must be quantized, and has no scale")
        scales = self.quantization.scales
        usable = np.isfinite(scales) & (scales >= 0)
        if not usable.all():
            raise KernelError(
                f"{self} has the scale {scales[~usable].flat[0]}; a scale is positive and finite"
            )
        return scales.astype(np.float64)

    @property
    def zero_point(self) -> int:
        """The zero point that all channels share; 0 for a tensor that is not quantized."""
        if self.quantization is None or not is_integer(self.type):
            return 0
        points = self.quantization.zero_points
        point, (low, high) = int(points.flat[0]), integer_range(self.type)
        if points.size > 1 and (points != point).any():
            raise KernelError(f"{self} needs one zero point for all channels; it has {points[:8].tolist()}")
        if not low <= point <= high:
            raise KernelError(f"{self} has the zero point {point}, outside {low}..{high}")
        return point

    def require_type(self, *types: TensorType) -> None:
        if self.type not in types:
            listed = " or ".join(map(str, sorted(set(types))))
            raise OperandTypeError(f"{self} must be {listed}", {self.role: types})

    def require_rank(self, *ranks: int) -> None:
        if self.rank not in ranks:
            raise KernelError(f"{self} must have rank {' or '.join(map(str, ranks))}")

    def require_least_rank(self, rank: int) -> None:
        if self.rank < rank:
            raise KernelError(f"{self} must have rank {rank} or more")

    def require_single(self) -> None:
        if self.size != 1:
            raise KernelError(f"{self} must hold one value")

    def require_symmetric(self) -> None:
        if self.zero_point:
            raise KernelError(f"{self} must have the zero point 0; it has {self.zero_point}")

    def require_unquantized(self) -> None:
        if self.is_quantized:
            raise KernelError(f"{self} must not be quantized")

    def require_shape(self, *shape: int) -> None:
        if self.shape != shape:
            raise KernelError(f"{self} must have shape {list(shape)}")

    def axis(self, axis: int, added: int = 0) -> int:
        """`axis` counted from the front, among this tensor's dimensions and `added` new ones."""
        rank = self.rank + added
        if not -rank <= axis < rank:
            raise KernelError(f"axis {axis} is outside {-rank}..{rank - 1} of {self}")
        return int(axis) % rank


def same_type(first: Operand, *others: Operand) -> Operand:
    """Checks that the types agree, and gives the first operand as a pattern for an output."""
    for other in others:
        if other.type != first.type:
            wanted = {other.role: [first.type], first.role: [other.type]}
            raise OperandTypeError(f"{first} and {other} must have the same type", wanted)
    return first


@lru_cache(1024)  # a model repeats its layers
def broadcast(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    sizes = [set(column) - {1} for column in columns]
    if any(len(size) > 1 for size in sizes):
        raise KernelError(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
    return tuple(size.pop() if size else 1 for size in sizes)
