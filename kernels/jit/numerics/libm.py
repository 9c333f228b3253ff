"""Calls from generated code to the C library's math functions, for results with LiteRT's bits."""

import zlib
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from oneop.kernels.jit.codegen.assembly import current, instruction
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import legal_lanes, loop, on_stack
from oneop.kernels.jit.codegen.values import F32, Value, clamp, unify
from oneop.kernels.numerics.libm import c_function, prototype
from oneop.schema.values import ceil_div

from . import glibc

# Vector forms of the functions, by the fingerprint of the library whose bits they give.
_REPLICAS: dict[tuple[str, int], Callable[[Value], Value]] = {
    ("expf", 0x7B20F8A6): partial(glibc.expf, fused=True),
    ("expf", 0xC95996DA): partial(glibc.expf, fused=False),
    ("tanhf", 0x57DB98B5): glibc.tanhf,
    ("expm1f", 0x58D9A785): glibc.expm1f,
}
# A vector form holds only within these bounds. Beyond them the result is as at the bound, or is not needed.
RANGES = {"expf": (-104, 89), "expm1f": (-20, 0)}
_FUSING_SHOWS = (32.564632, -63.09946)  # the only inputs of `expf` that tell glibc's two builds apart


def call_c(name: str, value: Value, *others: Value | float, in_range: bool = False) -> Value:
    """What a function such as "expf" or "powf" gives for each lane. "expm1f" takes no positive input.

    A caller that knows each lane that it keeps to be `in_range` saves the clamp to `RANGES`.
    The code names the function and the loader finds it, so cached code is valid in any process.
    """
    operands = unify(value, *others)
    dtype, lanes = operands[0].dtype, operands[0].lanes
    assert prototype(name) == (dtype, len(operands)), f"{name} does not take {[x.type for x in operands]}"
    if not lanes:
        return _call(name, operands)
    if replica := replica_of(name):
        unit = min(isa().lanes, max(legal_lanes(lanes), 4))
        whole = ceil_div(lanes, unit) * unit  # LLVM splits vectors of other lengths badly
        x = value.padded(whole)
        result = replica(x if in_range or name not in RANGES else clamp(x, *RANGES[name])).pick(range(lanes))
        return Value(result.name, dtype, lanes)
    # A loop over the stack keeps the code short, and spills the vector registers once for all lanes.
    slots = [on_stack(x) for x in operands]
    for lane in loop(lanes):
        (slots[0] + lane).store(_call(name, [(slot + lane).load() for slot in slots]))
    return slots[0].load(lanes)


@cache
def replica_of(name: str) -> Callable[[Value], Value] | None:
    return _REPLICAS.get((name, _fingerprint(name))) if name in dict(_REPLICAS.keys()) else None


def _fingerprint(name: str) -> int:
    """A checksum of the library's results over all of float32. Another algorithm rounds some differently."""
    x = np.append(np.arange(0, 2**32, 16381, dtype=np.uint32).view(F32), np.array(_FUSING_SHOWS, F32))
    with np.errstate(all="ignore"):
        return zlib.crc32(c_function(name)(x[~np.isnan(x)]).tobytes())


def _call(name: str, scalars: list[Value]) -> Value:
    type = scalars[0].type
    # Without `nobuiltin`, LLVM may fold the call or put its own arithmetic in its place.
    declaration = f"declare {type} @{name}({', '.join(x.type for x in scalars)}) nobuiltin nounwind"
    current().declarations[declaration] = None
    return Value(instruction(f"call {type} @{name}({', '.join(map(str, scalars))})"), scalars[0].dtype)
