"""Show a model's inputs, outputs, operators, tensors, quantization and oneop's arena size."""

import argparse
import textwrap
from collections import Counter
from dataclasses import asdict
from typing import Any

from oneop.kernels.types import EIGHT_BIT, SUB_BYTE
from oneop.schema.codec import Bytes
from oneop.schema.errors import ModelError, PrepareError, UsageError
from oneop.schema.quantization import Quantization
from oneop.schema.reader import read
from oneop.schema.tables import OMITTED, BlockwiseQuantization, Model, Operator, Tensor
from oneop.schema.validate import validate_tensor
from oneop.schema.wording import counted
from oneop.testing.models.endpoints import find_signature
from oneop.testing.models.subgraphs import callees, signature_content

from .common.options import add_interpreter_options, add_json, add_model, add_signature, open_interpreter
from .common.terminal import plain, print_json, print_table, say

Report = dict[str, Any]
_WIDTH, _LABEL_WIDTH = 110, 11  # of the summary, in columns
_GLUE = "\N{NO-BREAK SPACE}"  # keeps two words on one line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--summary", action="store_true", help="leave out the operator and tensor tables")
    add_signature(parser, default="all of them")
    add_json(parser)
    add_interpreter_options(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model, check_tensors=False)
    main = 0 if args.signature is None else find_signature(model, args.signature).subgraph_index
    report: Report = {
        "file_bytes": len(content),
        "description": model.description,
        "metadata": [entry.name for entry in model.metadata],
        "signatures": [
            {
                "key": entry.signature_key,
                "subgraph": entry.subgraph_index,
                "inputs": {alias.name: alias.tensor_index for alias in entry.inputs},
                "outputs": {alias.name: alias.tensor_index for alias in entry.outputs},
            }
            for entry in model.signature_defs
            if args.signature in (None, entry.signature_key or "")
        ],
        "subgraphs": [_subgraph(model, number) for number in range(len(model.subgraphs))],
    }
    trials = {main: _allocate(args, content, args.signature if main else None, report["subgraphs"][main])}
    report |= trials[main]
    for entry in report["signatures"]:
        if (number := entry["subgraph"]) not in trials:
            trials[number] = _allocate(args, content, entry["key"] or "", report["subgraphs"][number])
        entry |= trials[number]
    if args.json:
        print_json(report)
        return 0
    shown = list(range(len(model.subgraphs)))
    if args.signature is not None:
        shown = [main, *callees(model, model.subgraphs[main])]
    _print_summary(report, args.model, shown)
    for number in [] if args.summary else shown:
        say()
        if len(model.subgraphs) > 1:
            say(f"subgraph {number} {model.subgraphs[number].name or ''}")
        _print_tables(report["subgraphs"][number])
    return 0


def _allocate(args: argparse.Namespace, content: Bytes, signature: str | None, graph: Report) -> Report:
    """Gives a signature's arena size or why it cannot run, and fills in its operators' targets."""
    try:
        if signature is not None:
            content = signature_content(content, signature)
        interpreter = open_interpreter(args, content)
        for node in interpreter.nodes:
            graph["operators"][node.index]["target"] = node.target
        return {"arena_bytes": interpreter.arena_bytes, "cannot_run": None}
    except (PrepareError, ModelError) as error:  # a model that cannot run is still worth looking at
        return {"arena_bytes": None, "cannot_run": str(error)}


def _subgraph(model: Model, number: int) -> Report:
    graph = model.subgraphs[number]
    return {
        "name": graph.name,
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "operators": [_operator(model, k, operator) for k, operator in enumerate(graph.operators)],
        "tensors": [_tensor(model, number, index) for index in range(len(graph.tensors))],
    }


def _operator(model: Model, index: int, operator: Operator) -> Report:
    options = vars(operator.options) if operator.options else {}
    return {
        "index": index,
        "op": str(model.op(operator)),
        "version": model.operator_codes[operator.opcode_index].version,
        "inputs": operator.inputs,
        "outputs": operator.outputs,
        "options": {k: f"{len(v)} bytes" if isinstance(v, memoryview) else v for k, v in options.items()},
        "target": None,
    }


def _tensor(model: Model, subgraph: int, index: int) -> Report:
    tensor = model.subgraphs[subgraph].tensors[index]
    data = model.data(tensor) if tensor.buffer < len(model.buffers) else None
    quantization, fault = None, None
    try:
        validate_tensor(model, subgraph, index)
        quantization = _stored_quantization(tensor)
    except (ModelError, UsageError) as error:
        fault = str(error)
    return {
        "index": index,
        "name": tensor.name or "",
        "type": tensor.type,
        "shape": tensor.shape,
        "shape_signature": tensor.shape_signature or tensor.shape,
        "constant_bytes": None if data is None else len(data),
        "is_sparse": tensor.sparsity is not None,
        "is_variable": tensor.is_variable,
        "quantization": quantization,
        "zero_scales": _zero_scales(tensor),
        "fault": fault,
    }


def _zero_scales(tensor: Tensor) -> int:
    """A lone 0 on a float or a wider integer only says that it has no scale."""
    scales = tensor.quantization.scale if tensor.quantization else []
    return list(scales).count(0) if len(scales) > 1 or tensor.type in EIGHT_BIT | SUB_BYTE else 0


def _stored_quantization(tensor: Tensor) -> Report | None:
    details = tensor.quantization and tensor.quantization.details
    if isinstance(details, BlockwiseQuantization):
        return {"summary": f"blocks of {details.block_size}", "blockwise": asdict(details)}
    if stored := Quantization.stored(tensor):
        return {
            "summary": str(stored),
            "scales": stored.scales,
            "zero_points": stored.zero_points,
            "axis": stored.axis,
        }
    return None


def _print_summary(report: Report, path: str, shown: list[int]) -> None:
    """`shown` lists the subgraphs, starting with the one whose inputs and outputs are given."""
    graphs = [report["subgraphs"][number] for number in shown]
    description = f", {report['description']}" if report["description"] else ""
    say(f"{path}: {report['file_bytes']:,} bytes{description}")
    for end in ("input", "output"):
        for tensor in (graphs[0]["tensors"][index] for index in graphs[0][f"{end}s"]):
            _print_field(end, f"{tensor['name']}: {_type(tensor)} {_quantization(tensor)}")
    for entry in report["signatures"]:
        inputs, outputs = (", ".join(map(str, entry[end])) for end in ("inputs", "outputs"))
        _print_field("signature", f"{entry['key']}({inputs}) -> {outputs}")
    counts = Counter(operator["op"] for graph in graphs for operator in graph["operators"])
    _print_list("operators", [f"{count} {op}" for op, count in counts.most_common()] or ["none"])
    if report["metadata"]:
        _print_list("metadata", report["metadata"])
    _print_zero_scales(report, shown)
    _print_trial(report, "")
    for entry in report["signatures"]:
        repeats_refusal = entry["cannot_run"] and entry["cannot_run"] == report["cannot_run"]
        if entry["subgraph"] != shown[0] and not repeats_refusal:
            _print_trial(entry, f"signature {entry['key']}: ")
    if any(trial["arena_bytes"] is not None for trial in (report, *report["signatures"])):
        _print_field(
            "", "in oneop's own plan. tflite-micro needs more, as its arena also holds its own records"
        )


def _print_zero_scales(report: Report, shown: list[int]) -> None:
    places = [
        f"{tensor['index']} {tensor['name']!r}" + (f" of subgraph {number}" if number else "")
        for number in shown
        for tensor in report["subgraphs"][number]["tensors"]
        if tensor["zero_scales"]
    ]
    if places:
        subject = f"{len(places):,} tensors, first in tensor" if len(places) > 1 else "tensor"
        outcome = "LiteRT then fails to load the model, or runs the operator without XNNPACK"
        _print_field("zero scale", f"in {subject} {places[0]}. XNNPACK refuses it: {outcome}")


def _print_trial(trial: Report, prefix: str) -> None:
    if trial["cannot_run"]:
        say(f"cannot run {prefix}{trial['cannot_run']}")  # on one line, as errors always are
    else:
        _print_field("arena", f"{prefix}{trial['arena_bytes']:,} bytes")


def _print_field(label: str, text: str) -> None:
    _print_wrapped(label, plain(text))


def _print_list(label: str, items: list[str]) -> None:
    _print_wrapped(label, ", ".join(plain(item).replace(" ", _GLUE) for item in items))


def _print_wrapped(label: str, text: str) -> None:
    first, rest = label.ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH
    for line in textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    ):
        say(line.replace(_GLUE, " "))


def _print_tables(graph: Report) -> None:
    def listed(indices: list[int]) -> str:
        return " ".join("-" if index == OMITTED else str(index) for index in indices)

    print_table(
        ["op", "operator", "target", "inputs", "outputs", "options"],
        (
            [x["index"], x["op"], x["target"] or "", listed(x["inputs"]), listed(x["outputs"]), _options(x)]
            for x in graph["operators"]
        ),
        right=["op"],
    )
    say()
    print_table(
        ["tensor", "type", "holds", "quantization", "name"],
        ([x["index"], _type(x), _storage(x), _quantization(x), x["name"]] for x in graph["tensors"]),
        right=["tensor"],
    )


def _options(operator: Report) -> str:
    """Those that are set: 0, false and NONE are left out, but padding's 0 is SAME."""
    return " ".join(
        f"{name}={value}" for name, value in operator["options"].items() if value or name == "padding"
    )


def _type(tensor: Report) -> str:
    return f"{tensor['type']}{tensor['shape_signature']}"


def _quantization(tensor: Report) -> str:
    if tensor["fault"]:
        return f"invalid: {tensor['fault']}"
    summary, zeros = tensor["quantization"] and tensor["quantization"]["summary"], tensor["zero_scales"]
    return ", ".join(filter(None, [summary, zeros and counted(zeros, "zero scale")]))


def _storage(tensor: Report) -> str:
    if tensor["constant_bytes"] is None:
        return "state" if tensor["is_variable"] else ""
    return f"{tensor['constant_bytes']:,} bytes" + (", sparse" if tensor["is_sparse"] else "")
