"""From a file or bytes to a checked `Model` whose constants are views of those bytes."""

import mmap
import os

from .codec import Bytes, Reader
from .errors import ModelError, UsageError
from .tables import IDENTIFIER, VERSION, Model
from .validate import validate

# A mapped file crashes its reader if another program truncates it, so only large ones are mapped.
_MAP_ABOVE = 64 << 20


def load(source: str | os.PathLike[str] | Bytes | bytearray) -> Model:
    """Read a `.tflite` model from a path or from its bytes."""
    if isinstance(source, bytes | memoryview | bytearray):
        view = memoryview(source)
        return _parse(view.cast("B") if view.readonly and view.contiguous and view.nbytes else bytes(view))
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a model is a path or bytes, not {type(source).__name__}")
    try:
        return _parse(_contents(source))
    except OSError as error:
        raise ModelError(f"cannot read {os.fspath(source)!r}: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"{os.fspath(source)}: {error}") from None


def _contents(path: str | os.PathLike[str]) -> Bytes:
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > _MAP_ABOVE:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return file.read()


def _parse(data: Bytes) -> Model:
    if len(data) < 8:
        raise ModelError(f"not a TFLite model, or cut short: it has only {len(data)} bytes")
    if data[4:8] != IDENTIFIER:
        raise ModelError(f"not a TFLite model: bytes 4 to 8 are {bytes(data[4:8])!r}, not {IDENTIFIER!r}")
    reader = Reader(memoryview(data))
    model = reader.table(Model, 0)
    if model.version != VERSION:
        raise ModelError(f"the model has schema version {model.version}; only {VERSION} is supported")
    _fetch_appended_data(model, reader)
    validate(model)
    trailer = reader.data[reader.end :]
    model.trailer = trailer if any(trailer) else b""  # zeros alone are padding
    model.unknown_fields = sorted(reader.unknown)
    return model


def _fetch_appended_data(model: Model, reader: Reader) -> None:
    for buffer in model.buffers:
        if buffer.data is None and buffer.offset > 1:
            buffer.data = reader.span(buffer.offset, buffer.size)
    for operator in (operator for graph in model.subgraphs for operator in graph.operators):
        if operator.custom_options is None and operator.large_custom_options_offset > 1:
            operator.custom_options = reader.span(
                operator.large_custom_options_offset, operator.large_custom_options_size
            )
