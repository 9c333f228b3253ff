"""Lets Hypothesis make a generator's named choices, so that it can shrink them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError

from .choosers import Chooser, Level
from .draw import Generator, Recipe, UnsuitableError
from .fitting import Request, drawn

try:
    from hypothesis import reject, strategies
except ImportError as error:
    raise UsageError("recipes() needs: pip install hypothesis") from error


class _HypothesisChooser(Chooser):
    def __init__(self, draw: Callable[[Any], Any]) -> None:
        self._draw = draw

    def start(self) -> int:
        return int(self._draw(strategies.integers(0, 2**32 - 1)))

    def choose(self, name: str, weights: Mapping[Level, int]) -> Level:
        return self.member([level for level, weight in weights.items() for _ in range(weight)])

    def member(self, members: Sequence[Level]) -> Level:
        return members[int(self._draw(strategies.integers(0, len(members) - 1)))]


def strategy_for(
    form: tuple[Key, TensorType], generators: list[Generator]
) -> strategies.SearchStrategy[Recipe]:
    @strategies.composite
    def recipe(draw: Any) -> Recipe:
        try:
            return drawn(generators, _HypothesisChooser(draw), Request(*form))[0]
        except UnsuitableError:
            reject()

    return recipe()
