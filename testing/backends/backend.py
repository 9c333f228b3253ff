"""The one interface to whatever oneop is compared with."""

from __future__ import annotations

import re
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

from oneop.schema.errors import InvokeError, ToolError, UsageError

if TYPE_CHECKING:  # a worker starts much sooner without it
    from oneop.kernels.numerics.rounding import RoundingChoice
    from oneop.schema.enums import TensorType
    from oneop.schema.tables import Model
    from oneop.schema.values import Array
    from oneop.testing.judging.contracts import Contract

Term = TypeVar("Term", bound=int)
TIMEOUT = 300.0  # seconds for one invoke
# Of a failure.
Kind = Literal["values", "overrun", "overread", "clobber", "in_place", "crash", "hang", "exception", "error"]
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}(?=>)")  # in the repr of an object; it differs in each run
_ASSERTION = re.compile(r"assert|check failed|what\(\)|unreachable|LLVM ERROR", re.IGNORECASE)
_COMPLAINT = re.compile("error|fail|fatal|assert", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[{].*[)\]}]")
_MOST_READ = 2000  # characters of a log or a message
WINDOWS_CRASHES = 0xC0000000  # statuses from here on are those of unhandled exceptions


class BackendError(InvokeError):
    """The other side failed, aborted or hung.

    Errors of one `kind` and `cause` count as the same fault. `details` are further lines for a report.
    """

    def __init__(
        self, message: str, *, kind: Kind = "error", cause: str | None = None, details: Sequence[str] = ()
    ) -> None:
        message, *details = (_ADDRESS.sub("", line) for line in (message, *details))
        super().__init__(message)
        self.kind, self.details = kind, details
        self.cause = without_numbers(message) if cause is None else cause


class DeclinedError(BackendError):
    """The other side does not take this model."""


class LoadError(DeclinedError):
    """A runtime cannot load or allocate the model. It never said that it would leave it to another."""


class BuildError(ToolError):
    """The user's code does not compile."""


class LostError(ToolError):
    """The other side cannot be reached any more, so the work ends. It is no verdict on a model."""


class Answer(NamedTuple):
    outputs: Sequence[Array]
    fallback: frozenset[int] = frozenset()  # the main graph's operators that something else ran


# One invoke. It takes the inputs, and oneop's outputs if they are known, as the pattern for bare bytes.
Invoke = Callable[[Sequence["Array"], Sequence["Array"]], Answer]


class Session:
    """A model on a backend. It is compiled at the first call, and keeps its state between calls."""

    def __init__(self, backend: Backend, content: bytes) -> None:
        self._backend, self._content = backend, content
        self._invoke: Invoke | None = None
        # The operators, by index, that a fallback ran in the last call. The backend gets no credit for them.
        self.fallback: frozenset[int] = frozenset()

    def __call__(self, inputs: Sequence[Array], like: Sequence[Array] = ()) -> Sequence[Array]:
        """Raises `BackendError`, or `DeclinedError` if the backend took none of the model's operators."""
        with self._backend.declining(self._content):
            if self._invoke is None:
                self._invoke = self._backend.compile(self._content)
            outputs, self.fallback = self._invoke(inputs, like)
        return outputs

    def reset(self) -> None:
        """Goes back to the model's initial state."""
        self._invoke = None


class Backend(ABC):
    name: str
    timeout = TIMEOUT  # for a backend that runs in another process
    contract: Contract | None = None  # what it claims
    runs_in_place = False  # it follows a contract's `in_place`
    keeps_file_shapes = False  # it never resizes a tensor whose shape depends on values
    choice: Any = None  # what the user gave for it
    usual_max_bytes: int | None = None  # for a case, if larger ones would make a search too slow
    is_exclusive = False  # only one of its kind can be open, as with a port

    @abstractmethod
    def compile(self, content: bytes) -> Invoke:
        """Loads a model, in its initial state. This and each invoke may raise a `BackendError`."""

    def compile_only(self, content: bytes, inputs: Sequence[Array]) -> frozenset[int]:
        """Takes a model as far as it can without running it. Gives the operators left to a fallback."""
        raise UsageError(
            f"{self.name} has no step that only compiles; give a runtime, an object or a command"
        )

    @contextmanager
    def declining(self, content: bytes) -> Iterator[None]:
        """Turns an error whose message the contract names into a refusal of that model."""
        try:
            yield
        except BackendError as error:
            is_refusal = isinstance(error, DeclinedError) and not isinstance(error, LoadError)
            may_decline = not is_refusal and error.kind in ("error", "exception", "crash")
            if may_decline and self.contract and (message := self.contract.declining(str(error), content)):
                raise DeclinedError(f"{self.name} does not take it: {message}") from error
            raise

    def term(self, key: str, model: Model, default: Term) -> Term:
        """What its contract says for a model: the largest value for any of the operators."""
        from oneop.testing.models.forms import forms_in  # a worker starts much sooner without it

        if not (self.contract and self.contract.tables):
            return default
        return max((self.contract.term(key, form, default) for form in forms_in(model)), default=default)

    def prepare(self, op: str, type: TensorType) -> int | None:
        """Gets ready for a search. Gives the most bytes that a case may have, if there is a limit."""
        return None

    def remarks(self) -> list[str]:
        """What a report should say of the work so far, such as the instruction set that really ran."""
        return []

    def open(self, content: bytes) -> Session:
        return Session(self, content)

    def close(self) -> None:  # noqa: B027 - most backends hold nothing
        """Ends its process, if it has one. Using the backend again starts another."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class BackendSpec(ABC):
    """Describes a backend of a higher layer, such as a kernel in C. It can be sent to another process."""

    @abstractmethod
    def backend(self, rounding: RoundingChoice, timeout: float) -> Backend: ...


def failure(name: str, status: int, log: bytes) -> BackendError:
    """The error for a process that ended badly, with its last words."""
    is_crash = status < 0 or status >= WINDOWS_CRASHES
    if status < 0:
        names = {number.value: f" ({number.name})" for number in signal.Signals}
        how = f"was killed by signal {-status}{names.get(-status, '')}"
    else:
        how = f"crashed with status 0x{status:X}" if is_crash else f"exited with status {status}"
    message, lines = with_log(f"{name} {how}", log), _last_lines(log)
    if is_crash:  # one stray write may end in any signal, so only a failed assertion tells crashes apart
        assertions = filter(_ASSERTION.search, lines) if status == -signal.SIGABRT else ()
        return BackendError(message, kind="crash", cause=wording(" ".join(assertions)))
    complaints = list(filter(_COMPLAINT.search, lines)) or lines[-1:]
    return BackendError(message, cause=f"{how}: {wording(' '.join(complaints))}")


def hang(name: str, timeout: float) -> BackendError:
    return BackendError(f"{name} gave no answer in {timeout:.3g} s", kind="hang", cause="")


def without_numbers(text: str) -> str:
    """What messages have in common if they differ only in sizes, values and temporary files."""
    return re.sub(r"oneop-\w+|-?\b\d[\w.]*(, -?\d+)*", "N", text)


def wording(message: str) -> str:
    """The plain words of a message, each once. Paths, lists and numbered names vary from model to model."""
    words = (word.strip("'\"`.,:;!?") for word in _BRACKETED.sub(" ", message[:_MOST_READ]).split())
    return " ".join(dict.fromkeys(word for word in words if re.fullmatch(r"([^\W\d]|::)+", word)))


def with_log(message: str, log: bytes) -> str:
    return ": ".join([message, " / ".join(lines)]) if (lines := _last_lines(log)) else message


def _last_lines(log: bytes) -> list[str]:
    lines = log[-_MOST_READ:].decode(errors="replace").splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("INFO:")][-3:]


def require_timeout(timeout: float) -> None:
    if not timeout > 0:
        raise UsageError(f"the timeout must be positive; got {timeout}")
