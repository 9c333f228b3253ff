"""Golden vectors, with what a kernel's author would otherwise derive by hand, as a C header or an npz."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.schema.atomic import EXPORT_TITLE, protect_inputs, write_atomically
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.values import PACKED_BITS, Array
from oneop.testing.models.sources import Source
from oneop.testing.tracing.parameters import accumulators_of, operand_names, parameters_of, positional_names
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.raw import for_npy, packed

from .c_header import Alias, c_header, identifier
from .case import Case, is_case, tensor_types

_FORMATS = {".h": "c", ".hpp": "c", ".c": "c", ".inc": "c", ".npz": "npz"}


def export_run(
    model: Source,
    path: str | os.PathLike[str],
    *inputs: Any,
    signature: str | None = None,
    format: str | None = None,
    name: str | None = None,
    seed: int = 0,
    **options: Any,
) -> None:
    """Writes one run of a model or a case. The arguments are those of `oneop.testing.export`."""
    path = Path(path)
    format = format or _FORMATS.get(path.suffix.lower())
    if format not in _FORMATS.values():
        raise UsageError(
            f"the format is c, npz or py, or the file ends in .h, .npz or .py; got {format or path.name!r}"
        )
    if name is not None and not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        raise UsageError(f"the name must be a C identifier; got {name!r}")
    source = model
    if isinstance(model, str | os.PathLike) and is_case(model):
        model = Case.load(model)
    if isinstance(model, Case) and signature is not None:
        raise UsageError("a case holds the runs of one subgraph, so no signature can be chosen")
    trace, fed, outputs = _run(model, inputs, seed, {"signature": signature, **options})
    entries: dict[str, Any] = {"model": np.frombuffer(trace.content, np.uint8)}
    if len(trace.graph.tasks) == 1:
        entries |= _operator(trace, trace.graph.tasks[0])
    else:
        for side, arrays in (("input", fed), ("output", outputs)):
            types = tensor_types(trace.content)[f"{side}s"]
            for k, (array, type) in enumerate(zip(arrays, types, strict=True)):
                entries |= _tensor(f"{side}{k}", array, type)
        for task in trace.graph.tasks:
            entries |= _operator(trace, task, prefix=f"op{task.index}_")
    if format == "npz":
        content = _npz(entries)
    else:
        about = f"{EXPORT_TITLE} {model.about if isinstance(model, Case) else ''}".strip()
        content = c_header(name or identifier(path.stem), entries, about).encode()
    with protect_inputs(source):
        write_atomically(path, [content])


def _run(
    model: Source, inputs: tuple[Any, ...], seed: int, options: dict[str, Any]
) -> tuple[Trace, tuple[Array, ...], tuple[Array, ...]]:
    case = model if isinstance(model, Case) else None
    options = {"rounding": case.rounding, **options} if case else options
    trace = Trace(model, **options)
    if inputs or not case:
        (fed,) = trace.input_runs(inputs, 1, seed)
        return trace, fed, trace.run(fed)
    *_, last = case.traced_runs(trace)
    return trace, last.inputs, last.outputs


def _operator(trace: Trace, task: Task, prefix: str = "") -> dict[str, Any]:
    found = parameters_of(task)
    operands, (input_names, output_names) = trace.operands(task), operand_names(task)
    found |= {name: x for name, x in zip(input_names, operands, strict=True) if x is not None}
    if (sums := accumulators_of(task, operands)) is not None:
        found["accumulators"] = sums
    for name, array, slot in zip(
        output_names, trace.tensors(task.operator.outputs), task.outputs, strict=True
    ):
        found |= _tensor(name, array, slot.operand.type)
    found |= {alias: Alias(prefix + name) for alias, name in positional_names(task).items() if name in found}
    return {prefix + key: value for key, value in found.items()}


def _tensor(name: str, array: Array, type: TensorType) -> dict[str, Any]:
    found = {name: array, f"{name}_type": type.name}
    return found | {f"{name}_packed": packed(array, type)} if type in PACKED_BITS else found


def _npz(entries: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    values = {name: entries[x.name] if isinstance(x, Alias) else x for name, x in entries.items()}
    np.savez(file, **{name: for_npy(np.asarray(value)) for name, value in values.items()})  # type: ignore[arg-type]
    return file.getvalue()
