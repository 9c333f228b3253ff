"""Reads lookup tables (LUTs), and makes one of any chain of operators between two 8-bit values."""

from functools import partial
from typing import Self

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import I8, U8, Value, call, concatenate, constant, intrinsic, select
from oneop.kernels.machine.scratch import private
from oneop.kernels.numerics.lut import all_codes
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .bound import BoundExpression, Function
from .pointwise import compute
from .tree import Apply, Constant, Expression, HeadResult, Load, nodes, numbered, substituted, type_of

_PERMUTE_BYTES = "llvm.x86.avx512.vpermi2var.qi.512"


def look_up(table: Memory, codes: Value) -> Value:
    return (table + 0).gather(codes.to(f"u{codes.dtype.itemsize}"))


@dataclass(frozen=True)
class TableLookup:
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
        quarters = [self.table.constant(64 * k, 64).to(I8) for k in range(4)]
        found = []
        for start in range(0, value.lanes, 64):
            codes = value.to(I8).pick(range(start, min(start + 64, value.lanes))).resize(64)
            low, high = (call(_PERMUTE_BYTES, codes, quarters[k], codes, quarters[k + 1]) for k in (0, 2))
            found.append(select(codes < 0, high, low))
        return concatenate(found).resize(value.lanes).to(self.table.dtype)


def table_reader(table: Array) -> Function:
    """The fastest way that this CPU has to look codes up."""
    if isa().permutes_bytes and table.nbytes == 256:
        return _PermuteLookup(
            Memory(private(table.shape, table.dtype, table))
        )  # aligned, as it is read often
    return (
        _ShuffleLookup.of(table)
        if isa().shuffle_bytes and table.nbytes == 256
        else TableLookup(Memory(table))
    )


def tabulated(expression: Expression) -> Expression:
    """Puts one lookup in the place of several terms that compute a byte from a byte and scalar constants."""
    leaves, terms = nodes(expression)
    if len(terms) < 2 or not any(map(_is_byte, terms)):
        return expression
    # For each node that varies, the bytes of which it is a function by themselves, the earliest first.
    keys: dict[Expression, list[Expression]] = {
        x: [x] * _is_byte(x) for x in leaves if _scalar_constant(x) is None
    }
    new: dict[Expression, Expression] = {}
    for term in terms:
        first, *others = [keys[x] for x in term.arguments if x in keys] or [[]]
        common = [x for x in first if all(x in each for each in others)]
        keys[term] = common + [term] * _is_byte(term)
        function, arguments = term.function, term.arguments
        if common and _is_byte(term) and any(isinstance(x, Apply) and x is not common[0] for x in arguments):
            function, arguments = partial(_lookup, term, common[0]), (common[0],)
        new[term] = Apply(function, tuple(new.get(x, x) for x in arguments), term.tensor)
    return new[expression]


def _is_byte(node: Expression) -> bool:
    return type_of(node) in (I8, U8)


def _scalar_constant(node: Expression) -> Array | None:
    if (
        isinstance(node, Load)
        and node.view.is_scalar
        and (values := node.tensor.operand.constant) is not None
    ):
        return np.broadcast_to(values.flat[node.view.offset], 256)
    return None


def _lookup(term: Apply, key: Expression) -> Function:
    """The terms' own code fills the table, so the two cannot differ."""
    assert not isinstance(key, Constant)
    (_, *constants), terms = numbered(substituted(term, {key: HeadResult(key.tensor)}))
    codes, table = all_codes(type_of(key)).astype(type_of(key)), private((256,), type_of(term))
    operands = [codes, *(x for x in map(_scalar_constant, constants) if x is not None)]
    for step in compute(BoundExpression(terms, operands, table.shape), table):
        step()
    return table_reader(table)
