"""The one way that oneop writes a user's files.

It never replaces an input, nor a model with something else, nor a file of the user's in a folder that it
fills. A failure or Ctrl-C leaves either the old files or the new ones, whole.
"""

import errno
import os
import re
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

from .errors import ModelError, UsageError
from .tables import IDENTIFIER

Chunks = Iterable[bytes | bytearray | memoryview]
C_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp", ".inc")
EXPORT_TITLE = "Golden vectors by oneop."

_inputs: ContextVar[tuple[str, ...]] = ContextVar("protected inputs", default=())


@contextmanager
def protect_inputs(*sources: object) -> Iterator[None]:
    """Inside the block, nothing is written over these files or folders. What is not a path is passed over."""
    paths = (os.fsdecode(source) for source in sources if isinstance(source, str | os.PathLike))
    token = _inputs.set((*_inputs.get(), *filter(os.path.exists, paths)))
    try:
        yield
    finally:
        _inputs.reset(token)


def require_not_an_input(path: str | os.PathLike[str]) -> None:
    """Writing checks this too. Call it earlier to refuse before long work."""
    if os.path.isfile(path) and any(os.path.samefile(path, source) for source in _existing_inputs()):
        raise UsageError(f"{os.fspath(path)} is an input, and would be overwritten; name another output")


def write_atomically(path: str | os.PathLike[str], chunks: Chunks) -> None:
    """Writes the one file that the user named."""
    with _reporting(path):
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
            with open(path, "wb") as file:
                file.writelines(chunks)
            return
        rest = iter(chunks)
        first = next(rest, b"")
        if os.path.isfile(path):
            require_not_an_input(path)
            _require_same_kind(Path(path), bytes(first[:8]))
        _replace({Path(os.path.realpath(path)): chain([first], rest)}, delete_first=[])


@contextmanager
def appending(path: str | os.PathLike[str]) -> Iterator[Callable[[bytes], None]]:
    """Starts the file afresh, and gives a function that adds to it at once, so a later kill loses nothing."""
    if os.path.isfile(path):
        write_atomically(path, [])
    with _reporting(path):
        file = open(path, "ab")  # noqa: SIM115 - errors in the caller's block are not about this file

    def append(data: bytes) -> None:
        with _reporting(path):
            file.write(data)
            file.flush()

    with file:
        yield append


def write_folder(folder: Path, files: Mapping[Path, Chunks], earlier: Sequence[Path] = ()) -> None:
    """Writes `files` in or below `folder`, all or none, in place of the `earlier` ones that oneop wrote.

    Any other file in the way is the user's, so the whole is refused. Should the process be killed, old and
    new files are still never mixed: `earlier` is deleted last to first, and then `files` appear in order.
    """
    with _reporting(folder):
        ours = set(earlier)
        for path in files:
            if path not in ours and os.path.lexists(path):
                raise UsageError(f"saving in {folder} would overwrite {path}, which oneop did not write")
        for path in earlier:
            require_not_an_input(path)
        homes = {path.parent for path in files}
        created = {each for home in homes for each in (home, *home.parents) if not each.exists()}
        try:
            for home in homes:
                home.mkdir(parents=True, exist_ok=True)
            _replace(files, delete_first=earlier[::-1])
        finally:
            for home in sorted(created | {path.parent for path in earlier}, reverse=True):
                with suppress(OSError):  # only a folder that is left empty goes
                    home.rmdir()


@contextmanager
def _reporting(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot write {os.fspath(path)!r}: {error.strerror}") from error


def _existing_inputs() -> Iterator[str]:
    return filter(os.path.exists, _inputs.get())


def _require_same_kind(path: Path, new: bytes) -> None:
    """A model is never swapped with something else, nor is a file in a folder that is an input."""
    with path.open("rb") as file:
        old = file.read(8)
    was_model, is_model = old[4:] == IDENTIFIER, new[4:] == IDENTIFIER
    if (was_model or _is_users_c_model(path)) and not is_model:
        raise UsageError(
            f"{path} is a model, and would be overwritten by something else; name another output"
        )
    if is_model and not was_model and path.suffix.lower() in C_SUFFIXES:
        raise UsageError(
            f"{path} is C source, and would be overwritten by a binary model; name a .tflite file"
        )
    # Archives, pages, headers and scripts start in their own ways, so an earlier one can be written again.
    if not (re.match(rb"PK|<[!?]|/\*|#!", new) and old[:2] == new[:2]):
        for source in _existing_inputs():
            if path.resolve().is_relative_to(Path(source).resolve()):
                raise UsageError(f"{path} is part of the input {source}, and would be overwritten")


def _is_users_c_model(path: Path) -> bool:
    """An exported header has a model among its arrays too, but can be made again."""
    from .foreign import from_c_array  # few runs need it

    source = path.read_bytes() if path.suffix.lower() in C_SUFFIXES else b""
    try:
        return not source.startswith(f"/* {EXPORT_TITLE}".encode()) and from_c_array(source) is not None
    except ModelError:  # it holds several, or a damaged one
        return True


def _replace(files: Mapping[Path, Chunks], delete_first: Sequence[Path]) -> None:
    """Touches nothing until every new file is complete, beside its place."""
    staged = {path: path.parent / f".{os.urandom(8).hex()}.partial" for path in files}
    try:
        for path, temporary in staged.items():
            _stage(temporary, path, files[path])
        _commit([*((None, path) for path in delete_first), *((new, path) for path, new in staged.items())])
    except BaseException:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)
        raise


def _stage(temporary: Path, path: Path, chunks: Chunks) -> None:
    replaces = path.exists()
    if replaces and not os.access(path, os.W_OK):  # a rename would not ask
        raise PermissionError(errno.EACCES, f"{path.name} is read-only")
    with open(temporary, "xb") as file:
        if replaces:
            shutil.copymode(path, temporary)
        file.writelines(chunks)
        if replaces:  # a power cut must not lose both the old file and the new
            file.flush()
            os.fsync(file.fileno())


def _commit(steps: Iterable[tuple[Path | None, Path]]) -> None:
    """Renames each staged file, or deletes a path that has none. Ctrl-C waits until all is done."""
    pending, interrupt = deque(steps), None
    while pending:
        try:
            while pending:
                staged, path = pending[0]
                if staged is None:
                    path.unlink(missing_ok=True)
                elif staged.exists():  # else it was renamed just before the interrupt
                    os.replace(staged, path)
                pending.popleft()
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt:
        raise interrupt
