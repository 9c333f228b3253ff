"""The blocks of real networks, as converters write them. Compilers have a fusion for most of these."""

import math

import numpy as np

from .values import Value
from .writer import Writer, pattern

CONVOLUTIONS = "CONV_2D CONV_2D DEPTHWISE_CONV_2D"
POOLS = "MAX_POOL_2D AVERAGE_POOL_2D"
ARITHMETIC = "ADD ADD MUL MUL SUB DIV"
_ACTIVATIONS = (
    "RELU RELU RELU RELU RELU6 RELU6 RELU_N1_TO_1 LOGISTIC TANH GELU HARD_SWISH LEAKY_RELU ELU PRELU"
)
TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


def product(g: Writer, x: Value, keeps_shape: bool = False) -> Value:
    """A layer with weights."""
    same = {"channels": x.shape[-1]} if keeps_shape else {}
    if x.rank == 4 and g.chance(0.8):
        if keeps_shape:
            kind = g.choice("pointwise", "3x3")
            return g.layer(CONVOLUTIONS, x, layer=kind, stride=1, padding="SAME", depth_multiplier=1, **same)
        if g.chance(0.12):
            return g.layer("TRANSPOSE_CONV", x)
        return g.layer(CONVOLUTIONS, x, layer=g.choice("pointwise", "3x3", "3x3", "any"))
    if keeps_shape:
        return g.layer("FULLY_CONNECTED", x, layer="any", keep_num_dims=True, **same)
    return g.layer("FULLY_CONNECTED FULLY_CONNECTED BATCH_MATMUL" if x.rank > 1 else "FULLY_CONNECTED", x)


def activation(g: Writer, x: Value) -> Value:
    return g.any(x, _ACTIVATIONS)


def with_constant(g: Writer, x: Value, names: str = ARITHMETIC) -> Value:
    operands = x, g.constant_for(x)
    if x.spec.quantization:  # converters turn it into a MUL
        names = names.replace("DIV", "")
    return g.op(names, *(operands if g.chance(0.75) else operands[::-1]))


def inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _epsilon(g: Writer) -> float:
    """Mostly large enough that a kernel with its own shows."""
    return g.choice(1e-5, 1e-3, 0.05, 0.3, 1.0)


def _axes(g: Writer, x: Value) -> list[int]:
    return g.choice(
        [-1], [x.rank - 1], [x.rank - 1], [g.choice(*range(x.rank))], [*range(1, x.rank - 1)] or [0]
    )


def _square(g: Writer, x: Value) -> Value:
    return g.op("MUL", x, x) if x.spec.quantization or g.chance() else g.op("SQUARE", x)


def _normalized(g: Writer, x: Value, variance: Value) -> Value:
    variance = g.op("ADD", variance, _epsilon(g))
    return (
        g.op("MUL", x, g.op("RSQRT", variance)) if g.chance(0.7) else g.op("DIV", x, g.op("SQRT", variance))
    )


@pattern(weight=4)
def batch_norm(g: Writer, x: Value) -> Value:
    x = with_constant(g, product(g, x))
    x = with_constant(g, x) if g.chance(0.4) else x
    return activation(g, x) if g.chance(0.3) else x


@pattern(weight=5)
def scaled_input(g: Writer, x: Value) -> Value:
    return product(g, with_constant(g, x))


@pattern(weight=5)
def activated(g: Writer, x: Value) -> Value:
    x = product(g, x) if g.chance(0.6) else g.layer(f"{ARITHMETIC} {POOLS * (x.rank == 4)}", x)
    return activation(g, x)


@pattern(weight=4)
def residual(g: Writer, x: Value) -> Value:
    x = product(g, x) if g.chance(0.4) else x
    y = product(g, x, keeps_shape=True) if g.chance(0.6) else activation(g, x)
    y = g.op("ADD ADD ADD MUL SUB", *g.choice((x, y), (y, x), (y, g.other(y, g.broadcast_shape(y)))))
    return activation(g, y) if g.chance(0.4) else y


@pattern(4, weight=5)
def padded_window(g: Writer, x: Value) -> Value:
    sides = [[g.choice(0, 1, 1, 2), g.choice(0, 1, 1, 2)] for _ in range(2)]
    sides = g.choice(sides, sides, [[1, 1]] * 2, [[0, 1]] * 2)
    paddings = [[0, g.choice(*[0] * 9, 1)], *sides, [0, g.choice(*[0] * 7, 2)]]
    kind = g.choice("PAD", "PAD", "PAD", "PAD", "PADV2", "MIRROR_PAD")
    if kind == "MIRROR_PAD":
        x = g.op(kind, x, paddings, mode=g.choice("REFLECT", "SYMMETRIC"))
    else:
        x = g.op(kind, x, paddings, *([g.floats(())] if kind == "PADV2" else []))
    return g.layer(
        f"{CONVOLUTIONS} {POOLS}", x, layer=g.choice("3x3", "any"), padding=g.choice("VALID", "VALID", "SAME")
    )


@pattern(4, weight=2)
def stacked_layers(g: Writer, x: Value) -> Value:
    for _ in range(g.choice(2, 2, 3)):
        x = product(g, x) if x.rank != 4 or g.chance(0.7) else g.layer(POOLS, x)
    return x


@pattern(4)
def squeeze_excite(g: Writer, x: Value) -> Value:
    pooled = g.op("MEAN", x, [1, 2], keep_dims=True)
    return g.op("MUL", x, g.op("LOGISTIC", product(g, pooled, keeps_shape=True)))


@pattern(4)
def classifier(g: Writer, x: Value) -> Value:
    x = g.either(
        lambda: g.op("MEAN SUM REDUCE_MAX", x, g.choice([1, 2], [2, 1], [2, 3], [1]), keep_dims=g.chance()),
        lambda: g.layer(POOLS, x),
        lambda: g.op("TRANSPOSE", x, TO_NCHW),
        lambda: product(g, x),
    )
    x = g.layer("FULLY_CONNECTED", g.op("RESHAPE", x, [x.shape[0], -1]))
    return g.layer("SOFTMAX LOG_SOFTMAX LOGISTIC ARG_MAX", x) if g.chance() else x


@pattern(4)
def inception(g: Writer, x: Value) -> Value:
    branches = [product(g, x, keeps_shape=True) for _ in range(2)] + [x] * g.chance()
    return g.any(g.op("CONCATENATION", *branches, axis=g.choice(3, 3, -1, 1, 2)))


@pattern(4)
def upsampled(g: Writer, x: Value) -> Value:
    x = product(g, x) if g.chance() else x
    x = g.layer("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR DEPTH_TO_SPACE SPACE_TO_DEPTH", x)
    return g.after(x, product, activation, with_constant)


@pattern(4)
def atrous_convolution(g: Writer, x: Value) -> Value:
    blocks = g.choice([2, 2], [2, 2], [2, 1], [1, 2])
    sides = [[block, block + size % block] for block, size in zip(blocks, x.shape[1:3], strict=True)]
    crops = [[0, after - before] for before, after in sides]
    x = g.op("SPACE_TO_BATCH_ND", x, blocks, sides)
    x = g.layer(CONVOLUTIONS, x, layer="3x3", stride=1, padding=g.choice("VALID", "VALID", "SAME"))
    return g.op("BATCH_TO_SPACE_ND", x, blocks, g.choice(crops, crops, [[1, 0], [0, 1]]))


@pattern(4, weight=3)
def channels_first(g: Writer, x: Value) -> Value:
    """PyTorch's layout, between convolutions that have TFLite's."""
    x = g.op("TRANSPOSE", product(g, x, keeps_shape=g.chance()) if g.chance(0.7) else x, TO_NCHW)
    x = g.after(x, activation, activation, with_constant, lambda g, x: g.layer("PAD", x))
    x = g.op("TRANSPOSE", x, TO_NHWC)
    return product(g, x) if g.chance(0.3) else x


@pattern(weight=1.5)
def layer_norm(g: Writer, x: Value) -> Value:
    axes = _axes(g, x)
    mean = g.op("MEAN", x, axes, keep_dims=True)
    if g.chance():
        centred = g.op("SUB", x, mean)
        y = _normalized(g, centred, g.op("MEAN", _square(g, centred), axes, keep_dims=True))
        return with_constant(g, with_constant(g, y, "MUL"), "ADD") if g.chance() else y
    variance = g.op("MEAN", g.op("SQUARED_DIFFERENCE", x, mean), axes, keep_dims=True)
    gain = g.op("RSQRT", g.op("ADD", variance, _epsilon(g)))
    gain = g.op("MUL", gain, g.floats(x.shape[-1:])) if g.chance() else gain
    return g.op("ADD", g.op("MUL", x, gain), g.op("SUB", g.floats(x.shape[-1:]), g.op("MUL", mean, gain)))


@pattern(weight=1.5)
def rms_norm(g: Writer, x: Value) -> Value:
    y = _normalized(g, x, g.op("MEAN MEAN SUM", _square(g, x), _axes(g, x), keep_dims=True))
    return with_constant(g, y, "MUL") if g.chance() else y


@pattern()
def l2_norm(g: Writer, x: Value) -> Value:
    total = g.op("SUM", _square(g, x), _axes(g, x), keep_dims=True)
    return g.op("MUL", x, g.op("RSQRT", g.op("MAXIMUM", total, g.choice(1e-6, float(np.median(total.real))))))


@pattern(weight=2)
def gate(g: Writer, x: Value) -> Value:
    """Swish, and the gated units that look like it."""
    x = product(g, x) if g.chance(0.3) else x
    inner = g.either(lambda: x, lambda: x, lambda: g.op("MUL", x, 1.702), lambda: g.other(x))
    opening = g.op("LOGISTIC LOGISTIC LOGISTIC TANH GELU", inner)
    return g.op("MUL", *g.choice((x, opening), (opening, x)))


@pattern()
def hard_swish(g: Writer, x: Value) -> Value:
    y = g.op("ADD", x, 3.0, activation="RELU6") if g.chance() else g.op("RELU6", g.op("ADD", x, 3.0))
    y = g.op("MUL", x, y) if g.chance(0.7) else y
    return g.op("MUL", y, 1 / 6) if g.chance() else g.op("DIV", y, 6.0)


@pattern()
def tanh_gelu(g: Writer, x: Value) -> Value:
    cube = g.op("MUL", _square(g, x), x) if x.spec.quantization or g.chance() else g.op("POW", x, 3.0)
    inner = g.op("MUL", g.op("ADD", x, g.op("MUL", cube, 0.044715)), math.sqrt(2 / math.pi))
    return g.op("MUL", g.op("MUL", x, 0.5), g.op("ADD", g.op("TANH", inner), 1.0))


@pattern()
def softmax(g: Writer, x: Value) -> Value:
    axes = _axes(g, x)
    x = g.op("SUB", x, g.op("REDUCE_MAX", x, axes, keep_dims=True)) if g.chance(0.7) else x
    powers = g.op("EXP", x)
    total = g.op("SUM", powers, axes if g.chance(0.7) else _axes(g, x), keep_dims=True)
    return g.op("DIV", powers, total) if g.chance(0.7) else g.op("SUB", x, g.op("LOG", total))


@pattern(2, 3, 4, weight=3)
def attention(g: Writer, x: Value) -> Value:
    keys = g.choice(x, g.other(x))
    if g.chance():
        scores = g.op("BATCH_MATMUL", x, keys, adj_y=True)
    else:
        scores = g.op(
            "BATCH_MATMUL", x, g.op("TRANSPOSE", keys, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
        )
    if g.chance(0.8):
        scale = x.shape[-1] ** -0.5 * g.choice(1, 0.5, 0.3)
        scores = g.op("MUL", scores, scale) if g.chance(0.75) else g.op("DIV", scores, 1 / scale)
    if g.chance(0.25):
        scores = g.op("ADD", scores, g.choice(g.constant_for(scores), g.other(scores, scores.shape[-2:])))
    elif g.chance(0.2):
        scores = g.op("SELECT_V2", np.tri(scores.shape[-1], dtype=bool), scores, -8.0)
    weights = g.op("SOFTMAX", scores, beta=g.choice(1.0, 1.0, 1.0, 0.5))
    return g.op("BATCH_MATMUL", weights, g.other(x)) if g.chance(0.7) else weights


@pattern(2, 3, 4, weight=2)
def heads(g: Writer, x: Value) -> Value:
    """Also a channel shuffle, a pixel shuffle and Swin's windows: split an axis, transpose, and join."""
    x = product(g, x) if g.chance(0.4) else x
    axis = g.choice(x.rank - 1, x.rank - 1, *range(x.rank))
    parts = g.choice(*(k for k in (2, 3, 4) if x.shape[axis] % k == 0))
    y = g.op("RESHAPE", x, [*x.shape[:axis], parts, -1, *x.shape[axis + 1 :]])
    order, swapped = list(range(y.rank)), g.choice(axis, max(axis - 1, 0))
    order[swapped : swapped + 2] = swapped + 1, swapped
    y = g.op("TRANSPOSE", y, order if g.chance(0.7) else g.permutation(y))
    y = g.op("RESHAPE", y, g.choice(list(x.shape), [-1, *y.shape[-2:]], [-1, y.shape[-1]]))
    return product(g, y) if g.chance(0.3) else y


@pattern(2, 3, 4)
def rotary(g: Writer, x: Value) -> Value:
    half, starts = x.shape[-1] // 2, [0] * (x.rank - 1)
    low = g.op("SLICE", x, [*starts, 0], [*x.shape[:-1], half])
    high = g.op("SLICE", x, [*starts, half], [*x.shape[:-1], -1])
    turned = g.op("CONCATENATION", g.op("NEG", high) if g.chance() else g.op("MUL", high, -1.0), low, axis=-1)
    return g.op("ADD", g.op("MUL", x, g.floats(x.shape[-2:])), g.op("MUL", turned, g.floats(x.shape[-2:])))


@pattern(weight=1.5)
def reshaped_bias(g: Writer, x: Value) -> Value:
    """A dense layer on a sequence, whose bias the converter could not fold."""
    y = product(g, g.op("RESHAPE", x, [-1, x.shape[-1]]))
    return with_constant(g, g.op("RESHAPE", y, [*x.shape[:-1], -1]) if g.chance() else g.layer("RESHAPE", y))
