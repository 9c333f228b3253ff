"""Native steps, and how neighbouring ones become a single call that releases the GIL."""

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from oneop.kernels.jit.codegen.compiler import code_for, codes_for
from oneop.kernels.jit.codegen.source import Source
from oneop.kernels.machine.host import cores
from oneop.kernels.machine.pages import ALIGNMENT, aligned_bytes
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.steps import OwnedStep, Step
from oneop.schema.process.forks import cached_property
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from . import scheduler
from .threads import Team

# Costs are rough counts of CPU cycles.
_CHUNK_COST = 3_000  # less is not worth handing to another core
_WAKING_COST = 400_000  # nor is a thread worth waking for less
_SIGNATURE = ctypes.CFUNCTYPE(None)  # ready-made ctypes arguments pass faster without declared types


class Native:
    """A call of `kernel(work, *arguments)` over `items`, which threads may share out in any way.

    `local` is how many bytes of `work.local` it uses. A kernel with a `fallback` runs on one thread, and
    may `hand_back` to it. That is how it fails: the fallback raises the reference kernel's error.
    """

    def __init__(
        self,
        kernel: Callable[..., None],
        *arguments: Any,
        items: int = 1,
        cost: float = 0,
        local: int = 0,
        fallback: Step | None = None,
    ) -> None:
        self.source, self.items, self.cost, self.local = Source(kernel, *arguments), items, cost, local
        self.fallback = fallback
        if local:
            temporaries(local)

    def __call__(self) -> object:
        return self._alone()

    @cached_property
    def _alone(self) -> Step:
        return join(self.rows, threads=1)

    @property
    def rows(self) -> "list[ProgramRow]":
        return [ProgramRow(self, self.fallback)]


class ProgramRow(NamedTuple):
    """A row of the scheduler's table."""

    step: Native
    fallback: Step | None


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Rows that jump among themselves, and so stay together."""

    rows: Sequence[ProgramRow]

    def __call__(self) -> object:
        return self._alone()

    @cached_property
    def _alone(self) -> Step:
        return join(self.rows, threads=1)


def rows_of(steps: Iterable[OwnedStep]) -> list[ProgramRow]:
    """Any other step than a native one becomes a row that hands back to it."""
    rows: list[ProgramRow] = []
    for owner, step in steps:
        native = step if isinstance(step, Native | RowBlock) else Native(scheduler.hand_back, fallback=step)
        rows += (
            ProgramRow(each, fallback and partial(owner.attempt, fallback)) for each, fallback in native.rows
        )
    return rows


def join(rows: Sequence[ProgramRow], threads: int) -> Step:
    steps, threads = [row.step for row in rows], min(threads, cores())
    if sum(step.cost for step in steps if step.items > 1) < _WAKING_COST:
        threads = 1
    program = _Program(steps, threads)
    run = program.entry(scheduler.lead)
    if threads > 1:
        run = Team(program.table, run, [program.entry(scheduler.assist) for _ in range(threads - 1)])
    fallbacks = {number + 1: row.fallback for number, row in enumerate(rows) if row.fallback}
    return partial(_run_and_resume, run, program.table.data, fallbacks) if fallbacks else run


def _run_and_resume(run: Step, table: memoryview, fallbacks: Mapping[int, Step]) -> None:
    table[scheduler.RESUME] = 0  # an earlier run may have ended in an error
    run()
    while row := table[scheduler.RESUME]:
        fallbacks[row]()
        run()


class _Program:
    """The scheduler's table, and everything that its addresses point to."""

    def __init__(self, steps: Sequence[Native], threads: int) -> None:
        self._codes = codes_for([*(step.source for step in steps), Source(scheduler.lead)], cores())[:-1]
        self._arrays = [memory.array for step in steps for memory in step.source.memories]
        words = [step.source.words() for step in steps]
        self._arguments = np.array([word for row in words for word in row], np.int64)
        self._local = max(step.local for step in steps)
        sizes = (self._arguments.itemsize * len(row) for row in words)
        starts = accumulate(sizes, initial=_address(self._arguments))
        rows = [
            (code.address, start, step.items, _chunks(step, threads))
            for code, start, step in zip(self._codes, starts, steps, strict=False)
        ]
        self.table = np.concatenate([np.zeros(scheduler.HEADER, np.int64), np.array(rows, np.int64).ravel()])
        self.table[scheduler.THREADS], self.table[scheduler.ROW_COUNT] = threads, len(rows)

    def entry(self, role: Callable[..., None]) -> Step:
        code, local = code_for(Source(role)), aligned_bytes(ALIGNMENT + self._local)
        function: Any = _SIGNATURE(code.address)
        function.keeps_alive = self, code, local
        words = [_address(self.table), 0, 0, _address(local) + ALIGNMENT]  # after its own words
        if role is scheduler.lead:
            self.table[scheduler.LOCAL], words = words[-1], words[:1]
        return partial(function, *map(ctypes.c_void_p.from_param, map(ctypes.c_void_p, words)))


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def _chunks(step: Native, threads: int) -> int:
    if threads == 1 or step.fallback:
        return 1
    return min(step.items, int(step.cost // _CHUNK_COST), scheduler.MAX_CHUNKS)
