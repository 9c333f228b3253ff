"""Times one-op models, or the files given, on oneop and on LiteRT in turn.

python benchmarks/latency.py [MODEL...] [--threads N] [--target reference --peer BUILTIN_REF] [--chart FILE]

A free length is 96. A model with several signatures gets a row for each, timed through its runner.
"""

import argparse
import html
import math
import os
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # read once, when NumPy loads

import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT
from ai_edge_litert.interpreter import OpResolverType

import oneop
from oneop import SingleOpModel, f32, i8, i32
from oneop.schema.spec import FREE
from oneop.testing.models.endpoints import endpoints, fed_inputs, random_inputs
from oneop.testing.timing.calls import latencies, warm_up

LENGTH = 96


def parameters(t, *shape, axis=0):
    """Weights and a bias."""
    values = np.random.default_rng(0).normal(0, 0.1, shape)
    weights = f32.constant(values) if t is f32 else i8.symmetric(values, axis)
    return weights, (f32 if t is f32 else i32).constant([0] * shape[axis])


def one_op_models():
    for t, label in ((f32, "float"), (i8.range(-4, 4), "int8")):
        for size, (side, c) in {"small": (8, 16), "large": (56, 64)}.items():
            x, binary = t[1, side, side, c], "DIV" if t is f32 else "ADD"
            models = {
                binary: SingleOpModel(binary, x, x),
                "AVERAGE_POOL_2D": SingleOpModel("AVERAGE_POOL_2D", x, filter=3, stride=2),
                "MAX_POOL_2D": SingleOpModel("MAX_POOL_2D", x, filter=3, stride=2),
                "FULLY_CONNECTED": SingleOpModel(
                    "FULLY_CONNECTED", t[side // 8, 8 * c], *parameters(t, 8 * c, 8 * c)
                ),
                "CONV_2D 1x1": SingleOpModel("CONV_2D", x, *parameters(t, c, 1, 1, c)),
                "CONV_2D 3x3": SingleOpModel("CONV_2D", x, *parameters(t, c, 3, 3, c)),
                "DEPTHWISE_CONV_2D": SingleOpModel(
                    "DEPTHWISE_CONV_2D", x, *parameters(t, 1, 3, 3, c, axis=3)
                ),
            }
            models |= {op: SingleOpModel(op, x) for op in ("TANH", "LOGISTIC", "GELU", "LEAKY_RELU")}
            models["DEPTHWISE_CONV_2D, stride 2"] = SingleOpModel(
                "DEPTHWISE_CONV_2D", x, *parameters(t, 1, 3, 3, c, axis=3), stride=2
            )
            models["QUANTIZE"] = SingleOpModel("QUANTIZE", x, output=i8.range(-3, 3))
            yield from ((f"{name}, {label}, {size}", model.to_bytes()) for name, model in models.items())


def inputs_of(model, signature=None):
    specs = [spec for _, spec in endpoints(model, signature)[0]]
    shapes = [[*x.shape[:1], *(LENGTH if n == FREE else n for n in x.signature[1:])] for x in specs]
    return random_inputs(replace(x, signature=tuple(shape)) for x, shape in zip(specs, shapes, strict=True))


def caches_of(model):
    """As `aliases`: a decoder's signatures give each cache's input and output one name."""
    return {
        entry.signature_key: {
            x.name: x.name for x in entry.inputs if x.name in {y.name for y in entry.outputs}
        }
        for entry in model.signature_defs
    }


def calls(content, args):
    """For each row: what follows the model's name, and the call to time on each runtime."""
    model, peer = oneop.load(content), OpResolverType[args.peer]
    caches = caches_of(model) if args.keep_caches else {}
    options = {"target": args.target, "floats": args.floats, "aliases": caches}
    ours = oneop.Interpreter(model_content=content, num_threads=args.threads, **options)
    theirs = LiteRT(None, content, num_threads=args.threads, experimental_op_resolver_type=peer)
    if len(model.signature_defs) < 2:
        inputs = dict(zip(fed_inputs(model), inputs_of(model), strict=True))
        warm_up(ours, inputs)
        warm_up(theirs, inputs)
        yield "", [ours.invoke, theirs.invoke]
        return
    for key in ours.get_signature_list():
        inputs = dict(zip(dict(endpoints(model, key)[0]), inputs_of(model, key), strict=True))
        passed = {name: array for name, array in inputs.items() if name not in caches.get(key, ())}
        mine, other = ours.get_signature_runner(key), theirs.get_signature_runner(key)
        yield f", {key}", [partial(mine, **passed), partial(other, **inputs)]


def chart(ratios, peer):
    """Bars on a logarithmic scale: to the right of the line, oneop is faster."""
    left, row = 340, 20
    unit = 360 / math.log2(max(8, *ratios.values()))  # the longest bar and its label fit
    height = row * len(ratios) + 50
    parts = [f'<rect width="760" height="{height}" fill="white"/>']
    parts.append(f'<text x="10" y="18" font-weight="bold">{peer}\'s time over oneop\'s (log scale)</text>')
    for k, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, length = 32 + row * k, unit * math.log2(ratio)
        bar = f'x="{left + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="15"'
        parts.append(f'<text x="10" y="{y + 12}">{html.escape(name)}</text>')
        parts.append(f'<rect {bar} fill="{"#2a7ab0" if ratio >= 1 else "#c8502e"}"/>')
        parts.append(f'<text x="{left + max(length, 0) + 5:.0f}" y="{y + 12}">{ratio:.2f}x</text>')
    parts.append(f'<path d="M{left} 28V{height - 14}" stroke="black"/>')
    frame = f'viewBox="0 0 760 {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--target", default="jit")
    parser.add_argument("--peer", default="AUTO", help="an OpResolverType; AUTO is XNNPACK")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--floats", default="exact")
    parser.add_argument("--keep-caches", action="store_true", help="oneop keeps a decoder's caches in place")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    args = parser.parse_args()
    peer, ratios = "XNNPACK" if args.peer == "AUTO" else args.peer, {}
    print(f"| Model | oneop, µs | {peer}, µs | Ratio |\n|---|--:|--:|--:|")
    for name, content in [(path.stem, path.read_bytes()) for path in args.models] or one_op_models():
        for suffix, pair in calls(content, args):
            mine, other = latencies(pair)
            ratios[name + suffix] = other / mine
            print(
                f"| {name}{suffix} | {mine * 1e6:,.1f} | {other * 1e6:,.1f} | {other / mine:.2f} |",
                flush=True,
            )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios.values()):.2f}")
    if args.chart:
        args.chart.write_text(chart(ratios, peer))


if __name__ == "__main__":
    main()
