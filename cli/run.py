"""Run a model on input files, or on random values, and print or save its outputs."""

import argparse
import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oneop.schema.atomic import write_atomically
from oneop.schema.errors import UsageError
from oneop.schema.reader import read
from oneop.schema.spec import Spec
from oneop.schema.values import Array, encode
from oneop.testing.models.endpoints import endpoints
from oneop.testing.values.raw import for_npy

from .common.inputs import add_inputs, read_inputs
from .common.options import add_interpreter_options, add_json, add_model, add_signature, open_interpreter
from .common.outputs import add_output
from .common.terminal import note, print_json, say, to_json

_FORMATS = (".npz", ".npy", ".bin", ".json")
_UNSAFE = re.compile(
    r"[\x00-\x1f\\\ud800-\udfff]"
)  # controls, Windows' separator, and bytes that are not UTF-8
_LONGEST_NAME = 10_000  # a zip allows 65,535 bytes
Outputs = Mapping[str, tuple[Spec, Array]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    add_output(parser, "-o", "--output", metavar="FILE", help=f"save as {', '.join(_FORMATS)}")
    add_signature(parser)
    add_json(parser)
    add_interpreter_options(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
    inputs, declared = endpoints(model, args.signature)
    if args.output:
        _check_format(args.output, len(declared))
    interpreter = open_interpreter(args, content)
    arrays = read_inputs(args, model, args.signature)
    if args.signature is None:
        results = list(interpreter.run(*arrays))
    else:
        named = {name: array for (name, _), array in zip(inputs, arrays, strict=True)}
        by_name = interpreter.get_signature_runner(args.signature)(**named)
        results = [by_name[name] for name, _ in declared]
    if inputs and not args.inputs:
        note(f"no input files: ran on random values with seed {args.seed}")
    outputs: dict[str, tuple[Spec, Array]] = {}
    for k, ((name, spec), result) in enumerate(zip(declared, results, strict=True)):
        array = np.asarray(result, object if isinstance(result, bytes) else None)
        while name in outputs:
            name += f"#{k}"
        outputs[name] = spec[array.shape], array
    if args.output:
        write_atomically(args.output, [_encoded(outputs, args.output.suffix.lower())])
    if args.json:
        print_json(_report(outputs))
    else:
        _print(outputs, args.output)
    return 0


def _check_format(path: Path, count: int) -> None:
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise UsageError(f"outputs are saved as {', '.join(_FORMATS)}; got {str(path)!r}")
    if suffix in (".npy", ".bin") and count != 1:
        raise UsageError(f"a {suffix} file holds one output, and the model has {count}: use .npz")


def _real(spec: Spec, array: Array) -> Array:
    with np.errstate(all="ignore"):
        return spec.quantization.dequantize(array) if spec.quantization else array


def _report(outputs: Outputs) -> dict[str, Any]:
    entries = [
        {"name": name, "type": spec.type, "shape": array.shape, "values": _real(spec, array)}
        | ({"codes": array} if spec.quantization else {})
        for name, (spec, array) in outputs.items()
    ]
    return {"outputs": entries}


def _print(outputs: Outputs, saved: Path | None) -> None:
    for name, (spec, array) in outputs.items():
        say(f"{name}: {spec!r}")
        if saved:
            continue
        shown = {"codes ": array} if spec.quantization else {}
        for label, values in {**shown, "values": _real(spec, array)}.items():
            prefix = f"  {label} "
            print(prefix + np.array2string(values, 100, prefix=prefix, threshold=256))
    if saved:
        say(f"saved {saved}")


def _encoded(outputs: Outputs, suffix: str) -> bytes:
    if suffix == ".json":
        return f"{to_json(_report(outputs))}\n".encode()
    if suffix == ".npz":
        # Not numpy.savez, whose keywords a tensor's name could collide with.
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, (_, array) in outputs.items():
                key = _member_name(name)
                while key != name and (key in outputs or f"{key}.npy" in archive.NameToInfo):
                    key += "%"
                if key != name:
                    note(f"output {name!r:.200} is saved as {key!r:.200}, which is safe to unpack")
                archive.writestr(f"{key}.npy", _npy(array))
        return file.getvalue()
    ((spec, array),) = outputs.values()
    return _npy(array) if suffix == ".npy" else encode(array, spec.type)


def _member_name(name: str) -> str:
    """The name itself, unless it is no file name or would leave the folder where the archive is unpacked."""
    parts = _UNSAFE.sub(lambda odd: f"%{ord(odd[0]):02x}", name[:_LONGEST_NAME]).split("/")
    return "/".join(part if part.strip(".") else f"%{part}" for part in parts)


def _npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, for_npy(array), allow_pickle=False)
    return file.getvalue()
