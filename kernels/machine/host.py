"""What this machine has, and whether the jit target can run on it. Asking does not load LLVM."""

import importlib.util
import math
import os
import platform
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from oneop.schema.errors import UsageError
from oneop.schema.process.forks import delays_forks

_OLDEST_LLVMLITE = (0, 45)
_MACHINES = ("x86_64", "amd64", "aarch64", "arm64")
_L1_DATA_CACHE = Path("/sys/devices/system/cpu/cpu0/cache/index0/size")
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class JitUnavailableError(UsageError):
    """The jit target cannot work in this process."""


def cores() -> int:
    """How many threads can run at once, within a container's CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_cpu_quotas()])


@cache
def _cpu_quotas() -> list[int]:
    """In whole cores, for this process's cgroup and each above it. A container sees its own as the root."""
    groups = {Path()}
    with suppress(OSError):
        for line in os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    quotas = []
    for group in groups:
        version_1 = [_CGROUPS / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in (version_1, [_CGROUPS / group / "cpu.max"]):
            with suppress(OSError, ValueError):  # no limit is "max", or -1
                quota, period = (int(word) for file in files for word in file.read_bytes().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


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


@delays_forks
def jit_unavailable_reason() -> str | None:
    """Why the jit target cannot run, or None if it can."""
    if sys.maxsize < 2**32:
        return "the jit target needs a 64-bit Python, and this one is 32-bit"
    if platform.machine().lower() not in _MACHINES:
        return f"the jit target needs an x86-64 or Arm CPU, and this one is {platform.machine()!r}"
    if not is_installed():
        return "the jit target needs llvmlite: pip install 'oneop[jit]'"
    try:
        version = getattr(importlib.import_module("llvmlite"), "__version__", "unknown")
    except Exception as error:
        return f"the jit target cannot import llvmlite: {error}"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_LLVMLITE:
        oldest = ".".join(map(str, _OLDEST_LLVMLITE))
        return f"the jit target needs llvmlite {oldest} or newer, not {version}: pip install 'oneop[jit]'"
    if not importlib.util.find_spec("platformdirs"):
        return "the jit target needs platformdirs: pip install 'oneop[jit]'"
    return None
