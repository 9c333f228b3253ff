"""Finds the commands, runs one, and turns a refusal into one line and status 2."""

import argparse
import errno
import importlib
import io
import pkgutil
import sys
import warnings
from typing import NoReturn

from oneop import __version__
from oneop.schema.errors import Error, ToolError, UsageError
from oneop.schema.process.subnormals import keeps_subnormals

from .outputs import guard_outputs
from .terminal import note, plain

_REFUSED = 2
_PACKAGE = "oneop.cli"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


@keeps_subnormals
def run_command(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal cannot encode
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(message)
            args = _parse(arguments)
            with guard_outputs(args):
                status: int = args.run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        raise
    except ToolError as error:
        note(f"error: {error.message}")
        for line in error.output.expandtabs().splitlines():
            print(plain(line), file=sys.stderr)
    except Error as error:
        note(f"error: {error}")
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename:
            raise BrokenPipeError from error  # as Windows reports one
        note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError as error:
        note(f"error: out of memory. {error}")
    return _REFUSED


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="oneop", description="Run, inspect and compare TFLite models.")
    parser.add_argument("--version", action="version", version=f"oneop {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    package = importlib.import_module(_PACKAGE)
    names = [m.name for m in pkgutil.iter_modules(package.__path__) if not m.ispkg and m.name != "main"]
    chosen = arguments[0] if arguments and arguments[0] in names else None
    for name in [chosen] if chosen else names:
        module = importlib.import_module(f"{_PACKAGE}.{name}")
        description = module.__doc__ or ""
        command = commands.add_parser(name, help=description.partition("\n")[0], description=description)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    if chosen:
        return command.parse_intermixed_args(arguments[1:])  # so that input files may follow an option
    return parser.parse_args(arguments or ["--help"])
