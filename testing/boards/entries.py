"""What a table in C holds for one run of a saved case: fields for the kernel, and buffers that it writes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.values import PACKED_BITS, Array, ceil_div
from oneop.testing.cases.c_header import ALIGNMENT, c_values
from oneop.testing.cases.case import Case, Run, tensor_types
from oneop.testing.tracing.parameters import operand_names, parameters_of
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.comparing import Bounds, allowed_gaps
from oneop.testing.values.raw import packed

GUARD_BYTES = 64  # the widest vector store
_NO_SHAPE = np.empty(0, np.int32)
# Some operators have one for each channel. With one type, the field keeps its name in any mix of cases.
_ALWAYS_ARRAYS = ("multiplier", "shift", "real_multiplier")
_FORMATS = {"float16": "FLOAT16", "bfloat16": "BFLOAT16", "float32": "FLOAT32", "float64": "FLOAT64"}
_FORMATS |= {"complex64": "FLOAT32", "complex128": "FLOAT64"}


@dataclass(frozen=True)
class Tensor:
    """An operand that the kernel only reads."""

    array: Array


@dataclass(frozen=True, kw_only=True)
class Buffer:
    """An output or state, in the runner's memory between guard bytes. It is `oneop_buffer` in C."""

    name: str
    offset: int
    size: int
    count: int
    bits: int
    golden: Array | None = None
    initial: Array | None = None
    format: str = "EXACT"
    allowed: Array | None = None  # how far each float may be off


@dataclass
class Entry:
    op: str
    digest: str
    fields: dict[str, Any]
    outputs: list[Buffer] = field(default_factory=list)
    states: list[Buffer] = field(default_factory=list)
    ram: int = 0

    @property
    def buffers(self) -> list[Buffer]:
        return [*self.outputs, *self.states]

    def add_state(self, name: str, array: Array, carries_over: bool) -> Buffer:
        flat = c_values(array)
        self.states.append(self._buffer(name, flat, initial=None if carries_over else flat))
        return self.states[-1]

    def add_output(self, name: str, golden: Array, type: TensorType, bounds: Bounds) -> Buffer:
        flat = c_values(_stored(golden, type))
        how: dict[str, Any] = {}
        if type in PACKED_BITS:
            how = {"count": golden.size, "bits": PACKED_BITS[type]}
        elif format := _FORMATS.get(golden.dtype.name):
            how = {"format": format, "allowed": _allowed(golden, bounds, format)}
        self.outputs.append(self._buffer(name, flat, golden=flat, **how))
        return self.outputs[-1]

    def _buffer(self, name: str, flat: Array, **how: Any) -> Buffer:
        offset = ceil_div(self.ram, ALIGNMENT) * ALIGNMENT + GUARD_BYTES
        self.ram = offset + flat.nbytes + GUARD_BYTES
        how = {"count": flat.size, "bits": 8 * flat.itemsize} | how
        return Buffer(name=name, offset=offset, size=flat.nbytes, **how)


def entries_of(case: Case, name: str, as_model: bool) -> Iterator[Entry]:
    """An entry for each run. With `as_model` it has the model's file, and no parameters."""
    trace, digest, judge = Trace(case.content, rounding=case.rounding), case.digest(), case.judge()
    ops = [str(op) for op in trace.graph.ops]
    if len(ops) != 1 and not as_model:
        raise UsageError(f"it has {len(ops)} operators: export it with --models, or extract them first")
    if not case.runs[0].outputs:
        raise UsageError("it has no outputs to compare")
    for number, (run, _) in enumerate(zip(case.runs, case.traced_runs(trace), strict=True)):
        op = ops[0] if len(ops) == 1 else ""
        entry = Entry(op, digest, {"name": name, "run": number, "op": op})
        if as_model:
            _add_model(entry, case, run, judge.bounds(run))
        else:
            _add_operator(entry, trace, run, judge.bounds(run), is_first=number == 0)
        yield entry


def _add_model(entry: Entry, case: Case, run: Run, bounds: list[Bounds]) -> None:
    types = tensor_types(case.content)
    inputs = [c_values(_stored(*pair)) for pair in zip(run.inputs, types["inputs"], strict=True)]
    for k, (golden, type) in enumerate(zip(run.outputs, types["outputs"], strict=True)):
        entry.add_output(f"output{k}", golden, type, bounds[k])
    entry.fields |= {
        "model": Tensor(np.frombuffer(case.content, np.uint8)),
        "inputs": tuple(map(Tensor, inputs)),
        "input_bytes": np.array([array.nbytes for array in inputs], np.int32),
        "outputs": tuple(entry.outputs),
        "output_bytes": np.array([buffer.size for buffer in entry.outputs], np.int32),
    }


def _add_operator(entry: Entry, trace: Trace, run: Run, bounds: list[Bounds], is_first: bool) -> None:
    (task,) = trace.graph.tasks
    if list(task.operator.outputs) != list(trace.graph.table.outputs):
        raise UsageError("the model's outputs are not its operator's: export it with --models")
    input_names, output_names = operand_names(task)
    # A kernel file must compile even if no case of this export has a bias, or packed weights.
    for name in task.definition.signature.inputs.fixed:
        entry.fields |= {name: None, f"{name}_type": "", f"{name}_shape": _NO_SHAPE}
    if "weights" in entry.fields:
        entry.fields["weights_packed"] = None
    for key, value in parameters_of(task, positions=False).items():
        if key.removesuffix("_packed") in input_names:
            entry.fields[key] = Tensor(value)
        else:
            entry.fields[key] = np.atleast_1d(value) if key in _ALWAYS_ARRAYS else value
    # State comes first in memory, so that it stays in place when an output's size changes between runs.
    operands = zip(input_names, task.operator.inputs, trace.operands(task), strict=True)
    for name, index, array in operands:
        if array is None:
            continue
        is_variable = trace.graph.slots[index].declared.is_variable
        if is_variable or name in task.definition.rewrites:
            carries_over = is_variable and not is_first and index not in trace.inputs
            entry.fields[name] = entry.add_state(name, array, carries_over)
        else:
            entry.fields[name] = Tensor(array)
    for name, golden, slot, each in zip(output_names, run.outputs, task.outputs, bounds, strict=True):
        entry.fields[name] = entry.add_output(name, golden, slot.operand.type, each)


def _allowed(golden: Array, bounds: Bounds, format: str) -> Array | None:
    """The runner gets each value's allowance from the judge, so it needs no rule of its own."""
    gaps = allowed_gaps(golden, bounds).ravel()
    if golden.dtype.kind == "c":  # it checks each part, and must not pass what the distance would fail
        gaps = np.repeat(gaps / np.sqrt(2), 2)
    with np.errstate(over="ignore"):
        gaps = np.nan_to_num(gaps.astype(np.float64 if format == "FLOAT64" else np.float32))
    return gaps if gaps.any() else None


def _stored(array: Array, type: TensorType) -> Array:
    return packed(array, type) if type in PACKED_BITS else array
