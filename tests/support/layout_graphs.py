"""Small graphs that are mostly layout changes and shared values, which are quick to make."""

import math
from contextlib import suppress

import numpy as np

from oneop import Error, GraphBuilder, boolean, f32, i8


class LayoutGraph:
    def __init__(self, seed, sizes=(1, 2, 3, 4, 6, 8, 16, 20, 36)):
        self.rng, self.graph = np.random.default_rng(seed), GraphBuilder()
        self.type = self.pick(f32, f32, i8.range(-4, 4))
        self.wires, self.read = [], set()
        self.wires.append(self.input([self.pick(*sizes) for _ in range(self.pick(2, 3, 3))]))
        moves = [self.transpose, self.reshape, self.slice, self.split, self.broadcast, self.concatenate]
        moves += [self.unary, self.binary, self.binary, self.select, self.reduce, self.dense, self.matmul]
        moves += [self.transpose, self.pad, self.window, self.join_branches, self.residual]
        for _ in range(self.rng.integers(3, 14)):
            x = self.wires[-1] if self.rng.random() < 0.7 else self.pick(*self.wires)
            with suppress(Error):
                if math.prod(x.spec.shape) < 50_000:
                    self.pick(*moves)(x, list(x.spec.shape))
        self.graph.output(*(x for x in self.wires if id(x) not in self.read or self.rng.random() < 0.05))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def input(self, shape):
        return self.graph.input(f"x{len(self.graph.inputs)}", self.type[shape])

    def add(self, op, *operands, **options):
        result = self.graph.op(op, *operands, **options)
        self.read.update(map(id, operands))
        self.wires += result if isinstance(result, list | tuple) else [result]

    def partner(self, shape):
        """An earlier tensor that broadcasts to this shape, or a new one."""
        fitting = [
            x
            for x in self.wires
            if len(x.spec.shape) <= len(shape)
            and all(a in (1, b) for a, b in zip(x.spec.shape[::-1], shape[::-1], strict=False))
        ]
        if fitting and self.rng.random() < 0.7:
            return self.pick(*fitting)
        return self.input([self.pick(1, size, size) for size in shape])

    def transpose(self, x, shape):
        self.add("TRANSPOSE", x, self.rng.permutation(len(shape)).tolist())

    def reshape(self, x, shape):
        sizes = [math.prod(shape)]
        for _ in range(self.rng.integers(4)):
            part = self.pick(*(k for k in range(1, 65) if sizes[-1] % k == 0))
            sizes[-1:] = [part, sizes[-1] // part]
        self.add("RESHAPE", x, sizes)

    def slice(self, x, shape):
        starts = [self.pick(0, 0, size // 2, size // 3) for size in shape]
        self.add("STRIDED_SLICE", x, starts, shape, [self.pick(1, 1, 1, 2) for _ in shape])

    def split(self, x, shape):
        self.add("SPLIT", int(self.rng.integers(len(shape))), x, num_splits=2)

    def broadcast(self, x, shape):
        self.add("TILE", x, [self.pick(1, 1, 2) for _ in shape])

    def concatenate(self, x, shape):
        other = self.pick(*(y for y in self.wires if y.spec.shape == x.spec.shape))
        self.add("CONCATENATION", x, other, axis=int(self.rng.integers(len(shape))))

    def join_branches(self, x, shape):
        self.pick(self.unary, self.dense)(x, shape)
        first = self.wires[-1]
        self.pick(self.unary, self.dense)(x, shape)
        axis = -1 if first.spec.shape != self.wires[-1].spec.shape else int(self.rng.integers(len(shape)))
        self.add("CONCATENATION", first, self.wires[-1], axis=axis)

    def pad(self, x, shape):
        self.add("PAD", x, [self.pick([0, 0], [0, 0], [0, 3], [2, 1]) for _ in shape])

    def residual(self, x, shape):
        """A product, plus an operand that is padded to fit it."""
        self.dense(x, shape)
        y = self.wires[-1]
        paddings = [self.pick([0, 0], [0, size // 2], [size // 3, size // 4]) for size in y.spec.shape]
        inside = self.input([size - sum(pair) for size, pair in zip(y.spec.shape, paddings, strict=True)])
        self.add("ADD", y, self.graph.op("PAD", inside, paddings), output=self.type)

    def window(self, x, shape):
        self.add("RESHAPE", x, [math.prod(shape[:-3]), *[1, 1, *shape][-3:]])
        if self.rng.random() < 0.4:
            self.add("PAD", self.wires[-1], [[0, 0], [1, 1], [0, 1], [0, 0]])
        image, depth = self.wires[-1], min(shape[-1], 99)
        self.pick(
            lambda: self.add("CONV_2D", image, self.weights(self.pick(3, 20), 2, 1, depth), output=self.type),
            lambda: self.add(
                "DEPTHWISE_CONV_2D", image, self.weights(1, 2, 2, depth, axis=3), output=self.type
            ),
            lambda: self.add("MAX_POOL_2D", image, filter_height=2, filter_width=1),
            lambda: self.add("RESIZE_NEAREST_NEIGHBOR", image, [3, 4]),
        )()

    def weights(self, *shape, axis=0):
        values = self.rng.normal(0, shape[-1] ** -0.5, shape)
        return f32.constant(values) if self.type is f32 else i8.symmetric(values, axis)

    def unary(self, x, shape):
        self.add(self.pick("RELU", "ABS", "HARD_SWISH"), x, output=self.type)

    def binary(self, x, shape):
        operands = [x, self.partner(shape)][:: self.pick(1, -1)]
        self.add(self.pick("ADD", "SUB", "MUL", "MAXIMUM"), *operands, output=self.type)

    def select(self, x, shape):
        condition = self.graph.op("LESS", x, self.partner(shape), output=boolean)
        self.add("SELECT_V2", condition, x, self.partner(shape))

    def reduce(self, x, shape):
        axes = [axis for axis in range(len(shape)) if self.rng.random() < 0.4]
        op, keeps = self.pick("MEAN", "MEAN", "REDUCE_MAX"), self.pick(True, False) or len(axes) == len(shape)
        self.add(op, x, axes or [-1], keep_dims=keeps or len(shape) == 1, output=self.type)

    def dense(self, x, shape):
        constant = self.weights(self.pick(1, 4, 20), min(shape[-1], 999))
        self.add("FULLY_CONNECTED", x, constant, keep_num_dims=True, output=self.type)

    def matmul(self, x, shape):
        if len(shape) > 1 and shape[-2] < 200:
            other = self.pick(*(y for y in self.wires if y.spec.shape == x.spec.shape))
            self.add("BATCH_MATMUL", x, other, adj_y=True, output=self.type)
