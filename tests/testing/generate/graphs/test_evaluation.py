import numpy as np
import pytest

from oneop import Op, i8
from oneop.testing.generate.graphs.evaluation import result_range
from oneop.testing.generate.graphs.values import Value
from oneop.testing.generate.search.draw import UnsuitableError


def test_an_empty_result_is_turned_down_before_its_range_is_read():
    x = Value(i8.range(-1, 1)[1, 2, 2, 1], np.full((1, 2, 2, 1), 50, np.int8))
    with pytest.raises(UnsuitableError, match="empty"):
        result_range(Op.MAX_POOL_2D, [x], {"filter": 3, "padding": "VALID"}, i8.type, "litert")
