"""Runs one signature of both models, and then each operator alone on the reference's values."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import InvokeError, PrepareError, UsageError
from oneop.schema.values import Array
from oneop.testing.tracing.cutting import UNSEEDED, is_unseeded, why_inseparable
from oneop.testing.tracing.dataflow import HANDLES
from oneop.testing.tracing.parameters import operand_names

from .isolated_operator import IsolatedOperator
from .matching import Matching, Side, is_conversion, pair_inputs
from .measures import as_stored, is_real, scales_of, to_stored
from .tally import Constant, Tally

NO_PARTNER = "no partner in the reference"
_MASK_REACH = 6  # operators from an attention mask to its softmax
_FEW_INPUTS = 4  # up to so many, each is rounded alone to see which harms its operator most
_MOST_SAMPLES = 8
_SAMPLE_BYTES = 256 << 20  # of all the samples' activations, which the search for a fix keeps


class Sample(NamedTuple):
    """One run's real values, by the model's tensors."""

    inputs: dict[int, Array]
    results: dict[int, Array]  # of `Measurement.scored`
    expected: dict[int, Array]  # their partners'


class Measurement:
    matching: Matching  # from the first run on

    def __init__(self, model: Side, reference: Side, options: Mapping[str, Any]) -> None:
        self.model, self.reference, self.options = model, reference, options
        self.inputs = pair_inputs(model, reference)
        self.tallies: dict[int, Tally] = {}  # by tensor
        self.runs = 0
        self.samples: list[Sample] = []  # the first runs that have the last one's shapes
        self._shapes: list[tuple[int, ...]] = []
        self._alone: dict[object, IsolatedOperator] = {}

    def run(self, real_inputs: Sequence[Array], progress: Callable[[], object]) -> None:
        model, reference = self.model, self.reference
        given = dict(zip(model.trace.inputs, real_inputs, strict=True))
        shared = {self.inputs[index].tensor: real for index, real in given.items()}
        model.trace.run([to_stored(given[i], model.operand(i)) for i in model.trace.inputs])
        try:
            reference.trace.run([to_stored(shared[i], reference.operand(i)) for i in reference.trace.inputs])
        except (PrepareError, InvokeError) as error:
            raise type(error)(f"the reference: {error}") from None
        if not self.runs:
            self._start()
        self.runs += 1
        if (shapes := [real.shape for real in real_inputs]) != self._shapes:
            self._shapes, self._alone, self.samples = shapes, {}, []  # a cut has the shapes of one run
        for index in model.trace.inputs:
            if tally := self.tallies.get(index):
                real = reference.real(self.inputs[index].tensor)
                tally.add(model.stored(index), real)
                tally.add_own(model.real(index), real, real, real)
        unpartnered: dict[int, Array] = {}
        for task in model.tasks:
            self._measure(task, unpartnered)
            progress()
        self._keep(given)

    @property
    def scored(self) -> list[int]:
        """What a fix is judged by: the real outputs, or else what an ARG_MAX or the like reads."""
        outputs = self.model.trace.graph.table.outputs
        last = filter(None, map(self.model.producers.get, outputs))
        for tensors in outputs, [index for task in last for index in self.model.activations(task)]:
            if real := [
                i for i in tensors if i in self.tallies and self.tallies[i].accumulated_snr is not None
            ]:
                return real
        return []

    def _keep(self, inputs: dict[int, Array]) -> None:
        size = sum(4 * self.model.operand(index).size for index in self.tallies)
        if len(self.samples) < min(_MOST_SAMPLES, max(_SAMPLE_BYTES // max(size, 1), 1)):
            results = {index: self.model.real(index) for index in self.scored}
            expected = {i: self.reference.real(self.matching.partners[i].tensor) for i in results}
            self.samples.append(Sample({i: x.copy() for i, x in inputs.items()}, results, expected))

    def _start(self) -> None:
        model = self.model
        model.read_graph()
        self.reference.read_graph()
        self.matching = matching = Matching(model, self.reference, self.inputs)
        self.tallies = {i: Tally(model.operand(i)) for i in model.trace.inputs if scales_of(model.operand(i))}
        for task in model.tasks:
            reason = why_inseparable(model.trace, [task.index]) or ""
            for index in task.operator.outputs:
                is_plain_constant = index in model.constants and index not in matching.partners
                if is_plain_constant or model.operand(index).type in HANDLES:
                    continue
                gap = (
                    UNSEEDED
                    if is_unseeded(model.trace, task.index)
                    else ""
                    if index in matching.partners
                    else NO_PARTNER
                )
                tally = self.tallies[index] = Tally(model.operand(index), gap, reason)
                if twin := matching.twin(index):
                    names, _ = operand_names(task)
                    roots = list(map(model.root, task.operator.inputs))
                    tally.constants = [
                        Constant(names[k], roots[k], model.operand(roots[k]), likeness)
                        for k, likeness in matching.constants(task, twin).items()
                    ]
        before_softmax = _before_softmax(model)
        for index, tally in self.tallies.items():
            tally.is_output = index in model.trace.graph.table.outputs
            tally.may_be_mask = index in before_softmax

    def _expected(self, index: int) -> Array | None:
        partner = self.matching.partners.get(index)
        return self.reference.real(partner.tensor) if partner else None

    def _measure(self, task: Task, unpartnered: dict[int, Array]) -> None:
        """A tensor with no partner takes the value that its operator gives alone, in `unpartnered`."""
        tallies = {index: self.tallies[index] for index in task.operator.outputs if index in self.tallies}
        references = {index: self._expected(index) for index in tallies}
        for index, tally in tallies.items():
            tally.add(self.model.stored(index), references[index])
        if not tallies or any(tally.own_gap for tally in tallies.values()):
            return
        inputs = {}
        for index in self.model.activations(task):
            if (real := unpartnered.get(index, self._expected(index))) is not None:
                inputs[index] = real
        try:
            if task not in self._alone:
                self._alone[task] = IsolatedOperator(self.model, [task], self.options)
            results, rounded = self._alone[task](inputs), self._rounded(inputs)
            ideals = self._from_twin(task, rounded, model_constants=False)
            reweighted = self._from_twin(task, rounded, model_constants=True)
            singly = {
                index: self._from_twin(task, self._rounded({index: real}), model_constants=False)
                for index, real in inputs.items()
                if 1 < len(rounded) <= _FEW_INPUTS
            }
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
                for source, found in singly.items():
                    tallies[index].add_input(source, found.get(index, reference), reference)

    def _rounded(self, inputs: Mapping[int, Array]) -> dict[int, Array]:
        """The inputs as the model's operator gets them, under the roots of their partners."""
        model, partners = self.model, self.matching.partners
        return {
            self.reference.root(partners[i].tensor): as_stored(real, model.operand(i))
            for i, real in inputs.items()
            if i in partners and is_real(model.operand(i)) and model.operand(i).type != TensorType.FLOAT32
        }

    def _from_twin(self, task: Task, rounded: dict[int, Array], model_constants: bool) -> dict[int, Array]:
        """What the reference's operator gives for the rounded inputs, and perhaps with the model's constants.

        An output is left out if that would only repeat a result that is at hand.
        """
        reference, partners = self.reference, self.matching.partners
        outputs = {i: partners[i].tensor for i in task.operator.outputs if i in partners}
        twin = next(filter(None, map(self.matching.twin, outputs)), None)
        if is_conversion(task):
            results = {} if model_constants else rounded
        elif twin and not why_inseparable(reference.trace, [twin.index]):
            lossy = [k for k, x in self.matching.constants(task, twin).items() if x.snr < math.inf]
            if not (lossy if model_constants else rounded):
                return {}
            if (key := (twin, task, model_constants)) not in self._alone:
                constants = {
                    twin.operator.inputs[k]: self.model.real(task.operator.inputs[k])
                    for k in lossy
                    if model_constants
                }
                self._alone[key] = IsolatedOperator(reference, [twin], self.options, constants)
            alone = self._alone[key]
            results = alone(
                {i: rounded[reference.root(i)] for i in alone.inputs if reference.root(i) in rounded}
            )
        else:
            return {}
        return {
            index: as_stored(results[reference.root(partner)], reference.operand(partner))
            for index, partner in outputs.items()
            if reference.root(partner) in results
        }


def _before_softmax(side: Side) -> set[int]:
    """The tensors that reach a softmax within a few operators. A call may hold one."""
    reach: dict[int, int] = {}
    for task in reversed(side.tasks):
        is_softmax = task.op in (Op.SOFTMAX, Op.LOG_SOFTMAX, Op.EXP) or task.definition.calls
        left = (
            _MASK_REACH
            if is_softmax
            else max((reach.get(i, 0) - 1 for i in task.operator.outputs), default=0)
        )
        for index in task.operator.inputs:
            reach[index] = max(reach.get(index, 0), left)
    return {index for index, left in reach.items() if left > 0}
