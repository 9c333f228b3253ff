"""Checks one implementation on many operators and types."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.testing.backends.backend import Backend
from oneop.testing.generate.search import feature_space
from oneop.testing.generate.search.registry import Form, form_of, generated_forms
from oneop.testing.models.forms import forms_in
from oneop.testing.models.sources import Source, model_of

from .checker import verdict_on
from .coverage import Coverage
from .failures import gravity
from .graphs import GRAPHS, graph_search, verdict_on_graphs
from .settings import Settings
from .verdict import Verdict

_LEAST_DECLINED = 20  # cases in a row, before a form counts as declined


class Row(NamedTuple):
    op: Key
    type: TensorType
    verdict: Verdict | None  # None if no case could be drawn
    why_skipped: str = ""

    @property
    def status(self) -> str:
        return "skipped" if self.verdict is None else self.verdict.status

    @property
    def gravity(self) -> tuple[int, int]:
        """A sort key: failures, the gravest first, then what was not compared, then what passed."""
        worst = (
            gravity(self.verdict.failures[0].kind)
            if self.verdict is not None and self.verdict.failures
            else 0
        )
        return ["failed", "declined", "skipped", "passed"].index(self.status), worst

    @property
    def remark(self) -> str:
        """The first failure, or the commonest reason for declining."""
        if self.verdict is None:
            return self.why_skipped
        if self.verdict.failures:
            return self.verdict.failures[0].summary
        reasons = self.verdict.coverage and self.verdict.coverage.reasons.most_common(1)
        return reasons[0][0] if reasons else ""

    def to_dict(self) -> dict[str, Any]:
        verdict = Verdict(0, 0) if self.verdict is None else self.verdict
        form = {"op": str(self.op), "type": str(self.type)}
        return form | verdict.to_dict() | {"status": self.status, "remark": self.remark}


def chosen_forms(ops: Collection[Key], types: Collection[TensorType], like: Sequence[Source]) -> list[Form]:
    """Those of the models, or else all that have a generator. Empty `ops` or `types` stand for any."""
    known = list(dict.fromkeys(chain(*map(_forms_in, like)))) if like else generated_forms()
    forms = [(op, type) for op, type in known if (op in ops or not ops) and (type in types or not types)]
    on_types = f" on {' or '.join(map(str, types))}" if types else ""
    for op in ops:
        if all(op != form[0] for form in forms):
            for type in () if like else types:
                form_of(op, type)  # its refusal lists the operator's types
            raise UsageError(
                f"{'the models have no' if like else 'there is no generator for'} {op}{on_types}"
            )
    if not forms:
        raise UsageError(f"there is no operator to check{on_types}")
    return forms


def chosen_graph_forms(types: Collection[TensorType], like: Sequence[Source]) -> list[Form]:
    """By default the types that the models compute in, or else the two that most compilers take."""
    usual = [TensorType.FLOAT32, TensorType.INT8]
    if like and not types:
        found = {type for source in like for _, type in _forms_in(source)}
        types = [type for type in (*usual, TensorType.UINT8, TensorType.INT16) if type in found]
    return [(GRAPHS, type) for type in dict.fromkeys(types or usual)]


def _forms_in(source: Source) -> Iterator[Form]:
    model = model_of(source)
    for index in dict.fromkeys([0, *(signature.subgraph_index for signature in model.signature_defs)]):
        yield from forms_in(model, model.subgraphs[index])


def row_for(
    form: Form, backend: Backend, settings: Settings, folder: Path | None, progress: Callable[[], object]
) -> Row:
    """A form that has no generator, or no case that meets the pins, is skipped."""
    try:
        recipes = iter(settings.recipes(form))
        first = next(recipes)
    except UsageError as error:
        return Row(*form, None, str(error))
    most_declined = max(settings.cases, _LEAST_DECLINED)
    coverage, recipes = Coverage(feature_space(*form)), chain([first], recipes)
    return Row(
        *form,
        verdict_on(
            form, recipes, settings.family(form), coverage, backend, settings, folder, progress, most_declined
        ),
    )


def row_of_graphs(
    ops: Collection[Key],
    form: Form,
    backend: Backend,
    settings: Settings,
    folder: Path | None,
    progress: Callable[[], object],
) -> Row:
    """As `row_for`. Empty `ops` stand for any."""
    try:
        search = graph_search(form[1], ops or None, settings)
    except UsageError as error:
        return Row(*form, None, str(error))
    return Row(*form, verdict_on_graphs(search, backend, settings, folder, progress))
