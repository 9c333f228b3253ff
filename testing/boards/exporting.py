"""Exports a model, a case, a folder of cases, or the runner for a live board."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.testing.cases.case import is_case
from oneop.testing.cases.exporting import export_run
from oneop.testing.cases.repro import export_repro
from oneop.testing.models.sources import Source

from .batches import BATCH_OPTIONS, Batches, export_batches
from .fields import Struct, surveyed
from .sources import runner_sources, write_export


def is_table(
    source: str | os.PathLike[str],
    path: str | os.PathLike[str],
    format: str | None,
) -> bool:
    """Whether an export is a table with its runner, and not a single file."""
    if not is_case(source):
        return os.path.isdir(source)
    is_folder = os.path.isdir(path) or not Path(path).suffix
    return is_folder and format in (None, "c")


def export_live_runner(ops: Sequence[Any], folder: Path, type: Spec | TensorType | None) -> None:
    known = {op.upper(): op for op in surveyed()}
    if unknown := [op for op in ops if str(op).upper() not in known]:
        raise UsageError(f"a live runner is for operators, as in CONV_2D; got {unknown[0]!r:.80}")
    type = type.type if isinstance(type, Spec) else type
    struct = Struct.of([], [known[str(op).upper()] for op in ops], "" if type is None else type.name)
    sources = runner_sources(struct, is_live=True)
    write_export(folder, {name: [content] for name, content in sources.items()}, "live_kernel.c")


def export(
    model: Source,
    path: str | os.PathLike[str],
    *inputs: Any,
    signature: str | None = None,
    format: str | None = None,
    name: str | None = None,
    seed: int = 0,
    live: bool = False,
    **options: Any,
) -> Batches | None:
    """Writes one run of a model on `inputs` or on random ones, or the last run of a case.

    `signature` runs in place of the main subgraph.
    `format` is "c", "npz", or "py" for a script that shows a case's failure, by default as the path ends.
    `name` starts every C name, and is by default the file's. `options` are the interpreter's.

    A folder of saved cases becomes a table in C with a runner, in the folder `path`. Then the options are
    `budget`, `ram`, `split` and `models`, as for `oneop export`, and the result says what was written.
    A single saved case does too, if `path` is a folder or has no suffix.

    With `live`, `model` and `inputs` are operators' names, and the folder `path` gets the runner that takes
    their cases over a serial port. The option `type` is that of their outputs, if all have the same.
    """
    if live:
        if signature or name or format not in (None, "c") or options.keys() - {"type"}:
            raise UsageError("a live runner is exported as C, with only a type")
        export_live_runner([model, *inputs], Path(path), options.get("type"))
        return None
    if isinstance(model, str | os.PathLike) and is_table(model, path, format):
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
