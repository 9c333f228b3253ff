"""Runs passes on a copy of a model, and collects what they did."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Self

from ...schema.errors import UsageError
from ...schema.options.base import subgraph_fields
from ...schema.tables import Model
from ...schema.validate import validate
from .editor import Editor
from .sweep import sweep

Transform = Callable[[Model], Model]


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

    def __call__(self, model: Model) -> Model:
        return PassManager([self]).run(model)[0]

    def edit(self, model: Model) -> list[Change]:
        changes, called = [], _called_subgraphs(model)
        for index in range(len(model.subgraphs)):
            editor = Editor(model, index, index in called)
            changes += [Change(self.__name__, index, line) for line in self._rewrite(editor)]
            editor.commit()
        if changes:
            sweep(model)
        return changes


class PassManager:
    """A sequence of passes: oneop's own, and any function from a `Model` to a `Model`."""

    def __init__(self, passes: Iterable[Transform] = ()) -> None:
        self.passes = list(passes)

    def add(self, transform: Transform) -> Self:
        self.passes.append(transform)
        return self

    def run(self, model: Model) -> tuple[Model, list[Change]]:
        """The new model, and what each pass did. The given model is left as it was."""
        model, changes = _copied(_checked(model, "passes take")), []
        for transform in self.passes:
            if isinstance(transform, GraphPass):
                changes += transform.edit(model)
                continue
            name = getattr(transform, "__name__", repr(transform))
            before, model = model, _checked(transform(_copied(model)), f"pass {name} must return")
            if model != before:
                changes.append(Change(name, 0, "changed the model"))
        return model, changes


def _checked(model: Any, demand: str) -> Model:
    if not isinstance(model, Model):
        raise UsageError(f"{demand} a Model, such as oneop.load gives; got {type(model).__name__}")
    validate(model)
    return model


def _called_subgraphs(model: Model) -> set[int]:
    operators = (operator for graph in model.subgraphs for operator in graph.operators)
    named = [value for operator in operators for value in subgraph_fields(operator.options).values()]
    return {index for value in named for index in (value if isinstance(value, list) else [value])}


def _copied(value: Any) -> Any:
    """New tables and lists around the same constant bytes."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _copied(getattr(value, field.name)) for field in fields(value)})
    return [_copied(item) for item in value] if isinstance(value, list) else value
