"""The backends that a user can name: oneop's targets, other runtimes, a function, a kernel, a command."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import target_names
from oneop.kernels.target import resolve_target
from oneop.schema.errors import InvokeError, ModelError, PrepareError, UsageError
from oneop.schema.reader import load
from oneop.schema.values import Array, encode
from oneop.testing.models.endpoints import endpoints
from oneop.testing.models.sources import has_state
from oneop.testing.values.raw import from_raw

from .backend import TIMEOUT, Backend, BackendError, DeclinedError, Session, failure, hang, with_log
from .functions import FunctionBackend, Isolated, IsolatedBackend
from .native import RUNTIMES, Delegate, NativeBackend

Implementation = str | os.PathLike[str] | Sequence[str] | Delegate | Callable[..., Any]
_DECLINES = 77  # the exit status that test harnesses read as "skipped"
_WINDOWS_PATH = re.compile(r"""(^|[\s"'=])([A-Za-z]:|\.\.?|\\)\\\w""")  # C:\x, .\x, ..\x or \\server


def backend_for(
    choice: Implementation, rounding: RoundingChoice, timeout: float = TIMEOUT, floats: str = "exact"
) -> Backend:
    if isinstance(choice, Delegate) or choice in RUNTIMES:
        return NativeBackend(choice, timeout)
    if isinstance(choice, Isolated):
        return IsolatedBackend(choice.function, rounding, timeout)
    if callable(choice):
        return FunctionBackend(choice, rounding)
    if not isinstance(choice, str | os.PathLike):
        return CommandBackend([os.fspath(word) for word in choice], timeout)
    text = os.fspath(choice)
    if choice in ("auto", *target_names()):
        return TargetBackend(text, rounding, floats)
    is_file = os.path.isfile(text)
    if re.search(r"\.(so(\.\d+)*|dylib|dll)$", text) and (is_file or " " not in text):
        return NativeBackend(Delegate(text), timeout)
    try:
        return CommandBackend([os.path.abspath(text)] if is_file else _words(text), timeout)
    except ValueError as error:
        raise UsageError(f"cannot compare with {text!r}: {error}") from None


def _words(command: str) -> list[str]:
    """Splits as a shell does, except that the backslashes of a Windows path are no escapes."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32" or _WINDOWS_PATH.search(command):
        lexer.escape = ""
    return list(lexer)


class TargetBackend(Backend):
    """One of oneop's own targets, or the target under which a user registered kernels."""

    def __init__(self, target: str, rounding: RoundingChoice, floats: str) -> None:
        self.name, self._rounding, self._floats = resolve_target(target).name, rounding, floats

    def open(self, content: bytes) -> Session:
        interpreter = Interpreter(
            model_content=content, target=self.name, rounding=self._rounding, floats=self._floats
        )

        def run(inputs: Sequence[Array], _: Sequence[Array]) -> Sequence[Array]:
            try:
                outputs = interpreter.run(*inputs)
            except (PrepareError, InvokeError) as error:
                raise BackendError(f"{self.name} failed: {error}") from error
            if self.name not in {"reference", "jit", *(node.target for node in interpreter.nodes)}:
                raise DeclinedError(f"no kernel of the target {self.name} takes it")
            return outputs

        return run


class CommandBackend(Backend):
    """`command MODEL INPUT... OUTPUT...`, once for each invoke, with tensors as files of bare bytes."""

    def __init__(self, words: Sequence[str], timeout: float) -> None:
        if not words or not shutil.which(words[0]):
            raise UsageError(
                f"it is none of {', '.join(RUNTIMES)}, a target, a folder or a delegate's library, "
                f"and {shlex.join(words[:1]) or 'it'} is not a program that can be run"
            )
        self.name, self._words, self.timeout = shlex.join(words), words, timeout

    def open(self, content: bytes) -> Session:
        model, has_run = load(content), False
        input_types, output_types = ([spec.type for _, spec in side] for side in endpoints(model))

        def run(inputs: Sequence[Array], like: Sequence[Array]) -> Sequence[Array]:
            nonlocal has_run
            if has_run and has_state(model):
                raise DeclinedError("a command cannot keep a model's state from one run to the next")
            has_run = True
            # Windows cannot delete a file that a child of the command still has open.
            with tempfile.TemporaryDirectory(prefix="oneop-", ignore_cleanup_errors=True) as folder:
                files = {Path(folder, "model.tflite"): content}
                for k, (array, type) in enumerate(zip(inputs, input_types, strict=True)):
                    files[Path(folder, f"input{k}.bin")] = encode(array, type)
                for path, data in files.items():
                    path.write_bytes(data)
                outputs = [Path(folder, f"output{k}.bin") for k in range(len(like))]
                self._execute([*files, *outputs])
                try:
                    return [
                        from_raw(path.read_bytes(), type, pattern.shape, path.name)
                        for path, type, pattern in zip(outputs, output_types, like, strict=True)
                    ]
                except (OSError, ModelError) as error:
                    raise BackendError(f"{self.name} left no usable output: {error}") from None

        return run

    def _execute(self, files: Sequence[Path]) -> None:
        with tempfile.TemporaryFile() as log:  # a pipe would stay open while any child of the command lives
            try:
                status = subprocess.call(
                    [*self._words, *files],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=self.timeout,
                )
            except subprocess.TimeoutExpired:
                raise hang(self.name, self.timeout) from None
            except OSError as error:
                raise UsageError(f"cannot run {self.name}: {error.strerror}") from error
            log.seek(0)
            if status == _DECLINES:
                raise DeclinedError(with_log(f"{self.name} does not take it", log.read()))
            if status:
                raise failure(self.name, status, log.read())
