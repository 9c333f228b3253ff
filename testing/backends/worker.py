"""A child process for code that may crash or hang. Nothing is forked, so it is alike on every system."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any, TypeVar

from oneop.schema.errors import Error, UsageError

from .backend import TIMEOUT, BackendError, failure, hang

Reply = TypeVar("Reply")


class DeferredCall:
    """A call that is made when it is unpickled, and so in the worker."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class Worker:
    """Holds a copy of `subject`. It starts when it is first needed, and again after it died."""

    def __init__(self, name: str, subject: object) -> None:
        self.name, self._subject = name, pickle.dumps(subject)
        # These are by process id, as a forked child must leave its parent's worker alone.
        self._processes: dict[int, _Process] = {}
        self._locks: dict[int, threading.RLock] = {}

    @property
    def lock(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def process(self) -> "_Process":
        with self.lock:
            process = self._processes.get(os.getpid())
            if process is None or not process.stop.alive:
                process = self._processes[os.getpid()] = _Process(self.name)
                try:
                    problem = process.ask(self._subject, TIMEOUT)
                except BackendError as error:
                    problem = str(error)
                if problem:
                    process.stop()
                    raise UsageError(f"cannot load {self.name} in a worker process: {problem}")
            return process

    def apply(self, function: Callable[..., Reply], *arguments: Any, timeout: float = TIMEOUT) -> Reply:
        """Calls `function(subject, *arguments)` there, and raises here what it raises."""
        with self.lock:
            process = self.process()
            reply: Reply = process.ask((function, arguments), timeout)
        if isinstance(reply, Error):
            if isinstance(reply, BackendError) and reply.kind == "crash":
                process.stop()  # it lived on, as on Windows, but its memory may be damaged
            raise reply
        return reply

    def stop(self) -> None:
        if process := self._processes.pop(os.getpid(), None):
            process.stop()


class _Process:
    def __init__(self, name: str) -> None:
        self._name = name
        self._log = tempfile.TemporaryFile("w+b", buffering=0)  # noqa: SIM115 - closed with the process
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self.stop = weakref.finalize(self, _stop, self.popen, self._log, os.getpid())

    def ask(self, request: object, timeout: float) -> Any:
        """The reply. If none comes, the process is stopped and a `BackendError` says why."""
        process = self.popen
        assert process.stdin and process.stdout  # noqa: PT018
        self._log.seek(0)  # the worker writes at this same position
        self._log.truncate()
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), process.kill)
        timer.daemon = True
        timer.start()
        try:
            process.stdin.write(pickle.dumps(request))
            process.stdin.flush()
            return pickle.load(process.stdout)  # from our own child, never from a file
        except (OSError, EOFError, pickle.UnpicklingError):
            status = process.wait()
            timer.join(0.1)
            self._log.seek(0)
            log, has_hung = self._log.read(), not timer.is_alive()
            self.stop()
            raise hang(self._name, timeout) if has_hung else failure(self._name, status, log) from None
        except BaseException:
            self.stop()  # its reply would be taken for the answer to the next request
            raise
        finally:
            timer.cancel()


def _stop(process: subprocess.Popen[bytes], log: IO[bytes], parent: int) -> None:
    if os.getpid() == parent:
        process.kill()
        with contextlib.suppress(OSError), log, process:
            pass


def own_stderr() -> bytes:
    """In a worker: what it has printed during this request."""
    with open(2, "rb", buffering=0, closefd=False) as log:
        log.seek(0)
        return log.read()


def serve() -> None:
    """The worker's loop. The first request is the subject, and each later one a function to apply to it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which may need it again
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the subject prints must not get into the replies
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # nor may it read the requests

    def reply(answer: object) -> None:
        replies.write(pickle.dumps(answer))
        replies.flush()

    try:
        subject = pickle.loads(pickle.load(requests))
    except Exception as error:  # unpickling runs the user's modules
        reply(f"{type(error).__name__}: {error}")
        return
    reply(None)
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        try:
            reply(function(subject, *arguments))
        except Error as error:
            reply(error)
