"""From a `Model` to bytes or a file."""

import io
import os
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import flatbuffers

from .codec import BUFFER_ALIGNMENT, Bytes, write_table
from .errors import ModelError
from .tables import IDENTIFIER, Buffer, Model, Operator

# A flatbuffer holds under 2 GiB, tables included; beyond this, constants are stored after it.
_INLINE_LIMIT = 1 << 30


def to_bytes(model: Model) -> bytes:
    return b"".join(_chunks(model))


def save(model: Model, path: str | os.PathLike[str]) -> None:
    write_atomically(path, _chunks(model))


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[Bytes]) -> None:
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{os.urandom(8).hex()}.partial"
    try:
        try:
            with open(temporary, "xb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise ModelError(f"cannot write {os.fspath(path)!r}: {error.strerror}") from error


def _chunks(model: Model) -> list[Bytes]:
    if model.unknown_fields:
        raise ModelError(
            f"writing would lose fields that oneop does not know: {', '.join(model.unknown_fields)}. "
            "To write without them, call model.unknown_fields.clear() first"
        )
    # An offset takes eight bytes whatever its value, so a first pass tells where appended data starts.
    flat, appended = _pack(model, start=BUFFER_ALIGNMENT)
    if appended:
        flat, appended = _pack(model, start=len(flat))
    chunks = [flat, *appended]
    if model.trailer:
        chunks.append(_relocated(model.trailer, sum(map(len, chunks))))
    return chunks


def _pack(model: Model, start: int) -> tuple[Bytes, list[Bytes]]:
    """The flatbuffer, and what is stored after it if it ends at `start`."""
    appended: list[Bytes] = []
    too_large = sum(len(buffer.data or b"") for buffer in model.buffers) > _INLINE_LIMIT

    def append(data: Bytes) -> int:
        nonlocal start
        offset = start + -start % BUFFER_ALIGNMENT
        appended.extend([bytes(offset - start), data])
        start = offset + len(data)
        return offset

    def place_buffer(buffer: Buffer) -> Buffer:
        if buffer.data is None or not (buffer.offset > 1 or too_large):
            return buffer
        return Buffer(offset=append(buffer.data), size=len(buffer.data))

    def place_options(operator: Operator) -> Operator:
        data = operator.custom_options
        if data is None or operator.large_custom_options_offset <= 1:
            return operator
        return replace(
            operator,
            custom_options=None,
            large_custom_options_offset=append(data),
            large_custom_options_size=len(data),
        )

    placed = replace(
        model,
        buffers=[place_buffer(buffer) for buffer in model.buffers] or model.buffers,
        subgraphs=[
            replace(graph, operators=[place_options(op) for op in graph.operators] or graph.operators)
            for graph in model.subgraphs
        ],
    )
    builder = flatbuffers.Builder(1024 + sum(len(buffer.data or b"") for buffer in placed.buffers))
    builder.Finish(write_table(builder, placed), IDENTIFIER)
    return bytes(builder.Output()), appended


class _Tail(io.BytesIO):
    """The end of a file whose first `start` bytes are kept elsewhere."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def tell(self) -> int:
        return super().tell() + self._start

    def seek(self, position: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(position - self._start * (whence == os.SEEK_SET), whence) + self._start


def _relocated(trailer: Bytes, start: int) -> Bytes:
    """An appended zip counts its offsets from the start of the whole file, so it is written anew."""
    tail = _Tail(start)
    try:
        with zipfile.ZipFile(io.BytesIO(trailer)) as old, zipfile.ZipFile(tail, "w") as new:
            new.comment = old.comment
            for member in old.infolist():
                if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1:
                    return trailer  # not the metadata writer's plain zip
                new.writestr(member, old.read(member))
    except (zipfile.BadZipFile, ValueError, EOFError, NotImplementedError):
        return trailer
    return tail.getvalue()
