"""The executor behind `--jobs`."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from oneop.testing.backends.worker import Worker

Result = TypeVar("Result")


class WorkerPool(ThreadPoolExecutor):
    """Each thread hands its calls to a worker. Unlike a `ProcessPoolExecutor`, it stops at once on Ctrl-C."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._workers: dict[int, Worker] = {}  # by thread

    def submit(self, function: Callable[..., Result], /, *arguments: Any) -> Future[Result]:  # type: ignore[override]
        return super().submit(self._in_worker, function, arguments)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        super().shutdown(wait=False, cancel_futures=True)
        for worker in list(self._workers.values()):
            worker.stop()

    def _in_worker(self, function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
        worker = self._workers.setdefault(threading.get_ident(), Worker("a job's process", None))
        result: Result = worker.apply(_call, function, arguments, timeout=math.inf)
        return result


def _call(_: None, function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)
