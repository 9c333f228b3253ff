"""Operators of a model as stand-alone cases."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from oneop.schema.atomic import protect_inputs
from oneop.schema.errors import ModelError, UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.testing.models.sources import Source, model_of
from oneop.testing.tracing.cutting import Piece, cut, unread_weights, why_inseparable
from oneop.testing.tracing.runs import Run, Runs, Trace

from .case import Case
from .folder import write_cases


@keeps_subnormals
def extract(
    model: Source,
    *inputs: Any,
    signature: str | None = None,
    op: int | Iterable[int] | None = None,
    folder: str | os.PathLike[str] | None = None,
    runs: Runs = 1,
    seed: int = 0,
    **options: Any,
) -> dict[int, Case]:
    """Cuts out operator `op`, or each one that can stand alone, with the tensors that it really saw.

    Several indices in `op` make one case of those operators, which is listed under the first.
    The operators are those of `signature`, by default of the main subgraph.
    `folder` becomes the one case, or gets a folder for each. `options` are the interpreter's.
    """
    trace = Trace(model, signature=signature, **options)
    groups = [[k] for k in range(len(trace.graph.ops))] if op is None else [_chosen(op, trace, signature)]
    pieces: list[tuple[list[int], Piece, list[Run]]] = []
    for number, arrays in enumerate(trace.input_runs(inputs, runs, seed)):
        trace.run(arrays)
        for ops in groups if number == 0 else ():
            if not (reason := why_inseparable(trace, ops)):
                pieces.append((ops, cut(trace, ops, fed=unread_weights(trace, ops)), []))
            elif op is not None:
                raise UsageError(f"{_named(trace, ops)} cannot stand alone: {reason}")
        for _, piece, seen in pieces:
            seen.append(piece.run_in(trace))
    origin = Path(model).name if isinstance(model, str | os.PathLike) else "a model"
    if signature is not None:
        origin = f"signature {signature!r} of {origin}"
    cases = {
        ops[0]: Case(piece.content, tuple(seen), trace.rounding, f"{_named(trace, ops)} of {origin}")
        for ops, piece, seen in pieces
    }
    if folder is not None:
        top = Path(folder)
        files = {top / folder_name(k, case) if op is None else top: case.files() for k, case in cases.items()}
        with protect_inputs(model):
            write_cases(top, files, remove=_earlier_operators(top) if op is None else ())
    return cases


def _earlier_operators(top: Path) -> Iterator[Path]:
    """The cases that an earlier extraction of every operator left, maybe from another model."""
    for folder in top.glob("[0-9][0-9][0-9]*_*"):
        with suppress(ModelError, ValueError, IndexError):
            if folder.name == folder_name(int(folder.name.partition("_")[0]), Case.load(folder)):
                yield folder


def _chosen(op: int | Iterable[int], trace: Trace, signature: str | None) -> list[int]:
    count, chosen = len(trace.graph.ops), set()
    for index in op if isinstance(op, Iterable) else [op]:
        if index not in range(count):
            owner = "the model" if signature is None else f"signature {signature!r}"
            raise UsageError(f"there is no operator {index!r}: {owner} has {count}, counted from 0")
        chosen.add(int(index))
    if not chosen:
        raise UsageError(f"op must name at least one operator; got {op!r}")
    return sorted(chosen)


def _named(trace: Trace, ops: list[int]) -> str:
    if len(ops) == 1:
        return str(trace.graph.tasks[ops[0]])
    is_range = len(ops) == ops[-1] - ops[0] + 1
    return f"ops {ops[0]}..{ops[-1]}" if is_range else f"ops {', '.join(map(str, ops))}"


def folder_name(index: int, case: Case) -> str:
    model = model_of(case)
    op = str(model.op(model.subgraphs[0].operators[0]))
    return f"{index:03}_{re.sub('[^a-z0-9]', '_', op.lower()[:60])}"
