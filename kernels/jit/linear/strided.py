"""Reads a run-time matrix through its strides, and packs panels of its columns."""

from collections.abc import Sequence

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Pointer, loop, when
from oneop.kernels.jit.codegen.values import I16, I32, Index, Value, concatenate, constant, minimum, unify
from oneop.kernels.jit.expressions.bound import Function
from oneop.schema.records import dataclass

QUAD = 4  # the words in 128 bits, within which shuffles are cheap on every CPU


@dataclass(frozen=True)
class Matrix:
    depth: int
    columns: int
    down: int  # the step along the depth, in elements
    across: int
    width: int  # the columns in a vector
    zero_point: int
    function: Function | None  # of each float, as it is read

    def values(self, loaded: Value) -> Value:
        return self.function(loaded) if self.function else loaded

    def start(self, left: Value, vector: Index) -> Value:
        """The first column of a panel's vector. At the right edge vectors overlap, so none is partial."""
        return minimum(left + vector * self.width, self.columns - self.width)


def pack_panel(matrix: Matrix, source: Pointer, left: Value, vectors: int, panel: Pointer) -> None:
    """Fills `[steps, vectors, lanes, values in a step]`. A step holds one float, or two int16."""
    lanes, per_step = isa().lanes, 2 if panel.dtype == I16 else 1
    line = lanes * per_step

    def load(at: Pointer, count: int) -> Value:
        values = at.load(count).to(panel.dtype)
        return values - matrix.zero_point if matrix.zero_point else values

    def place(k: Index, vector: Index) -> Pointer:
        return panel + (k // per_step * vectors + vector) * line

    done: Index = 0
    if _is_one(matrix.across):
        done = matrix.depth - matrix.depth % per_step
        starts = [source + matrix.start(left, vector) for vector in range(vectors)]
        for k in loop(done, per_step):
            for index, start in enumerate(starts):
                rows = [load(start + (k + i) * matrix.down, matrix.width) for i in range(per_step)]
                place(k, index).store(_interleaved([matrix.values(row).resize(lanes) for row in rows]))
    elif _is_one(matrix.down) and matrix.width == lanes:
        done = matrix.depth - matrix.depth % (QUAD * per_step)
        for vector in loop(vectors):
            first = source + matrix.start(left, vector) * matrix.across
            for k in loop(done, QUAD * per_step):
                quads = [load(first + k + column * matrix.across, QUAD * per_step) for column in range(lanes)]
                words = [quad.view(I32) if per_step > 1 else quad for quad in quads]
                for i, row in enumerate(_transposed([concatenate(words[i::QUAD]) for i in range(QUAD)])):
                    place(k + i * per_step, vector).store(matrix.values(row.view(panel.dtype)))
    for k in loop(matrix.depth, start=done):  # what is left goes one value at a time
        for vector in loop(vectors):
            with when(unify(k % per_step)[0].equals(0)):
                place(k, vector).store(constant(0, panel.dtype, line))
            first = source + k * matrix.down + matrix.start(left, vector) * matrix.across
            for column in loop(matrix.width):
                value = matrix.values(load(first + column * matrix.across, 1))
                (place(k, vector) + (column * per_step + k % per_step)).store(value)


def sums_of_lanes(vectors: Sequence[Value]) -> Value:
    """The sums of four vectors' lanes, as one vector of four."""
    a, b, c, d = vectors
    ab, cd = (_shuffled(p, q, (0, 4, 1, 5)) + _shuffled(p, q, (2, 6, 3, 7)) for p, q in ((a, b), (c, d)))
    sums = _shuffled(ab, cd, (0, 1, 4, 5)) + _shuffled(ab, cd, (2, 3, 6, 7))
    while (half := sums.lanes // 2) >= QUAD:
        sums = sums.pick(range(half)) + sums.pick(range(half, 2 * half))
    return sums


def _is_one(stride: Index) -> bool:
    return isinstance(stride, int) and stride == 1


def _interleaved(rows: Sequence[Value]) -> Value:
    lanes = rows[0].lanes
    return concatenate(rows).pick(row * lanes + lane for lane in range(lanes) for row in range(len(rows)))


def _transposed(rows: Sequence[Value]) -> list[Value]:
    """Transposes each 4x4 square of four vectors."""
    a, b, c, d = rows
    pairs = [(_shuffled(a, b, half), _shuffled(c, d, half)) for half in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [_shuffled(ab, cd, half) for ab, cd in pairs for half in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _shuffled(a: Value, b: Value, pattern: Sequence[int]) -> Value:
    """The same choice within each quad: 0 to 3 from `a`, and 4 to 7 from `b`."""
    return a.pick((q + k % QUAD + k // QUAD * a.lanes for q in range(0, a.lanes, QUAD) for k in pattern), b)
