"""The memory that a compiled model reads its inputs from and writes its outputs to."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from oneop.interpreter.compat import RefusedCallError
from oneop.kernels.operand import Operand
from oneop.schema.errors import UsageError
from oneop.schema.spec import FREE, fits
from oneop.schema.values import PACKED_BITS, Array, Shape, decode, encode, stored_size


class TensorBuffer:
    """As in LiteRT, `write` and `read` move bytes, whatever the buffer's own type, and may stop short."""

    def __init__(self, array: Array, packed_shape: Shape | None = None, is_borrowed: bool = False) -> None:
        self._array: Array | None = array
        self._packed_shape = packed_shape  # of the 4- or 2-bit values that its bytes hold
        self._is_borrowed = is_borrowed  # the user's own array

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> Self:
        """A buffer that is this very array, so each sees what is written to the other."""
        if not _checked(data_array).flags.c_contiguous:
            raise UsageError("a buffer can only share a C-contiguous array; use np.ascontiguousarray")
        return cls(np.asarray(data_array).view(), is_borrowed=True)

    def write(self, data_array: Array) -> None:
        values = np.ascontiguousarray(_checked(data_array)).reshape(-1)
        if not self._held().flags.writeable:
            raise RefusedCallError("the buffer shares a read-only array")
        self._start(values.size, values.dtype)[...] = values

    def read(self, num_elements: int | Shape, output_dtype: DTypeLike) -> Array:
        try:
            dtype = np.dtype(output_dtype)
            shape = np.broadcast_shapes(num_elements)
        except (TypeError, ValueError):
            raise UsageError(f"a buffer has no {num_elements!r} values of {output_dtype!r}") from None
        return self._start(math.prod(shape), dtype).reshape(shape).copy()

    def get_tensor_details(self) -> dict[str, Any]:
        array = self._held()
        if self._packed_shape is not None:
            return {"dtype": "unknown", "shape": list(self._packed_shape)}
        return {"dtype": array.dtype.name, "shape": [array.size] if self._is_borrowed else list(array.shape)}

    def destroy(self) -> None:
        self._array = None

    @property
    def capsule(self) -> Array:
        """LiteRT's handle for its C++ side. Here it is the memory itself."""
        return self._held()

    def _held(self) -> Array:
        if self._array is None:
            raise RefusedCallError("the buffer has been destroyed")
        return self._array

    def _start(self, count: int, dtype: np.dtype[Any]) -> Array:
        """A view of the first bytes, as `count` values of this type."""
        array = self._held()
        # NumPy's default type and a foreign byte order are slips, whose bytes would be read as noise.
        is_slip = dtype != array.dtype and (dtype == np.float64 or dtype.kind in "OSU" or not dtype.isnative)
        if is_slip or count * dtype.itemsize > array.nbytes:
            raise RefusedCallError(f"a buffer of {_described(array)} has no {count} values of {dtype}")
        return array.reshape(-1).view(np.uint8)[: count * dtype.itemsize].view(dtype)


def buffer_for(operand: Operand) -> TensorBuffer:
    if operand.dtype.hasobject:
        raise UsageError(f"a buffer cannot hold {operand}; use a signature runner for strings")
    if operand.type in PACKED_BITS:
        return TensorBuffer(np.zeros(stored_size(operand.type, operand.size), np.uint8), operand.shape)
    return TensorBuffer(np.zeros(operand.shape, operand.dtype))


def shape_for(buffer: TensorBuffer, operand: Operand, signature: list[int]) -> Shape:
    """The shape that an input takes from its buffer. Flat memory can size only one free dimension."""
    held = memory_of(buffer, operand)
    is_packed = operand.type in PACKED_BITS
    shape = buffer._packed_shape if is_packed else held.shape
    if shape is not None and FREE in signature and fits(shape, signature):
        return shape
    if held.nbytes == stored_size(operand.type, operand.size):
        return operand.shape
    row = math.prod(size for size in signature if size != FREE)
    if signature.count(FREE) == 1 and not is_packed and row and held.size % row == 0:
        return tuple(held.size // row if size == FREE else size for size in signature)
    wanted = f"shape {signature}" if FREE in signature else f"{operand.size:,} values"
    raise UsageError(f"{operand} needs a buffer of {wanted}; got one of {_described(held)}")


def load(buffer: TensorBuffer, operand: Operand) -> Array:
    """An input's values, once it has the buffer's shape."""
    held = memory_of(buffer, operand)
    if operand.type in PACKED_BITS:
        return decode(held.tobytes(), operand.type, operand.shape)
    return held.reshape(operand.shape)


def store(buffer: TensorBuffer, operand: Operand, values: Array) -> None:
    """An output's values go to the start of its buffer, which may be larger."""
    held, size = memory_of(buffer, operand), stored_size(operand.type, values.size)
    if held.nbytes < size or not held.flags.writeable:
        raise UsageError(
            f"{operand} needs a writable buffer of {size:,} bytes; got one of {_described(held)}"
        )
    if operand.type in PACKED_BITS:
        values = np.frombuffer(encode(values, operand.type), held.dtype)
    held.reshape(-1)[: values.size] = values.reshape(-1)


def memory_of(buffer: TensorBuffer, operand: Operand) -> Array:
    """Bytes of another type would be read as noise."""
    if not isinstance(buffer, TensorBuffer):
        raise UsageError(f"{operand} takes a TensorBuffer; got {buffer!r:.80}")
    held = buffer._held()
    if held.dtype not in ((np.uint8, np.int8) if operand.type in PACKED_BITS else (operand.dtype,)):
        raise UsageError(f"{operand} needs a buffer of its own type; got one of {_described(held)}")
    return held


def _checked(array: object) -> Array:
    if not isinstance(array, np.ndarray) or array.dtype.kind in "OSU":
        raise UsageError(f"a buffer takes a NumPy array of numbers; got {array!r:.80}")
    return array


def _described(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
