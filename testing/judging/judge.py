"""The judge's upper floor: works out the bounds for a model of any number of operators, and applies them.

A value may be off by the error of the operator that wrote it, plus its drift: how far errors that earlier
operators are allowed move it. Drift is sampled in two ways, by disturbing oneop's own run, and from the
backend's intermediates where the judge can check them.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.schema.errors import InvokeError, ModelError, PrepareError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.reader import load
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.models.endpoints import spec_of
from oneop.testing.models.sources import has_state
from oneop.testing.models.subgraphs import content_with_main
from oneop.testing.tracing.cutting import Piece, cut, why_inseparable
from oneop.testing.tracing.runs import Run, Trace
from oneop.testing.values.comparing import Comparison, ErrorBounds

from .contracts import Allowance, Contract
from .drift import Disturbance, Follower, History, drift_allowance
from .judgement import Judgement, mismatch_of
from .operator_error import operator_bounds, plain_bounds

# `Backend.open`: from a model's file to a function of the inputs, and of oneop's outputs as a pattern.
Open = Callable[[bytes], Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]]


class Judge:
    """Judges a backend's answers for one model. Give it every run in order, since state carries over.

    It runs oneop only for an answer that is not plainly right. With `open`, it may then also run the model on
    the backend with every tensor as an output. `options` are the interpreter's, such as `rounding`.
    """

    def __init__(
        self, content: bytes, contract: Contract | None = None, open: Open | None = None, **options: Any
    ) -> None:
        self.content, self.contract = content, contract or Contract()
        self.options: dict[str, Any] = {**options, "target": "reference", "floats": "exact"}
        self.intermediates = Intermediates(self, open) if open else None
        self._history: History = []

    @keeps_subnormals
    def __call__(self, run: Run, outputs: Sequence[Array]) -> Judgement:
        """`run` has the inputs and the golden outputs."""
        self._remember(run)
        judgement = self._judgement(run, outputs)
        if self.contract.tables and judgement.is_right and not judgement.is_drift:
            used = self.contract.used
            for allowance, comparison in zip(self._allowances, judgement.comparisons, strict=True):
                if allowance.clause:
                    used[allowance.clause] = max(used.get(allowance.clause, 0.0), comparison.share_used)
        return judgement

    def _judgement(self, run: Run, outputs: Sequence[Array]) -> Judgement:
        if mismatch := mismatch_of(outputs, run.outputs):
            return Judgement([], mismatch)
        pairs = list(zip(outputs, run.outputs, strict=True))
        judgement = Judgement([Comparison(*pair, ErrorBounds(signed_zeros=True)) for pair in pairs])
        if judgement.is_right:
            return judgement
        for stage, bounds in enumerate(self._widening_bounds(run.outputs)):
            comparisons = [Comparison(*pair, each) for pair, each in zip(pairs, bounds, strict=True)]
            if (judgement := Judgement(comparisons, is_drift=stage > 1)).is_right:
                return judgement
        graph = self._model.subgraphs[0]
        scales = (spec_of(graph.tensors[index]).quantization for index in graph.outputs)
        return Judgement(judgement.comparisons, "", [x if x and x.per_tensor else None for x in scales])

    @keeps_subnormals
    def bounds(self, run: Run) -> list[ErrorBounds]:
        """The bounds of each output, for a runner that compares by itself. It counts as a run."""
        self._remember(run)
        return deque(self._widening_bounds(run.outputs), maxlen=1)[0]

    def examine_intermediates(self) -> list[Array] | None:
        """Brings `intermediates` up to the last run. Gives its outputs if all its tensors are explained."""
        return self.intermediates.honest_outputs(self._history) if self.intermediates else None

    def _remember(self, run: Run) -> None:
        if self._history and self._has_state:
            self._history.append(run.inputs)
        else:
            self._history = [run.inputs]

    @cached_property
    def _model(self) -> Model:
        return load(self.content)

    @cached_property
    def _allowances(self) -> list[Allowance]:
        graph = self._model.subgraphs[0]
        writers = {index: operator for operator in graph.operators for index in operator.outputs}
        return [self.contract.allowance_for(self._model, writers.get(i), i) for i in graph.outputs]

    @cached_property
    def _has_state(self) -> bool:
        return has_state(self._model)

    @cached_property
    def _clean(self) -> Follower:
        return Follower(Trace(self.content, **self.options))

    @cached_property
    def _disturbance(self) -> Disturbance:
        return Disturbance(self.content, self.contract, self._has_state, self.options)

    def _widening_bounds(self, goldens: Sequence[Array]) -> Iterator[list[ErrorBounds]]:
        """Each set contains the one before and costs more, so the first that fits ends the work."""
        graph = self._model.subgraphs[0]
        yield (plain := list(map(plain_bounds, goldens, self._allowances)))
        try:
            trace = self._clean.follow(self._history)
        except (ModelError, PrepareError, InvokeError):  # a saved case may need a kernel that is not loaded
            return
        clean = trace.tensors(graph.outputs)
        if mismatch_of(clean, goldens):
            return
        by_tensor: dict[int, ErrorBounds] = {}
        writers = trace.dataflow.writers
        for op in {writers[index] for index in graph.outputs if index in writers}:
            by_tensor |= operator_bounds(trace, op, self.contract, **self.options)
        yield (own := [by_tensor.get(*pair) for pair in zip(graph.outputs, plain, strict=True)])
        drifts: list[Any] = [0.0] * len(own)
        for sample in self._drift_samples(trace) if len(graph.operators) > 1 else ():
            drifts = list(map(np.maximum, drifts, map(drift_allowance, sample, clean)))
            yield [replace(x, atol=x.atol + drift) for x, drift in zip(own, drifts, strict=True)]

    def _drift_samples(self, clean: Trace) -> Iterator[Sequence[Array]]:
        yield from self._disturbance.samples(clean, self._history)
        if outputs := self.examine_intermediates():
            yield outputs


class Intermediates:
    """Runs a model on the backend with every tensor as an output, and judges each operator on its operands.

    That changes the backend's fusion and memory plan, so the run only shows how far honest drift goes.
    """

    def __init__(self, judge: Judge, open: Open) -> None:
        self._content, self._contract, self._options = judge.content, judge.contract, judge.options
        self._open = open
        self._alone: dict[int, tuple[Piece, Interpreter, Judge]] = {}
        self._exposed: list[int] = []
        self.first_wrong: int | None = None  # a tensor that the backend's own operands do not explain
        self.error: InvokeError | None = None  # why the backend did not run that model

    @cached_property
    def _follower(self) -> Follower:
        return Follower(Trace(self._content, **self._options))

    def honest_outputs(self, history: History) -> list[Array] | None:
        """The backend's outputs in that run, if every tensor in it is explained."""
        trace, observed = self._follower.trace, {}
        for inputs in self._follower.missed(history):
            if self.error or self.first_wrong is not None:
                break
            trace.run(inputs)
            if not self._exposed:
                computed = trace.dataflow.writers.items()
                results = (i for i, op in computed if i in trace.dataflow.results([op]))
                self._exposed = [i for i in results if trace.graph.slots[i].operand.constant is None]
                main = replace(trace.graph.table, outputs=self._exposed)
                self._session = self._open(content_with_main(trace.model, main))
            try:
                answer = self._session(inputs, trace.tensors(self._exposed))
            except InvokeError as error:
                self.error = error
                break
            observed = dict(zip(self._exposed, answer, strict=False))
            wrong = (
                i for op in range(len(trace.graph.tasks)) for i in self._unexplained(trace, op, observed)
            )
            self.first_wrong = next(wrong, None)
        if self.error or self.first_wrong is not None or not observed:
            return None
        outputs = trace.graph.table.outputs
        return [observed.get(*pair) for pair in zip(outputs, trace.tensors(outputs), strict=True)]

    def _unexplained(self, trace: Trace, op: int, observed: dict[int, Array]) -> list[int]:
        indices = trace.dataflow.results([op])
        if not indices or not all(index in observed for index in indices):
            return []
        outputs, goldens = [observed[index] for index in indices], trace.tensors(indices)
        if why_inseparable(trace, [op]):  # oneop cannot compute it from other operands
            bounds = operator_bounds(trace, op, self._contract, **self._options)
            return [
                index
                for index, got, golden in zip(indices, outputs, goldens, strict=True)
                if mismatch_of([got], [golden]) or Comparison(got, golden, bounds[index]).count
            ]
        if op not in self._alone:
            piece = cut(trace, [op])
            alone = Interpreter(piece.model, **self._options)
            self._alone[op] = piece, alone, Judge(piece.content, self._contract, **self._options)
        piece, alone, judge = self._alone[op]
        inputs = tuple(
            observed.get(*pair) for pair in zip(piece.inputs, trace.given(piece.inputs), strict=True)
        )
        with suppress(PrepareError, InvokeError):
            judgement = judge(Run(inputs, tuple(alone.run(*inputs))), outputs)
            if not judgement.mismatch:
                return [indices[position] for position in judgement.wrong_outputs]
        return indices
