"""Generators for the random operators, seeded so that their results can be compared."""

import math
from typing import Any

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i32, i64, u32, u64
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


def _seeds(d: Draw) -> dict[str, Any]:
    return {"seed": d.choice(1, -1) * d.integer(1, 2**31 - 1), "seed2": d.integer(-(2**31), 2**31 - 1)}


@generator((Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL), f32)
def random_floats(d: Draw, op: Op, t: Spec) -> Recipe:
    # LiteRT writes normal numbers in pairs, past the end of an odd count.
    shape = d.shape(step=2 if op == Op.RANDOM_STANDARD_NORMAL else 1)
    d.reserve(math.prod(shape))
    return d.recipe(op, list(shape), **_seeds(d))


@generator(Op.MULTINOMIAL, f32)
def multinomial(d: Draw, op: Op, t: Spec) -> Recipe:
    logits, samples = t[d.size("batch", 5, 300), d.size("channels", most=4100)], d.size("samples", 9, 300)
    d.reserve(logits.shape[0] * samples)
    return d.recipe(op, logits, samples, output=d.pick("output", i64, i32), **_seeds(d))


@generator(Op.STABLEHLO_RNG_BIT_GENERATOR, u64)
def rng_bit_generator(d: Draw, op: Op, t: Spec) -> Recipe:
    algorithm = d.pick("algorithm", "DEFAULT", "PHILOX", "THREEFRY")
    state = d.rng.integers(0, 2**64, 2 if algorithm == "THREEFRY" else d.integer(2, 3), t.dtype)
    state[1] = d.choice(state[1], 2**32 - 2, 2**64 - 2)  # counters that carry
    bits = d.pick("bits", u32, i32, u64, i64)[d.shape()]
    d.reserve(math.prod(bits.shape))
    return d.recipe(op, t[state.shape], inputs=[state], output=[None, bits], algorithm=algorithm)
