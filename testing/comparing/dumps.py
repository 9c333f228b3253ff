"""Compares a model with a folder of tensors that a device wrote during one run."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.operand import Operand
from oneop.schema.errors import ModelError, UsageError
from oneop.schema.values import Array
from oneop.testing.judging.judgement import Judgement, are_identical
from oneop.testing.tracing.cutting import cut, why_inseparable
from oneop.testing.tracing.runs import Run, Trace
from oneop.testing.values.comparing import Comparison, ErrorBounds
from oneop.testing.values.raw import from_raw

from .finding import Finding
from .operators import ComparedOperator, Findings, NewJudge


class Dump:
    """A file is named for its tensor's index (`7.bin`, `tensor_7.npy`) or for the tensor's name."""

    def __init__(self, folder: Path, tensors: Sequence[Operand]) -> None:
        names = [_simplified(tensor.name) for tensor in tensors]
        counts = Counter(names)
        by_name = {name: index for index, name in enumerate(names) if counts[name] == 1}
        self.name = str(folder)
        self.files: dict[int, Path] = {}
        paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".bin", ".npy"))
        readings = {path: (_index(path, len(tensors)), by_name.get(_simplified(path.stem))) for path in paths}
        # Some tensors have numbers for names. Then the other files tell which of the two the device wrote.
        fitting = [k for k in range(2) if all(reading[k] is not None for reading in readings.values())]
        for path, reading in readings.items():
            meant = {reading[k] for k in fitting or range(2)} - {None}
            if len(meant) > 1:
                raise UsageError(
                    f"{path} may be tensor {reading[0]} by its index, or tensor {reading[1]} by its name: "
                    f"name the files by index, as in tensor_7{path.suffix} or tensor7{path.suffix}"
                )
            if (index := next(iter(meant), None)) is None:
                raise UsageError(f"{path} is named for no single tensor: use its index, as in 7{path.suffix}")
            if self.files.setdefault(index, path) != path:
                raise UsageError(f"{self.files[index]} and {path} are both tensor {index}")
        if not self.files:
            raise UsageError(f"{folder} holds no .bin or .npy files")

    def read(self, index: int, tensor: Operand) -> Array:
        path = self.files[index]
        if path.suffix.lower() == ".bin":
            return from_raw(path.read_bytes(), tensor.type, tensor.shape, str(path))
        try:
            array = np.lib.format.open_memmap(path, "r")
        except (ValueError, EOFError, OverflowError) as error:
            raise ModelError(f"{path} is not an array of plain numbers: {error}") from None
        if array.dtype != tensor.dtype or array.shape not in (tensor.shape, (tensor.size,), tensor.shape[1:]):
            raise UsageError(f"{path} holds {array.dtype}{list(array.shape)}; tensor {index} is {tensor}")
        if array.size != tensor.size:
            raise UsageError(f"{path} holds one of the {tensor.shape[0]} items of tensor {index}, {tensor}")
        return np.array(array).reshape(tensor.shape)


def compare_dump(
    trace: Trace, dump: Dump, inputs: Sequence[Any], new_judge: NewJudge, progress: Callable[[], object]
) -> Findings:
    """Each operator gets the device's own inputs, or where one is missing, what oneop computes for it."""
    graph = trace.graph
    if missing := [i for i in trace.inputs if i not in dump.files and not inputs]:
        raise UsageError(f"{dump.name} lacks the input, tensor {missing[0]}: add it, or give the inputs")
    (arrays,) = trace.input_runs(inputs or [dump.read(i, graph.slots[i].operand) for i in trace.inputs], 1, 0)
    run = Run(arrays, trace.run(arrays))
    dumped = {index: dump.read(index, graph.slots[index].operand) for index in dump.files}
    known = {index: slot.array for index, slot in enumerate(graph.slots) if slot.array is not None} | dumped
    operators = [ComparedOperator(trace, op, new_judge) for op in range(len(graph.tasks))]
    for op, operator in enumerate(operators):
        progress()
        if not (piece := operator.piece):
            continue
        fed = tuple(known[index] for index in piece.inputs)
        seen = Run(fed, Interpreter(piece.model, **operator.judge.options).run(*fed))
        known |= {i: dumped.get(i, array) for i, array in zip(piece.outputs, seen.outputs, strict=True)}
        outputs = [known[index] for index in piece.outputs]
        if not any(index in dumped for index in piece.outputs):
            operator.finding.note = f"its output, tensor {piece.outputs[0]}, was not dumped"
            continue
        judgement = operator.judge(seen, outputs)
        if guessed := [i for i in piece.inputs if i not in dumped and i in trace.dataflow.writers]:
            operator.finding.note = f"tensor {guessed[0]} was not dumped, so a difference may start earlier"
            if not (judgement.is_right or why_inseparable(trace, ops := _since_dumped(trace, op, dump))):
                longer = cut(trace, ops, outputs=piece.outputs)  # whose operators may drift
                fed = tuple(known[index] for index in longer.inputs)
                judgement = new_judge(longer.content)(Run(fed, seen.outputs), outputs)
        operator.add(seen, outputs, dump.name, judgement)
        operator.conclude(None)
    if not all(index in dumped for index in graph.table.outputs):
        return operators, Finding(note="they were not dumped")
    whole, outputs = Finding(), [dumped[index] for index in graph.table.outputs]
    judgement = new_judge(trace.content)(run, outputs)
    is_explained = all(x.piece and not x.finding.runs_differing for x in operators)
    if is_explained and not judgement.is_right and are_identical([known[i] for i in trace.inputs], arrays):
        # These are the intermediates of the very run that drifted, so they leave nothing to sample.
        excused = [Comparison(*pair, ErrorBounds(np.inf)) for pair in zip(outputs, run.outputs, strict=True)]
        judgement = Judgement(excused, is_drift=True)
    whole.add(judgement, dump.name)
    whole.first_tensor = next((graph.table.outputs[k] for k in judgement.wrong_outputs), None)
    return operators, whole


def _since_dumped(trace: Trace, op: int, dump: Dump) -> set[int]:
    """An operator, and all before it back to the nearest tensors that were dumped."""
    ops, waiting, writers = {op}, [op], trace.dataflow.writers
    while waiting:
        operands = trace.graph.table.operators[waiting.pop()].inputs
        earlier = {writers[i] for i in operands if i in writers and i not in dump.files} - ops
        ops |= earlier
        waiting += earlier
    return ops


def _index(path: Path, count: int) -> int | None:
    number = re.fullmatch(r"(?:tensor_?)?([0-9]+)", path.stem)
    return int(number[1]) if number and int(number[1]) < count else None


def _simplified(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)
