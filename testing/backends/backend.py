"""What the bench needs from anything that oneop is compared with."""

import re
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, Self

from oneop.schema.errors import InvokeError

if TYPE_CHECKING:  # a worker starts much sooner without it
    from oneop.schema.values import Array

# One invoke: from the inputs, and oneop's outputs as a pattern for bare bytes, to the backend's outputs.
Session = Callable[[Sequence["Array"], Sequence["Array"]], Sequence["Array"]]
TIMEOUT = 300.0  # seconds for one invoke
Kind = Literal["values", "overrun", "crash", "hang", "exception", "error"]  # of a failure
WINDOWS_CRASHES = 0xC0000000  # statuses from here on are those of unhandled exceptions


class BackendError(InvokeError):
    """The other side failed, aborted or hung.

    Errors of one `kind` and `cause` count as the same fault. `details` are further lines for a report.
    """

    def __init__(
        self, message: str, *, kind: Kind = "error", cause: str | None = None, details: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.kind, self.details = kind, list(details)
        self.cause = without_numbers(message) if cause is None else cause


class DeclinedError(BackendError):
    """The other side does not take this model."""


class Backend(ABC):
    name: str
    timeout = TIMEOUT  # for a backend that runs in another process

    @abstractmethod
    def open(self, content: bytes) -> Session:
        """A session starts from the model's initial state, and keeps its state between invokes."""

    def close(self) -> None:  # noqa: B027 - most backends hold nothing
        """Ends its process, if it has one. Using the backend again starts another."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def failure(name: str, status: int, log: bytes) -> BackendError:
    """The error for a process that ended badly, with its last words."""
    is_crash = status < 0 or status >= WINDOWS_CRASHES
    if status < 0:
        names = {number.value: f" ({number.name})" for number in signal.Signals}
        how = f"was killed by signal {-status}{names.get(-status, '')}"
    else:
        how = f"crashed with status 0x{status:X}" if is_crash else f"exited with status {status}"
    # One stray write may end in any signal, so all crashes have one cause.
    kind: Kind = "crash" if is_crash else "error"
    return BackendError(with_log(f"{name} {how}", log), kind=kind, cause="" if is_crash else how)


def hang(name: str, timeout: float) -> BackendError:
    return BackendError(f"{name} gave no answer in {timeout:.3g} s", kind="hang", cause="")


def without_numbers(text: str) -> str:
    """What messages have in common if they differ only in sizes, values and temporary files."""
    return re.sub(r"oneop-\w+|-?\b\d[\w.]*(, -?\d+)*", "N", text)


def with_log(message: str, log: bytes) -> str:
    lines = log[-2000:].decode(errors="replace").splitlines()
    telling = [line.strip() for line in lines if line.strip() and not line.startswith("INFO:")]
    return ": ".join([message, " / ".join(telling[-3:])]) if telling else message
