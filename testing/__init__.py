"""The test bench. Its names are imported when first used, which keeps the pytest plugin cheap to load."""

from typing import TYPE_CHECKING, Any

from oneop._lazy import load_name

if TYPE_CHECKING:
    from .accuracy.comparison import quantization_error
    from .backends.native import Delegate
    from .backends.user_code.guards import guarded
    from .backends.user_code.objects import isolated
    from .boards.exporting import export
    from .boards.live.backend import Board, CKernel
    from .boards.replaying import replay
    from .cases.case import Case
    from .cases.extraction import extract
    from .checking.checker import check
    from .checking.generating import generate_cases
    from .checking.graphs import check_graphs, generate_graphs
    from .checking.reduction import reduce
    from .comparing.comparison import diff
    from .generate.search.registry import recipes
    from .models.structure import all_named, has_constant, has_names, has_ops, has_shape
    from .sweeping.sweep import merge_reports, sweep
    from .tracing.parameters import split_multiplier
    from .values.data import cast, iota

__all__ = [
    "Board",
    "CKernel",
    "Case",
    "Delegate",
    "all_named",
    "cast",
    "check",
    "check_graphs",
    "diff",
    "export",
    "extract",
    "generate_cases",
    "generate_graphs",
    "guarded",
    "has_constant",
    "has_names",
    "has_ops",
    "has_shape",
    "iota",
    "isolated",
    "merge_reports",
    "quantization_error",
    "recipes",
    "reduce",
    "replay",
    "split_multiplier",
    "sweep",
]
_HOMES = {
    "accuracy.comparison": ["quantization_error"],
    "cases.case": ["Case"],
    "checking.checker": ["check"],
    "comparing.comparison": ["diff"],
    "values.data": ["cast", "iota"],
    "generate.search.registry": ["recipes"],
    "boards.live.backend": ["Board", "CKernel"],
    "boards.exporting": ["export"],
    "cases.extraction": ["extract"],
    "checking.graphs": ["check_graphs", "generate_graphs"],
    "checking.reduction": ["reduce"],
    "checking.generating": ["generate_cases"],
    "backends.user_code.objects": ["isolated"],
    "backends.user_code.guards": ["guarded"],
    "backends.native": ["Delegate"],
    "boards.replaying": ["replay"],
    "models.structure": ["all_named", "has_constant", "has_names", "has_ops", "has_shape"],
    "sweeping.sweep": ["merge_reports", "sweep"],
    "tracing.parameters": ["split_multiplier"],
}


def __getattr__(name: str) -> Any:
    return load_name(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return __all__
