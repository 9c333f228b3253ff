"""The tensors of a graph at run time."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oneop.kernels.machine.limits import Budget
from oneop.kernels.machine.scratch import ConstantCache
from oneop.kernels.operand import KernelError, Operand, Packed
from oneop.kernels.types import FLOATS, INTEGERS, SUB_BYTE, Types
from oneop.schema.enums import TensorType
from oneop.schema.errors import ModelError
from oneop.schema.quantization import Quantization
from oneop.schema.records import dataclass
from oneop.schema.sparse import densify
from oneop.schema.tables import OMITTED, BlockwiseQuantization, Model, MultiAxisQuantization, SubGraph, Tensor
from oneop.schema.values import DTYPES, PACKED_BITS, Array, blank, decode, frozen, stored_size

SlotState = tuple[Operand, Array | None, bool]  # what an allocation gives a tensor


@dataclass(eq=False)
class Slot:
    """Where a tensor lives."""

    declared: Operand  # as in the file, but for a resized input's shape
    operand: Operand  # as last prepared
    budget: Budget
    _array: Array | None = None
    is_dynamic: bool = False  # its shape is only known at invoke
    may_vary: bool = False  # its shape depends on an input with a free length, or one that was resized
    is_output: bool = False  # of its graph, so the caller relies on its declared type

    @property
    def array(self) -> Array | None:
        """Always contiguous. Reading it unpacks a 4- or 2-bit constant."""
        return self.operand.constant if self._array is None else self._array

    @array.setter
    def array(self, array: Array | None) -> None:
        self._array = array

    def save(self) -> SlotState:
        return self.operand, self._array, self.is_dynamic

    def restore(self, state: SlotState) -> None:
        self.operand, self._array, self.is_dynamic = state

    def reserve(self, operand: Operand) -> Array:
        """Gives the tensor an array of its own, or keeps the one that it has if that fits."""
        if self.array is None or self.array.shape != operand.shape or not self.array.flags.writeable:
            self.budget.limits.check_shape(operand.shape, operand.dtype.itemsize, operand.name)
            self.budget.hold(id(self), operand.nbytes, operand)
            self.array = blank(operand.shape, operand.dtype)
        self.operand = operand
        return self.array

    def store(self, array: Array) -> None:
        if array.dtype != self.operand.dtype:
            raise KernelError(f"{self.operand} cannot hold {array.dtype} values")
        fits = array.shape == self.operand.shape
        np.copyto(self.reserve(self.operand if fits else replace(self.operand, shape=array.shape)), array)

    def reset(self) -> None:
        """Sets a variable as LiteRT does: to the zero point if it is INT8, and otherwise to 0."""
        if self.array is None:
            return
        if self.operand.quantization and self.operand.type == TensorType.INT8:
            self.array[...] = self.operand.quantization.zero_points.astype(np.int8).flat[0]
        else:
            self.array[...] = blank((), self.operand.dtype)


def operand_of(model: Model, graph: SubGraph, index: int, cache: ConstantCache) -> Operand:
    """A tensor of the file, with its constant values if it has any."""
    tensor = graph.tensors[index]
    name = tensor.name or f"tensor {index}"
    try:
        quantization, constant = _quantization(model, graph, tensor, cache), _held(model, tensor, cache)
    except (ModelError, KernelError) as error:
        raise ModelError(f"tensor {index} ({name!r}): {error}") from None
    details = tensor.quantization.details if tensor.quantization else None
    is_multi_axis = quantization is None and isinstance(details, MultiAxisQuantization)
    return Operand(
        name,
        tensor.type,
        tuple(tensor.shape),
        quantization,
        constant,
        is_variable=tensor.is_variable,
        is_sparse=tensor.sparsity is not None,
        unsupported_quantization="multi-axis" if is_multi_axis else "",
    )


def _held(model: Model, tensor: Tensor, cache: ConstantCache) -> Array | Packed | None:
    """Weights of under a byte stay as they are stored, and the tensors of one buffer share them."""
    data, shape = model.data(tensor), tuple(tensor.shape)
    if data is None or tensor.type not in PACKED_BITS or tensor.sparsity or 0 in shape:
        return _constant(model, tensor, cache.budget)
    key, count = (tensor.buffer, tensor.type, shape), math.prod(shape)
    cache.budget.limits.check_shape(shape, 1, "its expansion")
    stored = np.frombuffer(data, np.uint8, stored_size(tensor.type, count))
    reserve = partial(cache.budget.hold, key, count, "unpacked weights")
    return cache.get(key, partial(Packed, frozen(stored), tensor.type, shape, reserve))


def _constant(model: Model, tensor: Tensor, budget: Budget) -> Array | None:
    data, shape, dtype = model.data(tensor), tuple(tensor.shape), DTYPES[tensor.type]
    if data is None:
        return None
    if tensor.sparsity or tensor.type in PACKED_BITS or dtype.hasobject or 0 in shape:
        budget.limits.check_shape(shape, dtype.itemsize, "its expansion")
        budget.hold(
            id(tensor), math.prod(shape) * dtype.itemsize + len(data) * dtype.hasobject, "its expansion"
        )
    if tensor.sparsity:
        return densify(data, tensor.type, shape, tensor.sparsity)
    return decode(data, tensor.type, shape)


def _quantization(model: Model, graph: SubGraph, tensor: Tensor, cache: ConstantCache) -> Quantization | None:
    table = tensor.quantization
    if table and isinstance(table.details, BlockwiseQuantization):
        return _blockwise(model, graph, tensor, table.details, cache)
    return Quantization.stored(tensor)


def _blockwise(
    model: Model, graph: SubGraph, tensor: Tensor, details: BlockwiseQuantization, cache: ConstantCache
) -> Quantization:
    size = details.block_size
    if size < 1 or not tensor.shape or tensor.shape[-1] % size:
        raise ModelError(f"blocks of {size} do not divide the last axis of {tensor.shape}")
    if details.block_shape not in ([], [1] * (len(tensor.shape) - 1) + [size]):
        raise ModelError(f"its blocks of {size} must lie along the last axis; got {details.block_shape[:65]}")
    shape = (*tensor.shape[:-1], tensor.shape[-1] // size)

    def per_block(index: int, types: Types, dtype: type) -> Array | None:
        source = graph.tensors[index]
        fits = source.type in types and 0 < math.prod(source.shape) == math.prod(shape)
        values = _constant(model, source, cache.budget) if fits else None
        if values is None:
            return None
        key = (source.buffer, source.type, source.sparsity and id(source), shape, dtype)
        cache.budget.hold((key, "blocks"), values.size * np.dtype(dtype).itemsize, "its blocks")
        return cache.get(key, lambda: frozen(values.reshape(shape).astype(dtype)))

    def refusal(index: int, what: str) -> ModelError:
        got = f"{graph.tensors[index].type}{graph.tensors[index].shape}"
        return ModelError(f"its {what} must be a constant of shape {list(shape)}; tensor {index} is {got}")

    scales = per_block(details.scales, FLOATS, np.float32)
    if scales is None:
        raise refusal(details.scales, "scales")
    zero_points = np.broadcast_to(np.int64(0), shape)
    if details.zero_points != OMITTED:
        stored = per_block(details.zero_points, INTEGERS | SUB_BYTE, np.int64)
        if stored is not None:
            zero_points = stored
        elif details.zero_points != 0:  # 0 is also what a writer that left the field unset stores
            raise refusal(details.zero_points, "zero points")
    return Quantization(scales, zero_points, block_size=size)
