"""Turns what a user names into a backend."""

import os
import pickle
import pkgutil
import re
from collections.abc import Callable, Sequence
from typing import Any

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import target_names
from oneop.schema.errors import UsageError
from oneop.testing.judging.contracts import Contract

from .backend import TIMEOUT, Backend, BackendSpec
from .command import CommandBackend, split_command
from .native import RUNTIMES, Delegate, NativeBackend
from .remote import RemoteBackend
from .target import TargetBackend
from .user_code.functions import FunctionBackend
from .user_code.objects import Compiler, Isolated, adapted, imported, is_backend, name_of, unwrapped
from .worker import DeferredCall, Worker

Implementation = (
    str | os.PathLike[str] | Sequence[str] | Delegate | Callable[..., Any] | Compiler | Backend | BackendSpec
)
SERIAL_PREFIX = "serial:"
# These need saved cases and their C form, which lie above this layer.
_C_KERNEL, _BOARD = "oneop.testing:CKernel", "oneop.testing:Board"


def backend_for(
    choice: Implementation,
    rounding: RoundingChoice = "litert",
    timeout: float = TIMEOUT,
    floats: str = "exact",
    contract: Contract | None = None,
) -> Backend:
    """`rounding` is for oneop's targets and for a function's parameters, and `floats` for the targets."""
    backend = _chosen(choice, rounding, timeout, floats)
    backend.contract = contract
    if backend is not choice:
        backend.choice = choice
    return backend


def _chosen(choice: Implementation, rounding: RoundingChoice, timeout: float, floats: str) -> Backend:
    if isinstance(choice, Backend):
        return choice
    if isinstance(choice, BackendSpec):
        return choice.backend(rounding, timeout)
    if isinstance(choice, Delegate):
        return NativeBackend(choice, timeout)
    if isinstance(choice, str | os.PathLike):
        return _named(choice, rounding, timeout, floats)
    if isinstance(choice, Sequence) and all(isinstance(word, str | os.PathLike) for word in choice):
        return CommandBackend([os.fspath(word) for word in choice], timeout)
    name = name_of(choice)
    if isinstance(choice, Isolated):
        from .user_code.pickling import pickled  # it needs an extra

        copy = pickled(choice.code, name, getattr(unwrapped(choice), "__module__", ""))
        return _in_worker(DeferredCall(pickle.loads, copy), name, rounding, timeout)
    try:
        subject = adapted(choice, name)
    except TypeError as error:
        raise UsageError(f"cannot compare with that: {error}") from None
    return subject if isinstance(subject, Backend) else FunctionBackend(subject, name, rounding)


def is_c_file(text: str) -> bool:
    """As against a command whose last word is one."""
    return text.endswith(".c") and (os.path.isfile(text) or " " not in text)


def _named(choice: str | os.PathLike[str], rounding: RoundingChoice, timeout: float, floats: str) -> Backend:
    text = os.fspath(choice)
    if choice in RUNTIMES:
        return NativeBackend(text, timeout)
    if choice in ("auto", *target_names()):
        return TargetBackend(text, rounding, floats)
    is_file = os.path.isfile(text)
    if is_c_file(text):
        return _chosen(pkgutil.resolve_name(_C_KERNEL)(text), rounding, timeout, floats)
    if text.startswith(SERIAL_PREFIX):
        return _chosen(
            pkgutil.resolve_name(_BOARD)(text.removeprefix(SERIAL_PREFIX)), rounding, timeout, floats
        )
    if re.search(r"\.(so(\.\d+)*|dylib|dll)$", text) and (is_file or " " not in text):
        return NativeBackend(Delegate(text), timeout)
    if (python := re.fullmatch(r"(.+\.py):(\w+)", text)) and (os.path.isfile(python[1]) or " " not in text):
        return _in_worker(
            DeferredCall(imported, os.path.abspath(python[1]), python[2]), python[2], rounding, timeout
        )
    try:
        return CommandBackend([os.path.abspath(text)] if is_file else split_command(text), timeout)
    except ValueError as error:
        raise UsageError(f"cannot compare with {text!r}: {error}") from None


def _in_worker(code: DeferredCall, name: str, rounding: RoundingChoice, timeout: float) -> Backend:
    worker = Worker(name, DeferredCall(adapted, code, name))
    if worker.apply(is_backend):
        return RemoteBackend(worker, timeout, fences=True)
    return FunctionBackend(worker, name, rounding, timeout)
