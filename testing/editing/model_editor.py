"""Changes an existing model, in the words that `GraphBuilder` uses."""

import difflib
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from oneop.interpreter.passes.manager import copied
from oneop.interpreter.passes.metadata import Snapshot, doubts_about_unknown, why_uneditable
from oneop.interpreter.passes.sweep import constant_buffers, sweep
from oneop.kernels import registry
from oneop.kernels.node.attributes import write_attributes
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key
from oneop.schema.errors import UsageError
from oneop.schema.options.unions import BUILTIN_OPTIONS_2
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec
from oneop.schema.tables import Model, TensorMap
from oneop.schema.validate import validate
from oneop.schema.values import Array, frozen
from oneop.testing.building.options import build_options
from oneop.testing.models.endpoints import find_signature
from oneop.testing.models.sources import Source, model_of

from .constants import (
    accumulator_scales,
    as_bias,
    constant_spec,
    requantize_biases,
    with_values,
    write_constant,
)
from .handles import OperatorHandle, TensorHandle, WorkingCopy
from .rewiring import add_operator, build_in_range_of, hand_over_name, redirect, unused_name

TensorRef = TensorHandle | str
OperatorRef = OperatorHandle | str | int


class ModelEditor:
    """Edits a copy of a model: its main subgraph, or the one with this index or signature key.

    An edit that is refused changes nothing. The model as a whole is checked by `build`, `to_bytes` and
    `save`, so it need not be valid between two edits. `rounding` is the one that it will run with.
    """

    __slots__ = ("_copy", "_scales", "_snapshot", "_touched")

    def __init__(
        self, model: Source, subgraph: int | str = 0, *, rounding: RoundingChoice = "litert"
    ) -> None:
        model = copied(model_of(model))
        validate(model)
        if reason := why_uneditable(model):
            raise UsageError(f"the model cannot be edited, because {reason}")
        index = find_signature(model, subgraph).subgraph_index if isinstance(subgraph, str) else subgraph
        if index not in range(len(model.subgraphs)):
            raise UsageError(f"there is no subgraph {index!r}: the model has {len(model.subgraphs)}")
        self._snapshot = Snapshot(model)
        self._copy = WorkingCopy(model, index, rounding)
        self._scales = accumulator_scales(self.operators())
        self._touched: set[OperatorHandle] = set()  # these may need a later version of their operator

    def __repr__(self) -> str:
        return f"<ModelEditor of subgraph {self._copy.index}, operators: {len(self._copy.table.operators)}>"

    def tensor(self, name: TensorRef) -> TensorHandle:
        """By its own name, or by its name in a signature."""
        copy = self._copy
        if isinstance(name, TensorHandle):
            return copy.tensor(copy.index_of(name.table))
        if not isinstance(name, str):
            raise UsageError(f"a tensor is given by its name, or as `tensor()` gives it; got {name!r:.80}")
        names = {i: x.name or "" for i, x in enumerate(copy.table.tensors) if id(x) in copy.positions}
        aliases = [alias for entry in copy.graph.signatures for alias in entry.inputs + entry.outputs]
        found = {i for i in names if names[i] == name} or {x.tensor_index for x in aliases if x.name == name}
        if len(found) > 1:
            raise UsageError(f"{len(found)} tensors are named {name!r}; reach one through operator(index)")
        if not found:
            similar = [each for each in names.values() if name in each][:5]
            similar = similar or difflib.get_close_matches(name, names.values())
            raise UsageError(f"there is no tensor {name!r}" + (f"; similar are {similar}" if similar else ""))
        return copy.tensor(found.pop())

    def operator(self, name: OperatorRef) -> OperatorHandle:
        """By the name of one of its outputs, or by its present index."""
        copy, count = self._copy, len(self._copy.table.operators)
        if isinstance(name, OperatorHandle):
            return copy.operator(copy.index_of(name.table))
        if isinstance(name, int | np.integer):
            if not -count <= name < count:
                raise UsageError(f"there is no operator {name}: the graph has {count}, counted from 0")
            return copy.operator(int(name) % count)
        if writer := self.tensor(name).writer:
            return writer
        raise UsageError(f"no operator writes {name!r}: it is an input, a constant or a variable")

    def operators(self, op: Key | None = None) -> list[OperatorHandle]:
        """All in their order, or those of one kind."""
        everything = map(self._copy.operator, self._copy.graph.operators)
        return [each for each in everything if op is None or each.op == registry.key_of(op)]

    @keeps_subnormals
    def read(self, tensor: TensorRef, *, real: bool = False) -> Array:
        """A constant's stored values, or with `real` what its codes stand for. The array is read-only."""
        spec = constant_spec(self.tensor(tensor))
        return frozen(
            spec.quantization.dequantize(spec.values) if real and spec.quantization else spec.values
        )

    @keeps_subnormals
    def write(self, tensor: TensorRef, values: Any, *, real: bool = False) -> None:
        """Gives a constant new values of its shape. A quantized one takes codes, or with `real` real values.

        A spec with values, such as `i8.symmetric(weights, axis=0)`, also sets its type, shape and scales.
        """
        tensor = self.tensor(tensor)
        if isinstance(values, Spec):
            write_constant(tensor, as_bias(tensor, values))
            for reader in tensor.readers:  # so that `build` looks at the scales of its bias
                self._scales.pop(reader, None)
        else:
            write_constant(tensor, with_values(tensor, values, real))
        self._touched.update(tensor.readers)

    def set_options(self, operator: OperatorRef, **options: Any) -> None:
        """Changes these options, named as for `GraphBuilder.op`, and keeps the rest."""
        operator = self.operator(operator)
        op, table, present = operator.op, operator.table, operator.options
        if isinstance(op, str):
            known = {*present, *(operator.definition.attributes if operator.definition else ())}
            if known and (strays := options.keys() - known):
                raise UsageError(f"{op} has no option {min(strays)!r}; it has {', '.join(sorted(known))}")
            table.custom_options = write_attributes({**present, **options}) or None
        elif type(built := build_options(op, options, present)) in BUILTIN_OPTIONS_2:
            table.builtin_options_2 = built
        else:
            table.builtin_options = built
        self._touched.add(operator)
        self._copy.has_stale_shapes = True

    def replace(self, operator: OperatorRef, op: Key, *operands: Any, **keywords: Any) -> OperatorHandle:
        """Puts `op` in an operator's place. The rest is as for `GraphBuilder.op`; no operands means the old.

        The new outputs take the old ones' names, and their quantization unless `output=` says otherwise.
        """
        old, op = self.operator(operator), registry.key_of(op)
        results, given = old.outputs, self._operands(op, operands or old.inputs, keywords, not operands)
        if not results:
            raise UsageError(f"{old} has no output to replace")
        new_op = build_in_range_of(results[0], op, *given)
        self._require_unused(results[len(new_op.results) :], f"{op} gives only {len(new_op.results)}")
        outputs = add_operator(self._copy, new_op, old.index)
        for before, after in zip(results, outputs, strict=False):
            redirect(before, after, keeps_name="name" not in keywords)
        self._drop(old)
        return self._copy.operator(self._copy.graph.writer[self._copy.index_of(outputs[0].table)])

    def insert(
        self, op: Key, *operands: Any, after: TensorRef | None = None, **keywords: Any
    ) -> TensorHandle:
        """Adds `op`, as `GraphBuilder.op` does. Whatever read the tensor `after` now reads its result.

        That is by default the first operand. If it was an output of the graph, the result takes its name.
        """
        op = registry.key_of(op)
        given = self._operands(op, operands, keywords)
        tensors = [x for x in (*given[0], *given[1].values()) if isinstance(x, TensorHandle)]
        old = self.tensor(after) if after is not None else next(iter(tensors), None)
        if old is None or old not in tensors:
            raise UsageError(
                f"the new {op} must read the tensor that it goes after, as in insert(op, 'name')"
            )
        if old.table.is_variable:
            raise UsageError(f"{old.name!r} is a variable, which its operator must read directly")
        new_op, copy = build_in_range_of(old, op, *given), self._copy
        position = min((each.index for each in old.readers), default=len(copy.table.operators))
        if not new_op.results:
            raise UsageError(f"{op} gives no result to take the place of {old.name!r}")
        index = copy.index_of(old.table)
        keeps_name = index in copy.table.outputs and index not in copy.table.inputs and "name" not in keywords
        new = add_operator(copy, new_op, position)[0]
        redirect(old, new, keeps_name)
        return new

    def remove(self, operator: OperatorRef, *, keep: TensorRef | None = None) -> None:
        """Takes an operator out. Whatever read its result now reads its one computed input, or `keep`."""
        old, copy = self.operator(operator), self._copy
        self._require_unused(old.outputs[1:], "only its first output can be bypassed")
        if not (old.outputs and self._is_used(result := old.outputs[0])):
            return self._drop(old)
        source = self._bypass(old, keep)
        index = copy.index_of(source.table)
        is_only_reader = source.readers == (old,) and index not in copy.table.outputs
        if source.table.type != result.table.type and index in copy.table.inputs and is_only_reader:
            copy.graph.move_input(index, copy.index_of(result.table))  # as for a leading QUANTIZE
            hand_over_name(copy, source.table, result.table)
        else:
            is_output = copy.index_of(result.table) in copy.table.outputs
            redirect(result, source, keeps_name=is_output and index not in copy.graph.exposed)
        return self._drop(old)

    def expose(self, tensor: TensorRef, name: str | None = None) -> None:
        """Adds a tensor to the graph's outputs, and to its signatures under `name`, by default its own."""
        tensor, copy = self.tensor(tensor), self._copy
        index, name = copy.index_of(tensor.table), name or tensor.name or unused_name(copy, "exposed")
        if copy.is_called:
            raise UsageError(
                f"an operator calls subgraph {copy.index}, and counts on the outputs that it has"
            )
        aliases = [alias for entry in copy.graph.signatures for alias in entry.outputs]
        if any(alias.name == name and alias.tensor_index != index for alias in aliases):
            raise UsageError(f"a signature already has another output named {name!r}")
        tensor.table.name = tensor.name or name
        copy.table.outputs = [*copy.table.outputs, *({index} - {*copy.table.outputs})]
        for entry in copy.graph.signatures:
            if all(alias.tensor_index != index for alias in entry.outputs):
                entry.outputs = [*entry.outputs, TensorMap(name, index)]
        copy.commit()

    @keeps_subnormals
    def build(self) -> Model:
        """The edited model, checked, with the shapes that follow and without what nothing uses any more."""
        copy, model = self._copy, self._copy.model
        requantize_biases(self._scales, accumulator_scales(self.operators()))
        for task in copy.check().tasks:
            if task.node and copy.operator(task.index) in self._touched:
                copy.graph.require_version(task.index, task.definition.version(task.node))
        sweep(model, constant_buffers(model))
        copy.commit()
        remarks = list(self._snapshot.reconcile(model))
        if self._snapshot.is_renumbered(model):
            remarks += doubts_about_unknown(model)
        self._snapshot, self._scales = Snapshot(model), accumulator_scales(self.operators())
        for remark in remarks:
            warnings.warn(f"the edit {remark}", stacklevel=2)
        return copied(model)

    def to_bytes(self) -> bytes:
        return self.build().to_bytes()

    def save(self, path: str | os.PathLike[str]) -> None:
        self.build().save(path)

    def _operands(
        self, op: Key, operands: Any, keywords: Mapping[str, Any], is_default: bool = False
    ) -> tuple[list[Any], dict[str, Any]]:
        """With handles for names. Operands by keyword take the place of the default ones."""
        definition = registry.definition(op)
        roles = definition.signature.inputs.fixed if definition else ()
        given = [self.tensor(x) if isinstance(x, str) else x for x in operands]
        named = {k: self.tensor(x) if k in roles and isinstance(x, str) else x for k, x in keywords.items()}
        if is_default:
            given = [named.pop(roles[k], x) if k < len(roles) else x for k, x in enumerate(given)]
        if (name := keywords.get("name")) and unused_name(self._copy, name) != name:
            raise UsageError(f"the graph already has a tensor named {name!r}")
        return given, named

    def _bypass(self, operator: OperatorHandle, keep: TensorRef | None) -> TensorHandle:
        inputs = list(dict.fromkeys(filter(None, operator.inputs)))
        computed = [x for x in inputs if not x.table.is_variable and self._copy.model.data(x.table) is None]
        choices = computed or inputs if keep is None else [x for x in inputs if x == self.tensor(keep)]
        if len(choices) != 1:
            names = [x.name for x in inputs]
            raise UsageError(f"say which input of {operator} takes its result's place: keep= one of {names}")
        return choices[0]

    def _is_used(self, tensor: TensorHandle) -> bool:
        return bool(tensor.readers) or self._copy.index_of(tensor.table) in self._copy.graph.exposed

    def _require_unused(self, outputs: tuple[TensorHandle, ...], why: str) -> None:
        if used := [each.name for each in outputs if self._is_used(each)]:
            raise UsageError(f"the output {used[0]!r} is in use, and {why}")

    def _drop(self, operator: OperatorHandle) -> None:
        self._copy.graph.remove(operator.index)
        self._copy.commit()
