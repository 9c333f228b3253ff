"""Graphs that invite a compiler's general rewrites: merging, cancelling, moving, and reusing memory."""

from contextlib import suppress

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.spec import f16, f32, i8, i16, i32, u8
from oneop.testing.generate.search.draw import UnsuitableError

from .blocks import ARITHMETIC, POOLS, activation, inverse, product, with_constant
from .draft import Step
from .grafting import draw
from .values import Value, with_range
from .writer import Writer, pattern

_JOINS = "ADD SUB MUL MAXIMUM MINIMUM"
_REDUCTIONS = "MEAN MEAN SUM REDUCE_MAX REDUCE_MIN"
_VIEWS = "RESHAPE RESHAPE RESHAPE EXPAND_DIMS SQUEEZE"
_MOVES = "TRANSPOSE TRANSPOSE RESHAPE RESHAPE PAD SLICE STRIDED_SLICE CONCATENATION GATHER TILE REVERSE_V2"


# The operators that compilers have the most rules for. A repeated one counts for more.
_REWRITTEN = """
    CONV_2D CONV_2D CONV_2D DEPTHWISE_CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED FULLY_CONNECTED BATCH_MATMUL
    TRANSPOSE_CONV ADD ADD ADD MUL MUL MUL SUB DIV MAXIMUM MINIMUM RELU RELU RELU6 LOGISTIC TANH PRELU NEG
    SOFTMAX MEAN MEAN SUM REDUCE_MAX MAX_POOL_2D MAX_POOL_2D AVERAGE_POOL_2D RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR TRANSPOSE TRANSPOSE RESHAPE RESHAPE PAD PAD SLICE STRIDED_SLICE CONCATENATION
    CONCATENATION SPLIT GATHER QUANTIZE
"""


def _rewritable(g: Writer, x: Value) -> Value:
    return g.any(x, _REWRITTEN if g.chance(0.85) else "")


def _last(g: Writer, y: Value) -> Step:
    step = g.draft.producer(y)
    assert step
    return step


def _joined(g: Writer, a: Value, b: Value) -> Value:
    """Without a common reader, both are outputs."""
    return g.op(_JOINS, a, b) if a.has_form(b.spec) and g.chance(0.6) else b


@pattern(weight=6)
def twice(g: Writer, x: Value) -> Value:
    """An operator after its own kind, as if the two could be one."""
    y = g.layer(_MOVES, x) if g.chance(0.4) else _rewritable(g, x)
    step = _last(g, y)
    if y.has_form(x.spec) and g.chance(0.2):
        return g.again(step, [y if each is x else each for each in step.operands])
    z = g.layer(str(step.op), y)
    return g.layer(str(step.op), z) if g.chance(0.3) else z


@pattern(weight=5)
def twins(g: Writer, x: Value) -> Value:
    """Two operators on one tensor that differ in one option, in a constant, in their order or not at all."""
    first = _rewritable(g, x)
    step, kind = (
        _last(g, first),
        g.choice("option", "option", "option", "constant", "constant", "order", "none"),
    )
    operands = list(step.operands)
    if kind == "option":
        for _ in range(6):
            with suppress(UnsuitableError):
                options = draw(g.draft, step.op, x).options
                name = g.choice(*(k for k in options if k != "output" and options[k] != step.options.get(k)))
                return _joined(g, first, g.again(step, operands, **{name: options[name]}))
    constants = [k for k, each in enumerate(operands) if each and each.is_constant and each.array.size > 1]
    if kind in ("option", "constant") and constants:
        old = operands[position := g.choice(*constants)]
        assert old
        operands[position] = Value(
            old.spec, g.draft.rng.permutation(old.array.ravel()).reshape(old.shape), True
        )
    elif (
        kind == "order"
        and len(operands) == 2
        and all(each and each.spec.type == x.spec.type for each in operands)
    ):
        operands.reverse()
    return _joined(g, first, g.again(step, operands))


@pattern(weight=2)
def shared_weights(g: Writer, x: Value) -> Value:
    """Folding into the constants of one operator must not change the other's."""
    first = g.after(x, product, product, with_constant)
    step, other = _last(g, first), g.other(x)
    second = g.again(step, [other if each is x else each for each in step.operands])
    return _joined(g, with_constant(g, first), second if g.chance() else with_constant(g, second))


@pattern(weight=4)
def diamond(g: Writer, x: Value) -> Value:
    """A result with two readers, of which the first could work in place or be fused."""
    x = g.after(x, product, product, with_constant, _rewritable)
    y = g.after(x, activation, activation, with_constant, _rewritable)
    return _joined(g, y, x if y.has_form(x.spec) and g.chance() else _rewritable(g, x))


@pattern(weight=3)
def aliases(g: Writer, x: Value) -> Value:
    """A view shares its operand's memory, so work in place on one of them would spoil the other."""
    x = _rewritable(g, x)
    views = [x, g.layer(_VIEWS, x)]
    if g.chance(0.4):
        views.append(g.layer(_VIEWS, g.choice(*views)))
    overwritten, kept = g.draft.random.sample(views, 2)
    y = g.choice(activation, with_constant, with_constant)(g, overwritten)
    if g.chance(0.3):
        g.draft.exposed.append(kept)
        return _rewritable(g, y)
    z = _rewritable(g, kept)
    return _joined(g, z, _rewritable(g, y))


@pattern(weight=14)
def neighbours(g: Writer, x: Value) -> Value:
    """Operators that a compiler may move past each other."""
    for _ in range(g.choice(3, 4)):
        x = _rewritable(g, x)
    return x


@pattern(2, 3, 4, 5, weight=3)
def transposes(g: Writer, x: Value) -> Value:
    """The second undoes the first, or only brings its shape back, or neither."""
    order = g.permutation(x)
    y = g.op("TRANSPOSE", x, order)
    others = [g.draft.random.sample(range(x.rank), x.rank) for _ in range(12)]
    alike = [each for each in others if tuple(y.shape[k] for k in each) == x.shape and each != inverse(order)]
    if alike and g.chance(0.7):
        return g.op("TRANSPOSE", y, alike[0])
    return g.op("TRANSPOSE", y, g.choice(inverse(order), order, others[0]))


@pattern(2, 3, 4, weight=7)
def sunk_transpose(g: Writer, x: Value) -> Value:
    """Moving a TRANSPOSE past an operator must permute its axes, its constants and its other operands."""
    order = g.permutation(x)
    y = g.op("TRANSPOSE", x, order)
    if g.chance(0.3):
        other = g.op("TRANSPOSE", g.other(x), order if g.chance(0.6) else g.permutation(x))
        y = g.either(
            lambda: g.op(_JOINS, y, other),
            lambda: g.op("CONCATENATION", y, other, axis=g.choice(*range(x.rank))),
            lambda: g.op("BATCH_MATMUL", y, other, **{g.choice("adj_x", "adj_y"): True}),
        )
    else:
        y = _rewritable(g, y)
    return g.op("TRANSPOSE", y, inverse(order)) if y.rank == x.rank and g.chance(0.75) else y


@pattern(weight=2)
def sunk_reshape(g: Writer, x: Value) -> Value:
    y = _rewritable(g, g.layer(_VIEWS, x))
    return g.op("RESHAPE", y, list(x.shape)) if y.array.size == x.array.size else y


@pattern(weight=2)
def split_and_join(g: Writer, x: Value) -> Value:
    """The parts come back in their order or another, along their axis or another."""
    axis = g.choice(*(k for k, size in enumerate(x.shape) if size > 1))
    size, joined = x.shape[axis], g.choice(axis, axis, g.choice(*range(x.rank)))
    if size <= 4 and g.chance(0.3):
        parts, join = list(g.results("UNPACK", x, axis=axis, num=size)), "PACK"
    elif size % 2 == 0 and g.chance(0.7):
        parts, join = list(g.results("SPLIT", axis, x, num_splits=2)), "CONCATENATION"
    else:
        parts, join = list(g.results("SPLIT_V", x, [size // 2, -1], axis)), "CONCATENATION"
    if g.chance(0.3):
        parts[0] = activation(g, parts[0])
    if g.chance(0.2):
        return g.op(_JOINS, *parts[:2])
    return g.op(join, *parts[:: g.choice(1, -1)], axis=joined)


@pattern(weight=3)
def concatenated(g: Writer, x: Value) -> Value:
    """Its operands may be written in place, and its reader may be moved into them."""
    x = _rewritable(g, x) if g.chance() else x
    parts = x, g.either(lambda: x, lambda: g.other(x), lambda: activation(g, x), lambda: g.floats(x.shape))
    y = g.op("CONCATENATION", *parts[:: g.choice(1, -1)], axis=g.choice(-1, *range(x.rank)))
    return g.layer("CONCATENATION SLICE STRIDED_SLICE SPLIT SPLIT_V", y) if g.chance() else _rewritable(g, y)


@pattern(weight=3)
def constant_arithmetic(g: Writer, x: Value) -> Value:
    """Constants that could be gathered into one."""
    for _ in range(g.choice(2, 2, 3)):
        x = with_constant(g, x)
    return x


@pattern(weight=2)
def neutral(g: Writer, x: Value) -> Value:
    """An operator that does nothing, but for a broadcast, an activation, a new scale or one value."""
    x = _rewritable(g, x) if g.chance() else x
    op, value = g.choice(("ADD", 0), ("SUB", 0), ("MUL", 1), ("DIV", 1), ("MUL", -1))
    wider = tuple(2 if size == 1 else size for size in x.shape)
    constant = np.full(g.choice((), x.shape[-1:], x.shape[-1:], wider), value, np.float32)
    if constant.size > 1 and g.chance(0.4):
        constant.flat[-1] = 2
    operands = (x, constant) if g.chance(0.7) else (constant, x)
    return _rewritable(g, g.op(op, *operands, activation=g.choice("NONE", "NONE", "RELU", "RELU_N1_TO_1")))


@pattern(weight=2)
def clamps(g: Writer, x: Value) -> Value:
    x = g.after(x, product, with_constant) if g.chance() else x
    for _ in range(2):
        bound = g.choice(0.0, 6.0, float(np.quantile(x.real.astype(np.float32), g.choice(0.25, 0.75))))
        x = (
            g.op("MAXIMUM MINIMUM", x, bound)
            if g.chance(0.6)
            else g.op("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1", x)
        )
    return x


@pattern(weight=1.5)
def leaky(g: Writer, x: Value) -> Value:
    """LEAKY_RELU and PRELU, spelled out."""
    scaled = g.op("MUL", x, g.choice(0.2, 0.2, 1.5, -0.5, g.constant_for(x)))
    if g.chance(0.6):
        return g.op("MAXIMUM MAXIMUM MINIMUM", *g.choice((x, scaled), (scaled, x)))
    condition = g.op("GREATER GREATER_EQUAL LESS", x, g.choice(0.0, 0.0, 0.5, g.other(x)))
    return g.op("SELECT SELECT_V2", condition, x, scaled)


@pattern(weight=2)
def inverses(g: Writer, x: Value) -> Value:
    """Functions that cancel or combine, though some only for part of their domain."""
    chain = g.choice(
        "EXP LOG",
        "SQUARE SQRT",
        "NEG NEG",
        "NEG ABS",
        "ABS NEG",
        "NEG RELU NEG",
        "NEG EXP",
        "SOFTMAX LOG",
        "ABS RELU",
    )
    for op in chain.split():
        x = g.op(op, x)
    return x


@pattern()
def powers(g: Writer, x: Value) -> Value:
    x = g.op("ADD", g.op("ABS", x), 0.5) if x.real.min() < 0.05 else x
    y = g.op("POW", x, g.choice(2.0, 0.5, -0.5, -1.0, 1.0, 3.0)) if g.chance() else g.op("SQRT RSQRT LOG", x)
    return g.op("DIV", g.choice(1.0, 2.0, g.other(y)), y) if g.chance() else g.op("MUL", y, g.choice(x, y))


@pattern(weight=2)
def reductions(g: Writer, x: Value) -> Value:
    """What a reduction could absorb or be moved past, though not with a negative scale or added zeros."""
    x = g.after(x, with_constant, with_constant, activation, lambda g, x: g.layer(f"PAD {_REDUCTIONS}", x))
    x = g.layer(f"{_REDUCTIONS} ARG_MAX SOFTMAX {f'{POOLS} ' * 3 * (x.rank == 4)}", x)
    return g.after(x, with_constant, activation) if g.chance(0.4) else x


@pattern(weight=2)
def distributed(g: Writer, x: Value) -> Value:
    """Sums and products of several tensors, which could be regrouped or done by one instruction."""
    a = g.op(ARITHMETIC, x, g.other(x, g.broadcast_shape(x)))
    b = g.either(lambda: x, lambda: a, lambda: g.other(a), lambda: with_constant(g, x))
    return g.op("ADD SUB MUL", *g.choice((a, b), (b, a)))


@pattern(weight=3)
def conversions(g: Writer, x: Value) -> Value:
    """A trip through another type or range, which loses something that a rewrite may keep."""
    x = _rewritable(g, x) if g.chance() else x
    type, low, high = x.spec.type, float(x.real.min()), float(x.real.max())
    gain = g.choice(0.4, 0.6, 1, 4)
    if not x.spec.quantization:
        if type != TensorType.FLOAT32 or g.chance():
            return g.op("CAST", g.op("CAST", x, output=g.choice(i32, i32, f16, f32)), output=x.spec)
        codes = with_range(g.choice(i8, i8, u8).type, low * gain, high * gain)
        return g.op("DEQUANTIZE", g.op("QUANTIZE", x, output=codes))
    if g.chance(0.35):  # a float island, for an operator that the converter could not quantize
        y = g.op("DEQUANTIZE", x)
        y = activation(g, y) if g.chance() else y
        return g.op("QUANTIZE", y, output=with_range(type, y.real.min() * gain, y.real.max() * gain))
    between = g.choice(type, type, g.choice(u8, i16).type if type == TensorType.INT8 else i8.type)
    y = g.op("QUANTIZE", x, output=with_range(between, low * gain, high * gain))
    if between == type and g.chance(0.4):
        return _rewritable(g, y)
    return g.op("QUANTIZE", y, output=g.choice(x.spec, with_range(type, low * 1.2, high * 1.2)))
