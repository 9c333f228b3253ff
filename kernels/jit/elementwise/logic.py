"""Comparisons, logic, SELECT and CAST. A boolean is a byte, and any but 0 is true."""

import numpy as np

from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import BOOL as BOOLEAN
from oneop.kernels.jit.codegen.values import F32, I32, U8, DType, Value, select
from oneop.kernels.jit.expressions.bound import Function
from oneop.kernels.jit.expressions.tables import look_up
from oneop.kernels.jit.fusion.roles import Tensor, always, elementwise
from oneop.kernels.node import Node
from oneop.kernels.ops.elementwise.cast import Cast
from oneop.kernels.ops.elementwise.comparisons import ComparisonPlan
from oneop.kernels.registry.op_definition import Key
from oneop.kernels.types import BOOL
from oneop.schema.enums import Op
from oneop.schema.records import dataclass
from oneop.schema.values import Shape

from .arithmetic import NUMBERS

_TESTS: dict[Key, str] = {  # the methods of `Value`
    Op.EQUAL: "equals",
    Op.NOT_EQUAL: "differs",
    Op.LESS: "__lt__",
    Op.LESS_EQUAL: "__le__",
    Op.GREATER: "__gt__",
    Op.GREATER_EQUAL: "__ge__",
}


@dataclass(frozen=True)
class _Compare:
    test: str
    levels: tuple[Memory, ...]  # a LUT for each operand, or none
    are_booleans: bool

    def __call__(self, a: Value, b: Value) -> Value:
        if self.levels:
            a, b = look_up(self.levels[0], a), look_up(self.levels[1], b)
        elif self.are_booleans:
            a, b = _truth(a), _truth(b)
        holds: Value = getattr(a, self.test)(b)
        return holds.to(U8)


@elementwise(_TESTS, NUMBERS | BOOL)
def compare(plan: ComparisonPlan, a: Tensor, b: Tensor, out: Tensor) -> Function:
    return _Compare(_TESTS[plan.op], tuple(map(Memory, plan.levels or ())), a.dtype == BOOLEAN)


def _truth(x: Value) -> Value:
    return x.differs(0).to(U8)


def both(a: Value, b: Value) -> Value:
    return (a.differs(0) & b.differs(0)).to(U8)


def either(a: Value, b: Value) -> Value:
    return _truth(a | b)


def _negation(x: Value) -> Value:
    return x.equals(0).to(U8)


elementwise(Op.LOGICAL_AND, BOOL)(always(both))
elementwise(Op.LOGICAL_OR, BOOL)(always(either))
elementwise(Op.LOGICAL_NOT, BOOL)(always(_negation))


def _choose(condition: Value, on_true: Value, on_false: Value) -> Value:
    return select(condition.differs(0), on_true, on_false)


def _broadcasts_as_usual(shape: Shape, node: Node) -> bool:
    """SELECT may also match its condition with the first axis."""
    return shape == node.inputs[0].shape or node.inputs[0].size == 1


elementwise((Op.SELECT, Op.SELECT_V2), NUMBERS | BOOL, when=_broadcasts_as_usual)(always(_choose))


@dataclass(frozen=True)
class _Cast:
    old: DType
    new: DType

    def __call__(self, x: Value) -> Value:
        if BOOLEAN in (self.old, self.new):
            return _truth(x) if self.new == BOOLEAN else _truth(x).to(self.new)
        if self.old != F32 or self.new == F32:
            return x.to(self.new)
        # Toward zero, and saturating. NaN becomes the largest value.
        wide = self.new if self.new.itemsize > I32.itemsize else I32
        limits = np.iinfo(self.new.name)
        fits = x < float(limits.max)  # which may round up, past the type
        whole = select(fits & (x > float(limits.min)), x, float(limits.min)).to(wide)
        return select(fits, whole, limits.max).to(self.new)


@elementwise(Op.CAST, NUMBERS | BOOL, when=lambda _, node: node.outputs[0].type in NUMBERS | BOOL)
def cast(plan: Cast, x: Tensor, out: Tensor) -> Function:
    return _Cast(x.dtype, out.dtype)
