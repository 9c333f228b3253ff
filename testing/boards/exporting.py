"""Exports a model, a case, or a folder of cases."""

import os
import warnings
from typing import Any

from oneop.schema.errors import UsageError
from oneop.testing.cases.case import is_case
from oneop.testing.cases.exporting import export_run
from oneop.testing.cases.repro import export_repro
from oneop.testing.models.sources import Source

from .batches import BATCH_OPTIONS, Batches, export_batches


def export(
    model: Source,
    path: str | os.PathLike[str],
    *inputs: Any,
    signature: str | None = None,
    format: str | None = None,
    name: str | None = None,
    seed: int = 0,
    **options: Any,
) -> Batches | None:
    """Writes one run of a model on `inputs` or on random ones, or the last run of a case.

    `signature` runs in place of the main subgraph.
    `format` is "c", "npz", or "py" for a script that shows a case's failure, by default as the path ends.
    `name` starts every C name, and is by default the file's. `options` are the interpreter's.

    A folder of saved cases becomes a table in C with a runner, in the folder `path`. Then the options are
    `budget`, `ram`, `split` and `models`, as for `oneop export`, and the result says what was written.
    """
    if isinstance(model, str | os.PathLike) and os.path.isdir(model) and not is_case(model):
        if inputs or signature or name or format not in (None, "c") or options.keys() - BATCH_OPTIONS:
            raise UsageError(f"a folder of cases is exported as C, with only {', '.join(BATCH_OPTIONS)}")
        batches = export_batches(model, path, **options)
        if batches.left_out:
            warnings.warn(f"{len(batches.left_out):,} cases did not fit; see `left_out`", stacklevel=2)
        return batches
    if (format or os.path.splitext(path)[1].lower().removeprefix(".")) == "py":
        export_repro(model, path, *inputs, signature=signature, seed=seed, **options)
    else:
        export_run(model, path, *inputs, signature=signature, format=format, name=name, seed=seed, **options)
    return None
