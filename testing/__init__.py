"""The test bench. Its names are imported when first used, which keeps the pytest plugin cheap to load."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checking.checker import check, recipes
    from .comparing.comparison import diff
    from .data import cast, iota
    from .golden.cases import Case
    from .golden.exporting import export
    from .golden.extraction import extract
    from .golden.replaying import replay
    from .runtimes.native import Delegate
    from .structure import all_named, has_constant, has_names, has_ops, has_shape

__all__ = [
    "Case",
    "Delegate",
    "all_named",
    "cast",
    "check",
    "diff",
    "export",
    "extract",
    "has_constant",
    "has_names",
    "has_ops",
    "has_shape",
    "iota",
    "recipes",
    "replay",
]
_MODULES = {
    "golden.cases": ["Case"],
    "checking.checker": ["check", "recipes"],
    "comparing.comparison": ["diff"],
    "data": ["cast", "iota"],
    "golden.exporting": ["export"],
    "golden.extraction": ["extract"],
    "runtimes.native": ["Delegate"],
    "golden.replaying": ["replay"],
    "structure": ["all_named", "has_constant", "has_names", "has_ops", "has_shape"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
