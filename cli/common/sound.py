"""A WAV file as the samples of an input."""

import io
import wave

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.spec import fits
from oneop.schema.values import Array, Shape

_WIDEST = 8  # bytes in a sample
# A program that writes to a pipe cannot go back to fill in the size, so it states one of about 2 or 4 GiB.
_STREAMED = 0x7FF0_0000


def read_samples(data: bytes, signature: Shape) -> tuple[Array, str]:
    """Samples with the input's shape, scaled to the whole range of int64, and what the file holds."""
    try:
        with wave.open(io.BytesIO(data)) as sound:
            channels, width, rate, frames, _, _ = sound.getparams()
            pcm = sound.readframes(frames)
    except (wave.Error, EOFError, RuntimeError) as error:
        reason = str(error) or "it is damaged"
        raise UsageError(f"the WAV file cannot be read ({reason}). Save it as plain 16-bit PCM") from None
    if frames * channels * width > _STREAMED:
        frames = len(pcm) // (channels * width)
        pcm = pcm[: frames * channels * width]
    if len(pcm) != frames * channels * width:
        raise UsageError(f"it is cut short: it has {len(pcm) // (channels * width):,} of {frames:,} frames")
    described = f"{frames:,} frames of {channels}-channel {8 * width}-bit sound at {rate:,} Hz"
    if not frames or width > _WIDEST:
        raise UsageError(f"it has {described}, which cannot be an input")
    padded = np.zeros((frames, channels, _WIDEST), np.uint8)
    padded[..., -width:] = np.frombuffer(pcm, np.uint8).reshape(frames, channels, width)
    if width == 1:  # the only unsigned width
        padded[..., -1] ^= 0x80
    samples = padded.view("<i8")[..., 0]
    for layout in [samples[:, 0]] if channels == 1 else [samples, samples.T]:
        spare = len(signature) - layout.ndim
        for after in range(spare + 1):
            shape = (1,) * (spare - after) + layout.shape + (1,) * after
            if fits(shape, signature):
                return layout.reshape(shape), described
    raise UsageError(
        f"it has {described}, which do not fit the shape {list(signature)}. Nothing is cut, padded or mixed"
    )
