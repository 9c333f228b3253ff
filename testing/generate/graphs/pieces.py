"""Small connected pieces of a user's models: as they are, and written anew with variations."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import Error, UsageError
from oneop.schema.options.base import subgraph_fields
from oneop.schema.tables import OMITTED
from oneop.testing.generate.search.like import options_of, spec_in, traces_of
from oneop.testing.models.sources import Source
from oneop.testing.models.subgraphs import content_alone
from oneop.testing.tracing.cutting import cut, why_inseparable
from oneop.testing.tracing.runs import Trace

from .chains import Chains
from .draft import Draft
from .generated import GeneratedGraph
from .values import Value
from .writer import MISSES, Writer

_SIZES = (2, 2, 3, 3, 4, 5, 6, 8, 12)  # operators
_ROUNDS = 8  # of pieces as they are, around every operator
_CROP_SIZES = (4, 6, 7, 8, 12)  # to which a variation crops a large image or a long sequence
_MAX_UNCROPPED = 4000  # values in an input that needs no cropping
_CALLERS = Op.WHILE, Op.IF, Op.STABLEHLO_COMPOSITE  # their last operands are their subgraphs' inputs
# A subgraph may call itself.
_MAX_CALL_DEPTH = 3


class Pieces:
    """Each holds an operator on `type`, and only `ops` if those are given."""

    def __init__(
        self,
        models: Source | Sequence[Source],
        type: TensorType,
        ops: Collection[Key] | None,
        rounding: RoundingChoice,
        seed: int,
    ) -> None:
        self._random = Random(seed)
        self._usable: dict[Trace, set[int]] = {}
        self._starts: list[tuple[Trace, int]] = []
        for trace in (each for main in traces_of(models, rounding, seed) for each in _with_bodies(main)):
            tasks = [x for x in trace.graph.tasks if ops is None or x.op in ops]
            tasks = [x for x in tasks if not why_inseparable(trace, [x.index])]
            self._usable[trace] = {x.index for x in tasks}
            for task in tasks:
                has_type = any(x.operand.type == type and not x.operand.is_constant for x in task.sources)
                if has_type and self._neighbours(trace, [task.index]):
                    self._starts.append((trace, task.index))
        if not self._starts:
            among = "" if ops is None else " among those asked for"
            raise UsageError(f"the models given as `like` have no two connected operators on {type}{among}")
        self.ops = {trace.graph.tasks[op].op for trace, usable in self._usable.items() for op in usable}
        self._unseen = self._distinct()

    def unseen(self) -> GeneratedGraph | None:
        """With its own weights, and the values that it sees when the model runs on random ones."""
        return next(self._unseen, None)

    def _distinct(self) -> Iterator[GeneratedGraph]:
        """Models repeat their blocks, so pieces count as one if only their constants differ."""
        seen = set()
        for _ in range(_ROUNDS):
            for trace, start in self._random.sample(self._starts, len(self._starts)):
                ops = self._around(trace, start)
                tasks = [trace.graph.tasks[op] for op in ops]
                form = repr([(x.op, x.operator.options, [y.operand.shape for y in x.sources]) for x in tasks])
                if form not in seen:
                    seen.add(form)
                    piece = cut(trace, ops)
                    yield GeneratedGraph(
                        piece.content, trace.given(piece.inputs), (("piece", "as it is", set()),)
                    )

    def _neighbours(self, trace: Trace, ops: Sequence[int]) -> list[int]:
        flow, found = trace.dataflow, []
        for operator in (trace.graph.table.operators[op] for op in ops):
            found += [flow.writers[index] for index in operator.inputs if index in flow.writers]
            found += [reader for index in operator.outputs for reader in sorted(flow.readers[index])]
        return [op for op in found if op in self._usable[trace] and op not in ops]

    def _around(self, trace: Trace, start: int) -> list[int]:
        ops, size = [start], self._random.choice(_SIZES)
        while len(ops) < size and (neighbours := self._neighbours(trace, ops)):
            ops.append(self._random.choice(neighbours))
        return sorted(ops)

    def write(self, draft: Draft, chains: Chains) -> Value:
        """A piece as a pattern, on other values and often on smaller tensors."""
        trace, start = self._random.choice(self._starts)
        ops, values = self._around(trace, start), dict[int, Value]()
        miss = self._random.randrange(len(ops)), self._random.choice(MISSES)
        g = Writer(draft, chains, miss)
        side = g.choice(*_CROP_SIZES)
        for task in (trace.graph.tasks[op] for op in ops):
            for index in task.operator.inputs:
                if index != OMITTED and index not in values:
                    values[index] = _operand(g, trace, index, side)
            draft.most_values = max(draft.most_values, *(y.operand.size for y in task.outputs))
            operands: list[Any] = [values.get(index) for index in task.operator.inputs]
            g.require(task.definition.data < len(operands))
            results = g.write(task.op, operands[task.definition.data], operands, options_of(trace, task))
            g.require(len(results) == len(task.outputs))
            values.update(zip(task.operator.outputs, results, strict=True))
        draft.labels.append(("piece", "varied", []))
        if miss in g.offered:
            draft.labels.append(("near_miss", miss[1], list(draft.steps)))
        return results[0]


def _with_bodies(trace: Trace, depth: int = _MAX_CALL_DEPTH) -> Iterator[Trace]:
    """The trace, and one of each subgraph that it calls: for a loop, of the first turn."""
    yield trace
    callers = [x for x in trace.graph.tasks if x.op in _CALLERS and not why_inseparable(trace, [x.index])]
    called = {
        i: x for x in callers for i in subgraph_fields(x.operator.options).values() if isinstance(i, int)
    }
    for index, task in called.items() if depth else ():
        graph = trace.model.subgraphs[index]
        operands = task.operator.inputs[len(task.operator.inputs) - len(graph.inputs) :]
        with suppress(Error):  # a branch that was not taken may refuse these values
            body = Trace(content_alone(trace.model, graph), rounding=trace.rounding)
            body.run(trace.given(operands))
            yield from _with_bodies(body, depth - 1)


def _operand(g: Writer, trace: Trace, index: int, side: int) -> Value:
    spec = spec_in(trace, index)
    g.require(not spec.is_variable)
    if spec.values is not None:
        return Value.constant(spec)
    (array,) = trace.given([index])
    if spec.quantization or spec.dtype.kind == "f":  # indices and masks may depend on their places
        array = g.draft.rng.permutation(array.ravel()).reshape(array.shape)
    if array.size > _MAX_UNCROPPED and g.chance(0.9):
        array = (
            np.ascontiguousarray(array[(slice(None), *[slice(side)] * (array.ndim - 2))])
            if array.ndim > 2
            else array
        )
    return Value(replace(spec, signature=array.shape), array)
