"""The memory and control flow of the vector language.

A kernel is a Python function that runs once, to write its code. So Python's own `for` and `if`
unroll and specialise, while `loop` and `when` become the generated code's.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from oneop.kernels.machine.scratch import shapes_vary
from oneop.kernels.views import strides_of
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .assembly import current, instruction, statement
from .isa import isa
from .sizes import Size
from .values import (
    BOOL,
    I64,
    SCALAR,
    U8,
    DType,
    Index,
    PartialLanes,
    Value,
    constant,
    llvm_type,
    mangled,
    maximum,
    minimum,
    select,
    unify,
)


@dataclass(frozen=True)
class Pointer:
    """Counts in elements. Nothing need be aligned, and only the lanes that are asked for are touched."""

    name: str
    dtype: DType
    is_stack: bool = False  # so it has room for whole vectors

    def __add__(self, offset: Index) -> "Pointer":
        if isinstance(offset, int) and offset == 0:
            return self
        text = f"getelementptr {llvm_type(self.dtype)}, ptr {self.name}, {unify(offset)[0]}"
        return Pointer(instruction(text), self.dtype, self.is_stack)

    def as_base(self) -> "Pointer":
        """For many constant offsets in a loop, each of which LLVM would otherwise try to strength-reduce."""
        return replace(self, name=instruction(f"freeze ptr {self.name}"))

    def view(self, dtype: DTypeLike) -> "Pointer":
        return replace(self, dtype=np.dtype(dtype))

    def load(self, lanes: int = SCALAR) -> Value:
        if isinstance(lanes, PartialLanes) and not self.is_stack:
            return _masked_load(self, lanes)
        text = f"load {llvm_type(self.dtype, lanes)}, ptr {self.name}, align 1"
        return Value(instruction(text), self.dtype, lanes)

    def load_where(self, mask: Value, otherwise: Value) -> Value:
        """Touches only the lanes of the mask. It is slow unless the CPU `has_masked_moves`."""
        name = f"{otherwise.type} @llvm.masked.load.{mangled(otherwise)}.p0"
        current().declarations[f"declare {name}(ptr, i32, {mask.type}, {otherwise.type})"] = None
        text = f"call {name}(ptr {self.name}, i32 1, {mask}, {otherwise})"
        return Value(instruction(text), self.dtype, otherwise.lanes)

    def store(self, value: Value) -> None:
        assert value.dtype == self.dtype, f"cannot store {value.type} as {self.dtype}"
        if value.lanes and (partial := current().partial) and not self.is_stack:
            _masked_store(self, value, partial)
        else:
            statement(f"store {value}, ptr {self.name}, align 1")

    def gather(self, indices: Value) -> Value:
        """The elements at these indices."""
        vector = constant(0, self.dtype, indices.lanes)
        for k in range(indices.lanes):
            element = (self + indices.lane(k).to(I64)).load()
            vector = replace(vector, name=instruction(f"insertelement {vector}, {element}, i32 {k}"))
        return vector

    def prefetch(self) -> None:
        current().declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        statement(f"call void @llvm.prefetch.p0(ptr {self.name}, i32 0, i32 2, i32 1)")


def on_stack(vector: Value) -> Pointer:
    """A copy whose lanes can be indexed at run time."""
    space = f"alloca [{vector.lanes} x {llvm_type(vector.dtype)}], align 16"
    slot = Pointer(instruction(space, at_entry=True), vector.dtype, is_stack=True)
    slot.store(vector)
    return slot


def _masked_load(source: Pointer, lanes: PartialLanes) -> Value:
    """The lanes past the end are zeros."""
    zeros = constant(0, source.dtype, lanes)
    if has_masked_moves(source.dtype):
        return source.load_where(lanes.mask, zeros)
    slot = on_stack(zeros)
    _copy_elements(source, slot, lanes.count)
    return slot.load(lanes)


def _masked_store(out: Pointer, value: Value, lanes: PartialLanes) -> None:
    assert value.lanes == lanes, f"a span of {lanes} lanes cannot mask {value.type}"
    if has_masked_moves(out.dtype):
        name = f"llvm.masked.store.{mangled(value)}.p0"
        current().declarations[f"declare void @{name}({value.type}, ptr, i32, {lanes.mask.type})"] = None
        statement(f"call void @{name}({value}, ptr {out.name}, i32 1, {lanes.mask})")
    else:
        _copy_elements(on_stack(value), out, lanes.count)


def has_masked_moves(dtype: DType) -> bool:
    """Without them LLVM writes a branch for each lane, which is slow to compile."""
    return "avx512bw" in isa().features or ("avx2" in isa().features and dtype.itemsize >= 4)


def _copy_elements(source: Pointer, out: Pointer, count: Value) -> None:
    for k in loop(count):
        (out + k).store((source + k).load())


def either(condition: Value, chosen: Pointer, otherwise: Pointer) -> Pointer:
    return replace(chosen, name=instruction(f"select {condition}, ptr {chosen.name}, ptr {otherwise.name}"))


class Memory:
    """An array as an argument. Code is specialised on its type, shape and strides, never its values.

    If the operator's shapes may vary, the extents of the `free` axes, and the strides that step over them,
    are `Size`s. A free axis does not broadcast, so that the code for a length of 1 is the same.
    """

    def __init__(self, array: Array, free: Collection[int] = ()) -> None:
        self.array, self.dtype = array, U8 if array.dtype == BOOL else array.dtype  # a boolean is a byte
        # In a kernel, each `Size` among these is a `Value`.
        self.shape: tuple[Any, ...] = array.shape
        self.strides: tuple[Any, ...] = tuple(strides_of(array))
        if free and shapes_vary():
            self._free({axis % array.ndim for axis in free})

    def _free(self, axes: Collection[int]) -> None:
        shape, strides = list(self.shape), list(self.strides)
        steps = [stride // self.array.itemsize for stride in self.array.strides]
        for axis in axes:
            shape[axis], strides[axis] = Size(shape[axis]), steps[axis]
        for axis in axes:
            for k, stride in enumerate(strides):
                may_tie = k < axis or k not in axes  # over a length of 1, the outer stride is no larger
                if steps[axis] and abs(stride) + may_tie > abs(steps[axis]):
                    strides[k] = Size(stride)
        self.shape, self.strides = tuple(shape), tuple(strides)

    def __add__(self, offset: Index) -> Pointer:
        return Pointer(current().addresses[id(self)], self.dtype) + offset

    def constant(self, offset: int = 0, lanes: int = SCALAR) -> Value:
        """Loaded once, as the kernel starts. LLVM would load it again after each store."""
        element, start = llvm_type(self.dtype), current().addresses[id(self)]
        place = instruction(f"getelementptr {element}, ptr {start}, i64 {offset}", at_entry=True)
        text = f"load {llvm_type(self.dtype, lanes)}, ptr {place}, align 1"
        return Value(instruction(text, at_entry=True), self.dtype, lanes)

    def at(self, *indices: Index) -> Pointer:
        """The element with these leading indices. An axis of size 1 broadcasts."""
        pointer = self + 0
        for index, stride in zip(indices, self.strides, strict=False):
            if isinstance(stride, Value) or stride:
                pointer += index * stride
        return pointer


class Variable:
    """A value that a loop carries, kept in a register."""

    def __init__(self, initial: Index) -> None:
        (self._like,) = unify(initial)
        self._lanes = legal_lanes(self._like.lanes)
        self._slot = instruction(f"alloca {llvm_type(self._like.dtype, self._lanes)}", at_entry=True)
        self.set(self._like)

    def get(self) -> Value:
        dtype, lanes = self._like.dtype, self._like.lanes
        held = Value(
            instruction(f"load {llvm_type(dtype, self._lanes)}, ptr {self._slot}"), dtype, self._lanes
        )
        return replace(self._like, name=(held if lanes == self._lanes else held.pick(range(lanes))).name)

    def set(self, value: Index) -> None:
        held = unify(self._like, value)[1]
        if held.lanes != self._lanes:
            held = held.pick((min(k, held.lanes) for k in range(self._lanes)), replace(held, name="undef"))
        statement(f"store {held}, ptr {self._slot}")


def legal_lanes(lanes: int) -> int:
    """The next power of two. LLVM takes any other vector apart, lane by lane, to carry it across a branch."""
    return lanes and 1 << (lanes - 1).bit_length()


class Work(NamedTuple):
    """What one call of a kernel is to do: a range of its items, with memory of its thread's own."""

    first: Value = Value("%first", I64)
    last: Value = Value("%last", I64)
    local: Pointer = Pointer("%local", np.dtype(np.uint8))

    @property
    def note(self) -> Pointer:
        """A word in which a kernel can note what `local` holds, for its next range of items."""
        return self.local.view(I64) + -1

    def forget(self) -> None:
        self.note.store(constant(-1, I64))

    def items(self, *counts: Index) -> Iterator[list[Value]]:
        """Loops over the items, as indices into a grid of these sizes."""
        for item in loop(self.last, start=self.first):
            yield unravel(unify(item)[0], counts)


def unravel(index: Value, counts: Sequence[Index]) -> list[Value]:
    indices = []
    for count in reversed(counts[1:]):
        indices.append(index % count)
        index //= count
    return [index, *reversed(indices)]


@contextmanager
def when(condition: Value) -> Iterator[None]:
    then, done = current().name("then"), current().name("done")
    statement(f"br {condition}, label %{then}, label %{done}", f"{then}:")
    yield
    statement(f"br label %{done}", f"{done}:")


def patched(condition: Value, function: Callable[[Value], Value], x: Value, usual: Value) -> Value:
    """`select(condition, function(x), usual)`, which may skip the function if no lane needs it."""
    if x.lanes != legal_lanes(x.lanes):
        return select(condition, function(x), usual)
    result = Variable(usual)
    with when(condition.any()):
        result.set(select(condition, function(x), usual))
    return result.get()


def repeat_while(condition: Variable) -> Iterator[None]:
    """Runs the body, and again for as long as the condition then holds."""
    body, done = current().name("body"), current().name("done")
    statement(f"br label %{body}", f"{body}:")
    yield
    statement(f"br {condition.get()}, label %{body}, label %{done}", f"{done}:")


def loop(stop: Index, step: int = 1, start: Index = 0, unroll: int = 1) -> Iterator[Index]:
    """`range(start, stop, step)` in the generated code."""
    if isinstance(start, int) and isinstance(stop, int):
        if len(indices := range(start, stop, step)) < 2 * unroll:
            yield from indices
            return
        count: Index = len(indices)
    elif unroll > 1:
        count = maximum(stop - start + (step - 1), 0) // step
    if unroll > 1:
        whole = start + count // unroll * unroll * step
        for index in loop(whole, step * unroll, start):
            yield from (index + k * step for k in range(unroll))
        yield from loop(stop, step, whole, unroll if isinstance(count, int) else 1)
        return
    counter = Variable(start)
    with nullcontext() if isinstance(start, int) and isinstance(stop, int) else when(counter.get() < stop):
        going = Variable(counter.get() < stop)
        for _ in repeat_while(going):
            index = counter.get()
            yield index
            counter.set(index + step)
            going.set(counter.get() < stop)


def spans(count: Index, width: int) -> Iterator[tuple[Index, int]]:
    """Covers `count` elements with vectors of `width`, and one shorter if need be: each start and length.

    For a run-time `count` the last vector is as wide as the others, and masked: `load(lanes)` gives zeros
    past the end, `store` stops there, and `resize` and `or_else` fill those lanes for a reduction.
    """
    whole = count - count % width
    for start in loop(whole, width):
        yield start, width
    if isinstance(count, int):
        if count % width:
            yield whole, count % width
    elif width > 1:
        assert current().partial is None, "masked spans do not nest"
        with when(whole < count):
            lanes = current().partial = PartialLanes.first(count - whole, width)
            yield whole, lanes
            current().partial = None


def tiles(count: Index, size: int) -> Iterator[Index]:
    """The starts of equal tiles that cover `count`. The last may overlap, so a remainder needs no code.

    `count` is at least `size`.
    """
    for start in loop(count, size):
        if isinstance(start, int) and isinstance(count, int):
            yield min(start, count - size)
        else:
            yield start if isinstance(count, int) and count % size == 0 else minimum(start, count - size)
