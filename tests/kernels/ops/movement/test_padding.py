import numpy as np
import pytest

from oneop import InvokeError, PrepareError, bf16, f32, i8, i32, string

Q = i8.quantized(0.5, -3)


@pytest.mark.parametrize("t", [f32, bf16, i32])
def test_pad_with_zeros(model, t):
    y = model("PAD", t[2, 2], [[1, 0], [0, 2]])([1, 2, 3, 4])
    assert y.tolist() == [[0, 0, 0, 0], [1, 2, 0, 0], [3, 4, 0, 0]]


def test_only_narrow_types_are_padded_with_the_zero_point(model):
    assert model("PAD", Q[1], [[1, 1]])([1.0]).raw == [-3, -1, -3]
    assert model("PAD", i32.quantized(0.5, -3)[1], [[1, 1]])([1.0]).raw == [0, -1, 0]
    assert model("PAD", string[1], [[1, 0]])(["a"]).tolist() == [b"", b"a"]


def test_pad_follows_its_inputs(model):
    pad = model("PADV2", f32[2], i32[1, 2], f32[()])
    assert pad([1, 2], [1, 0], 7) == [7, 1, 2]
    assert pad([1, 2], [1, 0], 8) == [8, 1, 2]
    assert pad([1, 2], [0, 2], 8) == [1, 2, 8, 8]
    with pytest.raises(InvokeError, match="negative"):
        pad([1, 2], [0, -1], 8)


def test_pad_empty_scalar_and_deep_tensors(model):
    assert model("PADV2", f32[0, 2], [[1, 0], [0, 0]], 5.0)([]).tolist() == [[5, 5]]
    assert model("PAD", f32[()], np.zeros((0, 2), np.int32))(3).tolist() == 3
    y = model("PADV2", f32[[1] * 64], [[0, 0]] * 63 + [[1, 0]], f32[[1] * 64].constant([7]))([3])
    assert np.ravel(y).tolist() == [7, 3]


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_mirror_pad_fills_the_corners(model, mode):
    x, paddings = np.arange(24).reshape(2, 3, 4), [[1, 0], [2, 1], [0, 3]]
    assert model("MIRROR_PAD", i32[x.shape], paddings, mode=mode)(x) == np.pad(x, paddings, mode.lower())


@pytest.mark.parametrize(
    ("low", "high", "gap", "expected"),
    [
        (1, 2, 0, [9, 1, 2, 3, 9, 9]),
        (0, 0, 2, [1, 9, 9, 2, 9, 9, 3]),
        (-1, -2, 2, [9, 9, 2, 9]),
        (-4, 3, 0, [9, 9]),
        (2, -4, 0, [9]),
        (-2, -2, 0, []),
        (-(2**40), -(2**40), 2**40, [9, 2, 9]),
    ],
)
def test_stablehlo_pad_spreads_and_crops(model, low, high, gap, expected):
    options = {"edge_padding_low": [low], "edge_padding_high": [high], "interior_padding": [gap]}
    assert model("STABLEHLO_PAD", f32[3], 9.0, **options)([1, 2, 3]).tolist() == expected


def test_dilate(model):
    y = model("DILATE", i32[2, 2], [2, 3], -1)([1, 2, 3, 4])
    assert y.tolist() == [[1, -1, -1, 2], [-1] * 4, [3, -1, -1, 4]]


@pytest.mark.parametrize(
    ("op", "operands", "options", "message"),
    [
        ("PAD", (f32[2, 2], [[1, 1]]), {}, r"must have shape \[2, 2\]"),
        ("PAD", (f32[2], [[1.0, 1.0]]), {}, "must be INT32 or INT64"),
        ("PAD", (f32[2], [[2**31 - 1, 1]]), {}, "sizes are"),
        ("PADV2", (f32[2], [[1, 1]], [1.0, 2.0]), {}, "one value"),
        ("PADV2", (f32[2], [[1, 1]], True), {}, "same type"),
        ("PADV2", (Q[2], [[1, 1]], i8.quantized(1)[()]), {}, "quantized alike"),
        ("MIRROR_PAD", (f32[2], [[2, 0]]), {"mode": "REFLECT"}, "by at most 1"),
        ("STABLEHLO_PAD", (f32[2], 0.0), {"interior_padding": [-1]}, "negative"),
        ("DILATE", (f32[2], [0], 0.0), {}, "positive"),
    ],
)
def test_refusals(model, op, operands, options, message):
    with pytest.raises(PrepareError, match=message):
        model(op, *operands, **options)
