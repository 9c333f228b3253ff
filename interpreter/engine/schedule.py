"""The steps of a bound graph in running order, with native neighbours joined into one call."""

from collections.abc import Sequence

from oneop.kernels.steps import Guard, Step
from oneop.kernels.target import REFERENCE, Target
from oneop.schema.errors import InvokeError
from oneop.schema.process.forks import cached_property
from oneop.schema.process.subnormals import SMALLEST_NORMAL, keeps_subnormals

from .task import FAILURES, Task, failure


class Schedule:
    def __init__(self, tasks: Sequence[Task] = (), target: Target = REFERENCE, threads: int = 1) -> None:
        self.steps: list[tuple[Task | None, Step]] = []  # joined steps name their own operators
        self._target, self._threads = target, threads
        self._joined: list[Step] = []
        self._pending: list[tuple[Task, Step]] = []
        for task in tasks:
            for step in task.steps:
                self._add(task, step)
        self._join_pending()
        self._guards = [step for _, step in self.steps if isinstance(step, Guard)]
        self.tasks = tasks

    def run(self) -> None:
        task = None
        try:
            for task, step in self.steps:  # noqa: B007 - the handler names the task
                # A user's kernel may have just loaded a library that flushes.
                (step if SMALLEST_NORMAL * 0.5 else keeps_subnormals(step))()
        except FAILURES as error:
            raise failure(InvokeError, task, error) from None

    def work(self) -> int:
        """Roughly what the last run took."""
        return self._static_work + sum(task.work for task in self._deferred)

    @cached_property
    def _deferred(self) -> list[Task]:
        return [task for task in self.tasks if any(slot.is_dynamic for slot in task.outputs)]

    @cached_property
    def _static_work(self) -> int:
        return sum(task.work for task in self.tasks) - sum(task.work for task in self._deferred)

    def native_call(self) -> Step | None:
        """One call that does all that `run` would do now, if there is one. It calls no subgraph."""
        return (
            self._joined[0] if self._is_one_call and all(guard.is_met() for guard in self._guards) else None
        )

    @cached_property
    def _is_one_call(self) -> bool:
        is_whole = len(self._joined) == 1 and len(self.steps) == len(self._guards) + 1
        return is_whole and not any(task.calls for task in self.tasks)

    def _add(self, task: Task, step: Step) -> None:
        if self._target.can_join(step):
            self._pending.append((task, step))
            return
        if not isinstance(step, Guard) or step.touches_values:
            self._join_pending()
        self.steps.append((task, step))

    def _join_pending(self) -> None:
        if self._pending:
            self._joined.append(self._target.join(self._pending, self._threads))
            self.steps.append((None, self._joined[-1]))
            self._pending = []
