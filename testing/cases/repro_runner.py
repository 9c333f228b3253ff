"""The code of a repro script. `repro.py` copies the parts that a case needs, so it imports no oneop."""

import argparse
import base64
import faulthandler
import importlib.util
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import types
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def tensor(dtype: str, shape: Sequence[int], values: Any) -> Any:
    if isinstance(values, str):
        return np.frombuffer(unpacked(values), dtype).reshape(shape).copy()
    return np.array(values, dtype).reshape(shape)


class Run(NamedTuple):
    inputs: list[Any]
    expected: list[Any]  # the outputs
    allowed: list[Any]  # how far each value may be off
    wrong: list[Any]  # what the backend gave when the fault was found


class LiteRt:
    def __init__(self, resolver: str = "BUILTIN_REF", delegate: str = "", options: Any = None) -> None:
        from ai_edge_litert import interpreter

        self.api, self.resolver = interpreter, interpreter.OpResolverType[resolver]
        self.delegates = [interpreter.load_delegate(delegate, options)] if delegate else []

    def compile(self, model: bytes) -> Callable[..., Any]:
        registerers = []
        if b"odml." in model:
            registerers.append(importlib.import_module("ai_edge_litert.pywrap_genai_ops").GenAIOpsRegisterer)
        interpreter = self.api.InterpreterWithCustomOps(
            custom_op_registerers=registerers,
            model_content=model,
            experimental_delegates=self.delegates,
            experimental_op_resolver_type=self.resolver,
        )
        interpreter.allocate_tensors()

        def run(*inputs: Any) -> list[Any]:
            for detail, array in zip(interpreter.get_input_details(), inputs, strict=False):
                if array.shape != tuple(detail["shape"]):
                    interpreter.resize_tensor_input(detail["index"], array.shape)
            interpreter.allocate_tensors()
            for detail, array in zip(interpreter.get_input_details(), inputs, strict=False):
                interpreter.set_tensor(
                    detail["index"], array if array.ndim else np.array(array.item(), detail["dtype"])
                )
            interpreter.invoke()
            return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

        return run


class Micro:
    def __init__(self, output_count: int) -> None:
        from tflite_micro.python.tflite_micro import runtime

        self.api, self.output_count = runtime, output_count

    def compile(self, model: bytes) -> Callable[..., Any]:
        interpreter = self.api.Interpreter.from_bytes(model, arena_size=1 << 28)

        def run(*inputs: Any) -> list[Any]:
            for position, array in enumerate(inputs):
                interpreter.set_input(array, position)
            interpreter.invoke()
            return [np.array(interpreter.get_output(k)) for k in range(self.output_count)]

        return run


class Target:
    def __init__(self, **options: Any) -> None:
        self.api, self.options = importlib.import_module("oneop"), options

    def compile(self, model: bytes) -> Any:
        return self.api.Interpreter(model_content=model, **self.options).run


class Command:
    """`WORDS... MODEL INPUT... OUTPUT...`, with tensors as files of bare bytes."""

    def __init__(self, words: list[str], runs: list[Run], bits: dict[str, int], timeout: float) -> None:
        if not shutil.which(words[0]):
            raise FileNotFoundError(words[0])
        self.words, self.runs, self.timeout = words, runs, timeout
        self.bits = bits  # for each value, in the files that pack several into a byte

    def compile(self, model: bytes) -> Callable[..., Any]:
        patterns = (run.expected for run in self.runs)

        def run(*inputs: Any) -> list[Any]:
            with tempfile.TemporaryDirectory() as folder:
                given = {Path(folder, f"input{k}.bin"): array for k, array in enumerate(inputs)}
                wanted = {Path(folder, f"output{k}.bin"): like for k, like in enumerate(next(patterns))}
                (file := Path(folder, "model.tflite")).write_bytes(model)
                for path, array in given.items():
                    self.write(path, array)
                environment = {**os.environ, "ONEOP_INPUT_SHAPES": json.dumps([x.shape for x in inputs])}
                status = subprocess.call(
                    [*self.words, file, *given, *wanted], env=environment, timeout=self.timeout
                )
                if status:
                    raise (NotImplementedError if status == 77 else RuntimeError)(f"its status is {status}")
                return [self.read(path, like) for path, like in wanted.items()]

        return run

    def write(self, path: Path, array: Any) -> None:
        if array.dtype.hasobject:
            offsets = np.cumsum([4 * array.size + 8, *map(len, array.flat)])
            path.write_bytes(np.array([array.size, *offsets], "<i4").tobytes() + b"".join(array.flat))
        elif bits := self.bits.get(path.stem):
            np.packbits(array.reshape(-1, 1) >> np.arange(bits) & 1, bitorder="little").tofile(path)
        else:
            path.write_bytes(array.tobytes())

    def read(self, path: Path, like: Any) -> Any:
        data = path.read_bytes()
        if like.dtype.hasobject:
            offsets = np.frombuffer(data, "<i4", like.size + 1, 4)
            values = np.array([data[offsets[k] : offsets[k + 1]] for k in range(like.size)], object)
        elif bits := self.bits.get(path.stem):
            digits = np.unpackbits(np.frombuffer(data, np.uint8), count=like.size * bits, bitorder="little")
            values = (
                np.packbits(digits.reshape(-1, bits), 1, "little").view(like.dtype) << 8 - bits >> 8 - bits
            )
        else:
            values = np.frombuffer(data, like.dtype)
        return values.reshape(like.shape)


def defined_in(source: str, name: str, file: str = "") -> Any:
    """`file` is where the source came from, if it needs what lies beside it."""
    module = sys.modules["adapter"] = types.ModuleType("adapter")
    if file:
        module.__file__ = file
        sys.path.insert(0, os.path.dirname(file))
    exec(compile(source, "<adapter>", "exec"), vars(module))
    return getattr(module, name)


def configured(code: Any, arguments: dict[str, Any], attributes: dict[str, Any]) -> Any:
    vars(backend := code(**arguments)).update(attributes)
    return backend


def differences(run: Run, outputs: Any) -> list[str]:
    outputs = [np.asarray(x) for x in ([outputs] if hasattr(outputs, "__array__") else outputs)]
    if len(outputs) != len(run.expected):
        return [f"{len(outputs)} outputs, expected {len(run.expected)}"]
    lines = []
    for k, (got, expected, allowed) in enumerate(zip(outputs, run.expected, run.allowed, strict=True)):
        if got.dtype.kind in "SU":
            got = (np.char.encode(got) if got.dtype.kind == "U" else got).astype(object)
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            lines.append(f"output {k}: {got.dtype} {got.shape}, expected {expected.dtype} {expected.shape}")
            continue
        wrong = np.asarray(got != expected)
        if np.any(allowed) or got.dtype.kind not in "biuO":
            with np.errstate(all="ignore"):
                a, b = got.astype(np.complex128), expected.astype(np.complex128)
                wrong = wrong & ~(np.abs(a - b) <= allowed) & ~(np.isnan(a) & np.isnan(b))
        if wrong.any():
            lines.append(f"output {k}: {wrong.sum()} of {wrong.size} values differ")
            for at in np.argwhere(wrong)[:8].tolist():
                lines.append(f"  at {at}: {got[tuple(at)]!s}, expected {expected[tuple(at)]!s}")
    return lines


def agrees(name: str, backend: Any, model: bytes, runs: list[Run], timeout: float) -> bool:
    print(f"{name}:", flush=True)
    faulthandler.dump_traceback_later(timeout + 1, exit=True)  # a hang
    invoke = backend.compile(model)
    for number, run in enumerate(runs):
        faulthandler.dump_traceback_later(timeout + 1, exit=True)
        if lines := differences(run, invoke(*(x.copy() for x in run.inputs))):
            print("\n".join([f"  WRONG in run {number}", *(f"  {line}" for line in lines)]))
            return False
    print("  gives the expected values")
    return True


def main(name: str, backend: Any, model: bytes, runs: list[Run], timeout: float, versions: Any) -> int:
    parser = argparse.ArgumentParser(epilog="The status is 0 if it is right, and 2 if it could not be asked.")
    parser.add_argument("other", nargs="?", metavar="FILE.py:NAME", help="another object with compile(model)")
    parser.add_argument("--litert", action="store_true", help="only ask LiteRT's reference kernels")
    parser.add_argument("--save", type=argparse.FileType("xb"), metavar="FILE", help="only write the model")
    args = parser.parse_args()
    if args.save:
        with args.save:
            args.save.write(model)
        return 0
    faulthandler.enable()  # a crash
    if args.litert:
        return int(not agrees("LiteRT's reference kernels", LiteRt(), model, runs, max(timeout, 60)))
    print("Found with", ", ".join(f"{package} {version}" for package, version in versions.items()))
    for run in (run for run in runs if run.wrong):
        print("\n  ".join([f"Then, {name} gave:", *differences(run, run.wrong)]))
    sys.stdout.flush()
    if importlib.util.find_spec("ai_edge_litert"):  # in a process of its own, as it may crash too
        if (status := subprocess.call([sys.executable, __file__, "--litert"])) not in (0, 1):
            print(f"  ended with status {status}")
    else:
        print("For a second opinion: pip install ai-edge-litert")
    try:
        if args.other:
            file, _, name = args.other.rpartition(":")
            sys.path.insert(0, os.path.dirname(file))
        elif not backend:
            raise LookupError("this script does not hold it; name it as FILE.py:NAME")
        made = runpy.run_path(file)[name] if args.other else backend()
        made = made() if isinstance(made, type) else made
    except Exception as error:
        print(f"{name} could not be loaded: {error!r}")
        return 2
    try:
        return int(not agrees(name, made, model, runs, timeout))
    except (ImportError, NotImplementedError) as error:
        print(f"  does not run the model: {error!r}")
        return 2
