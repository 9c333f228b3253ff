"""The test bench. Its names are imported when first used, which keeps the pytest plugin cheap to load."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checking.checker import check as check
    from .checking.checker import recipes as recipes
    from .comparing.comparison import diff as diff
    from .data import cast as cast
    from .data import iota as iota
    from .golden.cases import Case as Case
    from .golden.exporting import export as export
    from .golden.extraction import extract as extract
    from .golden.replaying import replay as replay
    from .runtimes.native import Delegate as Delegate
    from .structure import all_named as all_named
    from .structure import has_constant as has_constant
    from .structure import has_names as has_names
    from .structure import has_ops as has_ops
    from .structure import has_shape as has_shape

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
    return sorted(_HOMES)
