"""Searches small graphs for a fault between operators: in a fusion, a folding or a memory plan."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key, definition, key_of
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.testing.backends.backend import TIMEOUT, Backend
from oneop.testing.backends.choosing import Implementation
from oneop.testing.backends.user_code.functions import FunctionBackend
from oneop.testing.cases.c_header import identifier
from oneop.testing.cases.case import Case
from oneop.testing.generate.graphs import DEFAULT_GRAPHS, GeneratedGraph, GraphSearch
from oneop.testing.judging.contracts import ContractSource
from oneop.testing.models.sources import Source
from oneop.testing.reducing.faults import SHRINK_CALLS
from oneop.testing.reducing.recipes import Where

from .checker import verdict_on
from .coverage import Coverage
from .generating import first_answered, save_generated
from .graph_faults import GeneratedGraphs, GraphTriage
from .settings import DRAWS, Settings
from .verdict import Verdict

GRAPHS = "graphs"  # in place of an operator, in a row of a report
_MOST_DECLINED = 300  # graphs in a row at the start, after which the backend counts as taking none
_MOST_TOO_LARGE = 2000  # graphs in a row


def check_graphs(
    type: Spec | TensorType,
    backend: Implementation,
    *,
    ops: Collection[Key] | None = None,
    cases: int = DEFAULT_GRAPHS,
    seed: int = 0,
    pin: Mapping[str, Any] | None = None,
    like: Source | Sequence[Source] | None = None,
    rounding: RoundingChoice = "litert",
    floats: str = "exact",
    tolerance: float | None = None,
    contract: ContractSource = None,
    compile_only: bool = False,
    where: Where | None = None,
    keep_going: bool = False,
    save: str | os.PathLike[str] | None = None,
    timeout: float = TIMEOUT,
    shrink_calls: int = SHRINK_CALLS,
    progress: Callable[[], object] = lambda: None,
) -> Verdict:
    """Compares up to `cases` graphs on `type`, and shrinks the first that disagrees.

    `ops` are the operators that the graphs may hold, and `like` gives models whose pieces to take and vary.
    The other arguments are those of `check`; `pin` and `where` hold for each operator. An operator that is
    wrong even alone fails the check too, but the search goes on for a fault that needs several.
    """
    steering = cases, seed, pin, like, rounding, floats, tolerance, contract
    settings = Settings(*steering, compile_only, where, keep_going, timeout, shrink_calls)
    search = graph_search(type, ops, settings)
    with settings.backend(backend) as opened:
        verdict = verdict_on_graphs(search, opened, settings, save, progress)
    if not verdict.compared:
        raise UsageError(f"no graph on {search.type} was compared: {verdict.reason}")
    return verdict


def generate_graphs(
    type: Spec | TensorType,
    folder: str | os.PathLike[str] | None = None,
    *,
    ops: Collection[Key] | None = None,
    cases: int = DEFAULT_GRAPHS,
    seed: int = 0,
    pin: Mapping[str, Any] | None = None,
    like: Source | Sequence[Source] | None = None,
    rounding: RoundingChoice = "litert",
    floats: str = "exact",
    tolerance: float | None = None,
    contract: ContractSource = None,
    max_bytes: int | None = None,
) -> list[Case]:
    """The cases that `check_graphs` would try. `folder` and `max_bytes` are as for `generate_cases`."""
    settings = Settings(cases, seed, pin, like, rounding, floats, tolerance, contract)
    search = graph_search(type, ops, settings)
    family = _family(search, settings)
    graphs = islice(search if max_bytes is None else _within(search, max_bytes), DRAWS * cases)
    made = first_answered(graphs, family, settings, family.title)
    if folder is not None:
        save_generated(made, Path(folder), identifier(f"graph {search.type}"))
    return made


def graph_search(type: Spec | TensorType, ops: Collection[Key] | None, settings: Settings) -> GraphSearch:
    type = type.type if isinstance(type, Spec) else type
    is_any = ops is None
    if any("claimed" in table for table in settings.terms.tables.values()):
        named = [ops] if isinstance(ops, str | Op) else Op if ops is None else ops
        ops = [op for op in map(key_of, named) if definition(op) or ops is not None]
        ops = [op for op in ops if settings.terms.term("claimed", (op, type), True)]
    rounding = settings.rounding_for((op, type) for op in Op)
    search = GraphSearch(
        type, seed=settings.seed, ops=ops, pin=settings.pin, like=settings.like, rounding=rounding
    )
    if is_any:
        search.named = []  # a contract's operators were not asked for one by one
    return search


def verdict_on_graphs(
    search: GraphSearch,
    backend: Backend,
    settings: Settings,
    save: str | os.PathLike[str] | None,
    progress: Callable[[], object],
) -> Verdict:
    if isinstance(backend, FunctionBackend):
        raise UsageError(
            f"{backend.name} is a function of one operator, and cannot run a graph: "
            "give an object with compile(model), a runtime, a delegate or a command"
        )
    family, form = _family(search, settings), (GRAPHS, search.type)
    triage = GraphTriage(family, settings.keep_going, settings.shrink_calls)
    graphs = islice(search, max(DRAWS * settings.cases, _MOST_DECLINED))
    coverage = Coverage(search.aims)
    verdict = verdict_on(
        form, graphs, family, coverage, backend, settings, save, progress, _MOST_DECLINED, triage
    )
    # Coverage accounts only for the operators that the search aims at.
    known = {*search.aims["operator"], *coverage.tried.get("operator", ())}
    left_out = ", ".join(op for op in dict.fromkeys(map(str, search.named)) if op not in known)
    remarks = [f"Asked for, but in no graph that was compared: {left_out}."] if left_out else []
    return replace(verdict, remarks=(*triage.remarks(), *remarks, *verdict.remarks))


def _family(search: GraphSearch, settings: Settings) -> GeneratedGraphs:
    rounding = settings.rounding_for((op, search.type) for op in Op)
    return GeneratedGraphs(rounding, settings.floats, settings.tolerance, settings.where)


def _within(search: GraphSearch, max_bytes: int) -> Iterator[GeneratedGraph]:
    graphs = iter(search)
    while graph := next((x for x in islice(graphs, _MOST_TOO_LARGE) if x.nbytes <= max_bytes), None):
        yield graph
    raise UsageError(f"found no graph on {search.type} that fits in {max_bytes} bytes; pin smaller sizes")
