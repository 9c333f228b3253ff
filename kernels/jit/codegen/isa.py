"""The instruction sets: how wide their registers are, and how they multiply small integers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, reduce
from operator import add

from oneop.schema.errors import UsageError
from oneop.schema.records import dataclass

from .toolchain import cpu_features
from .values import I8, I16, I32, U8, DType, Value, call


@dataclass(frozen=True)
class Isa:
    name: str
    features: tuple[str, ...]  # as LLVM names them
    lanes: int  # of 32 bits
    registers: int
    byte_input: DType | None = None  # the type that `dot` multiplies with int8, if it takes bytes at all
    dot_bytes: str = ""
    dot_pairs: str = ""
    multiply_pairs: str = ""  # as dot_pairs, without the accumulator
    multiply_bytes: str = ""  # unsigned by signed, and added in pairs to int16, which saturates
    packs: str = ""  # the name of a saturating pack, around its mnemonic
    shuffle_bytes: str = ""  # two lookups of 16 bytes in 16 bytes each; a negative index gives 0
    permute_words: str = ""  # looks each int32 lane up in one register, or with AVX-512 in two

    def dot(self, total: Value, a: Value, b: Value) -> Value:
        """Adds to each int32 lane the products of the four bytes, or two int16, in the same place.

        With `multiply_bytes` the total may be int16, and then each of its lanes takes two bytes.
        """
        if total.dtype == I16:
            return total + call(self.multiply_bytes, total, a, b)
        if a.dtype != I16 and self.dot_bytes:
            operands = (a, b) if "neon" in self.features else (a.view(I32), b.view(I32))
            return call(self.dot_bytes, total, total, *operands)
        if a.dtype == I16 and self.dot_pairs:
            return call(self.dot_pairs, total, total, a.view(I32), b.view(I32))
        if a.dtype == I16 and self.multiply_pairs:
            return total + call(self.multiply_pairs, total, a, b)
        products, group = a.to(I32) * b.to(I32), a.lanes // total.lanes
        return total + reduce(add, (products.pick(range(k, a.lanes, group)) for k in range(group)))

    def pack(self, a: Value, b: Value, dtype: DType) -> Value:
        """Saturates two vectors to half their width. Each 128 bits hold a part of `a`, and then of `b`."""
        name = self.packs.format({I16: "packssdw", I8: "packsswb", U8: "packuswb"}[dtype])
        return call(name, Value("", dtype, 2 * a.lanes), a, b)

    @property
    def widens_halves(self) -> bool:
        """Whether an instruction turns float16 into float32."""
        return "f16c" in self.features or "neon" in self.features

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or "neon" in self.features

    @property
    def permutes_bytes(self) -> bool:
        """Whether an instruction looks 64 bytes up in 128, as on CPUs with AVX-512 since Ice Lake."""
        return "avx512bw" in self.features and host_features().get("avx512vbmi", False)

    def emulated(self) -> "Isa":
        """The same layouts and tiles in plain operations, for testing them on any CPU."""
        return Isa(f"emulated-{self.name}", (), self.lanes, self.registers, self.byte_input)


_AVX2 = Isa(
    "avx2",
    ("avx2", "fma", "f16c"),
    8,
    16,
    multiply_pairs="llvm.x86.avx2.pmadd.wd",
    multiply_bytes="llvm.x86.avx2.pmadd.ub.sw",
    packs="llvm.x86.avx2.{}",
    shuffle_bytes="llvm.x86.avx2.pshuf.b",
    permute_words="llvm.x86.avx2.permd",
)
_AVX512 = Isa(
    "avx512",
    ("avx512f", "avx512bw", "avx512dq", "avx512vl", "fma", "f16c"),
    16,
    32,
    multiply_pairs="llvm.x86.avx512.pmaddw.d.512",
    multiply_bytes="llvm.x86.avx512.pmaddubs.w.512",
    packs="llvm.x86.avx512.{}.512",
    shuffle_bytes=_AVX2.shuffle_bytes,
    permute_words="llvm.x86.avx512.vpermi2var.d.512",
)


def _with_vnni(base: Isa, name: str, feature: str) -> Isa:
    bytes_, pairs = (f"llvm.x86.avx512.{op}.{32 * base.lanes}" for op in ("vpdpbusd", "vpdpwssd"))
    features = (*base.features, feature)
    return replace(base, name=name, features=features, byte_input=U8, dot_bytes=bytes_, dot_pairs=pairs)


# The best first.
INSTRUCTION_SETS = (
    _with_vnni(_AVX512, "avx512-vnni", "avx512vnni"),
    _AVX512,
    _with_vnni(_AVX2, "avx-vnni", "avxvnni"),
    _AVX2,
    Isa("neon-dot", ("neon", "dotprod"), 4, 32, I8, "llvm.aarch64.neon.sdot.v4i32.v16i8"),
    Isa("portable", (), 4, 16),
)
_CHOSEN: ContextVar[Isa | None] = ContextVar("isa", default=None)


def isa() -> Isa:
    """The instruction set that kernels are being bound and written for."""
    return _CHOSEN.get() or _default(os.environ.get("ONEOP_ISA", ""))


@contextmanager
def using(chosen: Isa) -> Iterator[None]:
    token = _CHOSEN.set(chosen)
    try:
        yield
    finally:
        _CHOSEN.reset(token)


@cache
def host_features() -> dict[str, bool]:
    features = cpu_features()
    with suppress(ImportError):  # on Arm, LLVM often misses what NumPy finds
        from numpy._core._multiarray_umath import __cpu_features__

        if __cpu_features__.get("ASIMDDP"):
            features |= {"neon": True, "dotprod": True}
    return features


def executable() -> list[Isa]:
    return [each for each in INSTRUCTION_SETS if all(map(host_features().get, each.features))]


@cache
def _default(name: str) -> Isa:
    choices = {each.name: each for each in (*executable(), *(each.emulated() for each in INSTRUCTION_SETS))}
    if name and name not in choices:
        raise UsageError(
            f"ONEOP_ISA is {name!r}; this CPU runs {', '.join(each.name for each in executable())}"
        )
    return choices[name] if name else executable()[0]
