"""Opens an input file by its content and its name. Nothing is unpickled."""

import io
import json
import tokenize
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.text import as_text

_RAW = (".bin", ".raw")
_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
# All that NumPy and zipfile raise for a damaged file.
_DAMAGE = (
    *(ValueError, EOFError, OSError, RuntimeError, TypeError, SyntaxError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


class Named(dict[str, Any]):
    """Several inputs by name: an .npz file or a JSON object."""


@dataclass(frozen=True)
class Raw:
    data: bytes


@dataclass(frozen=True)
class Picture:
    data: bytes


@dataclass(frozen=True)
class Sound:
    data: bytes


@dataclass(frozen=True)
class Written:
    text: str


def read_file(path: Path) -> object:
    """An array, JSON's nested lists, or one of the classes above, which only an input's type can decode."""
    try:
        data, suffix = path.read_bytes(), path.suffix.lower()
    except OSError as error:
        raise UsageError(str(error.strerror)) from None
    if data.startswith(b"\x93NUMPY") or (data.startswith(b"PK\x03\x04") and suffix not in _RAW):
        return _numpy(data)
    if suffix in _RAW:
        return Raw(data)
    if data.startswith(b"version https://git-lfs"):
        raise UsageError("it is a Git LFS pointer. Fetch the file itself with `git lfs pull`")
    if suffix in (".npy", ".npz"):
        raise UsageError("it is not a NumPy file. If it holds bare values, name it .bin")
    if suffix in _IMAGES:
        return Picture(data)
    if suffix == ".wav":
        return Sound(data)
    text = as_text(data)
    if "\0" in text:
        raise UsageError(
            f"it is not text. Name raw values .bin, sound .wav, and an image one of {' '.join(_IMAGES)}"
        )
    return _json(text) if suffix == ".json" else Written(text)


def _numpy(data: bytes) -> object:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        arrays = Named(loaded)
    except _DAMAGE as error:
        pickled = "allow_pickle" in str(error)
        reason = "it holds pickled objects, which are never loaded" if pickled else f"it is damaged: {error}"
        raise UsageError(reason) from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise UsageError("it is a zip archive but not an .npz file. Save a spreadsheet as CSV")
    return arrays


def require_unicode(text: str) -> None:
    """For text that is itself the value. A header or a comment may be in any encoding."""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise UsageError("it is not valid Unicode. Save it as UTF-8")


def _json(text: str) -> object:
    require_unicode(text)
    try:
        return json.loads(text, object_pairs_hook=_named)
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not valid JSON: {error}") from None


def _named(pairs: list[tuple[str, Any]]) -> Named:
    named = Named(pairs)
    if len(named) < len(pairs):
        raise UsageError(f"a name is given twice among {[name for name, _ in pairs]!r:.200}")
    return named
