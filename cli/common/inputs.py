"""From the files named on the command line to the arrays that a model takes."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oneop.kernels.machine.limits import Limits
from oneop.schema.errors import UsageError
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.models.endpoints import Endpoints, endpoints, is_stack, random_inputs

from .conversion import Conversion
from .files import Named, read_file
from .options import whole
from .terminal import note

InputFile = tuple[int | None, Path]  # with the position of its input, if the user named one


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="[NAME=]FILE",
        help=".npy, .npz, .bin, .json, CSV or other text, .wav or an image; random values if there is none",
    )
    group = parser.add_argument_group("inputs")
    group.add_argument("--seed", type=whole, default=0, help="for random inputs (default 0)")
    group.add_argument(
        "--values",
        choices=["real", "codes"],
        help="what a file holds for a quantized input (default: codes if it has the input's own type)",
    )
    group.add_argument(
        "--pixel-range",
        nargs=2,
        type=float,
        metavar=("BLACK", "WHITE"),
        help="the real values of an image's pixels (default: 0 1, or all the codes of an 8-bit input)",
    )


def read_inputs(args: argparse.Namespace, model: Model, signature: str | None = None) -> list[Array]:
    """An array for each input, in order: from the files of `add_inputs`, or random if there are none."""
    inputs = endpoints(model, signature)[0]
    if not args.inputs:
        max_bytes = getattr(args, "max_bytes", Limits.max_bytes)
        return random_inputs((spec for _, spec in inputs), args.seed, max_bytes)
    files = [split_argument(argument, inputs) for argument in args.inputs]
    return read_run(args, files, inputs, lambda path, remark: note(f"{path}: {remark}"))


def read_run(
    args: argparse.Namespace,
    files: Sequence[InputFile],
    inputs: Endpoints,
    on_remark: Callable[[Path, str], None],
    keeps_real: bool = False,
) -> list[Array]:
    arrays: dict[int, Array] = {}
    for position, path in sorted(files, key=lambda file: file[0] is None):  # the named ones first
        try:
            content = read_file(path)
            for k, values in _assigned(content, position, inputs, list(arrays)):
                name, spec = inputs[k]
                conversion = Conversion(name, spec, args.values, args.pixel_range, keeps_real)
                arrays[k] = _with_stacks(conversion, values) if keeps_real else conversion.of(values)
                for remark in conversion.remarks:
                    on_remark(path, remark)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
    if missing := [entry for k, entry in enumerate(inputs) if k not in arrays]:
        raise UsageError(f"no file gives {_listed(missing)}")
    return [arrays[k] for k in range(len(inputs))]


def _with_stacks(conversion: Conversion, content: object) -> Array:
    """An array of N runs stays one, with each run in the input's shape."""
    if isinstance(content, np.ndarray | list):
        shape = content.shape if isinstance(content, np.ndarray) else np.array(content, object).shape
        if is_stack(shape, conversion.spec):
            runs = [
                content[k, ...] if isinstance(content, np.ndarray) else content[k] for k in range(shape[0])
            ]
            return np.stack([conversion.of(run) for run in runs])
    return conversion.of(content)


def split_argument(argument: str, inputs: Endpoints) -> InputFile:
    """`NAME=FILE` as the input's position and the path. A file's own name may hold `=` too."""
    if "=" not in argument or Path(argument).exists():
        return None, Path(argument)
    name, _, path = argument.partition("=")
    return _position(name, inputs), Path(path)


def _position(name: str, inputs: Endpoints) -> int:
    names = [name for name, _ in inputs]
    if name in names:
        return names.index(name)
    number = name.removeprefix("arr_")  # as numpy.savez names its positional arguments
    if number in map(str, range(len(names))):
        return int(number)
    raise UsageError(f"the model has no input {name!r}; it has {_listed(inputs)}")


def _assigned(
    content: object, position: int | None, inputs: Endpoints, taken: Sequence[int]
) -> list[tuple[int, object]]:
    """Which inputs a file's content goes to."""
    if isinstance(content, Named) and len(content) == 1 and (position is not None or len(inputs) == 1):
        (content,) = content.values()
    if isinstance(content, Named) and position is not None:
        name = inputs[position][0]
        if name not in content:
            raise UsageError(f"it holds {list(content)}, and none of them is {name!r}")
        content = content[name]
    free = [k for k in range(len(inputs)) if k not in taken]
    if isinstance(content, Named):
        pairs = [(_position(name, inputs), values) for name, values in content.items()]
    elif position is None and not free:
        raise UsageError(f"no input is left for it: the model takes {_listed(inputs)}")
    else:
        pairs = [(free[0] if position is None else position, content)]
    given = [*taken, *(k for k, _ in pairs)]
    if repeated := [k for k in given if given.count(k) > 1]:
        raise UsageError(f"input {inputs[repeated[0]][0]!r} is given twice")
    return pairs


def _listed(inputs: Endpoints) -> str:
    described = (f"{name!r} ({replace(spec, quantization=None)!r})" for name, spec in inputs)
    return ", ".join(described) or "no inputs"
