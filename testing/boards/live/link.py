"""Requests and replies over a line that may drop, change or add bytes. c/live.c describes the frames."""

import re
import secrets
import struct
import time
import zlib
from collections import deque
from collections.abc import Iterator

from .lines import Line

HELLO, WRITE, READ, RUN, RESTARTED, STARTED, NO_SCRATCH = b"HWRXFSM"
_REQUEST = 0x20  # set in a request's verb, so that a line's echo is not taken for a reply
_FLAG, _ESCAPE = b"~", b"}"
_ESCAPED = {
    byte: _ESCAPE + bytes([byte[0] ^ 0x20]) for byte in (_ESCAPE, _FLAG, b"\n", b"\r", b"\x11", b"\x13")
}
_SMALLEST_CHUNK, _FRAME_OVERHEAD = 32, 48
_LOG_BYTES = 1 << 14
_LONGEST_WAIT = 2.0  # seconds, before asking again


class SilenceError(Exception):
    """No reply came in time."""


class RestartError(Exception):
    """The runner has started afresh, and lost the case."""


class Link:
    def __init__(self, line: Line, patience: float) -> None:
        """`patience` is the seconds for which a runner may ignore what needs no work."""
        self.line, self.patience = line, patience
        self.retries = 0
        self._log = b""  # what lay between the frames
        self._chunk = line.chunk_bytes
        self._serial = secrets.randbits(24)  # so that no reply to an earlier program is taken for ours
        self._pending = b""
        self._frames: deque[tuple[int, int, bytes]] = deque()

    def take_log(self) -> bytes:
        """What the other side has printed since the last call."""
        log, self._log, self._pending = self._log + self._pending, b"", b""
        return log

    def greet(self) -> bytes:
        for slack in self._attempts(self.patience):
            if (reply := self._ask(HELLO, 0, 0, b"", slack)) is not None:
                return reply
        raise SilenceError

    def write(self, offset: int, data: bytes) -> None:
        done = 0
        while done < len(data):
            done += self._move(
                WRITE, offset + done, len(data) - done, data[done : done + self.line.chunk_bytes]
            )[0]

    def read(self, offset: int, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            data += self._move(READ, offset + len(data), size - len(data))[1]
        return bytes(data)

    def run(self, a: int, b: int, timeout: float) -> Iterator[tuple[int, bytes]]:
        """Each reply's verb and bytes, up to the result. Asking again under one serial runs nothing again."""
        self._serial += 1
        deadline = time.monotonic() + timeout
        for slack in self._attempts(timeout):
            self._send(RUN, a, b)
            wait = min(self.line.reply_seconds(4 * _FRAME_OVERHEAD) + slack, deadline - time.monotonic())
            for verb, data in self._replies(wait):
                yield verb, data
                if verb == RUN:
                    return
        raise SilenceError

    def _move(self, verb: int, offset: int, most: int, data: bytes = b"") -> tuple[int, bytes]:
        """One chunk. They get smaller while they fail, so that a bad line still makes progress."""
        for slack in self._attempts(self.patience):
            size = min(most, self._chunk)
            if (reply := self._ask(verb, offset, size, data[:size], slack)) is not None:
                self._chunk = min(self._chunk + _SMALLEST_CHUNK, self.line.chunk_bytes)
                return size, reply
            self._chunk = max(self._chunk // 2, _SMALLEST_CHUNK)
            self.retries += 1
        raise SilenceError

    def _attempts(self, seconds: float) -> Iterator[float]:
        """For each, the time to wait beyond what the line needs. It grows, in case the runner is slow."""
        deadline, slack = time.monotonic() + seconds, 0.0
        while not slack or time.monotonic() < deadline:
            yield slack
            slack = min(1.5 * slack + 0.01, _LONGEST_WAIT)

    def _ask(self, verb: int, a: int, b: int, data: bytes, slack: float) -> bytes | None:
        self._serial += 1
        self._send(verb, a, b, data)
        for answered, reply in self._replies(self.line.reply_seconds(b + 2 * _FRAME_OVERHEAD) + slack):
            return reply if answered == verb else None
        return None

    def _send(self, verb: int, a: int, b: int, data: bytes = b"") -> None:
        frame = _checked(struct.pack("<3I", verb | _REQUEST | self._serial % 2**24 << 8, a, b))
        frame += _checked(data) if verb == WRITE else b""
        for byte, escaped in _ESCAPED.items():
            frame = frame.replace(byte, escaped)
        self.line.write(_FLAG + frame + _FLAG)

    def _replies(self, seconds: float) -> Iterator[tuple[int, bytes]]:
        """To the last request."""
        deadline = time.monotonic() + seconds
        while self._frames or (left := deadline - time.monotonic()) > 0:
            if not self._frames:
                self._receive(self.line.read(left))
                continue
            verb, serial, data = self._frames.popleft()
            if serial == self._serial % 2**24 and not verb & _REQUEST:
                if verb == RESTARTED:
                    raise RestartError
                yield verb, data

    def _receive(self, data: bytes) -> None:
        *pieces, pending = (self._pending + data).split(_FLAG)
        self._pending = pending[-4 * self.line.chunk_bytes :]
        for piece in filter(None, pieces):
            frame = re.sub(rb"(?s)\}(.)", lambda found: bytes([found[1][0] ^ 0x20]), piece)
            if len(frame) >= 8 and _checked(frame[:-4]) == frame:
                self._frames.append((frame[0], int.from_bytes(frame[1:4], "little"), frame[4:-4]))
            else:
                self._log = (self._log + piece)[-_LOG_BYTES:]


def _checked(data: bytes) -> bytes:
    return data + struct.pack("<I", zlib.crc32(data))
