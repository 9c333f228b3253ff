"""Every code of every unary operator, against the runtimes."""

import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import i8, i16, u8

ANY_WIDTH = ["RELU", "RELU6", "LEAKY_RELU", "GELU", "LOGISTIC", "TANH", "QUANTIZE"]
EIGHT_BIT = ["RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"]
SIGNED = ["ABS", "NEG", "EXP", "LOG", "SQRT", "RSQRT"]


def on_every_code(model, op, t, **how):
    wide = t is i16
    scale, zero_point = (2.3e-4, 0) if wide else (0.06, 100 if t is u8 else -37)
    limits = np.iinfo(t.dtype)
    codes = np.arange(zero_point if "SQRT" in op else limits.min, limits.max + 1).astype(t.dtype)
    out = None if op in ("LOGISTIC", "TANH") else t.quantized(scale * 2 / 3, 0 if wide else 11)
    return model(op, t.quantized(scale, zero_point)[codes.size], output=out, **how), codes


def over(**ops_by_type):
    types = {"i8": i8, "u8": u8, "i16": i16}
    cases = [pytest.param(op, types[t], id=f"{op}-{t}") for t, ops in ops_by_type.items() for op in ops]
    return pytest.mark.parametrize(("op", "t"), cases)


@over(i8=[*ANY_WIDTH, *EIGHT_BIT, *SIGNED, "ELU"], u8=ANY_WIDTH + EIGHT_BIT, i16=ANY_WIDTH + SIGNED)
def test_every_code_equals_litert(model, op, t):
    assert_like_litert(*on_every_code(model, op, t))


@over(
    i8=["RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", "ABS", "RSQRT", "HARD_SWISH", "ELU"],
    i16=["RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", "ABS", "RSQRT"],
)
def test_every_code_equals_tflite_micro(model, op, t):
    assert_like_tflite_micro(*on_every_code(model, op, t, rounding="tflm"))


def test_hard_swish_divides_its_scales_as_each_runtime_does(model):
    scale, codes = np.float32(0.04), np.arange(256).astype(np.int8)
    x = i8.quantized(scale, -100)[256]
    for step in range(20_000, 20_012):  # each ratio is close to a tie of the 15-bit multiplier
        out = i8.quantized(scale / ((step + 0.5) / 2**14), -120)
        assert_like_litert(model("HARD_SWISH", x, output=out), codes)
        assert_like_tflite_micro(model("HARD_SWISH", x, output=out, rounding="tflm"), codes)


def assert_like_tflite_micro(ours, codes):
    runtime = pytest.importorskip("tflite_micro", reason="tflite-micro is not installed").runtime
    theirs = runtime.Interpreter.from_bytes(ours.to_bytes(), arena_size=1 << 20)
    theirs.set_input(codes, 0)
    theirs.invoke()
    assert ours(codes).raw == theirs.get_output(0)


def test_a_table_serves_in_place_and_for_a_scalar(model):
    assert model("RELU", i8.quantized(0.5, 3)[3], in_place=0)([-4, 0, 4]) == [0, 0, 4]
    assert model("ABS", i8.quantized(0.5, 3)[()], output=i8.quantized(0.5))(-4) == [4]
