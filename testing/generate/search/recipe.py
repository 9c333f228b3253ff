"""What a generator returns: a one-op model as data, with its inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oneop.kernels.numerics.profiles import Profile
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.reader import load
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.single_op.model import SingleOpModel
from oneop.testing.tracing.fed_model import FedModel

from .files import add_quirks, content_with, omit_operands
from .pins import Allowed


@dataclass(frozen=True)
class Recipe:
    """The arguments of a `SingleOpModel`, and the arrays to call it with."""

    op: Key
    operands: tuple[Any, ...]
    options: dict[str, Any]
    inputs: tuple[Array, ...]
    tolerance: float = 1e-5  # for float outputs
    features: dict[str, Any] = field(default_factory=dict)  # its sizes, options and types, as pins name them
    origin: "Origin | None" = field(default=None, repr=False, compare=False)
    quirks: tuple[str, ...] = ()  # of its file
    verbatim: FedModel | None = None  # a user's layer as its file has it, until the recipe is edited

    def model(self, **how: Any) -> SingleOpModel:
        """As a builder writes it."""
        return SingleOpModel(self.op, *self.operands, **self.options, **how)

    def input_runs(self) -> list[tuple[Array, ...]]:
        """The inputs of each invoke. Those after the first are rotated, and meet the state that it left."""
        later = range(1, self.features.get("runs", 1))
        return [self.inputs, *(tuple(np.roll(x, turn) for x in self.inputs) for turn in later)]

    def built(self, rounding: RoundingChoice) -> "BuiltRecipe":
        """As a backend gets it."""
        if self.verbatim:
            return BuiltRecipe(self, load(self.verbatim.content), [self.verbatim.inputs])
        model = self.model(rounding=rounding, target="reference")
        runs = [tuple(model.encode(*inputs)) for inputs in self.input_runs()]
        tables = model._finished().tables
        omit_operands(tables, [k for k, operand in enumerate(self.operands) if operand is None])
        add_quirks(tables, self.quirks)
        return BuiltRecipe(self, tables, runs)


@dataclass(frozen=True)
class BuiltRecipe:
    recipe: Recipe
    tables: Model
    runs: list[tuple[Array, ...]]  # the inputs of each, as stored codes

    def to_bytes(self) -> bytes:
        verbatim = self.recipe.verbatim
        return verbatim.content if verbatim else content_with(self.tables, self.recipe.quirks)


@dataclass(frozen=True)
class Origin:
    """What it takes to draw a case again with other sizes."""

    generator: Callable[..., Recipe]
    op: Key  # the recipe's own may be one that calls it
    type: TensorType
    profile: Profile
    seed: int
    sizes: tuple[str, ...]
    pins: Mapping[str, Allowed]
