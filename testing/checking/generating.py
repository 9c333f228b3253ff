"""The cases that `check` would try, with their golden outputs, for a kernel that Python cannot call."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oneop.kernels.numerics.rounding import RoundingChoice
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
from oneop.testing.generate.search.registry import form_of
from oneop.testing.judging.contracts import ContractSource
from oneop.testing.models.sources import Source
from oneop.testing.reducing.trials import Draft, Family

from .settings import Settings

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
    contract: ContractSource = None,
    max_bytes: int | None = None,
) -> list[Case]:
    """Makes cases of one operator and type. The arguments from `cases` to `contract` are as for `check`.

    `folder` gets a saved case for each, in place of those generated earlier for this operator and type.
    `max_bytes` bounds a case's inputs, constants and outputs together.
    """
    settings = Settings(cases, seed, pin, like, rounding, floats, tolerance, contract)
    form = form_of(op, type)
    recipes = settings.recipes(form, _SPARE * cases + _SPARE, max_bytes)
    made = first_answered(recipes, settings.family(form), settings, _about)
    if folder is not None:
        save_generated(
            made, Path(folder), identifier(f"{key_of(op)} {type.type if isinstance(type, Spec) else type}")
        )
    return made


@keeps_subnormals
def first_answered(
    drafts: Iterable[Draft], family: Family[Draft], settings: Settings, about: Callable[[Draft], str]
) -> list[Case]:
    """A rounding profile refuses the forms that its runtime lacks, so those are passed over."""
    made, count, refusal = [], settings.cases, ""
    for draft in drafts:
        try:
            trial = family.record(draft)
            settings.claims.require_claimed(trial.trace)
        except DeclinedError as error:
            refusal = str(error)
            continue
        made.append(replace(trial.case.under(settings.terms), about=about(draft)))
        if len(made) == count:
            return made
    raise UsageError(f"only {len(made):,} of {count:,} cases could be made: {refusal}")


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
