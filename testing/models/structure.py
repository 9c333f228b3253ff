"""Matchers for shapes, and for what a model is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneop.interpreter.engine.tensors import operand_of
from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import ConstantCache
from oneop.kernels.registry import Key
from oneop.testing.values.matchers import Matcher, explain
from oneop.testing.values.results import Result

from .sources import Source, model_of


@dataclass(frozen=True, eq=False, repr=False)
class _Check(Matcher):
    description: str
    check: Callable[[Any], list[str]]

    def __repr__(self) -> str:
        return self.description

    def differences(self, actual: Any) -> list[str]:
        return self.check(actual)


def has_shape(*sizes: int | Sequence[int]) -> Matcher:
    """Matches a result, an array, a spec or a tensor of this shape."""
    shape = _spread(sizes)

    def check(actual: Any) -> list[str]:
        found = getattr(actual, "spec", actual)
        return _unequal("shape", [int(size) for size in np.shape(found)], list(shape))

    return _Check(f"has_shape{shape}", check)


def has_ops(*ops: Key | Sequence[Key]) -> Matcher:
    """Matches a model whose main graph is these operators, in order."""
    names = tuple(map(str, _spread(ops)))

    def check(actual: Source) -> list[str]:
        model = model_of(actual)
        return _unequal("operators", [str(model.op(op)) for op in model.subgraphs[0].operators], list(names))

    return _Check(f"has_ops{names}", check)


def has_names(*given: str | Sequence[str]) -> Matcher:
    """Matches a model whose operators have these names, in order. An operator goes by its first output's."""
    names = _spread(given)
    return _Check(f"has_names{names}", lambda actual: _unequal("names", _names(actual), list(names)))


def all_named() -> Matcher:
    """Matches a model in which every operator has a name."""
    return _Check(
        "all_named()",
        lambda actual: [f"op {k} has no name" for k, name in enumerate(_names(actual)) if not name],
    )


def has_constant(name: str, shape: Sequence[int], values: Any) -> Matcher:
    """Matches a model with this constant. `values` are as for a result: real values, codes or a matcher."""

    def check(actual: Source) -> list[str]:
        model = model_of(actual)
        graph = model.subgraphs[0]
        constants = {t.name: i for i, t in enumerate(graph.tensors) if model.data(t) is not None}
        if name not in constants:
            return [f"no constant is named {name!r}; there are {list(constants)}"]
        operand = operand_of(model, graph, constants[name], ConstantCache(Budget(Limits())))
        result = Result(np.asarray(operand.constant), operand.quantization)
        return has_shape(*shape).differences(result) or explain(result, values)

    return _Check(f"has_constant({name!r}, {list(shape)}, {values!r:.200})", check)


def _spread(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The items may come one by one, or as one list."""
    return tuple(arguments[0]) if len(arguments) == 1 and np.ndim(arguments[0]) else arguments


def _names(source: Source) -> list[str | None]:
    graph = model_of(source).subgraphs[0]
    return [graph.tensors[op.outputs[0]].name if op.outputs else None for op in graph.operators]


def _unequal(what: str, actual: list[Any], expected: list[Any]) -> list[str]:
    return [] if actual == expected else [f"{what} {actual}, expected {expected}"]
