"""Imports the modules of oneop's own operators, which register what they define, as they are needed."""

import importlib
import sys
import threading
from collections.abc import Iterable
from functools import cache
from types import FrameType

from oneop.schema.process.forks import delays_forks
from oneop.schema.process.subnormals import keeps_subnormals

from .catalog import MODULES

_ROOT = "oneop.kernels"
PACKAGES = {"reference": "ops", "jit": "jit"}  # each target's folder
_loaded: set[tuple[str, object]] = set()
_lock = threading.RLock()


def load(target: str, op: object = None) -> None:
    """Those of one operator, or of all. For an operator that the catalog lacks, all are searched."""
    if (target, op) not in _loaded and target in PACKAGES:
        _load(target, op)


@delays_forks
@keeps_subnormals
def _load(target: str, op: object) -> None:
    with _lock:
        listed, folder = _modules_by_operator().get(str(op)), PACKAGES[target]
        if op is None:
            _import(_all_modules(folder))
        elif listed:
            _import(module for module in listed if module.startswith(f"{folder}."))
        else:
            load(target)
        _loaded.add((target, op))  # not before: after Ctrl-C, the next call imports the rest


def registering_module(target: str) -> str:
    """Which of a target's modules is registering something now, through whatever helpers."""
    prefix, name = f"{_ROOT}.{PACKAGES[target]}.", ""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(prefix):
            name = frame.f_globals["__name__"]
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back
    return name.removeprefix(f"{_ROOT}.")


@cache
def _modules_by_operator() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for module, ops in MODULES.items():
        for op in ops:
            found.setdefault(op, []).append(module)
    return found


def _all_modules(folder: str) -> Iterable[str]:
    import pkgutil

    package = importlib.import_module(f"{_ROOT}.{folder}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        yield module.name.removeprefix(f"{_ROOT}.")


def _import(modules: Iterable[str]) -> None:
    for module in modules:
        importlib.import_module(f"{_ROOT}.{module}")
