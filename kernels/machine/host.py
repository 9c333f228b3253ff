"""What this machine has, and whether the jit target can run on it. Asking does not load LLVM."""

import importlib.util
import platform
import re
import sys
from functools import cache
from pathlib import Path

_OLDEST_LLVMLITE = (0, 45)
_MACHINES = ("x86_64", "amd64", "aarch64", "arm64")
_L1_DATA_CACHE = Path("/sys/devices/system/cpu/cpu0/cache/index0/size")


@cache
def l1_data_cache_bytes() -> int:
    """As Linux reports it, or else the commonest size."""
    try:
        return int(_L1_DATA_CACHE.read_text().strip().removesuffix("K")) * 1024
    except (OSError, ValueError):
        return 32 * 1024


@cache
def has_jit() -> bool:
    return jit_unavailable_reason() is None


def is_installed() -> bool:
    return importlib.util.find_spec("llvmlite") is not None


def jit_unavailable_reason() -> str | None:
    """Why the jit target cannot run, or None if it can."""
    if sys.maxsize < 2**32:
        return "the jit target needs a 64-bit Python, and this one is 32-bit"
    if platform.machine().lower() not in _MACHINES:
        return f"the jit target needs an x86-64 or Arm CPU, and this one is {platform.machine()!r}"
    if not is_installed():
        return "the jit target needs llvmlite: pip install 'oneop[jit]'"
    version = getattr(importlib.import_module("llvmlite"), "__version__", "unknown")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_LLVMLITE:
        oldest = ".".join(map(str, _OLDEST_LLVMLITE))
        return f"the jit target needs llvmlite {oldest} or newer, not {version}: pip install 'oneop[jit]'"
    if not importlib.util.find_spec("platformdirs"):
        return "the jit target needs platformdirs: pip install 'oneop[jit]'"
    return None
