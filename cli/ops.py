"""List the operators that oneop runs, or show one's operands, options and types."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict

from oneop.schema.errors import UsageError

from .common.options import add_json
from .common.terminal import print_json, print_table, say
from .reference import wording
from .reference.entries import Entry, OperandEntry, all_operators, entry_for
from .reference.page import page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="an operator to show, or a part of the names to list"
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--markdown", action="store_true", help="print the manual's page of operators")
    add_json(formats)


def run(args: argparse.Namespace) -> int:
    wanted = [name.upper() for name in args.names]
    ops = [op for op in all_operators() if not wanted or any(name in str(op).upper() for name in wanted)]
    if not ops:
        raise UsageError(f"no operator that oneop runs has {' or '.join(args.names)} in its name")
    entries = list(map(entry_for, ops))
    named = [entry for entry in entries if str(entry.op).upper() in wanted or len(entries) == 1]
    if args.json:
        print_json(list(map(asdict, entries)))
    elif args.markdown:
        print(page(entries))
    elif named and len(named) >= len(set(wanted)):
        for position, entry in enumerate(named):
            if position:
                say()
            _show(entry)
        if others := [str(entry.op) for entry in entries if entry not in named]:
            say()
            say(f"see also: {', '.join(others)}")
    else:
        _list(entries)
    return 0


def _list(entries: Sequence[Entry]) -> None:
    targets = list(dict.fromkeys(target for entry in entries for target in entry.targets))
    rows = [[wording.title(x), *(wording.type_list(x.targets.get(t, ())) for t in targets)] for x in entries]
    print_table(["operator", *targets], rows)


def _show(entry: Entry) -> None:
    say(wording.title(entry))
    _show_operands(entry.inputs, entry.outputs)
    if entry.options:
        say()
        rows = [[x.name, x.shorthand or "", wording.default(x), wording.choices(x)] for x in entry.options]
        print_table(["option", "shorthand", "default", "values"], rows)
    if entry.data:
        say()
        rows = [[target, wording.type_list(types)] for target, types in entry.targets.items()]
        print_table(["target", f"types of {entry.data}"], rows)
    _show_example(entry.example)
    for form in entry.other_forms:
        say()
        say(f"With {wording.condition(form.when)}:")
        _show_operands(form.inputs, form.outputs)
        _show_example(form.example)


def _show_operands(inputs: Sequence[OperandEntry], outputs: Sequence[OperandEntry]) -> None:
    rows = [
        [
            f"{side} {position}",
            wording.operand_name(x),
            wording.operand_types(x),
            "optional" if x.optional and not x.repeated else "",
        ]
        for side, operands in (("input", inputs), ("output", outputs))
        for position, x in enumerate(operands)
    ]
    if rows:
        say()
        print_table(["operand", "name", "", ""], rows)


def _show_example(example: str | None) -> None:
    if example:
        say()
        say(example)
