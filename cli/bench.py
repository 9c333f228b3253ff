"""Time a model, beside LiteRT if that is installed, and show where the time goes."""

import argparse
import importlib.util
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from oneop.schema.errors import UsageError
from oneop.schema.reader import load, read
from oneop.schema.spec import FREE
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.models.endpoints import endpoints, fed_inputs, random_inputs
from oneop.testing.models.subgraphs import signature_content
from oneop.testing.timing.calls import latencies, warm_up
from oneop.testing.timing.profiling import Timing, profile

from .common.inputs import add_inputs, read_inputs
from .common.options import (
    add_interpreter_options,
    add_json,
    add_model,
    add_signature,
    note_other_signatures,
    open_interpreter,
)
from .common.shapes import add_shapes, input_position
from .common.terminal import note, print_json, print_table, say

_PEERS = {"LiteRT with XNNPACK": "AUTO", "LiteRT's reference kernels": "BUILTIN_REF"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    add_signature(parser)
    add_shapes(parser, "the shape of a random input")
    parser.add_argument("--seconds", type=_duration, default=0.5, help="how long to time each runtime (0.5)")
    parser.add_argument("--alone", action="store_true", help="do not time LiteRT")
    parser.add_argument(
        "--fusion", action="store_true", help="say why each kernel was not fused with its readers"
    )
    add_json(parser)
    add_interpreter_options(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
    note_other_signatures(args, model)
    if args.signature is not None:
        content = signature_content(content, args.signature)
        model = load(content)
    names = [name for name, _ in endpoints(model, args.signature)[0]]
    inputs, unchosen = _inputs(args, model)
    start = time.perf_counter()
    interpreter = open_interpreter(args, content)
    interpreter.run(*inputs)
    first_result = time.perf_counter() - start
    runtimes = {"oneop": interpreter}
    if not args.alone:
        runtimes |= _backends(bytes(content), dict(zip(fed_inputs(model), inputs, strict=True)), args.threads)
    calls = [runtime.invoke for runtime in runtimes.values()]
    times = dict(zip(runtimes, latencies(calls, args.seconds), strict=True))
    kernels = profile(interpreter, args.seconds)
    remarks = [
        f"input {names[k]!r} has a free dimension and was timed at {list(inputs[k].shape)}; "
        f"choose another with --shape {names[k]}=SIZES"
        for k in unchosen
    ]
    if args.json:
        for remark in remarks:
            note(remark)
        print_json(
            {
                "seconds": times,
                "first_result": first_result,
                "kernels": list(map(asdict, kernels)),
                "signature": args.signature,
                "inputs": [{"name": name, "shape": x.shape} for name, x in zip(names, inputs, strict=True)],
            }
        )
        return 0
    _print_profile(kernels)
    if args.fusion:
        _print_fusion(kernels)
    say(f"first result after {first_result:.2f} s")
    for name, seconds in times.items():
        ratio = "" if name == "oneop" else f", {seconds / times['oneop']:.2f} times oneop's"
        say(f"{name}: {seconds * 1e6:,.1f} us{ratio}")
    for remark in remarks:
        say(remark)
    return 0


def _inputs(args: argparse.Namespace, model: Model) -> tuple[list[Array], list[int]]:
    """The arrays to time, and the positions of those with a free dimension whose size nobody chose."""
    if args.inputs:
        if args.shape:
            raise UsageError("--shape is for random inputs; an input file has its own shape")
        return read_inputs(args, model, args.signature), []
    declared = endpoints(model, args.signature)[0]
    names, specs = [name for name, _ in declared], [spec for _, spec in declared]
    tensors = [model.subgraphs[0].tensors[index] for index in fed_inputs(model)[: len(names)]]
    free = [k for k, tensor in enumerate(tensors) if FREE in tensor.shape_signature]
    shapes = {input_position(name, names, free): shape for name, shape in args.shape}
    for position, shape in shapes.items():
        specs[position] = replace(specs[position], signature=shape)
    return random_inputs(specs, args.seed, args.max_bytes), [k for k in free if k not in shapes]


def _duration(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _backends(content: bytes, inputs: Mapping[int, Array], threads: int) -> dict[str, Any]:
    if not importlib.util.find_spec("ai_edge_litert"):
        note("to time LiteRT too: pip install ai-edge-litert")
        return {}
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    backends = {}
    for name, mode in _PEERS.items():
        try:
            backend = Interpreter(
                None, content, num_threads=threads, experimental_op_resolver_type=OpResolverType[mode]
            )
            warm_up(backend, inputs)
        except (ValueError, RuntimeError) as error:
            note(f"{name} cannot run this model: {error}")
        else:
            backends[name] = backend
    return backends


def _print_profile(kernels: Sequence[Timing]) -> None:
    total = sum(kernel.seconds for kernel in kernels)
    rows = [
        (
            ",".join(map(str, kernel.indices)),
            _title(kernel),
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
    for op, reason in dict.fromkeys((kernel.ops[0], kernel.reason) for kernel in kernels if kernel.reason):
        say(f"{op} runs on the reference target: {reason}")


def _print_fusion(kernels: Sequence[Timing]) -> None:
    rows = [(",".join(map(str, x.indices)), _title(x), x.why_stored) for x in kernels if x.why_stored]
    if rows:
        print_table(("op", "kernel", "its output is stored because"), rows)
    else:
        say("nothing is fused: that takes the jit target and several operators")


def _title(kernel: Timing) -> str:
    title = ": ".join([*kernel.inside, " + ".join(kernel.ops)])
    return f"{title}, {kernel.runs:,} times" if kernel.runs > 1 else title


def _rate(kernel: Timing) -> str:
    if not (kernel.multiplications and kernel.seconds):
        return ""
    return f"{kernel.multiplications / kernel.seconds / 1e9:.1f}"
