"""Runs a model's operators on a kernel in C, wherever its runner is."""

import itertools
import re
import statistics
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from oneop.interpreter.engine.task import Task
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.enums import TensorType
from oneop.schema.errors import Error, ModelError, UsageError
from oneop.schema.values import Array
from oneop.testing.backends.backend import (
    TIMEOUT,
    Answer,
    Backend,
    BackendError,
    BackendSpec,
    BuildError,
    DeclinedError,
    Invoke,
)
from oneop.testing.backends.in_place import overwritable, require_same
from oneop.testing.boards.entries import Entry, operator_entry
from oneop.testing.boards.fields import Struct, surveyed
from oneop.testing.models.sources import has_state
from oneop.testing.tracing.parameters import operand_names
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.raw import from_raw

from .building import Builder, Command, Project, words
from .image import ROOMY, Call
from .lines import ProcessLine, SerialLine
from .runner import Runner

BAUD = 115200
_CASE_BYTES_AT_BAUD = 8192  # a search then takes minutes, and not hours
_OVERHEAD_BYTES = 2048  # of a usual case's fields, parameters and guards
_START_SECONDS, _BOARD_SECONDS = 60, 15  # for which a runner may be silent outside the kernel
_HANG_SECONDS, _SLOWEST_WORK = 15, 1e6  # for any case, and its multiply-adds in each further second
_MOST_RUNNING = 8  # builds of one kernel, for several operators
OnRemark = Callable[[str], object] | None
_HANDLES = (TensorType.RESOURCE, TensorType.VARIANT)


@dataclass(frozen=True)
class CKernel(Project, BackendSpec):
    """A C file with `oneop_kernel`, built with oneop's runner.

    `sources` are more files, folders or patterns, `include` has folders, and `defines` has `NAME=VALUE`s.
    `core` is "cortex-m55" or "cortex-m4", on QEMU. For other cores, `build` is a command with `{flags}`,
    `{sources}` and `{program}`, and `run` one with `{program}`.
    `on_remark` gets each line on what was built, when the work ends. A `Verdict` has them anyway.
    """

    _: KW_ONLY
    on_remark: OnRemark = None

    def backend(self, rounding: RoundingChoice, timeout: float) -> Backend:
        return _BuiltBackend(self, rounding, timeout)


@dataclass(frozen=True)
class Board(BackendSpec):
    """A board whose firmware calls `oneop_serve`. `reset` is a command that resets it after a hang."""

    port: str
    _: KW_ONLY
    baud: int = BAUD
    reset: Command = ()
    on_remark: OnRemark = None

    def backend(self, rounding: RoundingChoice, timeout: float) -> Backend:
        return _BoardBackend(self, rounding, timeout)


class _LiveBackend(Backend):
    """The kernel gets one operator at a time. oneop's reference kernels run those that it declines."""

    runs_in_place = True
    _on_remark: OnRemark = None

    def __init__(self, name: str, rounding: RoundingChoice, timeout: float) -> None:
        self.name, self.rounding, self.timeout = name, rounding, timeout
        self._runners: list[Runner] = []
        self._has_usual_timeout = timeout == TIMEOUT
        self._lock = threading.Lock()

    @abstractmethod
    def _runner_for(self, entry: Entry) -> Runner: ...

    def compile(self, content: bytes) -> Invoke:
        return _Model(self, content)

    def call(self, call: Call, work: int) -> dict[str, bytes]:
        # The usual timeout is for whole models on slow runtimes, and would make a hang take minutes to see.
        most = _HANG_SECONDS + work / _SLOWEST_WORK if self._has_usual_timeout else self.timeout
        with self._lock:
            return self._runner_for(call.entry).run(call, min(self.timeout, most))

    def remarks(self) -> list[str]:
        sets = dict.fromkeys(runner.instruction_set for runner in self._runners)
        lines = [f"{self.name} was built for: {each}." for each in sets if each]
        if cycles := [count for runner in self._runners for count in runner.cycles]:
            median = statistics.median_low(cycles)
            spread = f"{min(cycles):,} to {max(cycles):,} cycles, with a median of {median:,}"
            lines.append(f"Its {len(cycles):,} calls took {spread}.")
        return lines

    def close(self) -> None:
        for runner in self._runners:
            runner.close()

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._on_remark:
            for remark in self.remarks():
                self._on_remark(remark)


class _BuiltBackend(_LiveBackend):
    def __init__(self, kernel: CKernel, rounding: RoundingChoice, timeout: float) -> None:
        super().__init__(
            Path(kernel.source).name + (f" on {kernel.core}" if kernel.core else ""), rounding, timeout
        )
        self._builder, self._on_remark = Builder(kernel), kernel.on_remark
        self._named = _operators_named("\n".join(self._builder.texts()))
        self._builds: dict[str, Runner | BuildError] = {}  # by header

    def prepare(self, op: str, type: TensorType) -> int | None:
        with suppress(BuildError):  # a case may need other types, and then raises it again if not
            self._runner_for(Entry(op, {}, output_type=type.name)).layout()
        return None

    def _runner_for(self, entry: Entry) -> Runner:
        """If the kernel compiles with the named operators' fields alone, that build serves for any other."""
        structs = [Struct.of([entry], self._named)]
        if self._named and entry.op not in self._named:
            structs.insert(0, Struct.of([], self._named, entry.output_type))
        built = self._built(structs[0])
        built = built if isinstance(built, Runner) else self._built(structs[-1])
        if isinstance(built, BuildError):
            raise built
        for older in self._runners[:-_MOST_RUNNING]:
            if older is not built:
                older.close()
        return built

    def _built(self, struct: Struct) -> Runner | BuildError:
        if (key := struct.header()) not in self._builds:
            try:
                line = ProcessLine(self._builder.build(struct), self._builder.has_own_command)
                self._runners.append(Runner(self.name, line, _START_SECONDS))
                self._builds[key] = self._runners[-1]
            except BuildError as error:
                self._builds[key] = error
        return self._builds[key]


def _operators_named(source: str) -> set[str]:
    """A kernel for several operators tells them apart by name, and needs the fields of each."""
    if not re.search(r"(->|\.)\s*op\b", source):
        return set()
    others = re.sub(r'activation\w*\s*,\s*"\w+"', "", source)  # RELU is also a fused activation
    return set(re.findall(r'"(\w+)"', others)) & surveyed().keys()


class _BoardBackend(_LiveBackend):
    is_exclusive = True

    def __init__(self, board: Board, rounding: RoundingChoice, timeout: float) -> None:
        super().__init__(f"the board on {board.port}", rounding, timeout)
        if board.baud < 1:
            raise UsageError(f"the baud rate must be positive; got {board.baud}")
        line = SerialLine(board.port, board.baud, words(board.reset))
        self._runner = Runner(self.name, line, min(timeout, _BOARD_SECONDS))
        self._runners, self._on_remark = [self._runner], board.on_remark
        self.usual_max_bytes = max(_CASE_BYTES_AT_BAUD * board.baud // BAUD, 1024)

    def prepare(self, op: str, type: TensorType) -> int | None:
        """A third is left for scratch. A case that needs more is declined, and another is drawn."""
        memory = self._runner.layout().memory_bytes
        return max((memory - _OVERHEAD_BYTES) * 2 // 3, 64) if memory < ROOMY else None

    def _runner_for(self, entry: Entry) -> Runner:
        return self._runner

    def remarks(self) -> list[str]:
        retries, resets = self._runner.link.retries, self._runner.resets
        trouble = f"{retries:,} frames were sent again, and {resets:,} cases after a reset or a silence."
        return super().remarks() + [trouble] * bool(retries or resets)


class _Model:
    """Runs on oneop, and after each operator replaces its outputs with the kernel's."""

    def __init__(self, backend: _LiveBackend, content: bytes) -> None:
        self._backend, self._numbers = backend, itertools.count()
        contract = backend.contract
        rounding = contract.rounding_of(content, backend.rounding) if contract else backend.rounding
        self._trace = Trace(content, rounding=rounding, after=self._after)
        self._states: dict[int, dict[str, bytes]] = {}  # by operator, as the kernel left them
        self._overread_bytes = backend.term("overread_bytes", self._trace.model, 0)
        self._is_alone = len(self._trace.graph.ops) == 1
        variables = any(slot.declared.is_variable for slot in self._trace.graph.slots)
        self._hides_state = self._is_alone and has_state(self._trace.model) and not variables

    def __call__(self, inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
        self._run = next(self._numbers)
        if self._run and self._hides_state:
            raise DeclinedError("no operand holds its state, so a kernel cannot follow it over several runs")
        self._taken: set[int] = set()
        self._errors: list[Error] = []
        outputs, graph = self._trace.run(inputs), self._trace.graph
        if self._is_alone:  # it may have been folded, and then has no step
            results = dict(
                zip(graph.tasks[0].operator.outputs, self._call_alone(graph.tasks[0]), strict=True)
            )
            return Answer([results.get(*pair) for pair in zip(graph.table.outputs, outputs, strict=True)])
        # A kernel for one operator need not compile with the fields of the model's others.
        gravest = sorted(
            self._errors, key=lambda x: (isinstance(x, DeclinedError), isinstance(x, BuildError))
        )
        if gravest and not (self._taken and isinstance(gravest[0], DeclinedError | BuildError)):
            raise gravest[0]
        if not self._taken:
            raise DeclinedError("the model has no operator to run")
        return Answer(outputs, frozenset(range(len(graph.ops))) - self._taken)

    def _call_alone(self, task: Task) -> list[Array]:
        results = self._call(task)
        if self._backend.term("in_place", self._trace.model, False):
            for name in (operand_names(task)[0][position] for position in overwritable(self._trace, task)):
                require_same(self._backend.name, name, self._call(task, name), results)
        return results

    def _after(self, task: Task) -> None:
        has_failed = not all(isinstance(error, DeclinedError | BuildError) for error in self._errors)
        if self._is_alone or has_failed:
            return
        try:
            for slot, result in zip(task.outputs, self._call(task), strict=True):
                if slot.array is not None:
                    slot.array[...] = result
            self._taken.add(task.index)
        except Error as error:  # the interpreter would take it for its own
            self._errors.append(error)

    def _call(self, task: Task, overwritten: str = "") -> list[Array]:
        if any(slot and slot.operand.type in _HANDLES for slot in [*task.inputs, *task.outputs]):
            raise DeclinedError("a kernel in C takes no resources or variants")
        entry = operator_entry(self._trace, task, run=self._run)
        states = self._states.setdefault(task.index, {})
        if any(state.initial is None and state.name not in states for state in entry.states):
            raise DeclinedError("the kernel declined the run that made this one's state")
        self._states[task.index] = {}
        call = Call(entry, states, self._overread_bytes, overwritten)
        left = self._states[task.index] = self._backend.call(call, task.work)
        goldens = self._trace.tensors(task.operator.outputs)
        for buffer, golden in zip(entry.outputs, goldens, strict=True):
            if golden.dtype == bool and (byte := max(left[buffer.name], default=0)) > 1:
                raise BackendError(
                    f"{self._backend.name} left {byte:#x} in {buffer.name}, and a bool is 0 or 1"
                )
        try:
            return [
                from_raw(left[buffer.name], slot.operand.type, golden.shape, buffer.name)
                for buffer, slot, golden in zip(entry.outputs, task.outputs, goldens, strict=True)
            ]
        except ModelError as error:
            raise BackendError(f"{self._backend.name} left no usable output: {error}") from None
