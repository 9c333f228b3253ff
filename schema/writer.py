"""From a `Model` to bytes or a file."""

import os
import struct
from collections.abc import Iterable
from dataclasses import replace

from .atomic import write_atomically
from .codec import BUFFER_ALIGNMENT, Bytes, flat_bytes, write_table
from .errors import ModelError
from .packer import Packer
from .process.subnormals import keeps_subnormals
from .tables import IDENTIFIER, Buffer, Model, Operator, SubGraph
from .validate import require_fitting_data, validate_for_saving

# A flatbuffer holds under 2 GiB, tables included; beyond this, constants are stored after it.
_INLINE_LIMIT = 1 << 30


def to_bytes(model: Model) -> bytes:
    """Unlike `save`, this writes a model that `load` refuses, which a test of a runtime may want."""
    chunks = _chunks(model)
    require_fitting_data(model, trusts_views=True)
    return b"".join(chunks)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    chunks = _chunks(model)  # which first refuses a field of the wrong type
    validate_for_saving(model)
    write_atomically(path, chunks)


@keeps_subnormals
def _chunks(model: Model) -> list[Bytes]:
    if model.unknown_fields:
        raise ModelError(
            f"writing would lose fields that oneop does not know: {', '.join(model.unknown_fields)}. "
            "To write without them, call model.unknown_fields.clear() first"
        )
    _require_tables("Model.buffers", model.buffers, Buffer)
    _require_tables("Model.subgraphs", model.subgraphs, SubGraph)
    operators = [operator for graph in model.subgraphs for operator in graph.operators]
    _require_tables("SubGraph.operators", operators, Operator)
    size = sum(len(flat_bytes(buffer.data)) for buffer in model.buffers if buffer.data is not None)
    offsets = [*(b.offset for b in model.buffers), *(op.large_custom_options_offset for op in operators)]
    if size > _INLINE_LIMIT or max(offsets, default=0) > 1:
        chunks = _with_appended_data(model, everything=size > _INLINE_LIMIT)
    else:
        chunks = [_flatbuffer(model, size)]
    if model.trailer:
        chunks.append(_relocated(model.trailer, sum(map(len, chunks))))
    return chunks


def _require_tables(field: str, items: Iterable[object], table: type) -> None:
    """For the lists that are read before the codec can check them."""
    if strays := [item for item in items if not isinstance(item, table)]:
        raise ModelError(f"{field} cannot hold {strays[0]!r:.80}")


def _flatbuffer(model: Model, data_size: int = 0) -> Bytes:
    packer = Packer(1024 + data_size + data_size // 8)
    content = packer.finish(write_table(packer, model), IDENTIFIER)
    # A reader takes padding for the start of the trailer, which would then grow at each save.
    return content[: len(content) - packer.end_padding] if model.trailer else content


def _with_appended_data(model: Model, everything: bool) -> list[Bytes]:
    # An offset takes eight bytes whatever its value, so a first pass tells where appended data starts.
    size = len(_flatbuffer(_split(model, BUFFER_ALIGNMENT, everything)[0]))
    tables, appended = _split(model, size, everything)
    return [_flatbuffer(tables), *appended]


def _split(model: Model, start: int, everything: bool) -> tuple[Model, list[Bytes]]:
    """What goes in the flatbuffer, and what is stored after it if it ends at `start`."""
    appended: list[Bytes] = []
    places: dict[int, tuple[int, int]] = {}

    def append(data: Bytes) -> tuple[int, int]:
        nonlocal start
        if id(data) not in places:
            padding, flat = bytes(-start % BUFFER_ALIGNMENT), flat_bytes(data)
            appended.extend([padding, flat])
            places[id(data)] = start + len(padding), len(flat)
            start += len(padding) + len(flat)
        return places[id(data)]

    def place_buffer(buffer: Buffer) -> Buffer:
        if buffer.data is None:
            return replace(buffer, offset=0, size=0) if buffer.offset > 1 else buffer
        return Buffer(None, *append(buffer.data)) if buffer.offset > 1 or everything else buffer

    def place_options(operator: Operator) -> Operator:
        if operator.large_custom_options_offset <= 1:
            return operator
        offset, size = (0, 0) if operator.custom_options is None else append(operator.custom_options)
        return replace(
            operator, custom_options=None, large_custom_options_offset=offset, large_custom_options_size=size
        )

    buffers = [place_buffer(buffer) for buffer in model.buffers]
    graphs = [
        replace(graph, operators=list(map(place_options, graph.operators))) for graph in model.subgraphs
    ]
    return replace(model, buffers=buffers, subgraphs=graphs), appended


def _relocated(trailer: Bytes, start: int) -> Bytes:
    """An appended zip counts its offsets from the start of the whole file, so they move with it."""
    data = bytearray(trailer)
    end = data.rfind(b"PK\5\6", 0, max(len(data) - 18, 0))
    if end < 0:
        return trailer
    size, stated = struct.unpack_from("<II", data, end + 12)
    entry = end - size  # the first of the zip's directory
    shift, offsets = start + entry - stated, [end + 16]
    while 0 <= entry <= end - 46 and data.startswith(b"PK\1\2", entry):
        offsets.append(entry + 42)
        entry += 46 + sum(struct.unpack_from("<3H", data, entry + 28))
    moved = {at: struct.unpack_from("<I", data, at)[0] + shift for at in offsets}
    if entry != end or not 0 <= min(moved.values()) <= max(moved.values()) < 1 << 32:
        return trailer  # not a plain zip; most readers find their way without the right offsets
    for at, offset in moved.items():
        struct.pack_into("<I", data, at, offset)
    return bytes(data)
