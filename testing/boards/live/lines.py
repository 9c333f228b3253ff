"""What carries bytes to a live runner and back: a process's pipes, or a serial port."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

from oneop.schema.errors import UsageError
from oneop.testing.backends.backend import LostError, with_log

_POLL_SECONDS = 0.02
_RESET_SECONDS = 120  # a reset command may flash the board too
_SANITIZER_OPTIONS = "detect_leaks=0:print_legend=0:allocator_may_return_null=1"


class Line(ABC):
    chunk_bytes: int  # the most in one frame
    is_board = False  # it may fall silent or reset, with no fault in the kernel

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def read(self, timeout: float) -> bytes:
        """What has arrived, or nothing in `timeout` seconds. Raises `EOFError` if no more can."""

    @abstractmethod
    def reply_seconds(self, size: int) -> float:
        """How long to wait before asking again, when request and reply have `size` bytes."""

    @abstractmethod
    def restart(self) -> None:
        """Gets a runner that has stopped going again, if there is a way."""

    @abstractmethod
    def close(self) -> None:
        """Using the line again opens it again."""

    def exit_status(self) -> int:
        return 0


class ProcessLine(Line):
    """A program on the host, or an emulator. What it prints to standard error lies between the frames."""

    chunk_bytes = 1 << 14  # so that a write never fills the pipe of a runner that has stopped

    def __init__(self, command: Sequence[str], has_children: bool) -> None:
        """A user's command may be a script, whose emulator has to be killed with it."""
        self._command, self._has_children = command, has_children
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = 0

    def write(self, data: bytes) -> None:
        pipe = self._started().stdin
        with suppress(OSError):  # it has ended, which reading shows
            while pipe and data:
                data = data[pipe.write(data) :]

    def read(self, timeout: float) -> bytes:
        try:
            data = self._arrived.get(timeout=timeout)
        except queue.Empty:
            return b""
        if not data:
            raise EOFError
        return data

    def reply_seconds(self, size: int) -> float:
        return 1.0

    def exit_status(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(5) if self._process else 0
        return 0

    def restart(self) -> None:
        self.close()

    def close(self) -> None:
        if self._process:
            self._process = None
            self._kill()

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._process and self._owner == os.getpid():
            return self._process
        options = f"{_SANITIZER_OPTIONS}:{os.environ.get('ASAN_OPTIONS', '')}"
        try:
            process = self._process = subprocess.Popen(
                self._command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, "ASAN_OPTIONS": options},
                start_new_session=self._has_children,
            )
        except OSError as error:
            raise LostError(f"cannot run {self._command[0]}: {error.strerror}") from error
        self._arrived: queue.Queue[bytes] = queue.Queue(64)
        self._owner, stopped = os.getpid(), threading.Event()
        self._kill = weakref.finalize(self, _kill, process, self._has_children, self._owner, stopped)
        threading.Thread(target=_pump, args=(process.stdout, self._arrived, stopped), daemon=True).start()
        return process


def _pump(pipe: IO[bytes], arrived: "queue.Queue[bytes]", stopped: threading.Event) -> None:
    """Windows cannot wait on a pipe with a timeout, so a thread reads it."""
    with pipe:
        data: bytes | None = None
        while not stopped.is_set():
            data = pipe.read(1 << 16) if data is None else data
            with suppress(queue.Full):
                arrived.put(data, timeout=1)
                if not data:
                    return
                data = None


def _kill(
    process: "subprocess.Popen[bytes]", has_children: bool, owner: int, stopped: threading.Event
) -> None:
    if os.getpid() != owner:  # a forked child leaves its parent's runner alone
        return
    stopped.set()
    if has_children and sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    if process.stdin:
        process.stdin.close()


class SerialLine(Line):
    chunk_bytes, is_board = 1024, True

    def __init__(self, port: str, baud: int, reset: Sequence[str]) -> None:
        try:
            import serial
        except ImportError:
            raise UsageError("a board's serial port needs pyserial: pip install 'oneop[serial]'") from None
        self._baud, self._reset = baud, reset
        try:
            self._port: Any = serial.serial_for_url(
                port,
                baud,
                timeout=_POLL_SECONDS,
                write_timeout=2 + 30 * self.chunk_bytes / baud,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot open the serial port {port}: {error}") from None

    def write(self, data: bytes) -> None:
        try:
            if not self._port.is_open:
                self._port.open()
            self._port.write(data)
        except OSError:
            self.close()

    def read(self, timeout: float) -> bytes:
        """A port over USB goes away while its board resets, so that counts as silence."""
        try:
            if self._port.is_open:
                return bytes(self._port.read(max(self._port.in_waiting, 1)))
        except OSError:
            self.close()
        time.sleep(min(timeout, _POLL_SECONDS))
        return b""

    def reply_seconds(self, size: int) -> float:
        return 0.05 + 1.5 * size * 10 / self._baud

    def restart(self) -> None:
        if not self._reset:
            return
        self.close()  # the command may need the port
        try:
            subprocess.run(
                self._reset, stdin=subprocess.DEVNULL, capture_output=True, timeout=_RESET_SECONDS, check=True
            )
        except (OSError, subprocess.SubprocessError) as error:
            stderr = getattr(error, "stderr", None) or b""
            raise LostError(with_log(f"cannot reset the board: {error}", stderr)) from None

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()
