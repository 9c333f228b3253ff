"""A model that has run on the reference kernels, as the passes that shrink a graph see it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.spec import Spec
from oneop.schema.tables import OMITTED, BlockwiseQuantization, Model, SubGraph
from oneop.schema.values import Array
from oneop.testing.generate.search.like import options_of
from oneop.testing.models.subgraphs import content_with_main
from oneop.testing.tracing.cutting import cut, why_inseparable
from oneop.testing.tracing.fed_model import FedModel
from oneop.testing.tracing.runs import Run, Trace
from oneop.testing.values.comparing import float_info, is_float, widened

from .showing import shown
from .tensors import Tensors

_MOST_LISTED = 16  # values of a constant


@dataclass(frozen=True, eq=False)
class TracedGraph:
    trace: Trace  # of the last run
    runs: tuple[Run, ...]
    origins: tuple[int, ...]  # as a `FedModel` has them
    options: dict[str, Any]  # of the trace

    @classmethod
    def of(cls, fed: FedModel, options: dict[str, Any]) -> Self:
        trace = Trace(fed.content, **options)
        runs = tuple(Run(inputs, trace.run(inputs)) for inputs in fed.input_runs)
        return cls(trace, runs, fed.origins or tuple(range(len(trace.graph.tasks))), options)

    @property
    def table(self) -> SubGraph:
        return self.trace.graph.table

    @cached_property
    def given(self) -> Tensors:
        """The inputs and the plainly stored constants that its operators read."""
        found, trace = {}, self.trace
        for index in dict.fromkeys(i for x in self.table.operators for i in x.inputs if i != OMITTED):
            tensor, operand = self.table.tensors[index], trace.graph.slots[index].operand
            is_blockwise = isinstance(
                tensor.quantization and tensor.quantization.details, BlockwiseQuantization
            )
            is_stored = trace.model.data(tensor) is not None and not (tensor.sparsity or is_blockwise)
            if is_stored or index in trace.inputs:
                array = np.asarray(operand.constant) if is_stored else trace.given([index])[0]
                found[index] = Spec(operand.type, array.shape, operand.quantization), array
        return found

    def is_shape_like(self, index: int) -> bool:
        """Whether a tensor may well hold sizes, axes or paddings, and not data."""
        x = self.trace.graph.slots[index].operand
        is_index = x.type in (TensorType.INT32, TensorType.INT64) and not x.quantization
        return is_index and x.size <= _MOST_LISTED

    def piece(
        self, ops: Collection[int], outputs: Sequence[int], frozen: Collection[int] = ()
    ) -> FedModel | None:
        """These operators, fed what they saw in each run. None if they would not do the same alone."""
        if not outputs or why_inseparable(self.trace, ops):
            return None
        piece = cut(self.trace, ops, outputs=outputs, frozen=frozen)
        if self.trace.inputs and not piece.inputs:  # a compiler would fold all of it
            return None
        seen = []
        if len(self.runs) > 1:
            again = Trace(self.trace.content, **self.options)
            for run in self.runs[:-1]:
                again.run(run.inputs)
                seen.append(again.given(piece.inputs))
        first, *later = *seen, self.trace.given(piece.inputs)
        origins = tuple(self.origins[op] for op in sorted(ops))
        return FedModel(piece.content, first, later_inputs=tuple(later), origins=origins)

    def edited(
        self, model: Model, main: SubGraph, inputs: tuple[Array, ...], dropped: Collection[int] = ()
    ) -> FedModel | None:
        """One run of a changed copy, with its shapes worked out again. Raises `Error` if it is invalid."""
        fed = FedModel(content_with_main(model, main), inputs, origins=self.origins)
        other = self.of(fed, self.options)
        if other._degenerate - self._degenerate:  # that would invite some other fault
            return None
        return other.piece([op for op in range(len(self.origins)) if op not in dropped], main.outputs)

    @cached_property
    def _degenerate(self) -> set[int]:
        """The operators with a result that is empty or NaN, or that overflows, as after a division by 0."""

        def is_degenerate(x: Array) -> bool:
            return not x.size or (is_float(x) and not (abs(widened(x)) < float(float_info(x).max)).all())

        trace, ops = self.trace, range(len(self.origins))
        return {op for op in ops if any(map(is_degenerate, trace.tensors(trace.dataflow.results([op]))))}

    def listing(self) -> list[str]:
        """A line for each operator."""
        trace, lines = self.trace, []
        names = {index: f"input {k}" for k, index in enumerate(trace.inputs)} | {OMITTED: "None"}

        def spec(index: int) -> Spec:
            operand = trace.graph.slots[index].operand
            return Spec(operand.type, tuple(operand.shape), operand.quantization)

        def operand(index: int) -> str:
            if index in self.given and index not in names and self.given[index][1].size <= _MOST_LISTED:
                return f"{spec(index)!r} = {shown(self.given[index][1])}"
            return " ".join(filter(None, [names.get(index), "" if index in named else repr(spec(index))]))

        named = {OMITTED}
        for task in trace.graph.tasks:
            arguments = list(map(operand, task.operator.inputs))
            for name, value in options_of(trace, task).items():
                if name not in ("output", "intermediates") and value and not isinstance(value, memoryview):
                    arguments.append(f"{name}={value!s:.60}")
            for index in task.operator.outputs:
                is_output = index in self.table.outputs
                names[index] = f"output {self.table.outputs.index(index)}" if is_output else f"t{index}"
            results = ", ".join(f"{names[index]} {spec(index)!r}" for index in task.operator.outputs)
            lines.append(f"  {results}{' = ' * bool(results)}{task.op}({', '.join(arguments)})")
            named.update(task.operator.outputs)
        return lines
