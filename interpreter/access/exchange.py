"""Moves the user's values into and out of a graph, and says what is wrong when they do not fit."""

import operator
from collections.abc import Iterable, Mapping
from contextvars import copy_context
from typing import Any

import numpy as np

from oneop.interpreter.engine.graph import Graph
from oneop.interpreter.engine.runtime import Runtime
from oneop.interpreter.engine.tensors import Slot
from oneop.kernels.operand import Operand
from oneop.kernels.types import ANY, STRING, SUB_BYTE
from oneop.schema.errors import InvokeError, PrepareError, UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec, fits
from oneop.schema.validate import MAX_DIMENSION
from oneop.schema.values import PACKED_BITS, Array, as_strings, has_dtype, integer_range

_PLAIN_TYPES = ANY - STRING - SUB_BYTE  # any array of their dtype holds valid values


def checked_index(index: Any, count: int, what: str) -> int:
    index = index[()] if isinstance(index, np.ndarray) else index
    if not isinstance(index, int | np.integer) or not 0 <= index < count:
        raise UsageError(f"the {what} index is a whole number in 0..{count - 1}; got {index!r:.80}")
    return int(index)


def find_tensor(graph: Graph, key: int | str) -> int:
    """A tensor's index, from that or its name."""
    if not isinstance(key, str):
        return checked_index(key, len(graph.slots), "tensor")
    found = graph.indices_by_name.get(key, [])
    if len(found) != 1:
        raise UsageError(f"tensors {found} are all named {key!r}" if found else f"no tensor is named {key!r}")
    return found[0]


def resize(graph: Graph, index: int, sizes: Iterable[Any], strict: bool) -> None:
    slot, tensor = graph.slots[index], graph.table.tensors[index]
    try:
        shape = tuple(map(_whole_number, sizes))
    except TypeError:
        raise UsageError(f"a shape is a list of whole numbers; got {sizes!r:.80}") from None
    if shape == slot.declared.shape:
        graph.resize(slot, shape)  # which confirms a placeholder size
        return
    if not all(0 <= size <= MAX_DIMENSION for size in shape):
        raise UsageError(f"{slot.declared} cannot have shape {list(shape)}; sizes are 0..{MAX_DIMENSION}")
    if slot.declared.is_constant:
        raise PrepareError(f"{slot.declared} is a constant, and cannot be resized")
    signature = tensor.shape_signature or list(slot.declared.shape)
    if strict and not fits(shape, signature):
        raise PrepareError(
            f"a strict resize changes only the -1s in {signature} of {slot.declared}; got {list(shape)}"
        )
    graph.resize(slot, shape)


def _whole_number(size: Any) -> int:
    """Scripts compute sizes with `/` and `np.ceil`."""
    return (
        int(size)
        if isinstance(size, float | np.floating) and float(size).is_integer()
        else operator.index(size)
    )


def allocate(runtime: Runtime, graph: Graph, may_postpone: bool = False) -> None:
    """A resize is the usual reason why a graph cannot be allocated, so the error tells of any."""
    try:
        runtime.allocate(graph)
        if graph.postponed and not may_postpone:
            raise PrepareError(f"{graph.postponed}{_placeholders(graph)}")
    except PrepareError as error:
        resizes = [
            f"; input {x.name!r} was resized from {shape} to {list(x.shape)}"
            for x, index in zip(graph.inputs, graph.table.inputs, strict=True)
            if list(x.shape) != (shape := graph.table.tensors[index].shape)
        ]
        raise PrepareError(f"{error}{''.join(resizes)}") from None


def require_sized(graph: Graph) -> None:
    """Raises what `allocate` postponed."""
    if graph.postponed and graph.is_allocated:
        raise InvokeError(f"{graph.postponed}{_placeholders(graph)}")


def _placeholders(graph: Graph) -> str:
    return "".join(
        f"; input {slot.declared} has the free dimensions of {graph.table.tensors[index].shape_signature}, "
        "and was not resized"
        for slot, index in zip(graph.input_slots, graph.table.inputs, strict=True)
        if slot in graph.unsized
    )


def as_array(operand: Operand, value: Any) -> Array:
    """A value that has the tensor's type already: nothing is cast."""
    try:
        array = as_strings(value) if operand.dtype.hasobject else np.asarray(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{operand} cannot hold {value!r:.80}: {error}") from None
    if not has_dtype(array, operand.dtype):
        advice = f"convert them with .astype(np.{operand.dtype})"
        if operand.quantization and array.dtype.kind == "f":
            advice = f"quantize them first, with {operand.quantization}"
        raise UsageError(f"{operand} takes {operand.dtype} values; got {array.dtype}: {advice}")
    if operand.type in PACKED_BITS:
        low, high = integer_range(operand.type)
        if (unfit := array[(array < low) | (array > high)]).size:
            raise UsageError(f"{operand} holds {low}..{high}; got {unfit[0]}")
    return array


@keeps_subnormals
def _from_python(operand: Operand, value: Any) -> Any:
    """Python's own numbers take the tensor's type, unless they could be either codes or real values."""
    if not isinstance(value, list | tuple | int | float | complex) or operand.dtype.hasobject:
        return value
    if operand.quantization:
        raise UsageError(f"{operand} is quantized: give its codes as an array of {operand.dtype}")
    return Spec(operand.type, Spec.of(value).signature).encode(value, repr(operand.name))


def write(graph: Graph, slot: Slot, array: Array) -> None:
    if slot.operand.constant is not None:
        raise UsageError(f"{slot.operand} is a constant, and cannot be set")
    if array.shape != slot.operand.shape:
        raise UsageError(
            f"{slot.operand} cannot take shape {list(array.shape)}: reshape the values, "
            "or call resize_tensor_input() and allocate_tensors()"
        )
    np.copyto(stored(graph, slot), array)


def stored(graph: Graph, slot: Slot) -> Array:
    """The array that holds a tensor's own values."""
    if slot.declared.constant is not None:
        return slot.declared.constant
    if not graph.is_allocated:
        raise UsageError(f"{slot.operand} has no memory yet: call allocate_tensors(), also after a resize")
    if slot.is_output and (array := slot.array) is not None:
        return array
    if slot.array is None and slot.is_dynamic:
        raise UsageError(f"{slot.operand} has no values until invoke() has found its shape")
    if slot.array is None and slot not in graph.written:
        raise UsageError(f"{slot.operand} has no values: no operator writes it")
    if slot.array is None or (graph.sharing and graph.sharing.is_overwritten(slot)):
        raise UsageError(
            f"{slot.operand} is an intermediate that is overwritten or fused away during invoke(); "
            "to keep it, pass experimental_preserve_all_tensors=True to the Interpreter"
        )
    return slot.array


def run(runtime: Runtime, graph: Graph, inputs: Mapping[int, Any]) -> None:
    """Resizes, allocates, sets the inputs by tensor index, and invokes."""
    if not _write_as_they_are(graph, inputs):
        operands = {index: graph.slots[index].operand for index in inputs}
        context = copy_context()  # so that Ctrl-C cannot leave `np.errstate` set
        arrays = {i: as_array(x, context.run(_from_python, x, inputs[i])) for i, x in operands.items()}
        for index, array in arrays.items():
            resize(graph, index, array.shape, strict=False)
        allocate(runtime, graph)
        for index, array in arrays.items():
            write(graph, graph.slots[index], array)
    runtime.invoke(graph)


def _write_as_they_are(graph: Graph, inputs: Mapping[int, Any]) -> bool:
    """The usual call, whose arrays need no check, conversion or resize. Any other writes nothing."""
    if not graph.is_allocated or graph.postponed:
        return False
    moves = []
    for index, value in inputs.items():
        slot = graph.slots[index]
        array = slot.array
        if array is None or type(value) is not np.ndarray or slot.operand.type not in _PLAIN_TYPES:
            return False
        if value.dtype != array.dtype or value.shape != array.shape or not array.flags.writeable:
            return False
        moves.append((array, value))
    for array, value in moves:
        array[...] = value
    return True
