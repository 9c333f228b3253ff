import numpy as np
import pytest

from oneop import InvokeError, SingleOpModel, i8, i32, i64, u8


@pytest.mark.parametrize("t", [i32, i64], ids=str)
@pytest.mark.parametrize("activation", ["NONE", "RELU6"])
def test_quotients_at_the_ends_of_the_type(t, activation):
    low, high = np.iinfo(t.dtype).min, np.iinfo(t.dtype).max
    values = np.array([low, low + 1, -7, -3, -2, -1, 1, 2, 3, 7, high // 3, high - 1, high], t.dtype)
    compiled, plain = (
        SingleOpModel("DIV", t[13, 1], t[13], activation=activation, target=target)
        for target in ("jit", "reference")
    )
    assert compiled.interpreter.nodes[0].target == "jit"
    np.testing.assert_array_equal(compiled(values, values).raw, plain(values, values).raw)


@pytest.mark.parametrize("position", [0, 16, 36])
def test_a_zero_divisor_gets_the_reference_kernel_s_error(position):
    model, divisors = SingleOpModel("DIV", i32[37], i32[37], target="jit"), np.full(37, -2)
    with pytest.raises(InvokeError, match=rf"op 0 \(DIV\): division by zero.*index \[{position}\]"):
        model(np.full(37, 7), np.where(np.arange(37) == position, 0, divisors))
    assert model(np.full(37, 7), divisors).raw == [-3] * 37


@pytest.mark.parametrize("type", [i8, u8], ids=str)
def test_every_pair_of_codes(type):
    spec, codes = type.range(-3, 5), np.arange(256).astype(type.dtype)
    divisors = codes[codes != spec.quantization.zero_points[0]]
    jit, reference = (
        SingleOpModel("DIV", spec[256, 1], spec[255], output=spec, target=target)
        for target in ("jit", "reference")
    )
    assert jit(codes[:, None], divisors).raw == reference(codes[:, None], divisors).raw
    assert jit.interpreter.nodes[0].target == "jit"
    divisors[200] = spec.quantization.zero_points[0]
    with pytest.raises(InvokeError, match=r"zero point.*\[200\]"):
        jit(codes[:, None], divisors)
