"""Generators by operator and type."""

import importlib
import pkgutil
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import TYPE_CHECKING

from oneop.kernels.registry import Key, key_of
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.testing.models.forms import Form as Form

from .draw import Generator, Recipe

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_generators: dict[Form, list[Generator]] = {}
_runtimes: dict[Key, str] = {}
Domain = Callable[..., bool]
_domains: dict[Key, Domain] = {}


def generator(
    ops: Key | Collection[Key], *types: Spec, runtime: str = "litert"
) -> Callable[[Generator], Generator]:
    """Registers `function(draw, op, type)` for the types that `runtime`'s kernel takes."""

    def register(function: Generator) -> Generator:
        for op in [ops] if isinstance(ops, Op | str) else ops:
            _runtimes[key_of(op)] = runtime
            for spec in types:
                _generators.setdefault((key_of(op), spec.type), []).append(function)
        return function

    return register


def domain(*ops: Key) -> Callable[[Domain], Domain]:
    """Registers `function(output, *operands)`, which says if LiteRT's result is defined for their values.

    A generator sees to that for the values that it invents. In a graph they come from other operators.
    """

    def register(function: Domain) -> Domain:
        _domains.update(dict.fromkeys(ops, function))
        return function

    return register


def is_defined(op: Key, output: Spec, operands: Iterable[Spec | None]) -> bool:
    return op not in _domains or _domains[op](output, *operands)


@cache
def generated_forms() -> tuple[Form, ...]:
    """Every operator and type that has a generator."""
    package = importlib.import_module("oneop.testing.generate.ops")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return tuple(sorted(_generators, key=lambda form: tuple(map(str, form))))


def form_of(op: Key, type: Spec | TensorType) -> Form:
    """Refuses one that has no generator."""
    form = key_of(op), type.type if isinstance(type, Spec) else type
    if form not in generated_forms():
        types = ", ".join(str(t) for key, t in generated_forms() if key == form[0])
        raise UsageError(f"there is no generator for {form[0]} on {form[1]}; it has {types or 'no types'}")
    return form


def runtime_of(form: Form) -> str:
    """The backend that the form's cases are held against."""
    return _runtimes[form[0]]


def generators_of(form: Form) -> list[Generator]:
    return sorted(_generators[form], key=lambda function: (function.__module__, function.__name__))


def recipes(op: Key, type: Spec | TensorType) -> "SearchStrategy[Recipe]":
    """A Hypothesis strategy for valid models of one operator and type, of everyday sizes."""
    from .strategy import strategy_for  # nothing else needs Hypothesis

    form = form_of(op, type)
    return strategy_for(form, generators_of(form))
