"""Assembles a model from named tensors and operators whose outputs are already known."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .enums import Op
from .errors import UsageError
from .options.base import Options, subgraph_fields
from .options.unions import BUILTIN_OPTIONS_2
from .process.subnormals import keeps_subnormals
from .records import dataclass
from .sparse import sparsify
from .spec import FREE, Spec
from .tables import (
    OMITTED,
    VERSION,
    BlockwiseQuantization,
    Buffer,
    Model,
    Operator,
    OperatorCode,
    QuantizationParameters,
    SignatureDef,
    SubGraph,
    Tensor,
    TensorMap,
)
from .values import encode


@dataclass(eq=False)
class Wire:
    """A tensor of a graph under construction."""

    name: str
    index: int
    spec: Spec


class Assembler:
    """The tables of a model as they grow. `GraphBuilder` adds inferred outputs to it."""

    def __init__(self, name: str = "main") -> None:
        self._graph = SubGraph(tensors=[], inputs=[], outputs=[], operators=[], name=name)
        self._model = Model(VERSION, [], [self._graph], "oneop", [Buffer()])
        self._wires: dict[str, Wire] = {}
        self._untyped: set[Wire] = set()  # bare arrays, whose type is settled by the first reader

    def __getitem__(self, name: str) -> Wire:
        if name not in self._wires:
            raise UsageError(f"the graph has no tensor {name!r}; it has {', '.join(self._wires) or 'none'}")
        return self._wires[name]

    @property
    def inputs(self) -> list[Wire]:
        wires = list(self._wires.values())
        return [wires[index] for index in self._graph.inputs]

    @keeps_subnormals
    def input(self, name: str, spec: Spec) -> Wire:
        if not isinstance(spec, Spec) or spec.signature is None or spec.values is not None:
            raise UsageError(f"input {name!r} needs a shape and no values, as in f32[1, 4]; got {spec!r}")
        wire = self._tensor(name, spec)
        self._graph.inputs.append(wire.index)
        return wire

    @keeps_subnormals
    def constant(self, name: str, value: Any) -> Wire:
        """An array, or a spec that carries values."""
        spec = value if isinstance(value, Spec) else Spec.of(value)
        if spec.values is None:
            raise UsageError(f"constant {name!r} has no values; give them with .constant(values)")
        wire = self._tensor(name, spec)
        if not isinstance(value, Spec):
            self._untyped.add(wire)
        return wire

    def output(self, *wires: Wire | str) -> None:
        self._graph.outputs += [self._wire(wire).index for wire in wires]

    def signature(self, key: str = "serving_default", graph: "Assembler | None" = None) -> None:
        """Names this graph's inputs and outputs, or those of another graph, which joins the model."""
        index = 0 if graph is None else self._embed(graph.build())
        subgraph = self._model.subgraphs[index]
        inputs, outputs = (
            [TensorMap(subgraph.tensors[i].name, i) for i in ends]
            for ends in (subgraph.inputs, subgraph.outputs)
        )
        self._model.signature_defs.append(SignatureDef(inputs, outputs, key, subgraph_index=index))

    @keeps_subnormals
    def build(self) -> Model:
        return copy.deepcopy(self._model)

    def to_bytes(self) -> bytes:
        return self._model.to_bytes()

    def save(self, path: str | os.PathLike[str]) -> None:
        self._model.save(path)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Takes back whatever was added inside, if that fails."""
        graph, model = self._graph, self._model
        lists: list[list[Any]] = [graph.tensors, graph.inputs, graph.operators]
        lists += [model.buffers, model.subgraphs, model.operator_codes]
        lengths, wires = list(map(len, lists)), len(self._wires)
        try:
            yield
        except BaseException:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            while len(self._wires) > wires:
                self._wires.popitem()
            raise

    def _retype(self, wire: Wire, spec: Spec) -> None:
        """Stores an untyped constant in another type."""
        tensor = self._graph.tensors[wire.index]
        self._model.buffers[tensor.buffer] = Buffer(encode(spec.encode(spec.values), spec.type))
        wire.spec, tensor.type = spec, spec.type

    def _wire(self, wire: Wire | str) -> Wire:
        if isinstance(wire, str):
            return self[wire]
        if not isinstance(wire, Wire):
            raise UsageError(f"a tensor of the graph is a wire or its name; got {wire!r:.80}")
        if self._wires.get(wire.name) is not wire:
            raise UsageError(f"tensor {wire.name!r} belongs to another graph")
        return wire

    def _tensor(self, name: str, spec: Spec) -> Wire:
        if name in self._wires:
            raise UsageError(f"the graph already has a tensor named {name!r}")
        tensor = Tensor(list(spec.shape), spec.type, name=name, is_variable=spec.is_variable)
        tensor.has_rank = spec.signature is not None
        codes = None if spec.values is None else spec.encode_constant(repr(name))
        tensor.quantization = self._quantization(name, spec)
        if spec.signature and FREE in spec.signature:
            tensor.shape_signature = list(spec.signature)
        if codes is not None:
            tensor.shape, tensor.buffer = list(codes.shape), len(self._model.buffers)
            if spec.sparsity:
                codes, tensor.sparsity = sparsify(codes, spec.sparsity)
            self._model.buffers.append(Buffer(encode(codes, spec.type)))
        self._wires[name] = Wire(name, len(self._graph.tensors), spec)
        self._graph.tensors.append(tensor)
        return self._wires[name]

    def _quantization(self, name: str, spec: Spec) -> QuantizationParameters | None:
        quantization = spec.quantization
        if quantization is None:
            return None
        if quantization.block_size:
            scales = self.constant(f"{name}/scales", quantization.scales.astype("float16"))
            details = BlockwiseQuantization(scales.index, OMITTED, quantization.block_size)
            if quantization.zero_points.any():
                offsets = quantization.zero_points.astype("int32")
                details.zero_points = self.constant(f"{name}/zero_points", offsets).index
            return QuantizationParameters(details=details)
        count, axis = quantization.scales.size, quantization.axis
        if count > 1 and (axis < 0 or spec.shape[axis : axis + 1] != (count,)):
            raise UsageError(f"{name!r} has {count} scales along axis {axis} of shape {list(spec.shape)}")
        return QuantizationParameters(
            scale=quantization.scales.tolist(),
            zero_point=quantization.zero_points.tolist(),
            quantized_dimension=axis,
        )

    def _operator(
        self,
        op: Op | str,
        inputs: Sequence[Wire | None],
        outputs: Sequence[Wire],
        options: Options | bytes | None,
        intermediates: Sequence[Wire] = (),
        version: int = 1,
    ) -> None:
        indices = [wire.index if wire else OMITTED for wire in inputs]
        operator = Operator(0, indices, [wire.index for wire in outputs])
        operator.intermediates += [wire.index for wire in intermediates]
        if isinstance(options, bytes):
            operator.custom_options = options
        elif type(options) in BUILTIN_OPTIONS_2:
            operator.builtin_options_2 = options
        else:
            operator.builtin_options = options
        if isinstance(op, str):
            code = OperatorCode(Op.CUSTOM, op, 1, Op.CUSTOM)
        else:
            code = OperatorCode(min(op, Op.PLACEHOLDER_FOR_GREATER_OP_CODES), None, version, op)
        operator.opcode_index = self._opcode_index(code)
        self._graph.operators.append(operator)

    def _opcode_index(self, code: OperatorCode) -> int:
        codes = self._model.operator_codes
        if code not in codes:
            codes.append(code)
        return codes.index(code)

    def _embed(self, source: Model) -> int:
        """Takes in the graphs of a model that nothing else holds; gives the new index of its main one."""
        first = len(self._model.subgraphs)
        for graph in source.subgraphs:
            for tensor in graph.tensors:
                tensor.buffer += len(self._model.buffers) - 1 if tensor.buffer else 0
            for operator in graph.operators:
                operator.opcode_index = self._opcode_index(source.operator_codes[operator.opcode_index])
                operator.builtin_options = _renumbered(operator.builtin_options, first)
                operator.builtin_options_2 = _renumbered(operator.builtin_options_2, first)
        self._model.subgraphs += source.subgraphs
        self._model.buffers += source.buffers[1:]
        return first


def _renumbered(options: Options | None, first: int) -> Options | None:
    moved: dict[str, Any] = {
        name: [first + i for i in value] if isinstance(value, list) else first + value
        for name, value in subgraph_fields(options).items()
    }
    return options and replace(options, **moved)
