"""Operators of a model as stand-alone cases."""

import os
import re
from pathlib import Path
from typing import Any

from oneop.schema.atomic import protect_inputs
from oneop.schema.errors import UsageError
from oneop.testing.models.sources import Source, model_of
from oneop.testing.tracing.layers import Layer, cut, why_inseparable
from oneop.testing.tracing.runs import Runs, Trace

from .case import Case, Run
from .folder import write_cases


def extract(
    model: Source,
    *inputs: Any,
    signature: str | None = None,
    op: int | None = None,
    folder: str | os.PathLike[str] | None = None,
    runs: Runs = 1,
    seed: int = 0,
    **options: Any,
) -> dict[int, Case]:
    """Cuts out operator `op`, or all that can stand alone, each with the tensors that it really saw.

    The operators are those of `signature`, by default of the main subgraph.
    `folder` becomes the one case, or gets a folder for each. `options` are the interpreter's.
    """
    trace = Trace(model, signature=signature, **options)
    count = len(trace.graph.ops)
    wanted = range(count) if op is None else [op]
    if op is not None and op not in range(count):
        owner = "the model" if signature is None else f"signature {signature!r}"
        raise UsageError(f"there is no operator {op!r}: {owner} has {count}, counted from 0")
    layers: dict[int, Layer] = {}
    seen: dict[int, list[Run]] = {}
    for number, arrays in enumerate(trace.input_runs(inputs, runs, seed)):
        trace.run(arrays)
        for index in wanted if number == 0 else ():
            task = trace.graph.tasks[index]
            if not (reason := why_inseparable(trace, task)):
                layers[index], seen[index] = cut(trace, task), []
            elif op is not None:
                raise UsageError(f"{task} cannot stand alone: {reason}")
        for index, layer in layers.items():
            seen[index].append(Run(trace.given(layer.inputs), trace.tensors(layer.outputs)))
    origin = Path(model).name if isinstance(model, str | os.PathLike) else "a model"
    if signature is not None:
        origin = f"signature {signature!r} of {origin}"
    cases = {
        index: Case(
            layer.content, tuple(seen[index]), trace.rounding, f"{trace.graph.tasks[index]} of {origin}"
        )
        for index, layer in layers.items()
    }
    if folder is not None:
        top = Path(folder)
        files = {top / folder_name(k, case) if op is None else top: case.files() for k, case in cases.items()}
        with protect_inputs(model):
            write_cases(top, files)
    return cases


def folder_name(index: int, case: Case) -> str:
    model = model_of(case)
    op = str(model.op(model.subgraphs[0].operators[0]))
    return f"{index:03}_{re.sub('[^a-z0-9]', '_', op.lower()[:60])}"
