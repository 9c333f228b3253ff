"""Runs one signature of both models, and then each operator alone on the reference's values."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import TensorType
from oneop.schema.errors import InvokeError, PrepareError, UsageError
from oneop.schema.values import Array
from oneop.testing.tracing.cutting import UNSEEDED, is_unseeded, why_inseparable
from oneop.testing.tracing.dataflow import HANDLES
from oneop.testing.tracing.parameters import operand_names

from .isolated_operator import IsolatedOperator
from .matching import Matching, Side, is_conversion, pair_inputs
from .measures import as_stored, is_real, scales_of, to_stored
from .tally import Tally

NO_PARTNER = "no partner in the reference"


class Measurement:
    matching: Matching  # from the first run on

    def __init__(self, ours: Side, theirs: Side, options: Mapping[str, Any]) -> None:
        self.ours, self.theirs, self._options = ours, theirs, options
        self.inputs = pair_inputs(ours, theirs)
        self.tallies: dict[int, Tally] = {}  # by tensor
        self.runs = 0
        self._shapes: list[tuple[int, ...]] = []
        self._alone: dict[object, IsolatedOperator] = {}

    def run(self, real_inputs: Sequence[Array], progress: Callable[[], object]) -> None:
        ours, theirs = self.ours, self.theirs
        given = dict(zip(ours.trace.inputs, real_inputs, strict=True))
        shared = {self.inputs[index].tensor: real for index, real in given.items()}
        ours.trace.run([to_stored(given[i], ours.operand(i)) for i in ours.trace.inputs])
        try:
            theirs.trace.run([to_stored(shared[i], theirs.operand(i)) for i in theirs.trace.inputs])
        except (PrepareError, InvokeError) as error:
            raise type(error)(f"the reference: {error}") from None
        if not self.runs:
            self._start()
        self.runs += 1
        if (shapes := [real.shape for real in real_inputs]) != self._shapes:
            self._shapes, self._alone = shapes, {}  # a cut operator has the shapes of one run
        for index in ours.trace.inputs:
            if tally := self.tallies.get(index):
                reference = theirs.real(self.inputs[index].tensor)
                tally.add(ours.stored(index), reference)
                tally.add_own(ours.real(index), reference, reference, reference)
        unpartnered: dict[int, Array] = {}
        for task in ours.tasks:
            self._measure(task, unpartnered)
            progress()

    def _start(self) -> None:
        ours = self.ours
        ours.read_graph()
        self.theirs.read_graph()
        self.matching = matching = Matching(ours, self.theirs, self.inputs)
        self.tallies = {i: Tally(ours.operand(i)) for i in ours.trace.inputs if scales_of(ours.operand(i))}
        for task in ours.tasks:
            reason = why_inseparable(ours.trace, [task.index]) or ""
            for index in task.operator.outputs:
                if index in ours.constants or ours.operand(index).type in HANDLES:
                    continue
                gap = (
                    UNSEEDED
                    if is_unseeded(ours.trace, task.index)
                    else ""
                    if index in matching.partners
                    else NO_PARTNER
                )
                tally = self.tallies[index] = Tally(ours.operand(index), gap, reason)
                if twin := matching.twin(index):
                    names, _ = operand_names(task)
                    tally.constants = [
                        (names[k], ours.operand(ours.root(task.operator.inputs[k])), likeness)
                        for k, likeness in matching.constants(task, twin).items()
                    ]

    def _reference(self, index: int) -> Array | None:
        partner = self.matching.partners.get(index)
        return self.theirs.real(partner.tensor) if partner else None

    def _measure(self, task: Task, unpartnered: dict[int, Array]) -> None:
        """A tensor with no partner takes the value that its operator gives alone, in `unpartnered`."""
        tallies = {index: self.tallies[index] for index in task.operator.outputs if index in self.tallies}
        references = {index: self._reference(index) for index in tallies}
        for index, tally in tallies.items():
            tally.add(self.ours.stored(index), references[index])
        if not tallies or any(tally.own_gap for tally in tallies.values()):
            return
        inputs = {}
        for index in self.ours.activations(task):
            if (real := unpartnered.get(index, self._reference(index))) is not None:
                inputs[index] = real
        try:
            if task not in self._alone:
                self._alone[task] = IsolatedOperator(self.ours, task, self._options, {})
            results, rounded = self._alone[task](inputs), self._rounded(inputs)
            ideals = self._from_twin(task, rounded, our_constants=False)
            reweighted = self._from_twin(task, rounded, our_constants=True)
        except (PrepareError, InvokeError, UsageError) as error:
            for tally in tallies.values():
                tally.own_gap = f"it does not run alone: {error}"
            return
        for index, reference in references.items():
            if reference is None:
                unpartnered[index] = results[index]
            else:
                ideal = ideals.get(index, reference)
                tallies[index].add_own(results[index], reference, ideal, reweighted.get(index, ideal))

    def _rounded(self, inputs: Mapping[int, Array]) -> dict[int, Array]:
        """The inputs as our operator gets them, under the roots of their partners."""
        ours, partners = self.ours, self.matching.partners
        return {
            self.theirs.root(partners[i].tensor): as_stored(real, ours.operand(i))
            for i, real in inputs.items()
            if i in partners and is_real(ours.operand(i)) and ours.operand(i).type != TensorType.FLOAT32
        }

    def _from_twin(self, task: Task, rounded: dict[int, Array], our_constants: bool) -> dict[int, Array]:
        """What the reference's operator gives for the rounded inputs, and perhaps with our constants.

        An output is left out if that would only repeat a result that is at hand.
        """
        theirs, partners = self.theirs, self.matching.partners
        outputs = {i: partners[i].tensor for i in task.operator.outputs if i in partners}
        twin = next(filter(None, map(self.matching.twin, outputs)), None)
        if is_conversion(task):
            results = {} if our_constants else rounded
        elif twin and not why_inseparable(theirs.trace, [twin.index]):
            lossy = [k for k, x in self.matching.constants(task, twin).items() if x.snr < math.inf]
            if not (lossy if our_constants else rounded):
                return {}
            if (key := (twin, task, our_constants)) not in self._alone:
                constants = {k: self.ours.real(task.operator.inputs[k]) for k in lossy if our_constants}
                self._alone[key] = IsolatedOperator(theirs, twin, self._options, constants)
            alone = self._alone[key]
            results = alone({i: rounded[theirs.root(i)] for i in alone.inputs if theirs.root(i) in rounded})
        else:
            return {}
        return {
            index: as_stored(results[theirs.root(partner)], theirs.operand(partner))
            for index, partner in outputs.items()
            if theirs.root(partner) in results
        }
