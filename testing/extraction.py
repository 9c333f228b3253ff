"""Operators of a model as stand-alone cases."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..schema.errors import UsageError
from .cases import Case, Run
from .layers import Layer, cut, why_inseparable
from .runs import Runs, Trace, input_runs
from .sources import Source, model_of


def extract(
    model: Source,
    *inputs: Any,
    ops: int | Iterable[int] | None = None,
    folder: str | os.PathLike[str] | None = None,
    runs: Runs = 1,
    seed: int = 0,
    **options: Any,
) -> dict[int, Case]:
    """Cuts out the operators `ops`, or all that can stand alone, each with the tensors that it really saw.

    With a `folder`, each is saved in a folder of its own there. `options` are the interpreter's.
    """
    trace = Trace(model, **options)
    count = len(trace.graph.ops)
    wanted = list(range(count) if ops is None else ops if isinstance(ops, Iterable) else [ops])
    if outside := [index for index in wanted if index not in range(count)]:
        raise UsageError(f"there is no operator {outside[0]}: the model has {count}, counted from 0")
    layers: dict[int, Layer] = {}
    seen: dict[int, list[Run]] = {}
    for number, arrays in enumerate(input_runs(trace.model, inputs, runs, seed)):
        trace.run(arrays)
        for index in wanted if number == 0 else ():
            task = trace.graph.tasks[index]
            if not (reason := why_inseparable(trace, task)):
                layers[index], seen[index] = cut(trace, task), []
            elif ops is not None:
                raise UsageError(f"{task} cannot stand alone: {reason}")
        for index, layer in layers.items():
            seen[index].append(Run(trace.tensors(layer.inputs), trace.tensors(layer.outputs)))
    origin = Path(model).name if isinstance(model, str | os.PathLike) else "a model"
    cases = {
        index: Case(
            layer.content, tuple(seen[index]), trace.rounding, f"{trace.graph.tasks[index]} of {origin}"
        )
        for index, layer in layers.items()
    }
    if folder is not None:
        for index, case in cases.items():
            case.save(Path(folder, folder_name(index, case)))
    return cases


def folder_name(index: int, case: Case) -> str:
    model = model_of(case)
    op = str(model.op(model.subgraphs[0].operators[0]))
    return f"{index:03}_{re.sub('[^a-z0-9]', '_', op.lower()[:60])}"
