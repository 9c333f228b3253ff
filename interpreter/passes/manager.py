"""Runs passes on a copy of a model, and collects what they did."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Self, cast

from oneop.schema.errors import UsageError
from oneop.schema.options.base import called_subgraphs
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.records import dataclass
from oneop.schema.spec import FREE
from oneop.schema.tables import Model
from oneop.schema.validate import validate

from .editor import Editor
from .metadata import Snapshot, doubts_about_unknown, why_uneditable
from .shapes import Input, Shapes, fix_inputs, store_shapes
from .sweep import constant_buffers, sweep

Transform = Callable[[Model], Model]
_METADATA = "metadata"  # in place of a pass's name, in a change that is about the metadata
_SHAPES = "shapes"  # likewise


@dataclass(frozen=True)
class Change:
    name: str  # of the pass
    subgraph: int
    description: str

    def __str__(self) -> str:
        return f"{self.name}: {self.description}" + (f" in subgraph {self.subgraph}" if self.subgraph else "")


class GraphPass:
    """Makes a pass of a generator that edits one subgraph and yields a line for each change."""

    def __init__(self, rewrite: Callable[[Editor], Iterator[str]]) -> None:
        self._rewrite, self.__name__, self.__doc__ = rewrite, rewrite.__name__, rewrite.__doc__

    def __call__(self, model: Model, *, shapes: Shapes | None = None, static: bool = False) -> Model:
        model, changes = PassManager([self]).run(model, shapes=shapes, static=static)
        for change in changes:
            if change.name == _METADATA:  # the caller gets no list of changes to find it in
                warnings.warn(f"{self.__name__}: {change.description}", stacklevel=2)
        return model

    def edit(self, model: Model, fixed: Collection[Input]) -> list[Change]:
        if reason := why_uneditable(model):
            return [Change(_METADATA, 0, f"left the model as it is, because {reason}")]
        changes, called = [], subgraphs_with_callers(model)
        snapshot, constants = Snapshot(model), constant_buffers(model)
        for index in range(len(model.subgraphs)):
            editor = Editor(model, index, index in called, [k for graph, k in fixed if graph == index])
            changes += [Change(self.__name__, index, line) for line in self._rewrite(editor)]
            editor.commit()
        if changes:
            sweep(model, constants | constant_buffers(model))
            changes += [Change(_METADATA, 0, line) for line in snapshot.reconcile(model)]
        return changes


class PassManager:
    """A sequence of passes: oneop's own, and any function from a `Model` to a `Model`."""

    def __init__(self, passes: Iterable[Transform] = ()) -> None:
        self.passes = list(passes)

    def add(self, transform: Transform) -> Self:
        self.passes.append(transform)
        return self

    @keeps_subnormals
    def run(
        self, model: Model, *, shapes: Shapes | None = None, static: bool = False
    ) -> tuple[Model, list[Change]]:
        """The new model, and what each pass did. The given model is left as it was.

        `shapes` and `static` fix the sizes of inputs, as for `optimize`.
        """
        original, model = model, copied(_checked(model, "passes take"))
        fixed, changes = _fix_shapes(model, {} if shapes is None else shapes, static)
        for transform in self.passes:
            if isinstance(transform, GraphPass):
                made = transform.edit(model, fixed)
            else:
                model, made = _apply(transform, model)
            changes += [change for change in made if change.name != _METADATA or change not in changes]
        if _numbering(model) != _numbering(original):
            changes += [Change(_METADATA, 0, line) for line in doubts_about_unknown(model)]
        return model, changes


def _fix_shapes(model: Model, shapes: Shapes, static: bool) -> tuple[set[Input], list[Change]]:
    if not (shapes or static):
        return set(), []
    before, snapshot = copied(model), Snapshot(model)
    fixed, changes = fix_inputs(model, shapes, static), []
    for index, position in sorted(fixed):
        new, old = (m.subgraphs[index].tensors[m.subgraphs[index].inputs[position]] for m in (model, before))
        if new.shape != old.shape or FREE in old.shape_signature:
            changes.append(Change(_SHAPES, index, f"fixed input {new.name or ''!r} at {new.shape}"))
    if changes and (reason := why_uneditable(model)):
        raise UsageError(f"the model's shapes cannot be changed, because {reason}")
    for index in sorted({change.subgraph for change in changes}):
        survey = store_shapes(model, index)
        survey.require_no_refusal(excused=survey.on_placeholders)
        tasks = survey.tasks
        if unknown := next((task for task in tasks if any(x.is_dynamic for x in task.outputs)), None):
            doubt = f"the shapes from {unknown} on cannot be inferred, and stay as the file had them"
            changes.append(Change(_SHAPES, index, doubt))
    losses = snapshot.reconcile(model) if changes else ()
    return fixed, changes + [Change(_METADATA, 0, line) for line in losses]


def _apply(transform: Transform, before: Model) -> tuple[Model, list[Change]]:
    """Runs a user's function."""
    name, copy = getattr(transform, "__name__", repr(transform)), copied(before)
    snapshot = Snapshot(copy)
    model = _checked(transform(copy), f"pass {name} must return")
    if model == before:
        return model, []
    losses = snapshot.reconcile(model) if model.subgraphs != before.subgraphs else []
    return model, [Change(name, 0, "changed the model"), *(Change(_METADATA, 0, line) for line in losses)]


def _numbering(model: Model) -> list[object]:
    """Differs between two models if an index may mean another tensor or operator."""
    return [
        ([tensor.name for tensor in graph.tensors], [operator.outputs for operator in graph.operators])
        for graph in model.subgraphs
    ]


def _checked(model: Any, demand: str) -> Model:
    if not isinstance(model, Model):
        raise UsageError(f"{demand} a Model, such as oneop.load gives; got {type(model).__name__}")
    validate(model)
    return model


def subgraphs_with_callers(model: Model) -> set[int]:
    operators = (operator for graph in model.subgraphs for operator in graph.operators)
    return {index for operator in operators for index in called_subgraphs(operator.options)}


def copied(model: Model) -> Model:
    """New tables and lists around the same constant bytes."""
    return cast(Model, _copied(model))


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return type(value)(map(_copied, value))  # a vector that the file left out stays out
    names = getattr(type(value), "__dataclass_fields__", None)
    return value if names is None else type(value)(**{name: _copied(getattr(value, name)) for name in names})
