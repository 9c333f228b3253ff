"""Runs a generator, again and again with smaller sizes until its case is cheap enough."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from oneop.kernels.numerics.profiles import LITERT, Profile
from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.spec import Spec

from .choosers import Chooser
from .draw import Draw, Generator, TooLargeError, UnsuitableError
from .pins import Allowed, unmet
from .recipe import Origin, Recipe
from .sizes import halved

_USUAL_VALUES = 30_000  # in all the tensors of a case
_SIZE_HEADROOM = 10  # that the other sizes have beside those that are large on purpose
_MOST_VALUES = 2**25


@dataclass(frozen=True)
class Request:
    """What one case must be like."""

    op: Key
    type: TensorType
    pins: Mapping[str, Allowed] = field(default_factory=dict)
    held: Mapping[str, Any] = field(default_factory=dict)
    kept: Collection[str] = ()  # held sizes that give way last
    max_values: float = _MOST_VALUES
    fits: Callable[[Recipe], bool] = lambda recipe: True
    given: Spec | None = None  # the main operand, in a graph
    profile: Profile = LITERT


def fitted(generator: Generator, chooser: Chooser, seed: int, request: Request) -> tuple[Recipe, Draw]:
    """The largest size gives way first, but those that are large on purpose only to a hard limit."""
    held, kept, type = dict(request.held), {*request.kept, *request.pins}, Spec(request.type)
    limit, uses_soft_budget = min(request.max_values, _MOST_VALUES), True

    def budget(draw: Draw) -> float:
        wanted = math.prod(draw.features[name] for name in draw.extents if name in kept | draw.stretched)
        return min(limit, max(_USUAL_VALUES, _SIZE_HEADROOM * wanted)) if uses_soft_budget else limit

    while True:
        draw = Draw(
            request.op, type, chooser, seed, request.pins, held, budget, request.given, request.profile
        )
        try:
            recipe = generator(draw, request.op, type)
            if request.fits(recipe):
                sizes = tuple(draw.extents)
                origin = Origin(
                    generator, request.op, request.type, request.profile, seed, sizes, request.pins
                )
                return replace(recipe, origin=origin), draw
            uses_soft_budget, excess = False, 1.0
        except TooLargeError as error:
            excess = error.excess
        held, kept = held | draw.features, kept | draw.stretched
        smaller = {
            name: size for name in draw.extents if (size := _smaller(draw, name, held[name], request.pins))
        }
        free = [name for name in smaller if name not in kept]
        if not free and uses_soft_budget:
            uses_soft_budget = False
        elif smaller:
            # A case shrinks no faster than its sizes do, so there is no need to draw it again in between.
            names = free or list(smaller)
            while names and excess >= 1:
                name = max(names, key=held.__getitem__)
                excess *= smaller[name] / held[name]
                held[name] = smaller[name]
                if size := _smaller(draw, name, held[name], request.pins):
                    smaller[name] = size
                else:
                    names.remove(name)
        else:
            raise UnsuitableError("the case is too large")


def _smaller(draw: Draw, name: str, size: int, pins: Mapping[str, Allowed]) -> int | None:
    extent = draw.extents[name]
    least = extent.least * extent.step
    smaller = max(halved(size // extent.step) * extent.step, least)
    if name in pins and smaller not in pins[name]:
        allowed = pins[name]
        smaller = min(allowed[0], allowed[-1]) if isinstance(allowed, range) else min(allowed)
    return smaller if least <= smaller < size else None


def redrawn(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe | None:
    """The case that its generator gives with these features changed, if its pins allow that."""
    if recipe.origin is None:
        return None
    origin = recipe.origin
    held = {**recipe.features, **changes}
    request = Request(origin.op, origin.type, origin.pins, held, origin.sizes, profile=origin.profile)
    try:
        changed = fitted(origin.generator, Chooser(Random(origin.seed)), origin.seed, request)[0]
    except UnsuitableError:
        return None
    return None if unmet(origin.pins, changed.features) else replace(changed, quirks=recipe.quirks)


def drawn(generators: list[Generator], chooser: Chooser, request: Request) -> tuple[Recipe, Draw]:
    """A new case. Raises `UnsuitableError` if its choices lead nowhere."""
    seed = chooser.start()
    generator = generators[chooser.choose("generator", dict.fromkeys(range(len(generators)), 1))]
    return fitted(generator, chooser, seed, request)
