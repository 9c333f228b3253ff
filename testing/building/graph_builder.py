"""Builds a model operator by operator, inferring the outputs with the interpreter's own prepare rules."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from types import NoneType
from typing import Any

import numpy as np

from oneop.interpreter.engine.runtime import Runtime
from oneop.kernels import registry
from oneop.kernels.node import Node
from oneop.kernels.node.attributes import write_attributes
from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.kernels.operand import KernelError, Operand, OperandTypeError
from oneop.kernels.registry import Key
from oneop.kernels.registry.op_definition import Definition
from oneop.schema.builder import Assembler, Wire
from oneop.schema.enums import TensorType
from oneop.schema.errors import PrepareError
from oneop.schema.options.base import Options
from oneop.schema.options.unions import option_names
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.reader import load
from oneop.schema.records import dataclass
from oneop.schema.sparse import densify
from oneop.schema.spec import Spec, as_spec
from oneop.schema.values import decode

from .conversion import conversions, with_advice
from .extent import Extent
from .inference import Inferred, infer_outputs, unchecked_outputs
from .operands import Given, completed, declared_outputs, definition_for, in_order, with_type_options
from .options import build_options, has_option
from .ranges import compounded
from .shape_values import ShapeValues, ranks_only

OutputType = Spec | TensorType | np.dtype[Any] | type[np.generic]
Outputs = OutputType | Sequence[OutputType | None] | None

_TYPED = (Spec, Wire, str, NoneType)  # operands that are not bare arrays or numbers


@dataclass(frozen=True, kw_only=True)
class _Call:
    """The arguments of `op`, apart from the operands."""

    op: Key
    definition: Definition | None
    name: str
    options: Mapping[str, Any]
    custom_options: bytes | None
    declared: Sequence[Spec | None]
    intermediates: Sequence[Spec]


class Built(ABC):
    """A finished model, which may serve as a subgraph of another."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...


class GraphBuilder(Assembler):
    """A graph of several operators. Tensors are wired by the `Wire` that made them, or by name.

    `rounding` is the one that the model will run with: tflite-micro takes some forms that LiteRT refuses.
    With `check=False`, an operator that its prepare rule refuses is written all the same.
    """

    def __init__(
        self, name: str = "main", *, rounding: RoundingChoice = "litert", check: bool = True
    ) -> None:
        super().__init__(name)
        self._check = check
        self._rounding = Rounding.of(rounding)
        self._extents: dict[Wire, Extent | None] = {}  # of the operators' outputs
        self._slacks: dict[Wire, float] = {}
        self._shape_values = ShapeValues()

    @keeps_subnormals
    def op(
        self,
        op: Key,
        *operands: Any,
        output: Outputs = None,
        name: str | None = None,
        intermediates: Sequence[Spec] = (),
        custom_options: bytes | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Adds an operator, and gives its output wire, or a tuple of them if it has not exactly one.

        An operand is a wire or its name, a spec (a new input, constant or variable), an array (a
        constant), or None (omitted). It may be given by keyword, under the name that `oneop ops` shows.
        An option that names a subgraph takes another builder, or a `SingleOpModel`.
        `name` names the output, and is also a composite's own name, which several may share.
        `custom_options` may be a mapping, for a custom operator's options that are named like these keywords.
        """
        op = registry.key_of(op)
        if name is not None and has_option(op, "name"):
            options["name"] = name
            name = None if name in self._wires else name
        return self._add(op, *in_order(op, operands, options), name, output, intermediates, custom_options)

    def _add(
        self,
        op: Key,
        operands: Sequence[Any],
        options: dict[str, Any],
        name: str | None,
        output: Outputs,
        intermediates: Sequence[Spec],
        custom_options: bytes | Mapping[str, Any] | None,
    ) -> Any:
        """Adds the operator, or leaves the graph as it was."""
        position = len(self._graph.operators)
        if isinstance(custom_options, Mapping):
            options, custom_options = {**options, **custom_options}, None
        definition = definition_for(op, options)
        declared = declared_outputs(output)
        call = _Call(
            op=op,
            definition=definition,
            name=name or f"{str(op).lower()}_{position}",
            options=with_type_options(definition, options, declared),
            custom_options=custom_options,
            declared=declared,
            intermediates=[as_spec(spec, "an intermediate") for spec in intermediates],
        )
        given = [self._resolved(operand) for operand in operands]
        untyped = {x: x.spec for x in given if isinstance(x, Wire) and x in self._untyped}
        bare = [k for k, x in enumerate(operands) if given[k] in untyped or not isinstance(x, _TYPED)]
        try:
            outputs = self._add_converting(call, given, bare)
        except BaseException as error:
            for wire, spec in untyped.items():
                self._retype(wire, spec)
            if isinstance(error, KernelError):
                raise PrepareError(f"op {position} ({op}): {error}") from None
            raise
        self._untyped.difference_update(untyped)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _add_converting(self, call: _Call, given: list[Given], bare: Sequence[int]) -> list[Wire]:
        """Converts the operands at the `bare` positions to the types that prepare asks for, one by one."""
        tried: set[tuple[int, TensorType]] = set()
        while True:
            try:
                with self._all_or_nothing():
                    return self._write(call, completed(call.definition, given))
            except OperandTypeError as refusal:
                assert call.definition
                roles = call.definition.signature.inputs.names(len(given))
                specs = [x.spec if isinstance(x, Wire) else x for x in given]
                tried |= {(k, spec.type) for k, spec in enumerate(specs) if spec}
                ways = conversions(refusal, roles, [*specs, *call.declared], bare)
                way = next(((k, spec) for k, spec in ways if (k, spec.type) not in tried), None)
                if way is None:
                    raise with_advice(refusal, roles, specs, bare) from None
            position, spec = way
            if isinstance(wire := given[position], Wire):
                self._retype(wire, spec)
            else:
                given[position] = spec

    def _write(self, call: _Call, given: Sequence[Given]) -> list[Wire]:
        name = call.name
        wires = [self._wired(operand, f"{name}/input_{k}") for k, operand in enumerate(given)]
        inputs = [self._operand(wire) if wire else None for wire in wires]
        table = self._options(call, inputs)
        numbered = enumerate(call.intermediates)
        extras = [self._tensor(f"{name}/intermediate_{k}", _shaped(spec)) for k, spec in numbered]
        extents = list(map(self._extent, wires))
        with closing(Runtime(self._model, rounding=self._rounding)) as context:
            node = Node(
                op=call.op,
                operands=inputs,
                options=table,
                context=context,
                declared=[_declared(spec) if spec else None for spec in call.declared],
                custom_options=table if isinstance(table, bytes) else b"",
                intermediates=[*map(self._operand, extras)],
            )
            inferred = (infer_outputs if self._check else unchecked_outputs)(node, extents, call.declared)
            if self._check and any(out.extent is None for out in inferred):
                inferred = self._with_known_shapes(node, wires, extents, inferred)
        slacks = [self._slack_of(call, wires, position, out) for position, out in enumerate(inferred)]
        outputs = [self._result(f"{name}:{k}" if k else name, out) for k, out in enumerate(inferred)]
        self._shape_values.record(node, wires, extents, outputs)
        self._operator(call.op, wires, outputs, table, extras, self._version(node, wires, outputs))
        self._slacks.update(zip(outputs, slacks, strict=True))
        return outputs

    def _with_known_shapes(
        self,
        node: Node,
        wires: Sequence[Wire | None],
        extents: Sequence[Extent | None],
        inferred: Sequence[Inferred],
    ) -> list[Inferred]:
        """Fills in what can be known of the shapes that depend on values."""
        computed = self._shape_values.extents(node, wires, extents)
        outputs = list(inferred)
        for k, extent in enumerate((computed or ranks_only(node, extents))[: len(outputs)]):
            if extent and outputs[k].extent is None:
                # A spec has a shape only if the one in the file is right for the inputs in the file.
                spec = replace(outputs[k].spec, signature=extent.signature if computed else None)
                outputs[k] = outputs[k]._replace(spec=spec, extent=extent)
        return outputs

    def _slack_of(self, call: _Call, wires: Sequence[Wire | None], position: int, out: Inferred) -> float:
        """How many times an output's range is wider than its typical values; 1 if the user gave it."""
        given = call.declared[position] if position < len(call.declared) else None
        if not out.spec.quantization or (given and given.quantization):
            return 1
        sources = [x for x in wires if x and (out.terms or x.spec.quantization == out.spec.quantization)]
        slack = max((self._slacks.get(x, 1) for x in sources), default=1)
        return compounded(call.op, out.spec, slack, out.terms) if out.terms else slack

    def _version(self, node: Node, inputs: Sequence[Wire | None], outputs: Sequence[Wire]) -> int:
        """It goes by the shapes that the file stores, which it gives to the node."""
        definition = registry.definition(node.op, node.options)
        if definition is None or not definition.versions:
            return 1

        def stored(wire: Wire, known: Operand | None = None) -> Operand:
            shape, spec = tuple(self._graph.tensors[wire.index].shape), wire.spec
            if known and known.shape == shape:
                return known
            return Operand(wire.name, spec.type, shape, spec.quantization, is_sparse=bool(spec.sparsity))

        node.signature, node.declared = definition.signature, [*map(stored, outputs)]
        pairs = zip(inputs, node.operands, strict=True)
        node.operands = [stored(wire, x) if wire else None for wire, x in pairs]
        return definition.version(node)

    def _operand(self, wire: Wire) -> Operand:
        spec, tensor = wire.spec, self._graph.tensors[wire.index]
        shape, constant = spec.shape, None
        if spec.values is not None:
            shape, data = tuple(tensor.shape), self._model.data(tensor) or b""
            constant = (
                densify(data, spec.type, shape, tensor.sparsity)
                if tensor.sparsity
                else decode(data, spec.type, shape)
            )
        return Operand(
            wire.name, spec.type, shape, spec.quantization, constant, spec.is_variable, bool(spec.sparsity)
        )

    def _extent(self, wire: Wire | None) -> Extent | None:
        if wire and wire.spec.values is not None:  # its values have settled any free dimension
            return Extent.fixed(tuple(self._graph.tensors[wire.index].shape))
        return (self._extents.get(wire) or Extent.of(wire.spec)) if wire else None

    def _result(self, name: str, out: Inferred) -> Wire:
        spec, extent, _ = out
        wire = self._tensor(name, spec[extent.signature] if extent and spec.signature is None else spec)
        wire.spec, self._extents[wire] = spec, extent
        if extent:  # a free dimension starts at 1 only in an input
            self._graph.tensors[wire.index].shape = list(extent.shape)
        return wire

    def _resolved(self, operand: Any) -> Wire | Spec | None:
        if isinstance(operand, Wire | str):
            return self._wire(operand)
        return operand if operand is None or isinstance(operand, Spec) else Spec.of(operand)

    def _wired(self, operand: Wire | Spec | None, name: str) -> Wire | None:
        if not isinstance(operand, Spec):
            return operand
        is_input = operand.values is None and not operand.is_variable
        return self.input(name, operand) if is_input else self._tensor(name, operand)

    def _options(self, call: _Call, inputs: Sequence[Operand | None]) -> Options | bytes | None:
        op, definition, given, raw = call.op, call.definition, call.options, call.custom_options
        defaults = definition.default_options(inputs, given) if definition else {}
        if isinstance(op, str):
            attributes = {**defaults, **given}
            return write_attributes(attributes) if raw is None and attributes else raw
        # Subgraphs are numbered in the schema's order, not that of the keywords.
        order = {name: k for k, name in enumerate(option_names(op))}
        embedded = {
            name: self._embedded(given[name]) for name in sorted(given, key=lambda x: order.get(x, 0))
        }
        names = definition.signature.inputs.fixed if definition and definition.signature.is_named else ()
        return build_options(op, embedded, defaults, names)

    def _embedded(self, value: Any) -> Any:
        """An option's value, with the index of each subgraph that it gives."""
        if isinstance(value, list | tuple) and value and isinstance(value[0], Assembler | Built):
            return [self._embedded(graph) for graph in value]
        if isinstance(value, Assembler):
            return self._embed(value.build())
        return self._embed(load(value.to_bytes())) if isinstance(value, Built) else value


def _shaped(spec: Spec) -> Spec:
    return spec if spec.signature is not None else spec[0]


def _declared(spec: Spec) -> Operand:
    return Operand("output", spec.type, spec.shape, spec.quantization, is_variable=spec.is_variable)
