from dataclasses import replace

import numpy as np
import pytest
from oracle import assert_like_litert, assert_same, litert, run

from oneop import PrepareError, f16, f32, i4, i8, i16, i32, near, u8
from oneop.schema.quantization import Quantization

FC = "FULLY_CONNECTED"
Q = i8.quantized(1)
RNG = np.random.default_rng(0)


def test_rows_are_cut_from_any_shape(model):
    dense = model(FC, f32[1, 4], f32[1, 2].constant([1, 10]), f32.constant([0.5]))
    assert dense([1, 2, 3, 4]) == np.array([[21.5], [43.5]])


def test_keep_num_dims(model):
    assert model(FC, f32[2, 1, 1], f32[3, 1], keep_num_dims=True)([1, 2], [1, 2, 3]).shape == (2, 1, 3)


def test_weights_may_change_between_runs(model):
    dense = model(FC, Q[1, 2], Q[1, 2], output=Q)
    assert dense([1, 2], [3, 4]) == [11]
    assert dense([1, 2], [5, 6]) == [17]


@pytest.mark.parametrize(("rounding", "expected"), [("litert", [0, -1]), ("tflm", [1, -1])])
def test_litert_rounds_once_and_tflm_twice(model, rounding, expected):
    dense = model(FC, Q[2, 1], Q.constant([[1]]), output=i8.quantized(4), rounding=rounding)
    assert dense([1, -2]).raw == expected


def test_uint8_to_int16(model):
    q = u8.quantized(0.5, 100)
    assert model(FC, q[1, 2], q.constant([[10, -20]]), output=i16.quantized(0.25))([30, 2]).raw == [1040]


@pytest.mark.parametrize("rows", [1, 4])
def test_shuffled_weights(model, rows):
    q, weights = u8.quantized(2**-4, 128), RNG.integers(1, 256, (8, 32)).astype(np.uint8)
    operands = q[rows, 32], q.constant(weights), i32.constant(np.arange(8, dtype=np.int32))
    dense = model(FC, *operands, output=i16.quantized(0.03), weights_format=1)
    assert_like_litert(dense, RNG.integers(0, 256, (rows, 32)).astype(np.uint8))


def test_dynamic_range_quantizes_its_input(model):
    assert model(FC, f32[1, 2], Q.constant([[0, 1]]))([127, 0.6]) == [1]


@pytest.mark.parametrize(("activation", "expected"), [("TANH", np.tanh([1, -1])), ("SIGN_BIT", [0, 1])])
def test_dynamic_range_takes_any_activation(model, activation, expected):
    assert model(FC, f32[1, 1], Q.constant([[1], [-1]]), activation=activation)([1]) == near(list(expected))


def test_blockwise_weights(model):
    scales = RNG.uniform(0.1, 1, (4, 2)).astype(np.float16).astype(np.float32)
    blockwise = replace(i4, quantization=Quantization(scales, np.zeros((4, 2), np.int64), block_size=32))
    dense = model(
        FC,
        f32[3, 64],
        blockwise.constant(RNG.integers(-8, 8, (4, 64)).astype(np.int8)),
        f32.constant([1, 2, 3, 4]),
    )
    inputs = [RNG.normal(size=(3, 64)).astype(np.float32)]
    optimized = litert(dense.to_bytes(), "BUILTIN_WITHOUT_DEFAULT_DELEGATES")  # the reference kernel refuses
    assert_same(run(dense.interpreter, inputs), run(optimized, inputs))


def test_no_depth_gives_zeros(model):
    assert model(FC, f32[2, 0], f32[1, 0], f32.constant([5]))([], []) == [0, 0]


@pytest.mark.parametrize(
    ("operands", "options", "message"),
    [
        ((f32[1, 5], f32[3, 4]), {}, "rows of 4"),
        ((f32[1, 8], f32[3, 4]), {"keep_num_dims": True}, "rows of 4"),
        ((f32[1, 4], f32[4]), {}, "rank 2"),
        ((f32[1, 4], f32[3, 4]), {"activation": "TANH"}, "cannot fuse"),
        ((f32[1, 4], f32[3, 4], i32[3]), {}, "same type"),
        ((f32[1, 4], f16[3, 4]), {}, "same type"),
        ((Q[1, 4], Q[3, 4], i32.quantized(2)[3]), {}, "has the scale 2"),
        ((Q[1, 2], i8.quantized([1, 2], 0, 1)[2, 2]), {}, "along axis 0"),
        ((Q[1, 4], Q[3, 4]), {"weights_format": 1}, "UINT8"),
    ],
)
def test_refusals(model, operands, options, message):
    with pytest.raises(PrepareError, match=message):
        model(FC, *operands, **options)
