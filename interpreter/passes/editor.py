"""One subgraph as a pass sees it: who writes and reads each tensor, and what is certain about it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

from oneop.interpreter.engine.graph import Graph
from oneop.interpreter.engine.runtime import Runtime
from oneop.kernels.operand import Operand
from oneop.schema.enums import Op
from oneop.schema.spec import FREE
from oneop.schema.tables import OMITTED, Buffer, Model, Operator, OperatorCode, Tensor
from oneop.schema.values import Array, encode

from .shapes import reached_from
from .sweep import scale_tensors


class Editor:
    """Operators go by their index, which holds until `commit`.

    `fixed` has the positions of the inputs that the user has promised never to resize.
    """

    def __init__(self, model: Model, index: int, is_called: bool, fixed: Collection[int] = ()) -> None:
        self._model, self._index, self._table = model, index, model.subgraphs[index]
        self._is_called = is_called  # by an operator, which then chooses the inputs' shapes
        self._resizable = [i for position, i in enumerate(self._table.inputs) if position not in fixed]
        self.tensors, self.operators = self._table.tensors, dict(enumerate(self._table.operators))
        self.writer = {i: k for k, operator in self.operators.items() for i in operator.outputs}
        self.readers: defaultdict[int, set[int]] = defaultdict(set)
        for k, operator in self.operators.items():
            for i in operator.inputs:
                self.readers[i].add(k)
        self.signatures = signatures = [
            entry for entry in model.signature_defs if entry.subgraph_index == index
        ]
        # The tensors that the world outside the graph can see.
        self.exposed = {alias.tensor_index for entry in signatures for alias in entry.inputs + entry.outputs}
        self.exposed |= {*self._table.inputs, *self._table.outputs}
        self.exposed |= {i for i, tensor in enumerate(self.tensors) if tensor.is_variable}
        # Quantization tables name these by index, which no operator shows.
        scaled = filter(None, map(scale_tensors, self.tensors))
        self.exposed |= {i for details in scaled for i in (details.scales, details.zero_points) if i > 0}

    @cached_property
    def surveyed(self) -> Graph:
        """The graph with its shapes inferred, since those in a file are only hints. Ask before editing."""
        graph = Runtime(self._model).subgraph(self._index)
        free = [i for i in self._table.inputs if self._is_called or FREE in self.tensors[i].shape_signature]
        graph.survey(unknown=[graph.slots[i] for i in free])
        return graph

    def inferred(self, index: int) -> Operand | None:
        """A tensor at the inputs' present sizes, unless its shape depends on values or a free dimension."""
        slot = self.surveyed.slots[index]
        return None if slot.is_dynamic or FREE in self.tensors[index].shape_signature else slot.operand

    def moved_by_resize(self, settled: Collection[int] = ()) -> set[int]:
        """The tensors that a resize of an input may change. The `settled` ones keep their shapes anyway."""
        return reached_from(self._table, self._resizable, barriers=settled)

    def op(self, k: int) -> Op | str:
        return self._model.op(self.operators[k])

    def describe(self, k: int) -> str:
        names = (repr(self.tensors[i].name or f"tensor {i}") for i in self.operators[k].outputs)
        return f"{self.op(k)} {', '.join(names)}"

    def remove(self, k: int) -> None:
        self.set_inputs(k, [])
        for i in self.operators.pop(k).outputs:
            self.writer.pop(i, None)

    def set_inputs(self, k: int, inputs: list[int]) -> None:
        for i in self.operators[k].inputs:
            self.readers[i].discard(k)
        self.operators[k].inputs = inputs
        for i in inputs:
            self.readers[i].add(k)

    def set_op(self, k: int, op: Op) -> None:
        code = OperatorCode(min(op, Op.PLACEHOLDER_FOR_GREATER_OP_CODES), None, 1, op)
        known = (each for each in self._model.operator_codes if each.op == op)
        self.operators[k].opcode_index = self._opcode_index(next(known, code))

    def require_version(self, k: int, version: int) -> None:
        code = self._model.operator_codes[self.operators[k].opcode_index]
        self.operators[k].opcode_index = self._opcode_index(replace(code, version=max(code.version, version)))

    def _opcode_index(self, code: OperatorCode) -> int:
        codes = self._model.operator_codes
        codes += [] if code in codes else [code]
        return codes.index(code)

    def move_input(self, old: int, new: int) -> None:
        """Makes `new` an input of the graph and of its signatures, in place of `old`."""
        self._table.inputs = [new if i == old else i for i in self._table.inputs]
        for alias in (x for entry in self.signatures for x in entry.inputs if x.tensor_index == old):
            alias.tensor_index = new

    def move_output(self, old: int, new: int) -> None:
        self._table.outputs = [new if i == old else i for i in self._table.outputs]
        for alias in (x for entry in self.signatures for x in entry.outputs if x.tensor_index == old):
            alias.tensor_index = new

    def adopt_tensors(self, piece: Model, borrowed: Mapping[int, int]) -> list[int]:
        """Takes over another model's tensors, but for those that stand for ours. Gives each one's index."""
        tensors = piece.subgraphs[0].tensors
        places = [borrowed[i] if i in borrowed else self.add_tensor(x) for i, x in enumerate(tensors)]
        for tensor in (x for i, x in enumerate(tensors) if i not in borrowed):
            if tensor.buffer:
                tensor.buffer = self._add_buffer(piece.buffers[tensor.buffer])
            if details := scale_tensors(tensor):
                details.scales = places[details.scales]
                details.zero_points = (
                    OMITTED if details.zero_points == OMITTED else places[details.zero_points]
                )
        return places

    def splice(self, piece: Model, borrowed: Mapping[int, int], before: int) -> Operator:
        """Takes over the one operator of another model. Only `commit` may follow, as the indices move."""
        (operator,), places = piece.subgraphs[0].operators, self.adopt_tensors(piece, borrowed)
        for indices in (operator.inputs, operator.outputs, operator.intermediates):
            indices[:] = [i if i == OMITTED else places[i] for i in indices]
        operator.opcode_index = self._opcode_index(piece.operator_codes[operator.opcode_index])
        ordered = list(self.operators.values())
        self.operators = dict(enumerate([*ordered[:before], operator, *ordered[before:]]))
        return operator

    def substitute(self, old: int, new: int) -> None:
        """Makes every operator that reads or writes tensor `old` use `new`."""
        for k in list(self.readers[old]):
            self.set_inputs(k, [new if i == old else i for i in self.operators[k].inputs])
        if old in self.writer:
            k = self.writer[new] = self.writer.pop(old)
            self.operators[k].outputs = [new if i == old else i for i in self.operators[k].outputs]

    def add_tensor(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def make_constant(self, index: int, values: Array) -> None:
        tensor = self.tensors[index]
        tensor.shape, tensor.shape_signature, tensor.sparsity = list(values.shape), [], None
        tensor.buffer = self._add_buffer(Buffer(encode(values, tensor.type)))

    def _add_buffer(self, buffer: Buffer) -> int:
        buffers = self._model.buffers
        buffers += [buffer] if buffers else [Buffer(), buffer]  # buffer 0 is never read
        return len(buffers) - 1

    def stored_bytes(self, index: int) -> int:
        return len(self._model.data(self.tensors[index]) or b"")

    def commit(self) -> None:
        self._table.operators = list(self.operators.values())
