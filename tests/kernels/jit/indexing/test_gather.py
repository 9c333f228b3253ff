import numpy as np
import pytest

from oneop import InvokeError, SingleOpModel, f32, i4, i8, i16, i32, i64

TABLE = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize(
    ("op", "specs", "good", "bad"),
    [
        ("GATHER", (f32[4, 6], i64[2]), (TABLE, [3, 0]), (TABLE, [0, 2**32])),
        ("GATHER", (f32[4, 6], i16[2]), (TABLE, [3, 0]), (TABLE, [-1, 0])),
        ("GATHER_ND", (f32[4, 6], i32[1, 2]), (TABLE, [[3, 5]]), (TABLE, [[0, 6]])),
        ("EMBEDDING_LOOKUP", (i32[1], f32[4, 6]), ([3], TABLE), ([-1], TABLE)),
        ("EMBEDDING_LOOKUP", (i32[2], i8.symmetric(TABLE, 0)), ([3, 1],), ([1, 4],)),
        ("EMBEDDING_LOOKUP", (i32[2], i4.symmetric(TABLE - 9, 0)), ([3, 1],), ([1, 4],)),
        ("SLICE", (f32[4, 6], i32[2], [2, 3]), (TABLE, [2, 3]), (TABLE, [2, 4])),
    ],
)
def test_a_bad_index_gets_the_reference_kernel_s_error(op, specs, good, bad):
    compiled, plain = (SingleOpModel(op, *specs, target=target) for target in ("jit", "reference"))
    assert compiled.interpreter.nodes[0].target == "jit"
    with pytest.raises(InvokeError) as expected:
        plain(*bad)
    with pytest.raises(InvokeError) as got:
        compiled(*bad)
    assert str(got.value) == str(expected.value)
    np.testing.assert_array_equal(compiled(*good).raw, plain(*good).raw)
