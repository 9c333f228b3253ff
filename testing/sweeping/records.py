"""A row of a sweep as plain data. A report has one on each line, so reports merge by being joined."""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from oneop.schema.errors import Error, UsageError
from oneop.schema.reader import load
from oneop.schema.tables import OMITTED
from oneop.schema.text import as_text
from oneop.testing.cases.case import Case
from oneop.testing.checking.failures import Failure, gravity
from oneop.testing.generate.search.features import label
from oneop.testing.models.endpoints import spec_of

Record = dict[str, Any]
Reports = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
FORMAT, VERSION = "oneop row", 1
STATUSES = ("failed", "declined", "skipped", "passed", "unclaimed")  # the gravest first
_FAILURE = {
    "key": str,
    "kind": str,
    "summary": str,
    "report": list,
    "features": dict,
    "count": int,
    "is_new": bool,
    "case": dict,
}
_ROW = {
    **dict.fromkeys(("against", "sweep", "op", "type", "status", "remark"), str),
    **dict.fromkeys(("row", "rows", "compared", "failed", "declined"), int),
    **dict.fromkeys(("failures", "fixed", "now_declined", "newly_unloadable", "text"), list),
    **dict.fromkeys(("unloadable", "allowances_used"), dict),
    "was_run": bool,
}


def name_of(row: Record) -> str:
    return f"{row['op']}/{row['type'].lower()}"


def new_failures(row: Record) -> list[Record]:
    return [failure for failure in row["failures"] if failure["is_new"]]


def row_gravity(row: Record) -> tuple[Any, ...]:
    """A sort key: new failures, known ones, what could not be loaded or was not compared, and the rest."""
    worst = min((gravity(x["kind"]) for x in new_failures(row) or row["failures"]), default=0)
    return (
        STATUSES.index(row["status"]) > 0,
        not new_failures(row),
        worst,
        not row["unloadable"],
        STATUSES.index(row["status"]),
    )


def as_data(value: Any) -> Any:
    """What it would be after a trip through a report."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def failure_record(failure: Failure) -> Record:
    """The case is there twice: described for a reader, and whole, so that it can be run again."""
    case, model = failure.case, load(failure.case.content)
    graph = model.subgraphs[0]

    def tensor(index: int) -> Record | None:
        if index == OMITTED:
            return None
        table = graph.tensors[index]
        entry = {"tensor": index, "type": str(table.type), "shape": label(spec_of(table).shape)}
        if q := spec_of(table).quantization:
            entry |= {"scales": label(q.scales), "zero_points": label(q.zero_points)}
        return entry | {"is_constant": model.data(table) is not None}

    operators = [
        {
            "op": str(model.op(operator)),
            "options": {name: label(x) for name, x in _options(operator.options).items()},
            "inputs": list(map(tensor, operator.inputs)),
            "outputs": list(map(tensor, operator.outputs)),
        }
        for operator in graph.operators
    ]
    files = {name: base64.b64encode(data).decode() for name, data in case.files().items()}
    described = {"digest": case.digest(), "operators": operators, "files": files}
    return failure.to_dict() | {"is_new": True, "case": described}


def case_of(failure: Record) -> Case:
    try:
        return Case.from_files(lambda name: base64.b64decode(failure["case"]["files"][name]))
    except (Error, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"the report's case for {failure['key']} is damaged: {error}") from None


def paths_of(reports: Reports) -> list[Path]:
    return [Path(reports)] if isinstance(reports, str | os.PathLike) else list(map(Path, reports))


def lines_of(reports: Reports) -> Iterator[tuple[str, Any]]:
    """Each line's place and its JSON. A last line that a killed process cut short is left out."""
    for path in paths_of(reports):
        try:
            lines = as_text(path.read_bytes()).split("\n")
        except OSError as error:
            raise UsageError(f"cannot read the report {path}: {error.strerror}") from error
        for number, line in enumerate(lines, 1):
            try:
                yield from [(f"{path}, line {number},", json.loads(line))] if line.strip() else ()
            except (ValueError, RecursionError):
                if number < len(lines) or not line.startswith(f'{{"format": "{FORMAT}"'):
                    raise UsageError(f"{path}, line {number}, is not JSON that --report wrote") from None


def read_rows(reports: Reports) -> list[Record]:
    return [checked_row(*line) for line in lines_of(reports)]


def checked_row(place: str, row: Any) -> Record:
    if not (isinstance(row, dict) and row.get("format") == FORMAT):
        raise UsageError(f"{place} is not a row that `oneop check --report` wrote")
    if row.get("version") != VERSION:
        raise UsageError(f"{place} has version {row.get('version')!r:.20}; this oneop reads {VERSION}")
    try:
        _require_fields(row, _ROW)
        for failure in row["failures"]:
            _require_fields(failure, _FAILURE)
        if not 0 <= row["failed"] <= row["compared"] < 2**63:
            raise ValueError("its counts of models are impossible")
        row_gravity(row)
        sum(row["allowances_used"].values()) + sum(row["unloadable"].values())
    except (ValueError, TypeError) as error:
        raise UsageError(f"{place} is damaged: {error}") from None
    return row


def _require_fields(record: Any, types: dict[str, Any]) -> None:
    for name, type in types.items():
        if not (isinstance(record, dict) and isinstance(record.get(name), type)):
            raise ValueError(f"{name!r} is missing, or is no {type.__name__}")


def _options(table: Any) -> dict[str, Any]:
    return {field.name: getattr(table, field.name) for field in fields(table)} if table else {}
