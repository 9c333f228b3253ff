"""The cases that `check` would try, with their golden outputs, for a kernel that Python cannot call."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oneop.kernels.numerics.rounding import Rounding, RoundingChoice, is_exact
from oneop.kernels.registry import Key, key_of
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.cases.c_header import identifier
from oneop.testing.cases.case import Case, is_case
from oneop.testing.cases.folder import write_cases
from oneop.testing.generate import search
from oneop.testing.generate.search.draw import Recipe
from oneop.testing.judging.contracts import require_tolerance
from oneop.testing.models.sources import Source
from oneop.testing.reducing.recipes import Recipes
from oneop.testing.reducing.trials import Draft, Family

_SPARE = 20  # recipes that may be drawn for each case


def generate_cases(
    op: Key,
    type: Spec | TensorType,
    folder: str | os.PathLike[str] | None = None,
    *,
    cases: int = search.DEFAULT_CASES,
    seed: int = 0,
    pin: Mapping[str, Any] | None = None,
    like: Source | Sequence[Source] | None = None,
    rounding: RoundingChoice = "litert",
    floats: str = "exact",
    tolerance: float | None = None,
    max_bytes: int | None = None,
) -> list[Case]:
    """Makes cases of one operator and type. The arguments from `cases` to `tolerance` are as for `check`.

    `folder` gets a saved case for each, in place of those generated earlier for this operator and type.
    `max_bytes` bounds a case's inputs, constants and outputs together.
    """
    require_search(cases, rounding, floats, tolerance)
    count = _SPARE * cases + _SPARE
    recipes = search.cases(
        op, type, count=count, seed=seed, pin=pin, like=like, rounding=rounding, max_bytes=max_bytes
    )
    made = first_answered(recipes, Recipes(rounding, floats, tolerance), cases, _about)
    if folder is not None:
        save_generated(
            made, Path(folder), identifier(f"{key_of(op)} {type.type if isinstance(type, Spec) else type}")
        )
    return made


def require_search(cases: int, rounding: RoundingChoice, floats: str, tolerance: float | None) -> None:
    Rounding.of(rounding)
    is_exact(floats)
    require_tolerance(tolerance)
    if cases < 1:
        raise UsageError(f"cases must be 1 or more; got {cases}")


@keeps_subnormals
def first_answered(
    drafts: Iterable[Draft], family: Family[Draft], count: int, about: Callable[[Draft], str]
) -> list[Case]:
    """A rounding profile refuses the forms that its runtime lacks, so those are passed over."""
    made, refusal = [], None
    for draft in drafts:
        try:
            trial = family.record(draft)
        except DeclinedError as error:
            refusal = error.__cause__
            continue
        made.append(replace(trial.case, about=about(draft)))
        if len(made) == count:
            return made
    raise UsageError(f"only {len(made):,} of {count:,} cases have an answer under this rounding: {refusal}")


def _about(recipe: Recipe) -> str:
    """In the words that `--pin` takes."""
    features = " ".join(f"{name}={value}" for name, value in recipe.features.items())
    return f"{recipe.op} {features}".strip()


def save_generated(cases: Sequence[Case], folder: Path, stem: str) -> None:
    width = max(len(str(len(cases) - 1)), 4)
    paths = [folder / f"{stem}_{number:0{width}}" for number in range(len(cases))]
    if is_case(folder):
        raise UsageError(f"{folder} is a saved case; name a folder to hold many")
    earlier = (path for path in folder.glob(f"{stem}_*") if re.fullmatch(rf"{stem}_\d{{4,}}", path.name))
    write_cases(folder, {path: case.files() for path, case in zip(paths, cases, strict=True)}, remove=earlier)
