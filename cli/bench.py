"""Time a model, beside LiteRT if that is installed, and show where the time goes."""

import argparse
import importlib.util
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ..schema.reader import read
from ..schema.values import Array
from ..testing.endpoints import fed_inputs
from ..testing.timing import Timing, latencies, profile
from .common.inputs import add_inputs, read_inputs
from .common.options import add_interpreter_options, add_json, add_model, open_interpreter
from .common.terminal import note, print_json, print_table, say

_PEERS = {"LiteRT with XNNPACK": "AUTO", "LiteRT's reference kernels": "BUILTIN_REF"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    parser.add_argument("--seconds", type=_duration, default=0.5, help="how long to time each runtime (0.5)")
    parser.add_argument("--alone", action="store_true", help="do not time LiteRT")
    add_json(parser)
    add_interpreter_options(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
    inputs, start = read_inputs(args, model), time.perf_counter()
    interpreter = open_interpreter(args, content)
    interpreter.run(*inputs)
    first_result = time.perf_counter() - start
    runtimes = {"oneop": interpreter}
    if not args.alone:
        runtimes |= _peers(bytes(content), dict(zip(fed_inputs(model), inputs, strict=True)), args.threads)
    calls = [runtime.invoke for runtime in runtimes.values()]
    times = dict(zip(runtimes, latencies(calls, args.seconds), strict=True))
    kernels = profile(interpreter, args.seconds)
    if args.json:
        print_json({"seconds": times, "first_result": first_result, "kernels": list(map(asdict, kernels))})
        return 0
    _print_profile(kernels)
    say(f"first result after {first_result:.2f} s")
    for name, seconds in times.items():
        ratio = "" if name == "oneop" else f", {seconds / times['oneop']:.2f} times oneop's"
        say(f"{name}: {seconds * 1e6:,.1f} us{ratio}")
    return 0


def _duration(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _peers(content: bytes, inputs: Mapping[int, Array], threads: int) -> dict[str, Any]:
    if not importlib.util.find_spec("ai_edge_litert"):
        note("to time LiteRT too: pip install ai-edge-litert")
        return {}
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    peers = {}
    for name, mode in _PEERS.items():
        try:
            peer = Interpreter(
                None, content, num_threads=threads, experimental_op_resolver_type=OpResolverType[mode]
            )
            for index, array in inputs.items():
                peer.resize_tensor_input(index, array.shape)
            peer.allocate_tensors()
            for index, array in inputs.items():
                peer.set_tensor(index, array)
            peer.invoke()
        except (ValueError, RuntimeError) as error:
            note(f"{name} cannot run this model: {error}")
        else:
            peers[name] = peer
    return peers


def _print_profile(kernels: Sequence[Timing]) -> None:
    total = sum(kernel.seconds for kernel in kernels)
    rows = [
        (
            ",".join(map(str, kernel.indices)),
            " + ".join(kernel.ops),
            kernel.output,
            f"{kernel.seconds * 1e6:,.1f}",
            f"{kernel.seconds / total:.1%}" if total else "",
            _rate(kernel),
            kernel.target,
        )
        for kernel in kernels
    ]
    numbers = ("us", "share", "GMAC/s")
    print_table(("op", "kernel", "output", *numbers, "target"), rows, right=numbers)


def _rate(kernel: Timing) -> str:
    if not (kernel.multiplications and kernel.seconds):
        return ""
    return f"{kernel.multiplications / kernel.seconds / 1e9:.1f}"
