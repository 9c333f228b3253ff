import io
import wave

import pytest

from oneop import f32, i8, i16, i32, u8


def wav(fractions, width=2, channels=1):
    top = 2 ** (8 * width - 1)
    samples = [int(x * top) + (top if width == 1 else 0) for x in fractions]
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((channels, width, 16000, 0, "NONE", ""))
        sound.writeframes(b"".join(x.to_bytes(width, "little", signed=width > 1) for x in samples))
    return file.getvalue()


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("type", "expected"),
    [
        (f32, [0, 0.5, -1]),
        (i16, [0, 2**14, -(2**15)]),
        (i32, [0, 2**30, -(2**31)]),
        (u8, [128, 192, 0]),
        (i8.quantized(0.25, 1), [1, 3, -3]),
    ],
    ids=str,
)
def test_every_width_is_as_loud(fed, width, type, expected):
    assert fed(type[1, -1], "x.WAV", wav([0, 0.5, -1], width)) == [expected]


def test_channels_come_last_or_first(fed):
    stereo = wav([0, 0.5, -1, 0.25, 0, -0.5], channels=2)
    assert fed(f32[1, -1, 2], "x.wav", stereo) == [[[0, 0.5], [-1, 0.25], [0, -0.5]]]
    assert fed(f32[2, -1], "x.wav", stereo) == [[0, -1, 0], [0.5, 0.25, -0.5]]
    assert fed(f32[-1, -1, 1], "x.wav", wav([0, 0.5])) == [[[0], [0.5]]]


@pytest.mark.parametrize(
    ("spec", "data", "message"),
    [
        (f32[1, -1], wav([0] * 4, channels=2), "2 frames of 2-channel 16-bit sound at 16,000 Hz"),
        (f32[-1, 2], wav([0] * 4), "do not fit"),
        (f32[3], wav([0] * 4), "do not fit"),
        (f32[-1], wav([0] * 4)[:-2], "3 of 4 frames"),
        (f32[-1], wav([]), "0 frames"),
        (f32[-1], wav([0])[:20] + b"\3" + wav([0])[21:], "16-bit PCM"),
        (f32[-1], b"", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(feed, spec, data, message):
    assert message in feed(spec, "x.wav", data).refusal


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x80000000], ids=["ffmpeg", "sox", "arecord"])
def test_a_streamed_file_ends_where_its_bytes_do(fed, size):
    whole, stated = wav([0, 0.5, -1]), size.to_bytes(4, "little")
    assert fed(f32[-1], "x.wav", whole[:4] + stated + whole[8:40] + stated + whole[44:]) == [0, 0.5, -1]
