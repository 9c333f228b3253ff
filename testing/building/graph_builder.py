"""Builds a model operator by operator, inferring the outputs with the interpreter's own prepare rules."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from oneop.interpreter.engine.runtime import Runtime
from oneop.kernels import registry
from oneop.kernels.node import Node
from oneop.kernels.node.attributes import write_attributes
from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.kernels.operand import KernelError, Operand
from oneop.kernels.registry import Key
from oneop.kernels.registry.op_definition import Definition
from oneop.schema.builder import Assembler, Wire
from oneop.schema.errors import PrepareError
from oneop.schema.options.base import Options
from oneop.schema.reader import load
from oneop.schema.spec import Spec
from oneop.schema.values import frozen

from .extent import Extent
from .inference import infer_outputs, unchecked_outputs
from .operands import completed, definition_for, in_order
from .options import build_options, has_option

Outputs = Spec | Sequence[Spec | None] | None


class Built(ABC):
    """A finished model, which may serve as a subgraph of another."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...


class GraphBuilder(Assembler):
    """A graph of several operators. Tensors are wired by the `Wire` that made them, or by name.

    `rounding` is the one that the model will run with: tflite-micro takes some forms that LiteRT refuses.
    With `check=False`, an operator that its prepare rule refuses is written all the same.
    """

    _check = True  # for a pickle that lacks it

    def __init__(
        self, name: str = "main", *, rounding: RoundingChoice = "litert", check: bool = True
    ) -> None:
        super().__init__(name)
        self._check = check
        self._rounding = Rounding.of(rounding)
        self._extents: dict[Wire, Extent | None] = {}  # of the operators' outputs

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
        position = len(self._graph.operators)
        name = name or f"{str(op).lower()}_{position}"
        if isinstance(custom_options, Mapping):
            options, custom_options = {**options, **custom_options}, None
        definition = definition_for(op, options)
        given = completed(definition, [self._resolved(operand) for operand in operands])
        wires = [self._wired(operand, f"{name}/input_{k}") for k, operand in enumerate(given)]
        inputs = [_operand(wire.name, wire.spec) if wire else None for wire in wires]
        table = self._options(op, definition, inputs, options, custom_options)
        extras = [
            self._tensor(f"{name}/intermediate_{k}", _shaped(spec)) for k, spec in enumerate(intermediates)
        ]
        declared = [output] if isinstance(output, Spec) else list(output or [])
        with closing(Runtime(self._model, rounding=self._rounding)) as context:
            node = Node(
                op=op,
                operands=inputs,
                options=table,
                context=context,
                declared=[_operand("output", spec) if spec else None for spec in declared],
                custom_options=table if isinstance(table, bytes) else b"",
                intermediates=[_operand(wire.name, wire.spec) for wire in extras],
            )
            infer = infer_outputs if self._check else unchecked_outputs
            try:
                inferred = infer(node, list(map(self._extent, wires)), declared)
            except KernelError as error:
                raise PrepareError(f"op {position} ({op}): {error}") from None
        outputs = [self._result(f"{name}:{k}" if k else name, *each) for k, each in enumerate(inferred)]
        self._operator(op, wires, outputs, table, extras, self._version(node, wires, outputs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _version(self, node: Node, inputs: Sequence[Wire | None], outputs: Sequence[Wire]) -> int:
        """It goes by the shapes that the file stores."""
        definition = registry.definition(node.op, node.options)
        if definition is None or not definition.versions:
            return 1

        def stored(wire: Wire) -> Operand:
            shape, spec = tuple(self._graph.tensors[wire.index].shape), wire.spec
            return Operand(wire.name, spec.type, shape, spec.quantization, is_sparse=bool(spec.sparsity))

        node.signature = definition.signature
        node.operands, node.declared = (
            [stored(wire) if wire else None for wire in inputs],
            list(map(stored, outputs)),
        )
        return definition.version(node)

    def _extent(self, wire: Wire | None) -> Extent | None:
        if wire and wire.spec.values is not None:  # its values have settled any free dimension
            return Extent.fixed(tuple(self._graph.tensors[wire.index].shape))
        return (self._extents.get(wire) or Extent.of(wire.spec)) if wire else None

    def _result(self, name: str, spec: Spec, extent: Extent | None) -> Wire:
        wire = self._tensor(name, spec)
        self._extents[wire] = extent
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

    def _options(
        self,
        op: Key,
        definition: Definition | None,
        inputs: Sequence[Operand | None],
        given: dict[str, Any],
        raw: bytes | None,
    ) -> Options | bytes | None:
        defaults = definition.default_options(inputs, given) if definition else {}
        if isinstance(op, str):
            return raw if raw is not None else write_attributes({**defaults, **given}) or None
        embedded = {name: self._embedded(value) for name, value in given.items()}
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


def _operand(name: str, spec: Spec) -> Operand:
    constant = None if spec.values is None else frozen(np.array(spec.encode(spec.values, repr(name))))
    shape = spec.shape if constant is None else constant.shape
    return Operand(name, spec.type, shape, spec.quantization, constant, spec.is_variable, bool(spec.sparsity))
