"""Samples from the uniform, normal and categorical distributions. Each operator has a Philox stream."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Context, Node
from oneop.kernels.numerics.libm import c_function
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops.copying import one_integer
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32, INT32
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .generators import WORKING_BYTES, Stream


@dataclass(frozen=True)
class Sampler:
    seeds: tuple[int, int]
    key: Hashable  # of its stream, in the interpreter's state


def _sampler(node: Node, out: Operand) -> Sampler:
    node.limits.check_bytes(WORKING_BYTES * out.size, f"drawing {out}")
    return Sampler((node.options.seed, node.options.seed2), node.key)


def _bind_draw(plan: Sampler, out: Array, context: Context, draw: Callable[[Stream], Array]) -> Steps:
    temporaries(WORKING_BYTES * out.size)

    def run() -> None:
        # Resetting the interpreter's state replaces the stream, so it is fetched at every run.
        stream = context.state(plan.key, partial(Stream.seeded, *plan.seeds))
        np.copyto(out, draw(stream).reshape(out.shape), "unsafe")

    return [run]


def _is_unseeded(options: Any) -> bool:
    return not (options and (options.seed or options.seed2))


@prepare(
    Op.RANDOM_UNIFORM,
    Op.RANDOM_STANDARD_NORMAL,
    inputs=("shape",),
    data=1,  # there is no such input, so the output's type picks the kernel
    pure=False,
    is_unseeded=_is_unseeded,
    operand_types={"shape": INT32},
    example="[2, 3], seed=1, seed2=2",
)
def random_floats(node: Node) -> Sampler:
    (shape,) = node.inputs
    shape.require_rank(1)
    return _sampler(node, node.output(node.integers(shape, [Type.FLOAT32]), Type.FLOAT32))


def _fractions(words: Array) -> Array:
    return np.asarray((words & 2**23 - 1).astype(np.float32) / 2**23)


@kernel(Op.RANDOM_UNIFORM, FLOAT32, takes_context=True)
def uniform(plan: Sampler, shape: Array, out: Array, context: Context) -> Steps:
    return _bind_draw(plan, out, context, lambda stream: _fractions(stream.words(out.size)))


@kernel(Op.RANDOM_STANDARD_NORMAL, FLOAT32, takes_context=True)
def normal(plan: Sampler, shape: Array, out: Array, context: Context) -> Steps:
    return _bind_draw(plan, out, context, partial(_box_muller, out.size))


def _box_muller(count: int, stream: Stream) -> Array:
    """Turns each pair of uniform fractions into a pair of normal values."""
    log, sin, cos = map(c_function, ("logf", "sinf", "cosf"))
    first, second = _fractions(stream.words(count + count % 2)).reshape(-1, 2).T
    radius = np.sqrt(-2 * log(np.maximum(first, 1e-7)))
    angle = (2 * np.pi * second.astype(np.float64)).astype(np.float32)
    return np.stack([sin(angle) * radius, cos(angle) * radius], axis=-1).ravel()[:count]


@prepare(
    Op.MULTINOMIAL,
    inputs=("logits", "num_samples"),
    pure=False,
    is_unseeded=_is_unseeded,
    operand_types={"num_samples": INT32},
    example="f32[2, 4], num_samples=3, seed=1, seed2=2",
)
def multinomial(node: Node) -> Sampler:
    logits, count = node.inputs
    logits.require_rank(2)
    require(logits.shape[1], f"{logits} has no classes")
    type = node.declared_type(Type.INT64)
    out = node.output((logits.shape[0], one_integer(node, count, [type])), type)
    out.require_type(Type.INT32, Type.INT64)
    return _sampler(node, out)


@kernel(Op.MULTINOMIAL, FLOAT32, takes_context=True)
def categorical(plan: Sampler, logits: Array, num_samples: Array, out: Array, context: Context) -> Steps:
    temporaries(WORKING_BYTES * logits.size)
    return _bind_draw(plan, out, context, partial(_classes, logits, out.shape[1]))


def _classes(logits: Array, count: int, stream: Stream) -> Array:
    """A class whose logit is not finite is never drawn."""
    batch = len(logits)
    # TensorFlow sets aside far more of the stream than it uses, and LiteRT keeps in step with it.
    words = stream.words(2 * batch * count, advance=batch * ceil_div(count, 4) * 4 * 512).astype(np.int64)
    fractions = ((words[::2] & 2**20 - 1) << 32 | words[1::2]).reshape(batch, count) / 2**52
    finite = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
    totals = np.cumsum(np.exp(finite - finite.max(1, keepdims=True, initial=-1e300)), axis=1)
    rows = zip(totals, fractions * totals[:, -1:], strict=True) if count else ()
    return np.array([np.searchsorted(row, draws, side="right") for row, draws in rows])
