"""What the operators that move values without computing on them have in common."""

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from oneop.kernels.node import Like, Node
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.steps import Copy
from oneop.kernels.types import QUANTIZED, SUB_BYTE
from oneop.schema.enums import TensorType
from oneop.schema.values import Array, Shape, frozen

Region = tuple[slice, ...]  # one slice for each leading axis
_CODES = QUANTIZED | SUB_BYTE | {TensorType.UINT16}


def cut(array: Array, region: Sequence[slice]) -> Array:
    """A view, even of a scalar."""
    index: tuple[slice | EllipsisType, ...] = (*region, ...)
    return array[index]


def along(axis: int, start: int, stop: int) -> Region:
    return (*[slice(None)] * axis, slice(start, stop))


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def copies(pairs: Iterable[tuple[Array, Array]]) -> list[Copy]:
    """A step for each source and destination, unless there is nothing to write."""
    return [Copy(source, out) for source, out in pairs if out.size]


def copy_unless_shared(x: Array, out: Array) -> list[Copy]:
    """The first step of a kernel that changes part of its input, which is none in place."""
    return [] if np.may_share_memory(x, out) else [Copy(x, out)]


def padding_value(operand: Operand) -> Any:
    """The stored value to pad with. LiteRT heeds the zero point only of 8- and 16-bit types."""
    return b"" if operand.dtype.hasobject else operand.zero_point if operand.type in _CODES else 0


def scalar(value: Any, like: Array) -> Array:
    """A constant for a `Copy` to fill `like` with."""
    return frozen(np.array(value, like.dtype))


def integer_list(node: Node, operand: Operand, length: int | None = None) -> list[int]:
    """The values of a vector that has one for each of some axes."""
    operand.require_rank(1)
    if length is not None:
        operand.require_shape(length)
    require(operand.size <= 2 * node.limits.max_rank, f"{operand} lists more axes than max_rank allows")
    return node.integers(operand)


def one_integer(node: Node, operand: Operand, outputs: Sequence[Like] | None = None) -> int:
    operand.require_single()
    return node.integers(operand, outputs)[0]


def margins(node: Node, operand: Operand, axes: int) -> tuple[tuple[int, int], ...]:
    """How much to add or to remove before and after each of some axes."""
    operand.require_shape(axes, 2)
    pairs = tuple((int(before), int(after)) for before, after in node.values(operand).tolist())
    require(all(min(pair) >= 0 for pair in pairs), f"{operand} must not be negative; got {list(pairs)}")
    return pairs


def require_same_quantization(first: Operand, *others: Operand) -> None:
    """For operators that copy codes, where LiteRT insists that they keep their meaning."""
    for other in others:
        if scale_and_zero_point(other) != scale_and_zero_point(first):
            raise KernelError(
                f"{first} and {other} must be quantized alike; they have "
                f"{first.quantization or 'no scale'} and {other.quantization or 'no scale'}"
            )


def require_kept_quantization(node: Node, first: Operand, *others: Operand) -> None:
    """The same, where tflite-micro copies the codes without asking."""
    if not node.profile.copies_codes_across_scales:
        require_same_quantization(first, *others)


def scale_and_zero_point(operand: Operand) -> tuple[float, int]:
    """Zeros unless the tensor is quantized as a whole."""
    quantization = operand.quantization
    if quantization is None or not quantization.per_tensor:
        return 0.0, 0
    return float(quantization.scales.flat[0]), int(quantization.zero_points.flat[0])


def check_indices(indices: Array, count: int, what: str) -> None:
    """Refuses any index outside `0 .. count - 1`."""
    if indices.size and (indices.min() < 0 or indices.max() >= count):
        wrong = indices[(indices < 0) | (indices >= count)].flat[0]
        raise KernelError(f"index {wrong} is outside 0..{count - 1} of {what}")
