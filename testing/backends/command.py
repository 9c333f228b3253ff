"""A program as a backend."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from oneop.interpreter.interpreter import Interpreter
from oneop.schema.errors import ModelError, UsageError
from oneop.schema.reader import load
from oneop.schema.values import Array, encode
from oneop.testing.models.endpoints import endpoints
from oneop.testing.models.sources import has_state
from oneop.testing.values.raw import from_raw

from .backend import Answer, Backend, BackendError, DeclinedError, Invoke, failure, hang, with_log
from .native import RUNTIMES

_DECLINE_STATUS = 77  # the exit status that test harnesses read as "skipped"
_WINDOWS_PATH = re.compile(r"""(^|[\s"'=])([A-Za-z]:|\.\.?|\\)\\\w""")  # C:\x, .\x, ..\x or \\server


def split_command(command: str) -> list[str]:
    """Splits as a shell does, except that the backslashes of a Windows path are no escapes."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32" or _WINDOWS_PATH.search(command):
        lexer.escape = ""
    return list(lexer)


class CommandBackend(Backend):
    """`command MODEL INPUT... OUTPUT...`, once for each invoke, with tensors as files of bare bytes."""

    def __init__(self, words: Sequence[str], timeout: float) -> None:
        if not words or not shutil.which(words[0]):
            raise UsageError(
                f"it is none of {', '.join(RUNTIMES)}, a target, a folder, a delegate's library "
                f"or FILE.py:NAME, and {shlex.join(words[:1]) or 'it'} is not a program that can be run"
            )
        self.name, self._words, self.timeout = shlex.join(words), words, timeout

    def compile(self, content: bytes) -> Invoke:
        model, has_run = load(content), False
        input_types, output_types = ([spec.type for _, spec in side] for side in endpoints(model))

        def run(inputs: Sequence[Array], like: Sequence[Array]) -> Answer:
            nonlocal has_run
            if has_run and has_state(model):
                raise DeclinedError("a command cannot keep a model's state from one run to the next")
            has_run = True
            like = like or Interpreter(model_content=content, target="reference").run(*inputs)
            # Windows cannot delete a file that a child of the command still has open.
            with tempfile.TemporaryDirectory(prefix="oneop-", ignore_cleanup_errors=True) as folder:
                files = {Path(folder, "model.tflite"): content}
                for k, (array, type) in enumerate(zip(inputs, input_types, strict=True)):
                    files[Path(folder, f"input{k}.bin")] = encode(array, type)
                for path, data in files.items():
                    path.write_bytes(data)
                outputs = [Path(folder, f"output{k}.bin") for k in range(len(like))]
                self._execute([*files, *outputs], json.dumps([array.shape for array in inputs]))
                try:
                    arrays = [
                        from_raw(path.read_bytes(), type, pattern.shape, path.name)
                        for path, type, pattern in zip(outputs, output_types, like, strict=True)
                    ]
                except (OSError, ModelError) as error:
                    raise BackendError(f"{self.name} left no usable output: {error}") from None
            return Answer(arrays)

        return run

    def compile_only(self, content: bytes, inputs: Sequence[Array]) -> frozenset[int]:
        """`command MODEL`. A compiler may succeed, and only say that it left the model to the CPU."""
        with tempfile.TemporaryDirectory(prefix="oneop-", ignore_cleanup_errors=True) as folder:
            (path := Path(folder, "model.tflite")).write_bytes(content)
            log = self._execute([path], json.dumps([array.shape for array in inputs]))
        if self.contract and (message := self.contract.declining(log.decode(errors="replace"), content)):
            raise DeclinedError(f"{self.name} does not take it: {message}")
        return frozenset()

    def _execute(self, files: Sequence[Path], input_shapes: str) -> bytes:
        """Gives what the command printed."""
        with tempfile.TemporaryFile() as log:  # a pipe would stay open while any child of the command lives
            try:
                status = subprocess.call(
                    [*self._words, *files],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=self.timeout,
                    env={**os.environ, "ONEOP_INPUT_SHAPES": input_shapes},
                )
            except subprocess.TimeoutExpired:
                raise hang(self.name, self.timeout) from None
            except OSError as error:
                raise UsageError(f"cannot run {self.name}: {error.strerror}") from error
            log.seek(0)
            if status == _DECLINE_STATUS:
                raise DeclinedError(with_log(f"{self.name} does not take it", log.read()))
            if status:
                raise failure(self.name, status, log.read())
            return log.read()
