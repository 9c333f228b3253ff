"""Moves values between lanes: transposes, and lookups in tables that fit in registers."""

from collections.abc import Sequence

from oneop.schema.values import Array

from .isa import isa
from .language import on_stack
from .values import I32, Value, call, concatenate, select


def interleave(a: Value, b: Value) -> Value:
    return a.pick((k // 2 + k % 2 * a.lanes for k in range(2 * a.lanes)), b)


def transposed(square: Sequence[Value]) -> Sequence[Value]:
    """Interleaves the upper rows with the lower ones, until each row holds one lane of all of them."""
    side, half = len(square), len(square) // 2
    zips = [[start + k // 2 + k % 2 * side for k in range(side)] for start in (0, half)]
    for _ in range(half.bit_length()):
        square = [square[k].pick(lanes, square[k + half]) for k in range(half) for lanes in zips]
    return square


def look_up_words(table: Array, indices: Value) -> Value:
    """`table[indices % len(table)]` for a short table of int32, whose length is a power of two."""
    width = isa().lanes
    if not isa().permute_words:
        return on_stack(_literal(table)).gather(indices & (len(table) - 1))
    registers = [_literal(table[k : k + width]) for k in range(0, len(table), width)]
    parts = (
        indices.pick(min(k + i, indices.lanes - 1) for i in range(width))
        for k in range(0, indices.lanes, width)
    )
    return concatenate([_permuted(registers, part) for part in parts]).pick(range(indices.lanes))


def _permuted(registers: Sequence[Value], indices: Value) -> Value:
    """An instruction reads one register, or with AVX-512 two. An index's higher bits choose among them."""
    if len(registers) == (2 if "avx512f" in isa().features else 1):
        return call(isa().permute_words, indices, registers[0], indices, *registers[1:])
    half = len(registers) // 2
    is_upper = indices << (32 - (half * indices.lanes).bit_length()) < 0
    return select(is_upper, _permuted(registers[half:], indices), _permuted(registers[:half], indices))


def _literal(numbers: Array) -> Value:
    return Value(f"<{', '.join(f'i32 {n}' for n in numbers.tolist())}>", I32, len(numbers))
