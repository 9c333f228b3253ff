"""What people give in place of a `.tflite` file: a C array of one, or something else altogether."""

import re

from .codec import Bytes
from .errors import ModelError
from .tables import IDENTIFIER
from .text import as_text

# Possessive, and closed by the end of the text, so that no input makes the search backtrack.
_COMMENT = re.compile(r"//[^\n]*+|/\*.*?(?:\*/|\Z)|#[^\n]*+", re.DOTALL)
_INITIALIZER = re.compile(r"\{([^{}]*+)(\}?)")
_BYTE = re.compile(
    r"0x(?P<hex>[0-9a-f]{1,2})u?|(?P<octal>0[0-3]?[0-7]{0,2})u?|(-?[1-9]\d{0,2})u?", re.IGNORECASE
)
_SIGNATURES = {
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the model itself with `git lfs pull`",
    rb"(\.\./)*\.git/annex/|/annex/objects/": "a git-annex pointer. Fetch the model with `git annex get`",
    rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--)": "an HTML page. Download the raw file",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive (as .task, .keras and .pt files are). Unpack any .tflite in it",
    rb"\x1f\x8b": "a gzip archive. Unpack it first",
    rb"(?s).{257}ustar": "a tar archive. Unpack it first",
    rb"\x89HDF": "an HDF5 (Keras) file. Convert it to TFLite first",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"GGUF": "a GGUF model",
    rb"LITERTLM": "a LiteRT-LM bundle. Unpack the .tflite in it",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"(?s)\x08\x01\x12.{2,5}\x0a": "a TensorFlow SavedModel. Convert it to TFLite first",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": "an ONNX model. Convert it to TFLite first",
    rb"(?s).{4}ET\d\d": "an ExecuTorch program",
    rb"\s*\{\s*\"": "JSON",
}


def describe_foreign(data: Bytes) -> str:
    """Why these bytes are not a model."""
    head = bytes(data[:1024])
    for pattern, description in _SIGNATURES.items():
        if re.match(pattern, head):
            return f"it is {description}"
    if len(head) < 8:
        return f"it is cut short, at {len(head)} bytes" if head else "it is empty"
    if re.search(r"\[[^\[\]]*\][^;{]*\{|\bextern\b", as_text(head)):
        return "it is C source with no model among its arrays. Give the file that lists the model's bytes"
    return f"bytes 4 to 8 are {head[4:8]!r}, not {IDENTIFIER!r}"


def from_c_array(data: Bytes) -> bytes | None:
    """The model in C source such as `xxd -i` writes, or None if there is none."""
    if "\0" in as_text(bytes(data[:1024])):
        return None
    source = _COMMENT.sub(" ", as_text(bytes(data)))
    # Reading from a pipe, xxd writes the bytes with no declaration round them.
    arrays = _INITIALIZER.findall(source) if "{" in source else [(source, "}")]
    models = [(body, brace) for body, brace in arrays if _starts_a_model(body)]
    if len(models) > 1:
        raise ModelError(f"the C source holds {len(models)} models; give a file with one")
    if not models:
        return None
    body, brace = models[0]
    if not brace:
        raise ModelError("the C array is cut short: it has no closing brace")
    items = body.rstrip().removesuffix(",").split(",")
    values = {item: _byte(item.strip()) for item in dict.fromkeys(items)}
    if wrong := [item for item, value in values.items() if value is None]:
        raise ModelError(
            f"item {items.index(wrong[0])} of the C array, {wrong[0].strip()!r:.20}, is not a byte"
        )
    return bytes(values[item] or 0 for item in items)


def _starts_a_model(body: str) -> bool:
    return [_byte(item.strip()) for item in body.split(",", 8)[4:8]] == list(IDENTIFIER)


def _byte(item: str) -> int | None:
    match = _BYTE.fullmatch(item)
    if not match:
        return None
    value = int(match[match.lastindex or 0], {"hex": 16, "octal": 8}.get(match.lastgroup or "", 10))
    return value % 256 if -128 <= value < 256 else None
