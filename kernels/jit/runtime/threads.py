"""The helper threads that all programs share. They sleep between invokes.

Ctrl-C can strike `concurrent.futures` while it holds a lock, which then hangs every later call. So work
is handed over by single operations on a list and a `SimpleQueue`, which cannot be interrupted.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread

from oneop.kernels.machine.host import cores
from oneop.kernels.steps import Step
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.values import Array

from . import scheduler


class Team:
    """A step that runs the scheduler's leader in this thread, and its helpers in others."""

    def __init__(self, table: Array, lead: Step, helpers: Sequence[Step]) -> None:
        self._table, self._lead, self._helpers = table, lead, helpers
        self._pool, self._free = _pool(), list(helpers)

    def __call__(self) -> None:
        if self._pool is not _pool():  # after a fork, helpers that were running never come back
            self._free, self._pool = list(self._helpers), _pool()
        try:
            self._table[scheduler.TICKET] = scheduler.IDLE
            with suppress(RuntimeError):  # no thread can start, as at exit
                for _ in range(len(self._free) or 1):
                    self._pool.submit(self._assist)
            self._lead()
        finally:
            self._table[scheduler.TICKET] = scheduler.FINISHED

    def _assist(self) -> None:
        # A helper from the last invoke may still be running, and its local memory serves one thread.
        with suppress(IndexError):
            helper = self._free.pop()
            helper()
            self._free.append(helper)


class _Pool:
    """Starts a thread when none is idle, up to one for each core."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Step] = SimpleQueue()
        self._idle: list[None] = []  # an entry for each idle thread
        self._unstarted = cores()

    def submit(self, job: Step) -> None:
        try:
            self._idle.pop()
        except IndexError:
            if self._unstarted > 0:
                Thread(target=self._serve, name="oneop", daemon=True).start()
                self._unstarted -= 1
        self._jobs.put(job)

    @keeps_subnormals  # a thread starts in its creator's mode
    def _serve(self) -> None:
        while True:
            self._jobs.get()()
            self._idle.append(None)


@cache
def _pool() -> _Pool:
    return _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
