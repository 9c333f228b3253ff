"""The host's side of a live runner: has one case run, and tells the kernel's faults from the line's."""

import json
import struct
from collections import Counter
from typing import NamedTuple

from oneop.testing.backends.backend import BackendError, DeclinedError, LostError, hang, with_log

from .faults import error_at_exit, outside
from .image import Call, Image, Layout
from .lines import Line
from .link import NO_SCRATCH, RUN, STARTED, Link, RestartError, SilenceError

_VERSION, _DECLINED = 1, 77
_HELLO, _RESULT = struct.Struct("<IQ5I"), struct.Struct("<IiIi4I")
_OVERRUN, _CHANGED_INPUT, _SCRATCH_OVERRUN, _WILD_WRITE = 1, 2, 3, 4
_ATTEMPTS = 8  # at one case, on a board that keeps resetting
_NEGATIVE_SIZES = 3 << 30  # from here on, a size_t's low word is a negative int and no real need
# A board may reset or go quiet by chance. The kernel is to blame once that happens so often in one case.
_PROOF = {RestartError: 3, SilenceError: 2}


class _Result(NamedTuple):
    fault: int
    status: int
    region: int
    offset: int
    size: int
    cycles: int
    has_cycles: int
    is_scratch_refused: int


class Runner:
    def __init__(self, name: str, line: Line, patience: float) -> None:
        self.name, self.link = name, Link(line, patience)
        self.instruction_set = ""  # once it has answered
        self.cycles: list[int] = []  # of each call, if the board counts them
        self.resets = 0  # outside the kernel
        self._layout: Layout | None = None  # while the runner is known to be up
        self._lost: LostError | None = None
        self._in_kernel = self._has_started = False
        self._refused_scratch: int | None = None

    def layout(self) -> Layout:
        """Starts the runner, or waits for it."""
        if self._lost:
            raise self._lost
        for _ in range(_ATTEMPTS):
            try:
                self._layout = self._layout or self._greet()
                return self._layout
            except RestartError:
                continue
            except (SilenceError, EOFError) as error:
                raise self._no_answer(is_ended=isinstance(error, EOFError)) from None
        raise LostError(f"{self.name} keeps resetting")

    def run(self, call: Call, timeout: float) -> dict[str, bytes]:
        """What the kernel left in each output and state."""
        line, stops = self.link.line, Counter[type]()
        for _ in range(_ATTEMPTS):
            self._in_kernel = self._has_started = False
            self._refused_scratch = None
            layout = self.layout()
            if line.is_board and call.entry.op not in layout.operators:
                raise DeclinedError(f"the board's runner is for {', '.join(layout.operators)}")
            image = Image(call, layout)
            try:
                return self._attempt(image, layout, timeout)
            except (EOFError, RestartError, SilenceError) as stop:
                error = self._error_for(stop, image, layout, timeout)
                self._layout, has_reset = None, isinstance(stop, RestartError)
                if not has_reset:
                    line.restart()
                self._require_scratch(layout)
                stops[type(stop)] += self._in_kernel
                if not (line.is_board or has_reset) or stops[type(stop)] == _PROOF[type(stop)]:
                    raise error from None
                self.resets += not self._in_kernel
            self._await_board()
        raise LostError(f"{self.name} keeps resetting or falling silent")

    def close(self) -> None:
        self._layout = self._lost = None
        self.link.line.close()

    def _greet(self) -> Layout:
        hello = self.link.greet()
        if hello[:4] != struct.pack("<I", _VERSION):
            raise LostError(f"{self.name} has the runner of another version of oneop; export it again")
        _, address, memory, pointer, size, offset_bytes, name_bytes = _HELLO.unpack_from(hello)
        if offset_bytes + name_bytes >= memory:
            raise LostError(f"{self.name} gives the runner {memory:,} bytes of RAM, too few for any case")
        described = self.link.read(0, offset_bytes + name_bytes)
        offsets = struct.unpack_from(f"<{offset_bytes // 2}H", described)
        operators, names = described[offset_bytes:].decode().split("\n")
        fields = {word[1:]: (offset, word[0]) for word, offset in zip(names.split(), offsets, strict=True)}
        self.instruction_set = hello[_HELLO.size :].decode()
        return Layout(address, memory, pointer, size, json.loads(operators), fields)

    def _no_answer(self, is_ended: bool) -> LostError:
        line, log = self.link.line, self.link.take_log()
        how = f"gave no answer in {self.link.patience:.3g} s"
        if is_ended:
            how = f"ended with status {line.exit_status()} before its runner answered"
        elif line.is_board:
            how += "; check its power, the port, the baud rate, and that its firmware calls oneop_serve()"
        line.close()
        return LostError(with_log(f"{self.name} {how}", log))

    def _await_board(self) -> None:
        """A case that a board never comes back from is worth keeping, so the error waits for the next."""
        try:
            self.layout()
        except LostError as lost:
            if not self._has_started:
                raise
            self._lost = LostError(f"{lost}. After a hang it needs a watchdog, or a command to reset it")
            message = f"{self.name} started this case and never answered again"
            raise BackendError(message, kind="hang", cause="") from None

    def _attempt(self, image: Image, layout: Layout, timeout: float) -> dict[str, bytes]:
        self.link.write(0, image.packed())
        self.link.take_log()
        self._in_kernel = True
        for verb, data in self.link.run(len(image.regions), layout.guard_bytes, timeout):
            self._has_started |= verb == STARTED
            if verb == NO_SCRATCH:
                self._refused_scratch = int.from_bytes(data, "little")
            elif verb == RUN:
                result = _Result._make(_RESULT.unpack_from(data))
                reason = data[_RESULT.size :].decode(errors="replace")
        self._in_kernel = self._has_started = False
        if result.is_scratch_refused:
            self._refused_scratch = result.size
        self._require_scratch(layout)
        if result.fault:
            raise self._stray_write(result, image)
        if result.status == _DECLINED:
            raise DeclinedError(f"{self.name} does not take it{reason and f': {reason}'}")
        if result.status:
            message = f"{self.name} returned {result.status}"
            raise BackendError(with_log(message, self.link.take_log()), cause=message)
        if result.has_cycles:
            self.cycles.append(result.cycles)
        return {x.name: self.link.read(x.offset, len(x.data)) for x in image.regions if not x.is_input}

    def _require_scratch(self, layout: Layout) -> None:
        """Whatever a kernel does with NULL for its scratch, the case was too large to judge it by."""
        if (size := self._refused_scratch) is None:
            return
        if size >= _NEGATIVE_SIZES:
            cause = f"{self.name} asked for scratch of a negative size"
            raise BackendError(f"{cause}: {size - 2**32:,} bytes", cause=cause) from None
        raise DeclinedError(
            f"oneop_scratch({size}) does not fit in the runner's "
            f"{layout.memory_bytes:,} bytes of RAM, or in its 16 blocks"
        ) from None

    def _stray_write(self, result: _Result, image: Image) -> BackendError:
        region = image.regions[result.region]
        if result.fault == _CHANGED_INPUT:
            now = self.link.read(region.offset, len(region.data))
            offset = next((k for k, (a, b) in enumerate(zip(now, region.data, strict=True)) if a != b), 0)
            message = f"{self.name} changed {region.name}: at offset {offset:,} of {len(now):,} bytes"
            return BackendError(message, kind="clobber", cause="")
        operand = "scratch" if result.fault == _SCRATCH_OVERRUN else region.name
        message = outside(self.name, "wrote", operand, result.offset, result.size)
        if result.fault == _WILD_WRITE:
            message = f"{self.name} wrote far from any operand"
        return BackendError(message, kind="overrun", cause="")

    def _error_for(self, stop: Exception, image: Image, layout: Layout, timeout: float) -> BackendError:
        log = self.link.take_log()
        if isinstance(stop, EOFError):
            return error_at_exit(self.name, self.link.line.exit_status(), log, image, layout.address)
        if isinstance(stop, RestartError):
            return BackendError(with_log(f"{self.name} resets in this case", log), kind="crash", cause="")
        error = hang(self.name, timeout)
        return BackendError(with_log(str(error), log), kind=error.kind, cause=error.cause)
