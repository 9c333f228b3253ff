"""The arguments that say how a kernel in C is built and where it runs."""

import argparse
from typing import Any

from oneop.schema.errors import UsageError
from oneop.testing.backends.choosing import SERIAL_PREFIX, Implementation, is_c_file

from .options import positive
from .terminal import note

_KERNEL = {
    "sources": "--source",
    "include": "-I",
    "defines": "-D",
    "cc": "--cc",
    "cflags": "--cflags",
    "core": "--core",
    "build": "--build-with",
    "run": "--run-with",
}
_BOARD = {"baud": "--baud", "reset": "--reset-with"}


def add_c_kernel(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a kernel in FILE.c, or on the board at serial:PORT")

    def add(key: str, metavar: str, help: str, **options: Any) -> None:
        flag = (_KERNEL | _BOARD)[key]
        group.add_argument(flag, dest=f"c_{key}", metavar=metavar, help=help, **options)

    add(
        "sources",
        "PATH",
        "another source, a library, a folder or a pattern; may be repeated",
        action="append",
    )
    add("include", "DIR", "an include path; may be repeated", action="append")
    add("defines", "NAME[=VALUE]", "a macro; may be repeated", action="append")
    add("cc", "COMMAND", "the compiler (default: $CC or cc, and arm-none-eabi-gcc for a core)")
    add("cflags", "FLAGS", "more flags for it, as in --cflags='-O3 -mavx2'")
    add("core", "CORE", "run on QEMU's cortex-m55 or cortex-m4")
    add("build", "COMMAND", "your own build, with {flags}, {sources} and {program}")
    add("run", "COMMAND", "your own emulator, with {program}")
    add("baud", "N", "the serial port's speed (default: 115200)", type=positive)
    add("reset", "COMMAND", "resets the board after a hang")


def implementation(args: argparse.Namespace, name: str, reports: bool = True) -> Implementation:
    """What `name` stands for, with the arguments of `add_c_kernel`.

    With `reports`, the instruction set and any cycles are noted at the end.
    """
    given, is_board = _given(args), name.startswith(SERIAL_PREFIX)
    known = _BOARD if is_board else _KERNEL if is_c_file(name) else {}
    if key := next((key for key in given if key not in known), None):
        subject = "a board, as in serial:/dev/ttyACM0" if key in _BOARD else "a kernel in a .c file"
        raise UsageError(f"{(_KERNEL | _BOARD)[key]} is for {subject}; got {name!r}")
    if not known:
        return name
    from oneop.testing.boards.live.backend import Board, CKernel

    given["on_remark"] = note if reports else None
    return Board(name.removeprefix(SERIAL_PREFIX), **given) if is_board else CKernel(name, **given)


def c_words(args: argparse.Namespace) -> list[str]:
    """The same arguments, for another command."""
    given = ((key, value if isinstance(value, list) else [value]) for key, value in _given(args).items())
    return [f"{(_KERNEL | _BOARD)[key]}={value}" for key, values in given for value in values]


def _given(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key in _KERNEL | _BOARD if (value := getattr(args, f"c_{key}")) is not None}
