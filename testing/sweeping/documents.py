"""A sweep as JUnit XML for a CI system, and as a page for people."""

from xml.etree import ElementTree

from oneop.testing.reports.pages import printable, render_page
from oneop.testing.reports.tables import Cell, Row, Table

from .records import Record, new_failures
from .result import HEADERS, Sweep, row_result

_COLOURS = {
    "failed": "differs",
    "known": "failed",
    "passed": "equal",
    "compiled": "equal",
}  # page.css's classes


def to_junit(sweep: Sweep) -> str:
    """A test for each row. Known failures are skipped, as expected failures are in pytest's own file."""
    suite = ElementTree.Element("testsuite", name=printable(f"oneop check against {sweep.against}"))

    def add(group: str, name: str, tag: str = "", message: str = "", lines: list[str] | None = None) -> None:
        test = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        if tag:
            result = ElementTree.SubElement(test, tag, message=printable(message))
            result.text = "\n".join(map(printable, lines or ()))

    for row in sweep.rows:
        add(row["op"], row["type"].lower(), *_outcome(row))
    if gaps := list(sweep.gaps()):
        add("oneop", "the sweep is complete", "error", gaps[0], gaps)
    for attribute, path in (
        ("tests", "*"),
        ("failures", "*/failure"),
        ("errors", "*/error"),
        ("skipped", "*/skipped"),
    ):
        suite.set(attribute, str(len(suite.findall(path))))
    (root := ElementTree.Element("testsuites")).append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _outcome(row: Record) -> tuple[str, str, list[str]]:
    if failures := new_failures(row) or row["failures"]:
        lines = [line for failure in failures for line in (failure["key"], *failure["report"], "")]
        tag, prefix = ("failure", "") if failures[0]["is_new"] else ("skipped", "known: ")
        return tag, f"{prefix}{failures[0]['key']}: {failures[0]['summary']}", lines
    return "" if row["status"] == "passed" else "skipped", f"{row['status']}: {row['remark']}", []


def to_html(sweep: Sweep) -> str:
    """A table of operators by types, in which each failure links to its report."""
    failures = [(row, failure) for row in sweep.gravest_first for failure in row["failures"]]
    anchors = {id(failure): f"failure-{number}" for number, (_, failure) in enumerate(failures, 1)}
    grid: dict[str, dict[str, list[Record]]] = {}
    for row in sweep.gravest_first:
        grid.setdefault(row["op"], {}).setdefault(row["type"].lower(), []).append(row)
    types = [row["type"].lower() for row in sweep.rows]
    return render_page(
        "sweeping/sweep.html.jinja",
        title=f"oneop check against {sweep.against}",
        status={"passed": "equal", "failed": "differs"}.get(sweep.status, sweep.status),
        summary=sweep.summary(with_keys=True),
        links={failure["key"]: anchors[id(failure)] for _, failure in reversed(failures)},
        grid=grid,
        types=sorted(set(types), key=lambda type: (-types.count(type), type)),
        failures=failures,
        anchor=lambda failure: anchors[id(failure)],
        result=row_result,
        colour=_colour,
        rows=Table(HEADERS, [_table_row(*each) for each in enumerate(sweep.gravest_first)], name_column=0),
    )


def _colour(row: Record) -> str:
    return _COLOURS.get(row_result(row), "skipped")


def _table_row(number: int, row: Record) -> Row:
    counts = row["compared"] - row["failed"], row["failed"], row["declined"]
    cells = [Cell(row["op"]), Cell(row["type"].lower()), Cell(row_result(row), is_status=True)]
    cells += [*(Cell(f"{count:,}", value=count) for count in counts), Cell(note=row["remark"])]
    return Row(f"row-{number}", cells, _colour(row))
