import pytest

from oneop import (
    InvokeError,
    PrepareError,
    f32,
    i8,
    i32,
    i64,
)


@pytest.mark.parametrize("t", [f32, i32, i64])
def test_segment_sum(model, t):
    total = model("SEGMENT_SUM", t[3, 2], i32[3])
    assert total([1, 2, 3, 4, 5, 6], [0, 0, 1]) == [4, 6, 5, 6]
    assert total([1, 2, 3, 4, 5, 6], [0, 0, 0]) == [9, 12]


@pytest.mark.parametrize("ids", [[1, 1, 2], [0, 2, 2], [0, 1, 0], [-1, 0, 1]])
def test_sorted_ids_start_at_zero_and_leave_no_gap(model, ids):
    with pytest.raises(InvokeError, match="must start at 0 and rise by 0 or 1"):
        model("SEGMENT_SUM", f32[3], i32[3])([1, 2, 3], ids)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("SUM", [3, 0, 7]), ("PROD", [3, 1, 10]), ("MAX", [3, -(2**31), 5]), ("MIN", [3, 2**31 - 1, 2])],
)
def test_unsorted_segments_skip_negative_ids_and_may_be_empty(model, name, expected):
    segments = model(f"UNSORTED_SEGMENT_{name}", i32[2, 2], i32[2, 2], 3)
    assert segments([2, 3, 4, 5], [2, 0, -1, 2]) == expected


@pytest.mark.parametrize("count", [0, 2])
def test_an_id_must_name_a_segment(model, count):
    with pytest.raises(InvokeError, match=f"id 2 in .* number of segments, {count}"):
        model("UNSORTED_SEGMENT_SUM", f32[2], i32[2], count)([1, 2], [0, 2])


@pytest.mark.parametrize(
    ("exclusive", "reverse", "expected"),
    [(False, False, [1, 3, 7]), (True, False, [0, 1, 3]), (False, True, [7, 6, 4]), (True, True, [6, 4, 0])],
)
def test_cumsum(model, exclusive, reverse, expected):
    assert model("CUMSUM", f32[1, 3], -1, exclusive=exclusive, reverse=reverse)([1, 2, 4]) == expected


def test_cumsum_along_an_axis_given_at_run_time(model):
    cumsum = model("CUMSUM", i32[2, 2], i32[()])
    assert cumsum([1, 2, 3, 4], 0) == [1, 2, 4, 6]
    assert cumsum([1, 2, 3, 4], 1) == [1, 3, 3, 7]
    with pytest.raises(InvokeError, match="axis 2 is outside"):
        cumsum([1, 2, 3, 4], 2)


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ("SEGMENT_SUM", (f32[3], [0, 1]), "must begin with"),
        ("UNSORTED_SEGMENT_MAX", (f32[2], [0, 1], -1), "must not be negative"),
        ("UNSORTED_SEGMENT_MAX", (f32[2], [0.0, 1.0], 2), "must be INT32"),
        ("CUMSUM", (i8.quantized(1, 5)[2], 0), "must not be quantized"),
        ("CUMSUM", (f32[()], 0), "axis 0 is outside"),
    ],
)
def test_refusals(model, op, operands, message):
    with pytest.raises(PrepareError, match=message):
        model(op, *operands)
