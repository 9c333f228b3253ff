"""The arithmetic of the vector language: operations on a `Value` write the code that computes them.

A value is a scalar or a vector of any length; LLVM maps it onto the registers that the CPU has.
Python numbers and scalars broadcast, and types never convert by themselves.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oneop.schema.records import dataclass

from .assembly import current, instruction

DType = np.dtype[Any]
F32, F64, I8, U8, I16, I32, I64, BOOL = (
    np.dtype(code) for code in ("f4", "f8", "i1", "u1", "i2", "i4", "i8", "?")
)
SCALAR = 0  # as a count of lanes


@cache
def llvm_type(dtype: DType, lanes: int = SCALAR) -> str:
    name = {"f2": "half", "f4": "float", "f8": "double", "b1": "i1"}.get(
        dtype.str[1:], f"i{8 * dtype.itemsize}"
    )
    return f"<{lanes} x {name}>" if lanes else name


def _operator(
    signed: str, unsigned: str, real: str, swapped: bool = False
) -> Callable[["Value", Any], "Value"]:
    def apply(left: "Value", right: Any) -> "Value":
        a, b = unify(right, left) if swapped else unify(left, right)
        name = {"i": signed, "f": real}.get(a.dtype.kind, unsigned)
        return Value(instruction(f"{name} {a}, {b.name}"), BOOL if "cmp" in name else a.dtype, a.lanes)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: DType
    lanes: int = SCALAR
    __array_ufunc__ = None

    __add__ = __radd__ = _operator("add", "add", "fadd")
    __sub__ = _operator("sub", "sub", "fsub")
    __rsub__ = _operator("sub", "sub", "fsub", swapped=True)
    __mul__ = __rmul__ = _operator("mul", "mul", "fmul")
    __truediv__ = _operator("sdiv", "udiv", "fdiv")  # integers round towards zero, as in C
    __rtruediv__ = _operator("sdiv", "udiv", "fdiv", swapped=True)
    __floordiv__ = _operator("udiv", "udiv", "")  # for indices, which are never negative
    __rfloordiv__ = _operator("udiv", "udiv", "", swapped=True)
    __mod__ = _operator("urem", "urem", "")
    __rmod__ = _operator("urem", "urem", "", swapped=True)
    __lshift__ = _operator("shl", "shl", "")
    __rshift__ = _operator("ashr", "lshr", "")
    __and__ = _operator("and", "and", "")
    __or__ = _operator("or", "or", "")
    __xor__ = _operator("xor", "xor", "")
    __lt__ = _operator("icmp slt", "icmp ult", "fcmp olt")
    __le__ = _operator("icmp sle", "icmp ule", "fcmp ole")
    __gt__ = _operator("icmp sgt", "icmp ugt", "fcmp ogt")
    __ge__ = _operator("icmp sge", "icmp uge", "fcmp oge")
    equals = _operator("icmp eq", "icmp eq", "fcmp oeq")
    differs = _operator("icmp ne", "icmp ne", "fcmp une")

    def __str__(self) -> str:
        return f"{llvm_type(self.dtype, self.lanes)} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a Value is only known when the code runs; use `when` or `select`")

    def __eq__(self, other: object) -> bool:
        raise TypeError("a Value is only known when the code runs; use `equals` or `differs`")

    __hash__ = object.__hash__

    def __neg__(self) -> "Value":
        if self.dtype.kind != "f":
            return 0 - self
        return Value(instruction(f"fneg {self}"), self.dtype, self.lanes)

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self) if self.dtype.kind == "f" else maximum(self, -self)

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    def to(self, dtype: DTypeLike) -> "Value":
        """Converts as C does. A float must be within the integer's range."""
        old, new = self.dtype, np.dtype(dtype)
        if self.type == llvm_type(new, self.lanes):
            return Value(self.name, new, self.lanes)
        if old.kind == new.kind == "f":
            how = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        elif old.kind == "f":
            how = "fptosi" if new.kind == "i" else "fptoui"
        elif new.kind == "f":
            how = "sitofp" if old.kind == "i" else "uitofp"
        else:
            how = "trunc" if new.itemsize < old.itemsize else "sext" if old.kind == "i" else "zext"
        return Value(instruction(f"{how} {self} to {llvm_type(new, self.lanes)}"), new, self.lanes)

    def saturate(self, dtype: DTypeLike) -> "Value":
        limits = np.iinfo(np.dtype(dtype).name)
        return clamp(self, limits.min, limits.max).to(dtype)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as another type, in as many lanes as that takes."""
        new = np.dtype(dtype)
        lanes = self.lanes * self.dtype.itemsize // new.itemsize
        return Value(instruction(f"bitcast {self} to {llvm_type(new, lanes)}"), new, lanes)

    def splat(self, lanes: int) -> "Value":
        if self.lanes == lanes:
            return self
        assert self.lanes == SCALAR, f"{self.type} does not broadcast to {lanes} lanes"
        single = instruction(f"insertelement {llvm_type(self.dtype, 1)} poison, {self}, i32 0")
        return Value(single, self.dtype, 1).pick([0] * lanes)

    def pick(self, indices: Iterable[int], other: "Value | None" = None) -> "Value":
        """A vector of the lanes with these indices. Those of `other` are numbered after this one's."""
        mask = [f"i32 {index}" for index in indices]
        second = self if other is None else other
        text = f"shufflevector {self}, {second}, <{len(mask)} x i32> <{', '.join(mask)}>"
        return Value(instruction(text), self.dtype, len(mask))

    def padded(self, lanes: int) -> "Value":
        """Repeats the last lane up to that length."""
        return self.pick(min(k, self.lanes - 1) for k in range(lanes))

    def resize(self, lanes: int) -> "Value":
        """The first lanes, or all of them and then zeros. Lanes past the end of a span become zeros too."""
        known = self.or_else(0)
        if lanes == self.lanes:
            return Value(known.name, self.dtype, lanes)
        return known.pick((min(i, self.lanes) for i in range(lanes)), constant(0, self.dtype, self.lanes))

    def or_else(self, filler: Any) -> "Value":
        """Puts `filler` in the lanes that lie past the end of a span whose length is a run-time value."""
        partial = current().partial
        return select(partial.mask, self, filler) if partial == self.lanes else self

    def lane(self, index: int) -> "Value":
        return Value(instruction(f"extractelement {self}, i32 {index}"), self.dtype)

    def any(self) -> "Value":
        """Whether a condition holds in any lane."""
        bits = instruction(f"bitcast {self} to i{self.lanes}")
        return Value(instruction(f"icmp ne i{self.lanes} {bits}, 0"), BOOL)

    def fold(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combines the lanes into a scalar, as a tree."""
        assert current().partial is None, "some lanes lie past the end; fold after the loop over spans"
        half = self.lanes // 2
        if not half:
            return self.lane(0)
        folded = combine(self.pick(range(half)), self.pick(range(half, 2 * half))).fold(combine)
        return combine(folded, self.lane(2 * half)) if self.lanes % 2 else folded


Index = Value | int


class PartialLanes(int):
    """The lanes of a span's last vector, of which only the first `count` exist."""

    count: Value
    mask: Value

    @classmethod
    def first(cls, count: Value, width: int) -> "PartialLanes":
        lanes = cls(width)
        lanes.count, lanes.mask = count, lane_numbers(width) < count.to(I32)
        return lanes


def lane_numbers(lanes: int) -> Value:
    return Value(f"<{', '.join(f'i32 {k}' for k in range(lanes))}>", I32, lanes)


def constant(number: float, dtype: DType, lanes: int = SCALAR) -> Value:
    if dtype.kind == "f":
        text = "0x" + struct.pack(">d", dtype.type(number)).hex()
    else:
        assert number == int(number), f"{number} is not an integer"
        text = str(int(number))
    return Value(f"splat ({llvm_type(dtype)} {text})" if lanes else text, dtype, lanes)


def unify(*operands: Any, lanes: int = SCALAR) -> list[Value]:
    """Values of one type and length. Numbers alone are indices."""
    dtype = None
    for operand in operands:
        if isinstance(operand, Value):
            assert dtype is None or operand.dtype == dtype, f"types differ: {dtype} and {operand.dtype}"
            dtype = operand.dtype
            if operand.lanes > lanes:
                lanes = operand.lanes
    dtype = I64 if dtype is None else dtype
    return [x.splat(lanes) if isinstance(x, Value) else constant(x, dtype, lanes) for x in operands]


def call(function: str, result: Value, *operands: Value) -> Value:
    """Calls an LLVM intrinsic that returns a value of the same type as `result`."""
    current().declarations[f"declare {result.type} @{function}({', '.join(x.type for x in operands)})"] = None
    text = f"call {result.type} @{function}({', '.join(map(str, operands))})"
    return Value(instruction(text), result.dtype, result.lanes)


def intrinsic(name: str, *operands: Any) -> Value:
    """One of LLVM's elementwise intrinsics, such as sqrt, floor or smax."""
    first, *others = unify(*operands)
    return call(f"llvm.{name}.{mangled(first)}", first, first, *others)


def mangled(value: Value) -> str:
    """Its type as the names of intrinsics spell it."""
    element = f"{'f' if value.dtype.kind == 'f' else 'i'}{8 * value.dtype.itemsize}"
    return f"v{value.lanes}{element}" if value.lanes else element


def multiply_add(a: Any, b: Any, c: Any) -> Value:
    """`a * b + c`; floats are rounded once where the CPU can."""
    a, b, c = unify(a, b, c)
    return intrinsic("fmuladd", a, b, c) if a.dtype.kind == "f" else a * b + c


def select(condition: Value, chosen: Any, otherwise: Any) -> Value:
    a, b = unify(chosen, otherwise, lanes=condition.lanes)
    return Value(instruction(f"select {condition}, {a}, {b}"), a.dtype, a.lanes)


def maximum(x: Any, bound: Any) -> Value:
    """As C++'s `std::max`: `x` if either is NaN."""
    a, b = unify(x, bound)
    if a.dtype.kind == "f":
        return select(a < b, b, a)
    return intrinsic("smax" if a.dtype.kind == "i" else "umax", a, b)


def minimum(x: Any, bound: Any) -> Value:
    a, b = unify(x, bound)
    if a.dtype.kind == "f":
        return select(b < a, b, a)
    return intrinsic("smin" if a.dtype.kind == "i" else "umin", a, b)


def clamp(x: Value, low: Any, high: Any) -> Value:
    return minimum(maximum(x, low), high)


def concatenate(vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    half = 1 << (len(vectors) - 1).bit_length() - 1
    left, right = concatenate(vectors[:half]), concatenate(vectors[half:])
    return left.pick(range(left.lanes + right.lanes), right.resize(left.lanes))
