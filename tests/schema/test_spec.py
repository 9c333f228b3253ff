import numpy as np
import pytest

from oneop import TensorType, UsageError, boolean, f32, i4, i8, i16, i32, i64, string, u8
from oneop.schema.quantization import Quantization
from oneop.schema.spec import Spec


def test_shapes():
    assert (f32[()].shape, f32[3].shape, f32[[2, 3]].shape) == ((), (3,), (2, 3))
    assert (f32[None, 2].signature, f32[-1, 2].shape) == ((-1, 2), (1, 2))
    assert repr(u8.quantized(0.5, 3)[2]) == "UINT8[2] (scale 0.5, zero point 3)"


@pytest.mark.parametrize(
    ("spec", "scale", "zero_point"),
    [
        (u8.range(0, 15.9375), 1 / 16, 0),
        (i8.range(-63.5, 64), 0.5, -1),
        (i16.range(-1, 32767 / 32768), 2**-15, 0),
        (i16.range(-1, 1), np.float32(1 / 32767), 0),
        (i16.range(-3e38, 3e38), np.float32(3e38 / 32767), 0),
        (i4.range(-7, 7), 1, 0),
    ],
)
def test_ranges(spec, scale, zero_point):
    assert (spec.quantization.scales[0], spec.quantization.zero_points[0]) == (scale, zero_point)


def test_a_list_holds_real_values_and_an_array_of_the_own_type_codes():
    spec = i8.quantized(0.5, 1)[2, 2]
    assert spec.encode([0.25, -0.75, 1, 1000]).tolist() == [[2, -1], [3, 127]]
    assert spec.encode(np.int8([1, 2, 3, 4])).tolist() == [[1, 2], [3, 4]]
    assert spec.quantization.dequantize(np.int8([3, -1])).tolist() == [1, -1]


def test_a_flat_list_fills_a_free_dimension():
    assert f32[-1, 2].encode(range(6)).shape == (3, 2)


def test_symmetric_weights():
    weights = i8.symmetric([[1.27, -0.5], [0, 0], [1, -2.54]], axis=0)
    np.testing.assert_allclose(weights.quantization.scales, [0.01, 1, 0.02], 1e-6)
    assert weights.encode(weights.values).tolist() == [[127, -50], [0, 0], [50, -127]]


def test_python_values_get_tflite_s_usual_types():
    types = [Spec.of(value).type for value in (1, [1.5], True, ["a"], np.int64(1))]
    assert list(map(str, types)) == ["INT32", "FLOAT32", "BOOL", "STRING", "INT64"]
    assert Spec.of([]).type == TensorType.INT32


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: f32[1.5], "whole numbers"),
        (lambda: f32[-2], "-1 if it is free"),
        (lambda: f32.range(-1, 1), "only integer types"),
        (lambda: i8.range(1, 2), "contain 0"),
        (lambda: i8.quantized(0), "positive and finite"),
        (lambda: i8.quantized(1, 128), r"-128\.\.127"),
        (lambda: i8.quantized([1, 2, 3], [0, 0]), "3 scales do not go with 2"),
        (lambda: i8.quantized([1, 2])[3].encode([1, 2, 3]), r"2 scales along axis 0 do not fit shape \[3\]"),
        (lambda: i8.range(-1, 1)[1].encode([np.nan]), "NaN"),
        (lambda: u8[1].encode([256]), "cannot hold 256"),
        (lambda: i4[1].encode(np.int8([8])), "cannot hold 8"),
        (lambda: i32[1].encode([0.5]), r"cannot hold 0\.5"),
        (lambda: i32[1].encode(np.float16([np.inf])), "cannot hold inf"),
        (lambda: i64[1].encode([2.0**63]), "cannot hold 9"),
        (lambda: boolean[1].encode([2]), "cannot hold 2"),
        (lambda: f32[1].encode(["a"]), "cannot hold"),
        (lambda: string[1].encode([1]), "cannot hold"),
        (lambda: f32[2, 3].encode(np.zeros((3, 2))), r"shape \[3, 2\]"),
        (lambda: Spec.of([[1], [1, 2]]), "rectangular"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(UsageError, match=message):
        make()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ends", [(0, 1e-44), (-3e38, 3e38), (0, 1e300)], ids=str)
def test_a_range_needs_a_scale_that_float32_holds(ends):
    with pytest.raises(UsageError, match="gives INT8 the float32 scale"):
        i8.range(*ends)


@pytest.mark.filterwarnings("error")
def test_extreme_scales_and_values_give_no_warning():
    assert i8.quantized(1)[2].encode([1e300, -1e300]).tolist() == [127, -128]
    assert Quantization.of(1e38).dequantize(np.int8([127])).tolist() == [np.inf]
    assert Quantization.of(1e-50).quantize(np.zeros(1), TensorType.INT32).tolist() == [0]
    with pytest.raises(UsageError, match="positive and finite"):
        i8.quantized(1e50)
