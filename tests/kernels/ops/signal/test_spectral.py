import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import InvokeError, PrepareError, f32, i32, near


def test_rfft2d(model):
    assert model("RFFT2D", f32[2, 2], [2, 2])([1, 2, 3, 4]) == near([10, -2, -4, 0])


def test_rfft2d_cuts_and_pads_to_lengths_given_at_invoke(model):
    fft = model("RFFT2D", f32[2, 2], i32[2])
    assert fft([1, 2, 3, 4], [1, 4]) == near([3, 1 - 2j, -1])
    assert fft([1, 2, 3, 4], [2, 1]) == near([4, -2])
    with pytest.raises(InvokeError, match="must be positive; got 0 and 4"):
        fft([1, 2, 3, 4], [0, 4])


@pytest.mark.parametrize(("squared", "expected"), [(False, [2, 1, 0]), (True, [4, 1, 0])])
def test_spectrogram_of_a_constant_is_that_of_the_window(model, squared, expected):
    result = model("AudioSpectrogram", f32[7, 1], window_size=4, stride=2, magnitude_squared=squared)([1] * 7)
    assert result.shape == (1, 2, 3)
    assert result == near(expected * 2)


def test_spectrogram_of_less_than_a_window_is_empty(model):
    assert model("AudioSpectrogram", f32[3, 2], window_size=5)([0] * 6).shape == (2, 0, 5)


def test_mfcc_of_silence(model):
    floor = np.log(1e-12) * 40 * np.sqrt(2 / 40)
    assert model("Mfcc", f32[1, 1, 257], 16000)([0] * 257) == near([floor] + [0] * 12)


def test_mfcc_of_silence_has_literts_rounding_errors(model):
    assert_like_litert(model("Mfcc", f32[1, 1, 257], [16000]), np.zeros(257), tolerance=0)


def test_mfcc_adds_its_bins_in_literts_order(model):
    """The log of an energy that is close to 1 shows the float64 sum's last bits."""
    mfcc = model("Mfcc", f32[1, 16, 65], [16000], filterbank_channel_count=1, dct_coefficient_count=1)
    power = np.random.default_rng(0).random((1, 16, 65), np.float32)
    for _ in range(3):
        power *= np.exp(-np.sqrt(2) * np.asarray(mfcc(power), np.float64))
    assert_like_litert(mfcc, power, tolerance=0)


def test_refusals(model):
    with pytest.raises(PrepareError, match="window_size must be 2 or more; got 0"):
        model("AudioSpectrogram", f32[8, 1])
    with pytest.raises(PrepareError, match=r"stride is an integer in .*; got 'far'"):
        model("AudioSpectrogram", f32[8, 1], window_size=4, stride="far")
    with pytest.raises(PrepareError, match="max_bytes"):
        model("Mfcc", f32[1, 1, 257], 16000, filterbank_channel_count=2**30)
    with pytest.raises(InvokeError, match="sample rate must be positive"):
        model("Mfcc", f32[1, 1, 2], i32[1])([1, 1], [0])
