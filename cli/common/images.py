"""An image as the pixels of an input."""

import io
import warnings
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.spec import FREE
from oneop.schema.values import Array, Shape

_FORMATS = ["BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]  # for some others, Pillow starts programs
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BITS_PER_SAMPLE = 258  # a TIFF tag


def read_pixels(data: bytes, signature: Shape) -> tuple[Array, list[str]]:
    """Values in 0..255 with the input's shape, and what was changed to give them that shape."""
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        raise UsageError("reading an image needs Pillow: pip install pillow") from None
    height, width, channels, channels_first = _geometry(signature)
    try:
        with warnings.catch_warnings(record=True, action="always") as doubts:
            opened = Image.open(io.BytesIO(data), formats=_FORMATS)
            is_deep = _is_deep(opened)  # before Pillow loads it, and drops the low bits
            image = ImageOps.exif_transpose(opened) or opened
        changes = list(dict.fromkeys(str(doubt.message) for doubt in doubts))
        if is_deep:
            raise UsageError("the image has more than 8 bits a channel. Save its values as .npy")
        if getattr(opened, "n_frames", 1) > 1:
            changes.append("took the first frame")
        rgba = image.convert("RGBA")  # which also applies a palette's or a colour key's transparency
        if channels != 4 and rgba.getchannel("A").getextrema() != (255, 255):
            changes.append("put the transparent image on white")
            rgba = Image.alpha_composite(Image.new("RGBA", image.size, "white"), rgba)
        if image.mode != _MODES[channels]:
            changes.append(f"converted {image.mode} pixels to {_MODES[channels]}")
        image = rgba.convert(_MODES[channels])
        size = (image.width if width == FREE else width, image.height if height == FREE else height)
        if size != image.size:
            changes.append(f"resized {image.width}x{image.height} to {size[0]}x{size[1]} (bilinear)")
            image = image.resize(size, Image.Resampling.BILINEAR)
        pixels = np.asarray(image).reshape(size[1], size[0], channels)
    except UsageError:
        raise
    except UnidentifiedImageError:
        raise UsageError("it is not an image in a format that oneop reads") from None
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise UsageError(f"the image cannot be read: {error}") from None
    if channels_first:
        pixels = pixels.transpose(2, 0, 1)
    elif signature[-1] != channels:
        pixels = pixels[..., 0]
    return pixels.reshape((1,) * (len(signature) - pixels.ndim) + pixels.shape), changes


def _is_deep(image: Any) -> bool:
    """Whether the file has more than 8 bits a channel. Pillow's mode shows that only for grey."""
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        return True
    if image.format == "TIFF":
        return bool(np.max(image.tag_v2.get(_BITS_PER_SAMPLE, 1)) > 8)
    layouts = [tile[3] for tile in image.tile]  # the decoder's arguments
    if image.format == "PPM":  # the last is the largest value
        return any(isinstance(layout[-1], int) and layout[-1] > 255 for layout in layouts)
    return image.format == "PNG" and any(";16" in layout for layout in layouts)


def _geometry(signature: Shape) -> tuple[int, int, int, bool]:
    """Height, width, channels, and whether the channels come first."""
    sizes = signature[1:] if len(signature) == 4 and signature[0] in (1, FREE) else signature
    if len(sizes) == 3 and sizes[2] in _MODES:
        return sizes[0], sizes[1], sizes[2], False
    if len(sizes) == 3 and (sizes[0] in _MODES or (sizes[0] == FREE and len(signature) == 3)):
        return sizes[1], sizes[2], abs(sizes[0]), True
    if len(sizes) == 2 and min(sizes) > 1:
        return sizes[0], sizes[1], 1, False
    raise UsageError(f"an image needs an input shaped like [1, height, width, 3], not {list(signature)}")
