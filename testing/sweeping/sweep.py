"""Runs the rows of a sweep, and writes each as it ends."""

import json
import os
import zlib
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from oneop.kernels.registry import Key, key_of
from oneop.kernels.registry.tables import tensor_type
from oneop.schema.atomic import appending, protect_inputs, write_atomically
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.testing.backends.choosing import Implementation
from oneop.testing.checking.keys import row_name
from oneop.testing.checking.saved import clear_failures, row_folder
from oneop.testing.checking.settings import Settings
from oneop.testing.generate.graphs import DEFAULT_GRAPHS
from oneop.testing.generate.search import DEFAULT_CASES
from oneop.testing.models.forms import Form

from .baseline import mark_news, read_baseline
from .documents import to_html, to_junit
from .forms import chosen_forms, chosen_graph_forms
from .records import FORMAT, VERSION, Record, Reports, case_of, name_of, paths_of, read_rows, row_gravity
from .result import Sweep
from .rows import Job, row_on_executor, run_row

CASES_IN_A_SURVEY = 50  # for each form, when no operator is named
File = str | os.PathLike[str] | None


def sweep(
    against: Implementation,
    ops: Key | Collection[Key] = (),
    types: Spec | TensorType | Collection[Spec | TensorType] = (),
    *,
    graphs: bool = False,
    cases: int | None = None,
    strict: bool = False,
    baseline: Reports = (),
    report: File = None,
    junit: File = None,
    html: File = None,
    save: File = None,
    shard: tuple[int, int] = (1, 1),
    executor: Executor | None = None,
    on_row: Callable[[Sweep, Record], object] = lambda sweep, row: None,
    progress: Callable[[int], object] = lambda total: None,
    **search: Any,
) -> Sweep:
    """Checks each operator on each type, by default all, or with `graphs`, graphs of them on each type.

    `search` has further arguments of `check`, such as `contract` and `seed`. The others are the options of
    `oneop check`. With a `report` or a `baseline`, each search keeps going, so no known failure hides a new
    one. `on_row` gets each row as it ends. `progress` is called for each model that this process compares,
    with the most that there may be.
    """
    ops = list(map(key_of, [ops] if isinstance(ops, str | Op) else ops))
    wanted = list(map(tensor_type, [types] if isinstance(types, str | Spec | TensorType) else types))
    inputs, usual = (
        paths_of(baseline),
        DEFAULT_GRAPHS if graphs else DEFAULT_CASES if ops else CASES_IN_A_SURVEY,
    )
    search["keep_going"] = bool(search.get("keep_going") or report or inputs)
    settings = Settings(usual if cases is None else cases, **search)
    like: Any = settings.like or ()
    like = like if isinstance(like, list | tuple) else [like]
    forms = chosen_graph_forms(wanted, like) if graphs else chosen_forms(ops, wanted, like)
    if not 1 <= shard[0] <= shard[1]:
        raise UsageError(f"a shard is K of N, where K is from 1 to N; got {shard[0]} of {shard[1]}")
    mine = list(enumerate(forms))[shard[0] - 1 :: shard[1]]
    job, earlier = Job(against, settings, ops), read_baseline(inputs)
    with protect_inputs(*inputs, *like, search.get("contract")), settings.backend(against) as backend:
        result = Sweep(backend.name, [], len(mine), strict, has_baseline=bool(inputs))
        identity = repr((list(map(row_name, forms)), settings.seed, settings.cases, settings.compile_only))
        head = {"format": FORMAT, "version": VERSION, "against": backend.name, "seed": settings.seed}
        head |= {"sweep": f"{zlib.crc32(identity.encode()):08x}", "rows": len(forms)}

        def folder(form: Form) -> Path | None:
            return None if save is None else Path(save, row_folder(row_name(form)) if len(forms) > 1 else "")

        def here() -> Generator[tuple[int, Record], None, None]:
            for number, form in mine:
                advance = partial(progress, len(mine) * settings.cases)
                yield number, run_row(job, form, earlier[row_name(form)], backend, folder(form), advance)

        with _outputs(result, report, junit, html) as append:
            if save is not None:
                others = set(map(row_name, forms)) - {row_name(form) for _, form in mine}
                clear_failures(Path(save), lambda name: name not in others)
            if executor:
                backend.close()
            with closing(_on_executor(executor, job, mine, earlier) if executor else here()) as rows:
                for number, row in rows:
                    row = head | {"row": number} | row
                    _save_failures(row, folder(forms[number]), settings.keep_going)
                    append(row)
                    on_row(result, row)
    return result


def merge_reports(
    reports: Reports,
    *,
    strict: bool = False,
    baseline: Reports = (),
    report: File = None,
    junit: File = None,
    html: File = None,
) -> Sweep:
    """The sweep that the reports of its shards make up. It is incomplete if they lack a row."""
    gravest_last = sorted(read_rows(reports), key=row_gravity, reverse=True)
    rows = {(row["sweep"], row["row"], row["against"]): row for row in gravest_last}
    if not rows:
        raise UsageError("the reports have no rows")
    if earlier := read_baseline(baseline):
        for row in rows.values():
            mark_news(row, earlier[name_of(row)])
    expected = sum({row["sweep"]: row["rows"] for row in rows.values()}.values())
    absent = max(expected - len({key[:2] for key in rows}), 0)
    has_baseline = bool(paths_of(baseline)) or any(map(_shows_a_baseline, rows.values()))
    names = ", ".join(sorted({row["against"] for row in rows.values()}))
    result = Sweep(names, [], len(rows) + absent, strict, has_baseline)
    with (
        protect_inputs(*paths_of(reports), *paths_of(baseline)),
        _outputs(result, report, junit, html) as append,
    ):
        for _, row in sorted(rows.items()):
            append(row)
    return result


def _shows_a_baseline(row: Record) -> bool:
    return bool(row["fixed"] or row["now_declined"]) or not all(x["is_new"] for x in row["failures"])


@contextmanager
def _outputs(result: Sweep, report: File, junit: File, html: File) -> Iterator[Callable[[Record], None]]:
    """Gives a function that adds a row. The documents are written at the end, even an early one.

    They are written at the start too: a bad path then shows at once, and last night's never pass for these.
    """
    paths = [os.path.realpath(path) for path in (report, junit, html) if path]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise UsageError(f"two reports would be written to {twice[0]}")

    def write_documents(is_first: bool = False) -> None:
        result.rows.sort(key=lambda row: (row["sweep"], row["row"]))
        for path, render in ((junit, to_junit), (html, to_html)):
            if path and not (is_first and os.path.exists(path) and not os.path.isfile(path)):  # as a pipe
                write_atomically(path, [render(result).encode()])

    with ExitStack() as stack:
        write_documents(is_first=True)
        write = stack.enter_context(appending(report)) if report else None
        stack.callback(write_documents)

        def append(row: Record) -> None:
            if write:
                write(json.dumps(row).encode() + b"\n")
            result.rows.append(row)
            result.missing -= 1

        yield append


def _on_executor(
    executor: Executor, job: Job, forms: list[tuple[int, Form]], earlier: Mapping[str, list[Record]]
) -> Generator[tuple[int, Record], None, None]:
    futures = {executor.submit(row_on_executor, job, form, earlier[row_name(form)]): k for k, form in forms}
    try:
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        for future in futures:
            future.cancel()


def _save_failures(row: Record, folder: Path | None, is_numbered: bool) -> None:
    """Here, as an executor's workers may be on other machines."""
    for number, failure in enumerate(row["failures"] if folder else (), 1):
        failure["folder"] = str(Path(folder or "", f"failure_{number}" if is_numbered else ""))
        case_of(failure).save(failure["folder"])
