import numpy as np
import pytest

from oneop import ModelError, TensorType
from oneop.schema.enums import DimensionType
from oneop.schema.sparse import densify
from oneop.schema.tables import DimensionMetadata, Int32Vector, SparsityParameters, Uint8Vector


def dense(size):
    return DimensionMetadata(DimensionType.DENSE, size)


def csr(segments, indices):
    return DimensionMetadata(DimensionType.SPARSE_CSR, 0, Int32Vector(segments), Uint8Vector(indices))


def expanded(values, shape, order, levels, blocks=()):
    sparsity = SparsityParameters(order, list(blocks), levels)
    return densify(np.int8(values).tobytes(), TensorType.INT8, shape, sparsity).tolist()


def test_rows():
    levels = [dense(3), csr([0, 2, 2, 3], [0, 2, 1])]
    assert expanded([1, 2, 3], (3, 3), [0, 1], levels) == [[1, 0, 2], [0, 0, 0], [0, 3, 0]]


def test_columns():
    levels = [dense(3), csr([0, 1, 1, 2], [1, 0])]
    assert expanded([1, 2], (2, 3), [1, 0], levels) == [[0, 0, 2], [1, 0, 0]]


def test_blocks():
    levels = [dense(1), csr([0, 1], [1]), dense(2), dense(2)]
    assert expanded([1, 2, 3, 4], (2, 4), [0, 1, 2, 3], levels, [0, 1]) == [[0, 0, 1, 2], [0, 0, 3, 4]]


def test_no_values_at_all():
    assert expanded([], (2, 2), [0, 1], [dense(2), csr([0, 0, 0], [])]) == [[0, 0], [0, 0]]
    assert expanded([], (0, 2**31 - 1), [1, 0], [dense(2**31 - 1), dense(0)]) == []


@pytest.mark.parametrize(
    ("shape", "order", "levels", "blocks", "message"),
    [
        ((2, 2), [0, 0], [dense(2), dense(2)], [], "traversal order"),
        ((2, 2), [0, 1], [dense(2), csr([0, 1], [0])], [], "segments do not split"),
        ((2, 2), [0, 1], [dense(2), csr([0, 2, 1], [0, 1])], [], "segments do not split"),
        ((2, 2), [0, 1], [dense(2), csr([0, 1, 2], [0, 2])], [], r"outside 0\.\.1"),
        ((2, 2), [0, 1], [dense(2), csr([0, 2, 3], [0, 1, 0])], [], "name 3 INT8 values; it has 2 bytes"),
        ((2, 3), [0, 1, 2], [dense(2), dense(1), dense(2)], [1], "do not divide"),
        ((2**31 - 1,) * 2, [0, 1], [dense(1), dense(1)], [], "more values than its 2 bytes"),
    ],
)
def test_refusals(shape, order, levels, blocks, message):
    with pytest.raises(ModelError, match=message):
        expanded([1, 2], shape, order, levels, blocks)
