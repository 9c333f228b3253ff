"""Every quantized operator at any scales, beside its answer in exact arithmetic."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from oneop import SingleOpModel, i8, i16, i32, i64, u8

ALL, SIGNED, EIGHT_BIT = (i8, u8, i16), (i8, i16), (i8, u8)
CLAMPS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
COUNT = 48


@dataclass
class Case:
    op: str
    operands: list
    inputs: list
    output: object
    real: np.ndarray
    slack: object = 0  # the real error that the runtimes' own fixed point may add to one step
    options: dict = field(default_factory=dict)

    def run(self, **how):
        with np.errstate(over="ignore"):  # real values, and the scales of biases, may be past float32
            model = SingleOpModel(self.op, *self.operands, output=self.output, **self.options, **how)
            return np.asarray(model(*self.inputs).raw).ravel().astype(np.int64)

    def is_right(self, codes):
        """Whether each code is the exact one, to a step and the 15 bits of the shortest multiplier."""
        if self.output is None:
            return (codes == self.real) | self.slack
        (scale, zero_point), limits = parameters(self.output), np.iinfo(self.output.dtype)
        error = self.slack + np.abs(self.real) * 2.0**-14
        clamp = CLAMPS[self.options.get("activation", "NONE")]
        low, high = (
            np.clip(self.real + sign * error, *clamp).ravel() / scale + zero_point for sign in (-1, 1)
        )
        least, most = (np.clip(end, limits.min, limits.max) for end in (low - 1.01, high + 1.01))
        return (least <= codes) & (codes <= most)


def parameters(spec):
    return float(spec.quantization.scales[0]), int(spec.quantization.zero_points[0])


def reals(spec, codes):
    scale, zero_point = parameters(spec)
    return (codes.astype(np.float64) - zero_point) * scale


class Draw:
    """Scales are spread over 1e-38..1e38. Most output scales are near the results, where errors show."""

    def __init__(self, t, seed):
        self.t, self.rng = t, np.random.default_rng(seed)

    def scale(self, near=None, decades=9):
        if near is None or self.rng.random() < 0.25:
            exponent = self.rng.choice([-38, 38, self.rng.uniform(-6, 2), *self.rng.uniform(-38, 38, 3)])
        else:
            exponent = math.log10(np.clip(near, 1e-38, 1e38)) + self.rng.uniform(-decades, decades / 3)
        return float(np.float32(10.0 ** np.clip(exponent, -38, 38)))

    def spec(self, scale, t=None):
        t = t or self.t
        return t.quantized(scale, 0 if t is i16 else int(self.rng.integers(-20, 20)) + 128 * (t is u8))

    def tensor(self, *shape, near=None, t=None):
        """A spec, its codes and their real values. The codes are at every distance from the zero point."""
        spec, limits = self.spec(self.scale(near), t)[shape], np.iinfo((t or self.t).dtype)
        offsets = self.rng.choice([-1, 1], shape) * np.floor(2 ** self.rng.uniform(-2, limits.bits, shape))
        codes = np.clip(offsets + parameters(spec)[1], limits.min, limits.max).astype(spec.dtype)
        return spec, codes, reals(spec, codes)

    def output(self, real, t=None):
        sizes = np.abs(real[np.isfinite(real) & (real != 0)])
        return self.spec(self.scale(self.rng.choice(sizes) if sizes.size else None), t)

    def activation(self):
        return {"activation": str(self.rng.choice(["NONE", "NONE", *CLAMPS]))}


def pair(op, function, draw):
    a, a_codes, x = draw.tensor(COUNT)
    has_narrow_alpha = op == "PRELU" and draw.t is i16
    b, b_codes, y = draw.tensor(COUNT, near=parameters(a)[0], t=i8 if has_narrow_alpha else None)
    if op == "DIV":
        b_codes[y == 0] += 1
        y = reals(b, b_codes)
    real, coarser, is_wide = function(x, y), max(parameters(a)[0], parameters(b)[0]), draw.t is i16
    case = Case(op, [a, b], [a_codes, b_codes], draw.output(real), real)
    if op in ("ADD", "SUB", "MUL", "DIV"):
        case.options = draw.activation()
    if op in ("ADD", "SUB"):
        case.options["pot_scale_int16"] = False
        case.slack = parameters(case.output)[0]  # each term is rounded too
    if op == "SQUARED_DIFFERENCE":  # the terms keep few bits
        error = coarser * (4 if is_wide else 2**-5)
        case.slack = error * (2 * np.abs(x - y) + error)
    return case


def comparison(op, function, draw):
    a, a_codes, x = draw.tensor(COUNT)
    b, b_codes, y = draw.tensor(COUNT, near=parameters(a)[0])
    may_tie = (np.abs(x - y) < 2**-7 + np.abs(x) * 2**-14) & (max(parameters(a)[0], parameters(b)[0]) < 1)
    return Case(op, [a, b], [a_codes, b_codes], None, function(x, y), may_tie)


def unary(op, function, draw):
    spec, codes, x = draw.tensor(COUNT)
    if op in ("SQRT", "RSQRT", "LOG"):
        codes = np.maximum(codes, parameters(spec)[1] + 1)
        x = reals(spec, codes)
    real = function(x)
    case = Case(op, [spec], [codes], draw.output(real), real)
    if op == "HARD_SWISH":  # its gate has 15 bits
        case.slack = np.abs(x) * 2**-13 + parameters(case.output)[0]
    if op == "GELU":  # float32 loses its tail
        case.slack = np.abs(x) * 2**-22 * (np.abs(x) < 15)
    if op == "LOG":  # float32 rounds its argument
        case.slack = 2**-22
    if op == "RSQRT":  # the root of a code has 20 fraction bits
        case.slack = 2**-19 / math.sqrt(parameters(spec)[0])
    return case


def requantize(t, draw):
    spec, codes, x = draw.tensor(COUNT)
    return Case("QUANTIZE", [spec], [codes], draw.output(x, t), x)


def sigmoid(op, draw):
    spec, codes, x = draw.tensor(COUNT)
    lowest, is_tanh = int(np.iinfo(spec.dtype).min), op == "TANH"
    usual = (2**-15, 0) if draw.t is i16 else (2**-7, lowest + 128) if is_tanh else (2**-8, lowest)
    real = np.tanh(x) if is_tanh else (1 + np.tanh(x / 2)) / 2
    # From a scale of 8, tflite-micro takes 0 for a large negative value.
    slack = np.where((x == 0) & (draw.t is i8) & (8 <= parameters(spec)[0] < 2**35), 1, 2**-12)
    return Case(op, [spec], [codes], draw.t.quantized(*usual), real, slack)


def softmax(op, draw):
    spec, codes, x = draw.tensor(COUNT // 4, 4)
    x, limits = x - x.max(1, keepdims=True), np.iinfo(spec.dtype)
    logs = x - np.log(np.exp(x).sum(1, keepdims=True))
    if op == "LOG_SOFTMAX":
        return Case(op, [spec], [codes], draw.t.quantized(1 / 16, limits.max), logs)
    usual = (2**-15, 0) if draw.t is i16 else (2**-8, limits.min)
    return Case(op, [spec], [codes], draw.t.quantized(*usual), np.exp(logs), 2**-11)


def reduction(op, function, draw):
    spec, codes, x = draw.tensor(COUNT, 3)
    real = function(x, 1)
    case = Case(op, [spec, [1]], [codes], draw.output(real), real)
    if op == "REDUCE_PROD":  # partial products are rounded, and later factors magnify that
        step, multiplier = (
            parameters(case.output)[0],
            parameters(spec)[0] / parameters(case.output)[0] ** (1 / 3),
        )
        last = np.abs(x[:, 2]) / parameters(spec)[0]
        case.slack = step * (last * multiplier**2 + multiplier) + np.abs(real) * 2**-13
    return case


def concatenation(draw):
    (a, a_codes, x), (b, b_codes, y) = draw.tensor(COUNT), draw.tensor(COUNT)
    real = np.append(x, y)
    return Case("CONCATENATION", [a, b], [a_codes, b_codes], draw.output(real), real)


def weighted_sum(op, per_channel, draw):
    """Each is a product of rows by a matrix of 4 by 4, of which DEPTHWISE_CONV_2D has only the diagonal."""
    rows = COUNT // 4
    spec, codes, x = draw.tensor(rows, 4)
    first = draw.scale()
    scales = np.array([first, *(draw.scale(first, 3) for _ in range(3 * per_channel))])
    matrix = draw.rng.integers(-127, 128, (4, 4)) >> draw.rng.integers(0, 8, (4, 4))
    stored, axis = matrix.reshape(4, 1, 1, 4), 0
    if op == "DEPTHWISE_CONV_2D":
        matrix, stored, axis = np.diag(matrix[0]), stored[:1], 3
    elif op in ("FULLY_CONNECTED", "BATCH_MATMUL"):
        stored = matrix
    t, zero_point = (u8, 128) if draw.t is u8 else (i8, 0)
    weights = t.quantized(scales, zero_point, axis).constant((stored + zero_point).astype(t.dtype))
    shape = (rows, 4) if stored is matrix else (1, rows, 1, 4)
    operands, real = [spec[shape], weights], x @ matrix.T * scales
    options = {"adj_y": True} if op == "BATCH_MATMUL" else draw.activation()
    if op != "BATCH_MATMUL":
        bias, steps = i64 if draw.t is i16 else i32, parameters(spec)[0] * scales
        values = draw.rng.integers(-9, 9, 4).astype(bias.dtype)
        is_storable = (steps > 1e-44).all() and (steps < 3e38).all()
        operands.append((bias.quantized(steps) if is_storable else bias).constant(values))
        real = real + values * steps
    if op == "TRANSPOSE_CONV":
        operands = [list(shape), weights, operands[0], operands[2]]
    return Case(op, operands, [codes.reshape(shape)], draw.output(real), real, options=options)


def svdf(draw):
    """One frame of memory, so that the state is the rounded and saturated features."""
    spec, codes, x = draw.tensor(COUNT, 1)
    feature, time = i8.quantized(draw.scale()), i16.quantized(draw.scale())
    features = x * 3 * parameters(feature)[0]
    state = draw.output(features, i16)
    step, weight = parameters(state)[0], -5 * parameters(time)[0]
    real = np.clip(features, -32768 * step, 32767 * step) * weight
    constants = feature.constant(np.int8([[3]])), time.constant(np.int16([[-5]])), i32.constant([0])
    operands = [spec, *constants, state[COUNT, 1].variable()]
    case = Case("SVDF", operands, [codes], draw.output(real), real, abs(step * weight))
    # Multipliers are worked out in float32, in which a product of scales can underflow.
    if min(parameters(spec)[0] * parameters(feature)[0], step * parameters(time)[0]) < 1e-40:
        case.slack += np.abs(real)
    return case


def _gelu(x):
    return x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))


_PAIRS = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "SQUARED_DIFFERENCE": lambda x, y: (x - y) ** 2,
    "PRELU": lambda x, y: np.where(x < 0, x * y, x),
}
_UNARY = {
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "RELU_0_TO_1": lambda x: np.clip(x, 0, 1),
    "LEAKY_RELU": lambda x: np.where(x < 0, x * 0.2, x),
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "ABS": np.abs,
    "SQUARE": np.square,
    "SQRT": np.sqrt,
    "SIN": np.sin,
    "COS": np.cos,
}
# At 16 bits these are interpolated, and can be far from the real function at any scale.
_SAMPLED = {
    "EXP": lambda x: np.exp(np.minimum(x, 400)),
    "LOG": np.log,
    "GELU": _gelu,
    "RSQRT": lambda x: x**-0.5,
}
_SUMS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
_ORDERS = {
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
}
_REDUCTIONS = {"SUM": np.sum, "MEAN": np.mean, "REDUCE_PROD": np.prod}

FORMS: dict[str, tuple[Callable, tuple]] = {
    **{op: (partial(pair, op, f), ALL) for op, f in _PAIRS.items()},
    **{op: (partial(unary, op, f), ALL) for op, f in _UNARY.items()},
    **{op: (partial(unary, op, f), EIGHT_BIT) for op, f in _SAMPLED.items()},
    **{op: (partial(comparison, op, f), EIGHT_BIT) for op, f in _ORDERS.items()},
    "EQUAL": (partial(comparison, "EQUAL", np.equal), ALL),
    "NOT_EQUAL": (partial(comparison, "NOT_EQUAL", np.not_equal), ALL),
    **{op: (partial(reduction, op, f), ALL) for op, f in _REDUCTIONS.items()},
    **{op: (partial(weighted_sum, op, False), ALL) for op in _SUMS},
    **{f"{op} per channel": (partial(weighted_sum, op, True), SIGNED) for op in _SUMS},
    **{f"QUANTIZE to {t.type}": (partial(requantize, t), ALL) for t in (*ALL, i32)},
    **{op: (partial(sigmoid, op), ALL) for op in ("LOGISTIC", "TANH")},
    "SOFTMAX": (partial(softmax, "SOFTMAX"), ALL),
    "LOG_SOFTMAX": (partial(softmax, "LOG_SOFTMAX"), EIGHT_BIT),
    "CONCATENATION": (concatenation, (u8,)),
    "SVDF": (svdf, (i8,)),
}


def case(name, t, seed):
    with np.errstate(all="ignore"):
        return FORMS[name][0](Draw(t, [seed, *name.encode()]))
