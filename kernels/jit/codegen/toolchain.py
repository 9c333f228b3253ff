"""All that machine code depends on besides its description: the CPU, the libraries and oneop's sources.

Finding these out is slow, so the answers are cached too, keyed by file stats and `/proc/cpuinfo`.
"""

import hashlib
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

import numpy as np

from oneop.schema.process import sources
from oneop.schema.process.forks import delays_forks

from . import cache as disk

_SETTLING_NS = 2 * 10**9
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "stepping", "flags", "Features", "CPU ")


def digest() -> bytes | None:
    """None if nothing identifies the code that is running, as after an upgrade, or in a zip."""
    return _digest(sources.AT_START) if sources.AT_START.are_loaded() else None


@cache
def _digest(files: sources.Sources) -> bytes | None:
    # Clocks are coarse, so a file that has just changed could change again and keep its stamp.
    last_change = max((stamp[2] for stamp in files.stamps.values() if stamp), default=0)
    is_settled = os.name == "posix" and time.time_ns() - last_change > _SETTLING_NS

    def hash_files() -> bytes:
        total = _hash_files(files.stamps)
        if not files.are_on_disk():
            raise OSError("the sources have changed")
        return total

    with suppress(OSError):
        contents = _remembered(repr(files.stamps), hash_files) if is_settled else hash_files()
        return hashlib.sha256(_host() + _libraries() + contents).digest()
    return None


def _libraries() -> bytes:
    """Kernels follow the C library's math functions, and hold constants that it and NumPy computed."""
    c_library = platform.libc_ver() if sys.platform == "linux" else platform.version()
    return repr((c_library, np.__version__)).encode()


def cpu_features() -> dict[str, bool]:
    """As LLVM names them."""
    return {word[1:]: word[0] == "+" for word in _host().decode().splitlines()[1].split()}


@cache
@delays_forks
def _host() -> bytes:
    """A line that names LLVM, the system and the CPU, and a line of features."""
    fingerprint = _host_fingerprint()
    return _remembered(fingerprint, _ask_llvm) if fingerprint else _ask_llvm()


def _ask_llvm() -> bytes:
    from llvmlite import binding

    features = {}
    with suppress(RuntimeError):  # LLVM cannot ask this system
        features = dict(binding.get_host_cpu_features())
    names = binding.llvm_version_info, binding.get_process_triple(), binding.get_host_cpu_name()
    flags = (f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    return f"{names}\n{' '.join(flags)}\n".encode()


def _host_fingerprint() -> str | None:
    """Linux's record of the CPU, and NumPy's, which differs under an emulator. None on other systems."""
    if sys.platform != "linux":
        return None
    import llvmlite

    with suppress(OSError, ImportError), open("/proc/cpuinfo", "rb") as file:
        from numpy._core._multiarray_umath import __cpu_features__

        first = file.read(8192).partition(b"\n\n")[0].decode("latin-1").splitlines()
        if lines := [line for line in first if line.startswith(_CPU_FIELDS)]:
            return repr(
                (lines, __cpu_features__, os.uname().machine, llvmlite.__file__, llvmlite.__version__)
            )
    return None


def _remembered(fingerprint: str, find_out: Callable[[], bytes]) -> bytes:
    key = hashlib.sha256(fingerprint.encode()).hexdigest()
    answer = disk.read(key)
    if answer is None:
        disk.write(key, answer := find_out())
    return answer


def _hash_files(paths: Iterable[str]) -> bytes:
    total = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            total.update(file.read())
    return total.digest()
