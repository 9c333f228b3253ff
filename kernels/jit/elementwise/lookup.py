"""Elementwise operators on quantized tensors whose results are in a LUT."""

from typing import Self

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import I8, DType, Value, call, concatenate, constant, intrinsic, select
from oneop.kernels.jit.expressions.bound import Function
from oneop.kernels.jit.fusion.roles import Tensor, elementwise
from oneop.kernels.machine.scratch import private
from oneop.kernels.node import Node
from oneop.kernels.numerics.lut import Lookup, all_codes
from oneop.kernels.ops.elementwise.quantized_binary import QuantizedBinary
from oneop.kernels.ops.elementwise.squared_difference import QuantizedSquaredDifference
from oneop.kernels.registry import Kernel, for_reference_kernels
from oneop.kernels.types import EIGHT_BIT, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.records import dataclass
from oneop.schema.values import Array

_PERMUTE_BYTES = "llvm.x86.avx512.vpermi2var.qi.512"


def look_up(table: Memory, codes: Value) -> Value:
    return (table + 0).gather(codes.to(f"u{codes.dtype.itemsize}"))


@dataclass(frozen=True)
class _Gather:
    """Indexed by the bits of one code, or of two bytes."""

    table: Memory

    def __call__(self, value: Value, low_byte: Value | None = None) -> Value:
        if low_byte is not None:
            value = (value.to("u1").to("u2") << 8) | low_byte.to("u1").to("u2")
        return look_up(self.table, value)


@dataclass(frozen=True)
class _ShuffleLookup:
    """Looks 16 bytes up at once, with a shuffle for each 16 entries: one half of a register has the
    entries below 128, and the other those above. An index meets its own 16 and all before them, so
    each row holds only the bits in which it differs from the row before.
    """

    entries: Memory
    rows: Memory

    @classmethod
    def of(cls, table: Array) -> Self:
        rows = table.view(I8).reshape(2, 8, 16).swapaxes(0, 1).reshape(8, 32)
        return cls(Memory(table), Memory(np.concatenate([rows[:1], rows[1:] ^ rows[:-1]])))

    def __call__(self, value: Value) -> Value:
        if value.lanes <= 8:
            return look_up(self.entries, value)
        parts = [value.to(I8).pick(range(k, min(k + 16, value.lanes))) for k in range(0, value.lanes, 16)]
        found = [_shuffled(self.rows, part.resize(16)) for part in parts]
        return concatenate(found).resize(value.lanes).to(self.entries.dtype)


def _shuffled(rows: Memory, codes: Value) -> Value:
    indices, found = concatenate([codes, codes ^ -128]), constant(0, I8, 32)
    for k in range(8):
        found ^= call(isa().shuffle_bytes, found, rows.at(k).load(32), indices)
        indices = intrinsic("ssub.sat", indices, 16)
    return found.pick(range(16)) ^ found.pick(range(16, 32))


@dataclass(frozen=True)
class _PermuteLookup:
    """Looks 64 bytes up in each half of the table, and lets their top bits choose."""

    table: Memory

    def __call__(self, value: Value) -> Value:
        quarters = [(self.table + 64 * k).view(I8).load(64) for k in range(4)]
        found = []
        for start in range(0, value.lanes, 64):
            codes = value.to(I8).pick(range(start, min(start + 64, value.lanes))).resize(64)
            low, high = (call(_PERMUTE_BYTES, codes, quarters[k], codes, quarters[k + 1]) for k in (0, 2))
            found.append(select(codes < 0, high, low))
        return concatenate(found).resize(value.lanes).to(self.table.dtype)


def unary(plan: Lookup, *tensors: Tensor) -> Function:
    if isa().permutes_bytes and plan.table.nbytes == 256:
        return _PermuteLookup(Memory(plan.table))
    shuffles = isa().shuffle_bytes and plan.table.nbytes == 256
    return _ShuffleLookup.of(plan.table) if shuffles else _Gather(Memory(plan.table))


@for_reference_kernels
def _compile_lookups(plain: Kernel) -> None:
    if plain.plan is Lookup:
        elementwise(plain.op, QUANTIZED, plan=Lookup)(unary)


def _is_irregular(plan: QuantizedBinary, node: Node) -> bool:
    """The usual SQUARED_DIFFERENCE is faster as arithmetic."""
    return not isinstance(plan, QuantizedSquaredDifference)


@elementwise((Op.SQUARED_DIFFERENCE, Op.PRELU), EIGHT_BIT, plan=QuantizedBinary, when=_is_irregular)
def tabulated(plan: QuantizedBinary, a: Tensor, b: Tensor, out: Tensor) -> Function:
    return table_of_pairs(plan, a.dtype, out.dtype)


def table_of_pairs(plan: QuantizedBinary, operands: DType, result: DType) -> Function:
    codes = all_codes(operands)
    table = plan(codes[:, None], codes)
    return _Gather(Memory(private((table.size,), result, table.ravel())))
