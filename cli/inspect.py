"""Show a model's inputs, outputs, operators, tensors, quantization and arena size."""

import argparse
from collections import Counter
from dataclasses import asdict
from typing import Any

from ..schema.errors import ModelError, PrepareError
from ..schema.quantization import Quantization
from ..schema.reader import read
from ..schema.tables import OMITTED, BlockwiseQuantization, Model, Operator, SubGraph, Tensor
from .common.options import add_interpreter_options, add_json, add_model, open_interpreter
from .common.terminal import print_json, print_table, say

Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--summary", action="store_true", help="leave out the operator and tensor tables")
    add_json(parser)
    add_interpreter_options(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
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
        ],
        "arena_bytes": None,
        "cannot_run": None,
        "subgraphs": [_subgraph(model, graph) for graph in model.subgraphs],
    }
    try:
        interpreter = open_interpreter(args, content)
        for node in interpreter.nodes:
            report["subgraphs"][0]["operators"][node.index]["target"] = node.target
        report["arena_bytes"] = interpreter.arena_bytes
    except (PrepareError, ModelError) as error:  # a model that cannot run is still worth looking at
        report["cannot_run"] = str(error)
    if args.json:
        print_json(report)
    else:
        _print(report, args.model, args.summary)
    return 0


def _subgraph(model: Model, graph: SubGraph) -> Report:
    return {
        "name": graph.name,
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "operators": [_operator(model, k, operator) for k, operator in enumerate(graph.operators)],
        "tensors": [_tensor(model, k, tensor) for k, tensor in enumerate(graph.tensors)],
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


def _tensor(model: Model, index: int, tensor: Tensor) -> Report:
    data, stored = model.data(tensor), Quantization.stored(tensor)
    details = tensor.quantization and tensor.quantization.details
    quantization: Report | None = None
    if isinstance(details, BlockwiseQuantization):
        quantization = {"summary": f"blocks of {details.block_size}", "blockwise": asdict(details)}
    elif stored:
        quantization = {
            "summary": str(stored),
            "scales": stored.scales,
            "zero_points": stored.zero_points,
            "axis": stored.axis,
        }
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
    }


def _print(report: Report, path: str, summary: bool) -> None:
    graphs = report["subgraphs"]
    counts = Counter(operator["op"] for graph in graphs for operator in graph["operators"])
    say(
        f"{path}: {report['file_bytes']:,} bytes"
        + (f", {report['description']}" * bool(report["description"]))
    )
    for end in ("input", "output"):
        for tensor in (graphs[0]["tensors"][index] for index in graphs[0][f"{end}s"]):
            say(f"{end:<10} {tensor['name']}: {_type(tensor)} {_quantization(tensor)}".rstrip())
    for entry in report["signatures"]:
        inputs, outputs = (", ".join(map(str, entry[end])) for end in ("inputs", "outputs"))
        say(f"signature  {entry['key']}({inputs}) -> {outputs}")
    say(f"operators  {', '.join(f'{count} {op}' for op, count in counts.most_common()) or 'none'}")
    if report["metadata"]:
        say(f"metadata   {', '.join(map(str, report['metadata']))}")
    refusal = report["cannot_run"]
    say(f"cannot run {refusal}" if refusal else f"arena      {report['arena_bytes']:,} bytes")
    for index, graph in enumerate([] if summary else graphs):
        say()
        if len(graphs) > 1:
            say(f"subgraph {index} {graph['name'] or ''}")
        _print_tables(graph)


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
    return str(tensor["quantization"]["summary"]) if tensor["quantization"] else ""


def _storage(tensor: Report) -> str:
    if tensor["constant_bytes"] is None:
        return "state" if tensor["is_variable"] else ""
    return f"{tensor['constant_bytes']:,} bytes" + (", sparse" if tensor["is_sparse"] else "")
