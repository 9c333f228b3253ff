"""The forms in which the bench takes a model."""

import os
from pathlib import Path
from typing import Protocol, runtime_checkable

from oneop.kernels.registry import definition
from oneop.schema.enums import TensorType
from oneop.schema.reader import load, read
from oneop.schema.tables import IDENTIFIER, Model

FLOAT16 = "float16"  # as the other side of a comparison: the model itself, rounded to that type
_MODEL_SUFFIXES = (".tflite", ".c", ".cc", ".cpp", ".h")


@runtime_checkable
class Serializable(Protocol):
    """A `Model`, a `GraphBuilder`, a `SingleOpModel` or a `Case`."""

    def to_bytes(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | memoryview | Serializable


def model_of(source: Source) -> Model:
    if isinstance(source, Model):
        return source
    return load(source.to_bytes() if isinstance(source, Serializable) else source)


def content_of(source: Source) -> bytes:
    """The model's file, byte for byte if it has one: another runtime must see what the user has."""
    return source.to_bytes() if isinstance(source, Serializable) else bytes(read(source)[1])


def names_model(choice: object) -> bool:
    """Whether the other side of a comparison is a model's file, and not a program or a folder."""
    if not isinstance(choice, str | os.PathLike):
        return False
    path = Path(choice)
    if not os.path.isfile(path):
        return path.suffix == ".tflite" and " " not in str(path) and not os.path.isdir(path)
    if path.suffix == ".c":  # a kernel, or a model as an array
        return b"oneop_runner.h" not in (text := path.read_bytes()) and b"oneop_kernel" not in text
    if path.suffix.lower() in _MODEL_SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(8)[4:] == IDENTIFIER


def has_state(model: Model) -> bool:
    """Whether an invoke can depend on the ones before it."""
    tensors = (tensor for graph in model.subgraphs for tensor in graph.tensors)
    if any(tensor.is_variable or tensor.type == TensorType.RESOURCE for tensor in tensors):
        return True
    entries = [[definition(model.op(x)) for x in graph.operators] for graph in model.subgraphs]
    # A random stream goes on only in the main graph: a called one starts it anew.
    return any(
        entry.has_state or (entry.is_unseeded and number == 0)
        for number, listed in enumerate(entries)
        for entry in filter(None, listed)
    )
