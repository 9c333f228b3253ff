"""What a kernel in C gets for one run of a case: fields, and buffers that it writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.values import PACKED_BITS, Array, ceil_div
from oneop.testing.cases.c_header import ALIGNMENT, c_values
from oneop.testing.cases.case import Case, tensor_types
from oneop.testing.tracing.parameters import operand_names, parameters_of
from oneop.testing.tracing.runs import Run, Trace
from oneop.testing.values.comparing import ErrorBounds, allowed_gaps
from oneop.testing.values.raw import packed

GUARD_BYTES = 64  # the widest vector store
TEXT, TENSOR, BUFFER = "const char *", "const void *", "void *"
# Some operators have one for each channel. With one type, the field keeps its name in any mix of cases.
_ALWAYS_ARRAYS = {"multiplier": np.int32, "shift": np.int32, "real_multiplier": np.float64}
_FORMATS = {"float16": "FLOAT16", "bfloat16": "BFLOAT16", "float32": "FLOAT32", "float64": "FLOAT64"}
_FORMATS |= {"complex64": "FLOAT32", "complex128": "FLOAT64"}
_INTEGERS = {"i": "SIGNED", "u": "UNSIGNED"}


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
    allowed: Array | None = None  # how far each value may be off

    @property
    def has_floats(self) -> bool:
        return "FLOAT" in self.format


@dataclass
class Entry:
    op: str  # empty if the fields are those of a whole model
    fields: dict[str, Any]
    absent: dict[str, str] = field(default_factory=dict)  # C types, for the fields that a case may lack
    digest: str = ""
    outputs: list[Buffer] = field(default_factory=list)
    states: list[Buffer] = field(default_factory=list)
    ram: int = 0
    output_type: str = ""  # of the first output

    @property
    def buffers(self) -> list[Buffer]:
        return [*self.outputs, *self.states]

    def add_state(self, name: str, array: Array, carries_over: bool) -> Buffer:
        flat = c_values(array)
        self.states.append(self._buffer(name, flat, initial=None if carries_over else flat))
        return self.states[-1]

    def add_output(self, name: str, golden: Array, type: TensorType, bounds: ErrorBounds | None) -> Buffer:
        self.output_type = self.output_type or type.name
        flat = c_values(_stored(golden, type))
        how: dict[str, Any] = {}
        if type in PACKED_BITS:
            how = {"count": golden.size, "bits": PACKED_BITS[type]}
        if bounds and (format := _FORMATS.get(golden.dtype.name) or _INTEGERS.get(golden.dtype.kind)):
            how |= {"format": format, "allowed": _allowed(golden, bounds, format)}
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
        if as_model:
            entry = _model_entry(case, run, judge.bounds(run))
            entry.fields |= {"name": name, "run": number, "op": ops[0] if len(ops) == 1 else ""}
        else:
            (task,) = trace.graph.tasks
            if list(task.operator.outputs) != list(trace.graph.table.outputs):
                raise UsageError("the model's outputs are not its operator's: export it with --models")
            entry = operator_entry(trace, task, name, number, judge.bounds(run))
        entry.digest = digest
        yield entry


def _model_entry(case: Case, run: Run, bounds: list[ErrorBounds]) -> Entry:
    entry = Entry("", {})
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
    return entry


def operator_entry(
    trace: Trace, task: Task, name: str = "", run: int = 0, bounds: Sequence[ErrorBounds] = ()
) -> Entry:
    """For an operator that has just run. `bounds` are for a runner that compares the outputs by itself."""
    entry = Entry(str(task.op), {"name": name, "run": run})
    input_names, output_names = operand_names(task)
    # A kernel must compile whichever of these its cases have.
    for name in (*task.definition.signature.inputs.fixed, *input_names, *output_names):
        entry.absent |= {f"{name}_{suffix}": type for suffix, type in _about_operand(name).items()}
    entry.absent |= dict.fromkeys(task.definition.signature.inputs.fixed, TENSOR)
    if "weights" in entry.absent:
        entry.absent["weights_packed"] = TENSOR
    for key, value in parameters_of(task, positions=False).items():
        if key.removesuffix("_packed") in input_names:
            entry.fields[key] = Tensor(value)
        elif isinstance(getattr(task.node and task.node.options, key, None), list) and not value.size:
            entry.fields[key] = value.astype(np.int64)  # as it is when it has values
        elif key in _ALWAYS_ARRAYS:
            entry.fields[key] = np.array(value, _ALWAYS_ARRAYS[key], ndmin=1)
        else:
            entry.fields[key] = value
    # State comes first in memory, so that it stays in place when an output's size changes between runs.
    for name, index, array in zip(input_names, task.operator.inputs, trace.operands(task), strict=True):
        if array is None:
            continue
        is_variable = trace.graph.slots[index].declared.is_variable
        if is_variable or name in task.definition.rewrites:
            carries_over = is_variable and run > 0 and index not in trace.inputs
            entry.fields[name] = entry.add_state(name, array, carries_over)
        else:
            entry.fields[name] = Tensor(array)
    goldens = trace.tensors(task.operator.outputs)
    for k, (name, golden, slot) in enumerate(zip(output_names, goldens, task.outputs, strict=True)):
        entry.fields[name] = entry.add_output(name, golden, slot.operand.type, bounds[k] if bounds else None)
    return entry


def _about_operand(name: str) -> dict[str, str]:
    """The C types of the fields that describe an operand, by their suffix."""
    found = {"type": TEXT, "shape": "const int32_t *", "scale": "float", "zero_point": "int32_t"}
    per_channel = {"scale": "const float *", "zero_point": "const int32_t *"}
    return found | per_channel if name in ("weights", "bias") else found


def _allowed(golden: Array, bounds: ErrorBounds, format: str) -> Array | None:
    """The runner gets each value's allowance from the judge, so it needs no rule of its own."""
    gaps = allowed_gaps(golden, bounds).ravel()
    if golden.dtype.kind in "iu":
        gaps = np.minimum(gaps, 2**32 - 1).astype(np.uint32)
    elif golden.dtype.kind == "c":  # it checks each part, and must not pass what the distance would fail
        gaps = np.repeat(gaps / np.sqrt(2), 2)
    if gaps.dtype.kind == "f":
        with np.errstate(over="ignore"):
            gaps = np.nan_to_num(gaps.astype(np.float64 if format == "FLOAT64" else np.float32))
    return gaps if gaps.any() else None


def _stored(array: Array, type: TensorType) -> Array:
    return packed(array, type) if type in PACKED_BITS else array
