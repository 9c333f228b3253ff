import io
import struct
import zlib

import numpy as np
import pytest

from oneop import f32, i8, u8

Image = pytest.importorskip("PIL.Image", reason="Pillow is not installed")
PIXELS = np.uint8([[[0, 51, 255], [255, 0, 102]]])


@pytest.fixture(autouse=True)
def picture(oneop):
    Image.fromarray(PIXELS).save("x.png")


def test_pixels_for_each_type(fed):
    assert fed(u8.range(-1, 1)[1, 1, 2, 3], "x.png") == [PIXELS.tolist()]
    assert fed(i8.range(0, 1)[1, 2, 3], "x.png") == (PIXELS.astype(int) - 128).tolist()
    np.testing.assert_allclose(fed(f32[-1, -1, -1, 3], "x.png"), [PIXELS / 255], 1e-6)
    assert fed(u8[1, 3, 1, 2], "x.png") == [PIXELS.transpose(2, 0, 1).tolist()]


def test_a_range_gives_real_values(fed):
    codes = fed(i8.quantized(0.1)[1, 2, 3], "x.png", None, "--pixel-range", "-1", "1")
    assert codes == [[[-10, -6, 10], [10, -10, -2]]]


def test_resizing_and_dropping_colour_are_said(feed):
    outcome = feed(u8[1, 4, 5, 1], "x.png")
    assert outcome.json["outputs"][0]["shape"] == [1, 4, 5, 1]
    assert "resized 2x1 to 5x4" in outcome.err
    assert "converted RGB pixels to L" in outcome.err


def test_a_photo_is_turned_upright(fed):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(PIXELS).save("x.png", exif=exif)
    assert fed(u8[1, 2, 3], "x.png") == PIXELS[:, ::-1].tolist()


def test_refusals(feed):
    assert "shaped like [1, height, width, 3], not [1, 6]" in feed(f32[1, 6], "x.png").refusal
    assert "not an image" in feed(u8[1, 2, 3], "y.jpg", "words").refusal
    Image.fromarray(np.uint16([[1, 60000]])).save("deep.png")
    assert "more than 8 bits" in feed(f32[1, 2, 1], "deep.png").refusal


@pytest.mark.parametrize(
    ("name", "mode", "ink", "paper", "options"),
    [
        ("x.png", "RGBA", (0, 0, 0, 255), (0, 0, 0, 0), {}),
        ("x.png", "LA", (0, 255), (0, 0), {}),
        ("x.png", "RGB", (0, 0, 0), (1, 2, 3), {"transparency": (1, 2, 3)}),
        ("x.png", "L", 0, 7, {"transparency": 7}),
        ("x.png", "P", 0, 1, {"transparency": 1}),
        ("x.png", "P", 0, 1, {"transparency": b"\xff\0"}),
        ("x.gif", "P", 0, 1, {"transparency": 1}),
        ("x.tiff", "PA", (0, 255), (1, 0), {}),
        ("x.webp", "RGBA", (0, 0, 0, 255), (0, 0, 0, 0), {"lossless": True}),
    ],
)
def test_what_is_transparent_is_white(fed, name, mode, ink, paper, options):
    image = Image.new(mode, (2, 1), paper)
    if "P" in mode:
        image.putpalette([0, 0, 0, 9, 9, 9])
    image.putpixel((0, 0), ink)
    image.save(name, **options)
    assert fed(u8[1, 2, 1], name) == [[[0], [255]]]
    assert fed(u8[1, 2, 3], name) == [[[0] * 3, [255] * 3]]
    assert [pixel[3] for pixel in fed(u8[1, 2, 4], name)[0]] == [255, 0]


def test_partial_transparency_is_blended(fed):
    Image.new("RGBA", (1, 1), (255, 0, 0, 51)).save("x.png")
    assert fed(u8[1, 1, 3], "x.png") == [[[255, 204, 204]]]


def png(depth, colour, pixel):
    chunks = [b"IHDR" + struct.pack(">2I5B", 1, 1, depth, colour, 0, 0, 0), b"IDAT" + zlib.compress(pixel)]
    framed = (
        struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in [*chunks, b"IEND"]
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff_of_16_bits():
    """Pillow writes only 8-bit colour, so this is that with the depth changed."""
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "TIFF")
    return file.getvalue().replace(b"\10\0" * 3, b"\20\0" * 3) + bytes(3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rgb.png", png(16, 2, bytes(7))),
        ("grey and alpha.png", png(16, 4, bytes(5))),
        ("rgba.png", png(16, 6, bytes(9))),
        ("binary.ppm", b"P6 1 1 65535 " + bytes(6)),
        ("plain.ppm", b"P3 1 1 1023 1 2 3 "),
        ("rgb.tiff", tiff_of_16_bits()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_deep_colour_is_refused(feed, name, content):
    assert "more than 8 bits" in feed(f32[1, 1, 3], name, content).refusal


@pytest.mark.parametrize(
    ("name", "mode"), [("x.ppm", "RGB"), ("x.pbm", "1"), ("x.tiff", "1"), ("x.png", "1")]
)
def test_shallow_images_are_not_taken_for_deep_ones(fed, name, mode):
    Image.new(mode, (1, 1), "white").save(name)
    assert fed(u8[1, 1, 3], name) == [[[255] * 3]]
