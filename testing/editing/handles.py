"""A tensor or an operator of a model that is being edited. Each stays valid while others come and go."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from oneop.interpreter.engine.tensors import operand_of
from oneop.interpreter.passes.editor import Editor
from oneop.interpreter.passes.manager import subgraphs_with_callers
from oneop.interpreter.passes.shapes import Survey, entry_subgraphs, store_shapes
from oneop.kernels import registry
from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import ConstantCache
from oneop.kernels.node.attributes import read_attributes
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key
from oneop.kernels.registry.op_definition import Definition
from oneop.schema.errors import UsageError
from oneop.schema.options.unions import options_table
from oneop.schema.sparse import SparseLayout
from oneop.schema.spec import Spec
from oneop.schema.tables import OMITTED, Model, Operator, Tensor
from oneop.schema.values import is_integer
from oneop.testing.models.endpoints import spec_of

T = TypeVar("T")


class WorkingCopy:
    """The model under edit, and the subgraph that the edits are in."""

    def __init__(self, model: Model, index: int, rounding: RoundingChoice) -> None:
        self.model, self.index, self.rounding = model, index, rounding
        self.table, self.is_called = model.subgraphs[index], index in subgraphs_with_callers(model)
        self.has_stale_shapes = False
        self._entries = entry_subgraphs(model) if self.is_called else [index]
        # Some models run only after a resize. The operators are kept so that their `id` is never reused.
        self._original = [operator for graph in model.subgraphs for operator in graph.operators]
        self._excused = {each for survey in self._surveys().values() for each in survey.on_placeholders}

    @cached_property
    def graph(self) -> Editor:
        return Editor(self.model, self.index, self.is_called)

    @cached_property
    def positions(self) -> dict[int, int]:
        """The index of each operator and of each tensor that is still in use, by its `id`."""
        graph = self.graph
        used = {*graph.exposed, *graph.writer, *(i for i, readers in graph.readers.items() if readers)}
        tensors = {id(graph.tensors[i]): i for i in sorted(used - {OMITTED})}
        return tensors | {id(operator): k for k, operator in graph.operators.items()}

    def check(self) -> Survey:
        """Stores the shapes, and refuses what the edits have broken. Gives the survey of this subgraph."""
        surveys = self._surveys()
        for index in self._entries:
            surveys[index].require_no_refusal(self._excused)
        self.has_stale_shapes = False
        return surveys[self.index]

    def _surveys(self) -> dict[int, Survey]:
        """A caller has the last word on a subgraph's shapes."""
        indices = dict.fromkeys([self.index, *self._entries])
        return {index: store_shapes(self.model, index, self.rounding) for index in indices}

    def commit(self) -> None:
        """Ends an edit that changed the wiring. Indices from before it no longer hold."""
        self.graph.commit()
        for name in ("graph", "positions"):
            vars(self).pop(name, None)

    def refresh_shapes(self) -> None:
        """As far as they can be known: a model need not be valid between two edits."""
        if self.has_stale_shapes:
            store_shapes(self.model, self.index, self.rounding)
            self.has_stale_shapes = False

    def tensor(self, index: int) -> "TensorHandle":
        return TensorHandle(self, self.table.tensors[index])

    def operator(self, k: int) -> "OperatorHandle":
        return OperatorHandle(self, self.graph.operators[k])

    def index_of(self, table: Tensor | Operator) -> int:
        if id(table) not in self.positions:
            what = f"tensor {table.name!r}" if isinstance(table, Tensor) else "the operator"
            raise UsageError(f"{what} was replaced or removed, or belongs to another editor")
        return self.positions[id(table)]


@dataclass(frozen=True, eq=False)
class _Handle(Generic[T]):
    """Two handles are equal if they stand for the very same table."""

    copy: WorkingCopy
    table: T

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Handle) and other.table is self.table

    def __hash__(self) -> int:
        return id(self.table)


@dataclass(frozen=True, eq=False, repr=False)
class TensorHandle(_Handle[Tensor]):
    def __repr__(self) -> str:
        return f"<tensor {self.name!r}: {spec_of(self.table)!r}>"

    @property
    def name(self) -> str:
        return self.table.name or ""

    @property
    def spec(self) -> Spec:
        """Its type, shape and quantization, as `GraphBuilder` takes them; for a constant, its codes too."""
        copy, table = self.copy, self.table
        if copy.model.data(table) is None:
            copy.refresh_shapes()
        operand = operand_of(copy.model, copy.table, copy.index_of(table), ConstantCache(Budget(Limits())))
        return replace(
            spec_of(table),
            quantization=operand.quantization if is_integer(table.type) else None,
            values=operand.constant,
            is_variable=table.is_variable,
            sparsity=SparseLayout.stored(operand.shape, table.sparsity) if table.sparsity else None,
        )

    @property
    def writer(self) -> "OperatorHandle | None":
        k = self.copy.graph.writer.get(self.copy.index_of(self.table))
        return None if k is None else self.copy.operator(k)

    @property
    def readers(self) -> tuple["OperatorHandle", ...]:
        return tuple(map(self.copy.operator, sorted(self.copy.graph.readers[self.copy.index_of(self.table)])))


@dataclass(frozen=True, eq=False, repr=False)
class OperatorHandle(_Handle[Operator]):
    def __repr__(self) -> str:
        k = self.copy.positions.get(id(self.table))
        return "<a removed operator>" if k is None else f"<op {k}: {self.copy.graph.describe(k)}>"

    @property
    def index(self) -> int:
        return self.copy.index_of(self.table)

    @property
    def op(self) -> Key:
        return self.copy.graph.op(self.index)

    @property
    def definition(self) -> Definition | None:
        return registry.definition(self.op, self.table.options)

    @property
    def inputs(self) -> tuple[TensorHandle | None, ...]:
        """None stands for an omitted one."""
        indices = self.copy.graph.operators[self.index].inputs
        return tuple(None if i == OMITTED else self.copy.tensor(i) for i in indices)

    @property
    def outputs(self) -> tuple[TensorHandle, ...]:
        return tuple(map(self.copy.tensor, self.copy.graph.operators[self.index].outputs))

    @property
    def operands(self) -> Mapping[str, TensorHandle]:
        """The inputs that it has, by the names that `oneop ops` shows."""
        names = self.definition.signature.inputs.names(len(self.inputs)) if self.definition else ()
        return MappingProxyType({name: x for name, x in zip(names, self.inputs, strict=False) if x})

    @property
    def options(self) -> Mapping[str, Any]:
        """By the schema's names, or a custom operator's own. `ModelEditor.set_options` changes them."""
        op, stored = self.op, self.table.options
        if isinstance(op, str):
            return MappingProxyType(read_attributes(bytes(self.table.custom_options or b"")))
        kind = options_table(op)
        options = kind and (stored if isinstance(stored, kind) else kind())
        values = {each.name: getattr(options, each.name) for each in fields(options)} if options else {}
        return MappingProxyType({name: tuple(x) if isinstance(x, list) else x for name, x in values.items()})
