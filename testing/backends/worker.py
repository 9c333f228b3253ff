"""A child process that answers pickled requests, and that may crash or hang."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO, Any

from .backend import failure, hang


class Worker:
    """`script` is a file beside this one. Nothing is forked, so it behaves alike on every system."""

    def __init__(self, name: str, script: str) -> None:
        self._name = name
        self._log = tempfile.TemporaryFile("w+b", buffering=0)  # noqa: SIM115 - closed with the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name(script))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self.stop = weakref.finalize(self, _stop, self._process, self._log, os.getpid())

    def ask(self, request: object, timeout: float) -> Any:
        """The reply. If none comes, the worker is stopped and a `BackendError` says why."""
        process = self._process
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
            error = (
                failure(self._name, status, self.said()) if timer.is_alive() else hang(self._name, timeout)
            )
            self.stop()
            raise error from None
        except BaseException:
            self.stop()  # its reply would be taken for the answer to the next request
            raise
        finally:
            timer.cancel()

    def said(self) -> bytes:
        """What it printed during the last request."""
        self._log.seek(0)
        return self._log.read()


def _stop(process: subprocess.Popen[bytes], log: IO[bytes], parent: int) -> None:
    if os.getpid() == parent:  # a forked child must leave its parent's worker alone
        process.kill()
        with contextlib.suppress(OSError), log, process:
            pass
