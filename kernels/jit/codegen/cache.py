"""Object code on disk. The cache only saves time, so its failures are never errors."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from oneop.schema.atomic import write_atomically
from oneop.schema.errors import Error
from oneop.schema.process.forks import delays_forks

MAX_BYTES = 128 << 20
_DIGEST = hashlib.sha256().digest_size


def read(key: str) -> bytes | None:
    with suppress(OSError):
        path = os.path.join(_folder(), f"{key}.o")
        with open(path, "rb", buffering=0) as file:
            stored = file.read()
        if stored[:_DIGEST] == _checksum(key, stored[_DIGEST:]):
            with suppress(OSError):
                os.utime(path)  # the least recently used go first
            return stored[_DIGEST:]
    return None


def write(key: str, code: bytes) -> None:
    with suppress(OSError, Error):
        folder = _folder()
        write_atomically(path := folder / f"{key}.o", [_checksum(key, code), code])
        path.chmod(0o600)
        if int(key[:2], 16) < 4:  # listing the folder is slow, so one write in 64 does it
            trim(folder)


def trim(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.iterdir() if path.suffix in (".o", ".partial")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total += max(status.st_size, 4096)
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _folder() -> Path:
    folder = _location(os.environ.get("ONEOP_CACHE"))
    if folder is None:
        raise FileNotFoundError("the user has no home folder")
    try:
        status = folder.stat()
    except FileNotFoundError:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    # What is read from here is executed.
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"others can write to {folder}")
    return folder


@cache
@delays_forks
def _location(chosen: str | None) -> Path | None:
    if chosen:
        return Path(chosen, "code")
    from platformdirs import user_cache_dir

    with suppress(RuntimeError, KeyError):  # some versions raise these where others leave the "~"
        folder, home = Path(user_cache_dir("oneop", appauthor=False), "code"), os.path.expanduser("~")
        if folder.is_absolute() and (os.path.isdir(home) or not folder.is_relative_to(home)):
            return folder
    return None
