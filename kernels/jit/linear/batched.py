"""BATCH_MATMUL on two run-time operands, each read through any strides.

Batch axes along which the second operand repeats become rows, so a key head is read once for all its query
heads. With few rows nothing is copied. With many, each panel of columns is packed into local memory.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum, auto

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, loop, spans, unravel, when
from oneop.kernels.jit.codegen.sizes import varying
from oneop.kernels.jit.codegen.values import (
    F32,
    F64,
    I16,
    I32,
    I64,
    DType,
    Index,
    Value,
    constant,
    minimum,
    unify,
)
from oneop.kernels.jit.expressions.bound import Function
from oneop.kernels.jit.expressions.stages import Clamp, Site, Stage
from oneop.kernels.jit.movement.copies import native_copy
from oneop.kernels.jit.numerics.requantize import narrow, scale_48_bits
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import scratch, shapes_vary
from oneop.kernels.numerics.fixed_point import Rule
from oneop.kernels.operand import Operand, broadcast
from oneop.kernels.ops.linear.plans import FloatSum, IntegerSum
from oneop.kernels.steps import Copy, Step
from oneop.kernels.views import merged
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .gemm import accumulate, broadcast_step
from .launch import requantizing
from .panels import CACHE_LINE
from .strided import QUAD, Matrix, pack_panel, sums_of_lanes
from .tiling import ANY_SIZE, Tile, whole_tile

_DOT_ROWS, _IN_PLACE_ROWS = 8, 16  # with more, packing a panel pays
_ANY_COLUMNS = 32  # stands for a run-time count: a wider tile would overhang the usual heads
_BAND_TILES = 16  # in one item of work
_PREFETCHED_ROWS = 16  # how far ahead a matrix that is read in place is fetched
_DEEPEST_INT16 = 2**16  # whose sums fit 48 bits, and so are exact in float64

Walk = tuple[int, ...]  # an axis: its size, and its steps in the first operand, the second and the rows


class Reading(StrEnum):
    """How the second operand reaches the registers."""

    IN_PLACE = auto()  # its rows are contiguous, as attention's values are
    DOTS = auto()  # its columns are, as attention's keys are: each result is a dot product
    PACKED = auto()


@dataclass(frozen=True)
class Product:
    batch: Sequence[Walk]
    rows: Sequence[Walk]
    x_step: int  # along the depth
    y: Matrix
    reading: Reading
    dtype: DType  # in which the operands are multiplied
    tile: Tile
    exact: bool

    @property
    def block(self) -> int:
        return self.tile.vectors * self.y.width

    @property
    def row_count(self) -> int:
        return math.prod(axis[0] for axis in self.rows)

    @property
    def grid(self) -> tuple[int, int, int]:
        """The items of work: matrices, panels and bands."""
        bands = ceil_div(self.row_count, self.tile.height * _BAND_TILES)
        return math.prod(axis[0] for axis in self.batch), ceil_div(self.y.columns, self.block), bands

    @property
    def per_step(self) -> int:
        return 2 if self.dtype == I16 else 1

    @property
    def sum_type(self) -> DType:
        return I32 if self.dtype == I16 else self.dtype

    @property
    def tile_bytes(self) -> int:
        return self.tile.height * self.tile.vectors * isa().lanes * self.sum_type.itemsize


def supports(plan: object, x: Operand, y: Operand, depth: int) -> bool:
    if not (x.size and y.size):
        return False
    if not isinstance(plan, IntegerSum):
        return isinstance(plan, FloatSum) and x.dtype == y.dtype == F32
    if plan.accumulator_bits == 32:
        return x.dtype.itemsize == y.dtype.itemsize == 1
    return depth <= _DEEPEST_INT16 and plan.rescale.rule == Rule.SHORT and plan.rescale.exponent.max() <= 15


def batched_product(
    plan: FloatSum | IntegerSum,
    x: Array,
    y: Array,
    out: Array,
    then: Sequence[Stage],
    function: Function | None = None,
) -> list[Step]:
    """`[..., rows, depth]` by `function` of `[..., depth, columns]`. `out` has the columns last."""
    steps: list[Step] = []
    if isinstance(plan, FloatSum):
        stages: list[Stage] = [Clamp(*plan.bounds)]
        product = _product(x, y, function, 0, plan.exact)
    else:
        is_uniform = (plan.rescale.real == plan.rescale.real[0]).all()
        rescale = plan.rescale[0] if is_uniform else plan.rescale
        if plan.accumulator_bits == 32:
            stages = requantizing(replace(plan, rescale=rescale))
        else:
            stages = [scale_48_bits(rescale), narrow(plan.output_zero_point, plan.bounds, plan.output_type)]
        x, steps = _centred(x, plan.input_zero_point, I16 if plan.accumulator_bits == 32 else F64)
        product = _product(x, y, function, plan.weight_zero_point, exact=False)
    tile, lanes = product.tile, isa().lanes
    panel = (y.shape[-2] + 1) * tile.vectors * lanes * x.itemsize if product.reading is Reading.PACKED else 0
    kernel = Native(
        _multiply,
        *(product, _whole(x), _whole(y), [*stages, *then], _whole(out.reshape(-1, out.shape[-1]))),
        items=math.prod(product.grid),
        cost=out.size / lanes * y.shape[-2] / 2 + y.size / lanes,
        local=product.tile_bytes + panel,
    )
    return [*steps, kernel]


def _whole(array: Array) -> Memory:
    return Memory(array, free=range(array.ndim))


def _product(x: Array, y: Array, function: Function | None, zero_point: int, exact: bool) -> Product:
    target, (depth, columns) = isa(), y.shape[-2:]
    shape = (*broadcast(x.shape[:-2], y.shape[:-2]), x.shape[-2])
    *x_steps, x_step = _steps(x, len(shape) + 1)
    *y_steps, down, across = _steps(y, len(shape) + 1)
    row_steps = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    axes = merged(shape, tuple(x_steps), (*y_steps, 0), row_steps)
    batch = [axis for axis in axes if axis[2]] or [(1, 0, 0, 0)]
    rows = [axis for axis in axes if not axis[2]] or [(1, 0, 0, 0)]
    count, reading = math.prod(axis[0] for axis in rows), Reading.PACKED
    if x.dtype == F32 and columns >= target.lanes:
        if across == 1 and count <= _IN_PLACE_ROWS and not function:
            reading = Reading.IN_PLACE
        elif down == x_step == 1 and count <= _DOT_ROWS and not exact:
            reading = Reading.DOTS
    is_any_size = shapes_vary() and count > _IN_PLACE_ROWS
    if x.dtype == F64:  # each vector takes two registers
        target = replace(target, registers=target.registers // 2)
    height, width = (ANY_SIZE, _ANY_COLUMNS) if is_any_size else (count, columns)
    needed = ceil_div(width, target.lanes)
    if reading is Reading.DOTS:  # it has an accumulator for each column of a quad
        tile = replace(whole_tile(target, height, QUAD, is_fused=True, fewest=QUAD), vectors=min(needed, 4))
    else:
        tile = whole_tile(target, height, needed, bool(target.dot_pairs) if x.dtype == I16 else not exact)
    matrix = Matrix(
        depth=varying(depth),
        columns=varying(columns),
        down=_stride(down),
        across=_stride(across),
        width=min(columns, target.lanes),
        zero_point=zero_point,
        function=function,
    )
    return Product(
        batch=[tuple(map(varying, axis)) for axis in batch],
        rows=[(varying(size), varying(step), 0, _stride(row_step)) for size, step, _, row_step in rows],
        x_step=_stride(x_step),
        y=matrix,
        reading=reading,
        dtype=x.dtype,
        tile=tile,
        exact=exact,
    )


def _steps(array: Array, rank: int) -> list[int]:
    """In elements, and 0 along the axes that broadcast."""
    steps = (s // array.itemsize if n > 1 else 0 for s, n in zip(array.strides, array.shape, strict=True))
    return [*[0] * (rank - array.ndim), *steps]


def _stride(step: int) -> int:
    """Code is specialised on which axes are contiguous."""
    return step if step == 1 else varying(step)


def _centred(codes: Array, zero_point: int, dtype: DType) -> tuple[Array, list[Step]]:
    """The codes less their zero point, in the type that is multiplied."""
    steps: list[Step] = []
    if not codes.flags.c_contiguous:
        codes, source = scratch(codes.shape, codes.dtype), codes
        steps.append(native_copy(Copy(source, codes)))
    centred = scratch((codes.size + 1,), dtype)[:-1]  # the last pair of an odd row reads past it
    arguments = _whole(codes.reshape(-1)), Memory(np.array(zero_point, dtype)), _whole(centred)
    return centred.reshape(codes.shape), [*steps, Native(_centre, *arguments, cost=codes.size / 16)]


def _centre(work: Work, codes: Memory, zero_point: Memory, out: Memory) -> None:
    offset = (zero_point + 0).load()
    for start, lanes in spans(out.shape[0], 2 * isa().lanes):
        (out + start).store((codes + start).load(lanes).to(out.dtype) - offset)


def _multiply(
    work: Work, product: Product, x: Memory, y: Memory, stages: Sequence[Stage], out: Memory
) -> None:
    """A tile's sums pass through local memory, so that the epilogue is a loop and not a copy for each row."""
    tile, lanes, matrix = product.tile, isa().lanes, product.y
    results, panel = work.local.view(product.sum_type), (work.local + product.tile_bytes).view(product.dtype)
    grid, rows = product.grid, product.row_count
    for index, block, band in work.items(*grid):
        x_start, y_start, first_row = _offsets(product.batch, index)
        source, left = y + y_start, block * product.block
        if product.reading is Reading.PACKED:
            with when(work.note.load().differs(index * grid[1] + block)):
                work.note.store(index * grid[1] + block)
                pack_panel(matrix, source, left, tile.vectors, panel)
        top = band * (tile.height * _BAND_TILES)
        for row in loop(minimum(top + tile.height * _BAND_TILES, rows), tile.height, top):
            # A tile that overhangs the last row repeats it.
            places = [_offsets(product.rows, minimum(row + k, rows - 1)) for k in range(tile.height)]
            inputs = [x + x_start + offset for offset, _, _ in places]
            if product.reading is Reading.DOTS:
                _dot_products(product, inputs, source, left, results)
            else:
                _outer_products(
                    product, inputs, source if product.reading is Reading.IN_PLACE else panel, left, results
                )
            for k in loop(minimum(rows - row, tile.height)):
                out_row = first_row + _offsets(product.rows, row + k)[2]
                for vector in range(tile.vectors):
                    site = Site(out.shape, out_row, matrix.start(left, vector), matrix.width)
                    sums = (results + (k * tile.vectors + vector) * lanes).load(matrix.width)
                    site.finish(sums.to(I64) if sums.dtype == F64 else sums, stages, out)


def _offsets(axes: Sequence[Walk], index: Index) -> list[Index]:
    """Where this index into the axes lies in the first operand, the second and the output's rows."""
    indices = unravel(unify(index)[0], [axis[0] for axis in axes])
    return [sum(i * axis[k] for i, axis in zip(indices, axes, strict=True)) for k in (1, 2, 3)]


def _outer_products(
    product: Product, inputs: Sequence[Pointer], source: Pointer, left: Value, results: Pointer
) -> None:
    matrix, vectors, lanes = product.y, range(product.tile.vectors), isa().lanes
    line = lanes * product.per_step
    if product.reading is Reading.IN_PLACE:
        starts, stride = [source + matrix.start(left, k) for k in vectors], matrix.down
    else:
        starts, stride = [source + k * line for k in vectors], len(vectors) * line
    totals = [[Variable(constant(0, product.sum_type, lanes)) for _ in vectors] for _ in inputs]
    for step in loop(ceil_div(matrix.depth, product.per_step), unroll=2):
        if product.reading is Reading.IN_PLACE:
            for start in starts[:: CACHE_LINE // (4 * lanes)]:
                (start + (step + _PREFETCHED_ROWS) * stride).prefetch()
        rows = (broadcast_step(row + step * product.per_step * product.x_step) for row in inputs)
        _add_products(totals, rows, ((start + step * stride).load(line) for start in starts), product.exact)
    for k, total in enumerate(total for row_totals in totals for total in row_totals):
        (results + k * lanes).store(total.get())


def _dot_products(
    product: Product, inputs: Sequence[Pointer], source: Pointer, left: Value, results: Pointer
) -> None:
    matrix, lanes = product.y, isa().lanes
    for vector in loop(product.tile.vectors):
        for quad in loop(lanes, QUAD):
            first = source + (matrix.start(left, vector) + quad) * matrix.across
            totals = [[Variable(constant(0, F32, lanes)) for _ in range(QUAD)] for _ in inputs]
            for start, count in spans(matrix.depth, lanes):
                columns = [first + (k * matrix.across + start) for k in range(QUAD)]
                for column in columns:
                    (column + _PREFETCHED_ROWS * matrix.across).prefetch()
                rows = ((row + start).load(count).resize(lanes) for row in inputs)
                _add_products(
                    totals, rows, (matrix.values(at.load(count)).resize(lanes) for at in columns), exact=False
                )
            for k, row_totals in enumerate(totals):
                sums = sums_of_lanes([total.get() for total in row_totals])
                (results + (k * product.block + vector * lanes + quad)).store(sums)


def _add_products(
    totals: Sequence[Sequence[Variable]], rows: Iterable[Value], columns: Iterable[Value], exact: bool
) -> None:
    """The shorter side is loaded first and stays in registers, while the longer passes through one."""
    if len(totals) < len(totals[0]):
        totals, rows, columns = list(zip(*totals, strict=True)), columns, rows
    held = list(columns)
    for line, shared in zip(totals, rows, strict=True):
        accumulate(line, shared, held, exact)
