"""Where a model's time goes, kernel by kernel, inside its loops and composites too."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oneop.interpreter.engine.graph import Graph
from oneop.interpreter.engine.runtime import Runtime
from oneop.interpreter.engine.schedule import Schedule
from oneop.interpreter.engine.task import Task
from oneop.interpreter.interpreter import Interpreter, loaded_model
from oneop.kernels import registry
from oneop.kernels.steps import Steps
from oneop.kernels.target import REFERENCE, Target
from oneop.schema.options.base import called_subgraphs
from oneop.schema.options.stablehlo import StableHLOCompositeOptions


@dataclass(frozen=True)
class Timing:
    """One kernel, which computes several operators if they were fused."""

    indices: tuple[int, ...]  # in the main graph: an operator inside another has that one's
    ops: tuple[str, ...]
    target: str
    output: str
    seconds: float  # of all its runs in one invoke, without the subgraphs that it calls
    multiplications: int
    runs: int = 1
    inside: tuple[str, ...] = ()  # the loops, branches and composites around it
    reason: str = ""  # why it is not on the interpreter's own target
    why_stored: str = ""  # why fusion did not join it to the readers of its output


def profile(interpreter: Interpreter, seconds: float = 0.5) -> list[Timing]:
    """Times the kernels one by one on one thread, in their order, on the inputs that are set.

    Each time includes a call from Python, which a whole invoke on the jit target makes only once.
    """
    interpreter.invoke()
    runtime, main = loaded_model(interpreter).runtime, loaded_model(interpreter).main
    stopwatch = _Stopwatch()
    samples: list[dict[Task, float]] = []
    with ExitStack() as stack:
        for graph in [graph for graph in runtime.graphs.values() if graph.is_allocated]:
            stack.enter_context(_timed(graph, stopwatch))
        end = time.perf_counter() + seconds
        while len(samples) < 3 or time.perf_counter() < end:
            stopwatch.reset()
            runtime.invoke(main)
            samples.append(stopwatch.seconds)
    return [
        replace(
            row,
            seconds=statistics.median(sample.get(task, 0.0) for sample in samples[1:]),
            multiplications=row.multiplications * stopwatch.runs[task],
            runs=stopwatch.runs[task],
        )
        for task, row in dict(_rows(runtime, main)).items()
        if stopwatch.runs[task]
    ]


class _Stopwatch:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.seconds: dict[Task, float] = {}
        self.runs, self._total = Counter[Task](), 0.0

    def run(self, task: Task, steps: Steps) -> None:
        before, start = self._total, time.perf_counter()
        for step in steps:
            step()
        elapsed = time.perf_counter() - start
        self.seconds[task] = self.seconds.get(task, 0.0) + elapsed - (self._total - before)
        self.runs[task] += 1
        self._total = before + elapsed


@contextmanager
def _timed(graph: Graph, stopwatch: _Stopwatch) -> Iterator[None]:
    """For now the graph runs its kernels one by one. Python drives its loops, so their bodies can too."""
    schedule, timed = graph.schedule, Schedule()
    timed.steps = [(task, partial(stopwatch.run, task, _steps(graph, task))) for task in schedule.tasks]
    graph.schedule = timed
    try:
        yield
    finally:
        graph.context.native_call = None
        if graph.schedule is timed:
            graph.schedule = schedule


@np.errstate(all="ignore")
def _steps(graph: Graph, task: Task) -> Steps:
    kernel = task.kernel
    if (
        task.definition.calls
        and task.node
        and kernel
        and kernel.is_builtin
        and kernel.target != REFERENCE.name
    ):
        plain = REFERENCE.choose(task.node, task.plan, task.definition.data)
        return replace(task, kernel=plain).bind(graph.workspace)
    return task.steps


def _rows(runtime: Runtime, graph: Graph, around: Sequence[Task] = ()) -> Iterator[tuple[Task, Timing]]:
    members: dict[Task, list[tuple[Task, Sequence[Task]]]] = {}
    for task, callers in _leaves(graph.tasks, around):
        members.setdefault(task.fused_into or task, []).append((task, callers))
    for runner in graph.schedule.tasks:
        parts = members.get(runner) or [(runner, around)]
        callers = parts[-1][1]
        target = runner.kernel.target if runner.kernel else REFERENCE.name
        yield (
            runner,
            Timing(
                indices=tuple(dict.fromkeys((each[0] if each else task).index for task, each in parts)),
                ops=tuple(_name(task) for task, _ in parts),
                target=target,
                output=" ".join(f"{x.operand.type}{list(x.operand.shape)}" for x in runner.outputs[:1]),
                seconds=0.0,
                multiplications=sum(_multiplications(task) for task, _ in parts),
                inside=tuple(map(_name, callers)),
                why_stored=runner.why_stored if runner.steps else "",
                reason=""
                if target == runtime.target.name or not runner.steps
                else _reason(runner, runtime.target, is_called=bool(around)),
            ),
        )
        called = called_subgraphs(runner.operator.options) if runner.definition.calls else ()
        for index in dict.fromkeys(called):
            if index in runtime.graphs and runner not in around:
                yield from _rows(runtime, runtime.graphs[index], (*callers, runner))


def _leaves(tasks: Sequence[Task], around: Sequence[Task]) -> Iterator[tuple[Task, Sequence[Task]]]:
    for task in tasks:
        if task.body:
            yield from _leaves(task.body, (*around, task))
        elif not task.is_folded:
            yield task, around


def _name(task: Task) -> str:
    """A composite goes by its own name."""
    options = task.operator.options
    return (isinstance(options, StableHLOCompositeOptions) and options.name) or str(task.op)


def _multiplications(task: Task) -> int:
    macs = task.definition.macs
    return macs(task.plan, task.node) if macs and task.node else 0


def _reason(task: Task, target: Target, is_called: bool) -> str:
    kernels = [kernel for kernel in registry.kernels_of(task.op) if kernel.target == target.name]
    if task.kernel and not task.kernel.is_builtin:
        return "a kernel that you registered comes first"
    if not kernels:
        return f"it has no {target.name} kernel"
    is_dynamic = any(slot.is_dynamic for slot in (*task.sources, *task.outputs))
    if task.node is None or (is_dynamic and is_called):
        return "its shapes depend on values"
    if task.definition.calls:
        return "its subgraphs are shared, hold strings, or have shapes that depend on values"
    if not all(slot.operand.size for slot in (*task.sources, *task.outputs)):
        return "one of its tensors is empty at these sizes"
    data = task.node.optional(task.definition.data)
    if data and not any(data.type in kernel.types for kernel in kernels):
        return f"it has no {target.name} kernel for {data.type}"
    return f"its {target.name} kernel does not take this form, or these options or scales"
