"""From a file or bytes to a checked `Model` whose constants are views of those bytes."""

import mmap
import os
import re
from contextlib import suppress
from functools import cache
from typing import BinaryIO

from .codec import Bytes, read_table
from .errors import ModelError, UsageError
from .flatbuffer import Reader
from .process.collector import pauses_collector
from .process.forks import delays_forks
from .process.subnormals import keeps_subnormals
from .tables import IDENTIFIER, VERSION, Model
from .validate import dense_constants, validate, validate_indices

Source = str | os.PathLike[str] | Bytes | bytearray
_MAP_ABOVE = 64 << 20


class _Snapshot(mmap.mmap):
    """A mapped copy of a file. The copy has no name, so nothing can change it."""


def load(source: Source) -> Model:
    """Read a `.tflite` model, or a C array of one, from a path or from its bytes."""
    return read(source)[0]


def read(source: Source, check_tensors: bool = True) -> tuple[Model, Bytes]:
    """The model, and the bytes of its file. Without `check_tensors`, it is fit only to be shown."""
    data = _contents(source)
    try:
        if data[4:8] != IDENTIFIER:
            data = _converted(data)
        return _parse(data, check_tensors), data
    except ModelError as error:
        origin = f"{os.fspath(source)}: " if isinstance(source, str | os.PathLike) else ""
        raise ModelError(f"{origin}{error}") from None


@delays_forks
def _converted(data: Bytes) -> Bytes:
    from .foreign import describe_foreign, from_c_array

    data = from_c_array(data) or data
    if data[4:8] != IDENTIFIER:
        raise ModelError(f"not a TFLite model: {describe_foreign(data)}")
    return data


def _contents(source: Source) -> Bytes:
    if isinstance(source, bytes):
        return source
    if isinstance(source, memoryview | bytearray):
        view = memoryview(source)  # even a read-only one may show memory or a file that changes
        is_fixed = isinstance(view.obj, bytes | _Snapshot) and view.c_contiguous and view.nbytes
        return view.cast("B") if is_fixed else bytes(view)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a model is a path or bytes, not {type(source).__name__}")
    try:
        with open(source, "rb") as file:
            if os.name == "posix" and os.fstat(file.fileno()).st_size > _MAP_ABOVE:
                with suppress(OSError):  # there is no room for a temporary file
                    return _snapshot(file)
                file.seek(0)
            return file.read()
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {os.fspath(source)!r}: {getattr(error, 'strerror', error)}") from error


@delays_forks
def _snapshot(file: BinaryIO) -> memoryview:
    """Unlike bytes that were read, mapped weights can leave the process's memory once they are packed."""
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy, 1 << 20)
        copy.flush()
        return memoryview(_Snapshot(copy.fileno(), 0, access=mmap.ACCESS_READ))


@pauses_collector
@keeps_subnormals
def _parse(data: Bytes, check_tensors: bool) -> Model:
    reader = Reader(memoryview(data))
    model = read_table(reader, Model, 0)
    if model.version != VERSION:
        raise ModelError(f"the model has schema version {model.version}; only {VERSION} is supported")
    _fetch_appended_data(model, reader)
    _drop_stale_scales(model)
    if check_tensors:
        validate(model)
        for _, buffer, needed in dense_constants(model):
            if buffer.data is not None and len(buffer.data) > needed:
                buffer.padded_size = len(buffer.data)
    else:
        validate_indices(model)
    trailer = reader.data[reader.end :]
    model.trailer = trailer if re.search(rb"[^\0]", trailer) else b""  # zeros alone are padding
    model.unknown_fields = sorted(reader.unknown)
    return model


def _drop_stale_scales(model: Model) -> None:
    """tflite-micro's compressor leaves a constant's scale for each channel on the bits that replace it."""
    decoders = {k for k, code in enumerate(model.operator_codes) if code.custom_code == "TFLM_DECODE"}
    for graph in model.subgraphs if decoders else ():
        encoded = {i for each in graph.operators if each.opcode_index in decoders for i in each.inputs}
        for i, tensor in enumerate(graph.tensors):
            if i in encoded and tensor.quantization and len(tensor.quantization.scale) > 1:
                tensor.quantization = None


def _fetch_appended_data(model: Model, reader: Reader) -> None:
    def span(start: int, size: int) -> memoryview:
        data = reader.span(start, size)
        reader.charge(size // 4)  # as for any other bytes
        return data

    shared_span = cache(span)  # equal constants may share their bytes, and then they share a view
    for buffer in model.buffers:
        if buffer.data is None and buffer.offset > 1:
            buffer.data = shared_span(buffer.offset, buffer.size)
    for operator in (operator for graph in model.subgraphs for operator in graph.operators):
        if operator.custom_options is None and operator.large_custom_options_offset > 1:
            operator.custom_options = span(
                operator.large_custom_options_offset, operator.large_custom_options_size
            )
