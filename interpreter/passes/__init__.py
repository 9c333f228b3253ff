"""Rewrites that make a model smaller and leave its results alone. Each is a function `Model -> Model`."""

from collections.abc import Iterable

from oneop.schema.tables import Model

from .constants import fold_constants
from .dead_operators import drop_dead_operators
from .manager import Change, PassManager, Transform
from .reshapes import collapse_reshape_chains, remove_noop_reshapes
from .shapes import Shapes

__all__ = [
    "PASSES",
    "Change",
    "PassManager",
    "collapse_reshape_chains",
    "drop_dead_operators",
    "fold_constants",
    "optimize",
    "remove_noop_reshapes",
]

# In this order, none leaves work for an earlier one.
PASSES = (fold_constants, drop_dead_operators, collapse_reshape_chains, remove_noop_reshapes)


def optimize(
    model: Model, passes: Iterable[Transform] = PASSES, *, shapes: Shapes | None = None, static: bool = False
) -> tuple[Model, list[Change]]:
    """A new model with the passes applied, and what they did.

    The new model follows any resize that the old one did, unless sizes are fixed: `shapes` fixes inputs by
    name or position, and `static` fixes each input that has no free dimension at its size in the file.
    """
    return PassManager(passes).run(model, shapes=shapes, static=static)
