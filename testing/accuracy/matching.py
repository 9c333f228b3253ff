"""Finds, for each tensor of a model, the tensor of the reference model that should hold the same values."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from oneop.interpreter.engine.task import Task
from oneop.kernels.operand import Operand
from oneop.schema.enums import Activation, Op
from oneop.schema.errors import UsageError
from oneop.schema.tables import OMITTED
from oneop.schema.values import Array
from oneop.testing.models.endpoints import spec_of
from oneop.testing.tracing.runs import Trace

from .measures import Likeness, hold_alike, is_real, scales_of, to_real

How = Literal["name", "structure", "position"]
_SAME_WEIGHTS = 0.9  # the cosine above which weights identify an operator
FEWEST_WEIGHTS = 16  # fewer values may be alike by chance


class Partner(NamedTuple):
    tensor: int
    how: How


class Side:
    """One model's graph. `aliases` are the names that its signature gives to tensors."""

    def __init__(self, trace: Trace, aliases: Mapping[int, str]) -> None:
        self.trace, self.aliases = trace, aliases

    def read_graph(self) -> None:
        """The operators are there once the trace has run."""
        self.tasks = self.trace.graph.tasks
        self.producers = {index: task for task in self.tasks for index in task.operator.outputs}
        self.constants = {i for i, slot in enumerate(self.trace.graph.slots) if slot.declared.is_constant}
        self._roots: dict[int, int] = {}
        self.readers: dict[int, list[Task]] = defaultdict(list)  # by root
        for task in self.tasks:
            inputs, outputs = task.operator.inputs, task.operator.outputs
            if task.definition.pure and self.constants.issuperset(set(inputs) - {OMITTED}):
                self.constants.update(outputs)
            if is_conversion(task):
                self._roots[outputs[0]] = self.root(inputs[0])
            else:
                for root in dict.fromkeys(map(self.root, inputs)):
                    self.readers[root].append(task)

    def root(self, index: int) -> int:
        """The tensor that this one is a QUANTIZE or DEQUANTIZE of, or else itself."""
        return self._roots.get(index, index)

    def operand(self, index: int) -> Operand:
        return self.trace.graph.slots[index].operand

    def name(self, index: int) -> str:
        return self.trace.graph.table.tensors[index].name or ""

    def stored(self, index: int) -> Array:
        """The tensor in the last run: as its operator left it, or else as the run was given it."""
        return (self.trace.tensors if index in self.producers else self.trace.given)([index])[0]

    def real(self, index: int) -> Array:
        return to_real(self.stored(index), self.operand(index))

    def activations(self, task: Task) -> list[int]:
        """The inputs that are neither constants nor the operator's state."""
        given = (i for i in task.operator.inputs if i != OMITTED and i not in self.constants)
        return [index for index in given if not self.operand(index).is_variable]


def is_conversion(task: Task) -> bool:
    return task.op in (Op.QUANTIZE, Op.DEQUANTIZE)


def pair_inputs(model: Side, reference: Side) -> dict[int, Partner]:
    """Refuses two models that cannot take the same values."""

    def fits(a: int, b: int) -> bool:
        x, y = (spec_of(side.trace.graph.table.tensors[i]) for side, i in ((model, a), (reference, b)))
        return hold_alike(x, y)

    def listed(side: Side) -> str:
        return ", ".join(str(side.operand(index)) for index in side.trace.inputs) or "nothing"

    pairs = _pair_ends(model, model.trace.inputs, reference, reference.trace.inputs)
    is_whole = len(pairs) == len(model.trace.inputs) == len(reference.trace.inputs)
    if not (is_whole and all(fits(index, partner.tensor) for index, partner in pairs.items())):
        raise UsageError(
            f"the two models cannot be given the same values: the model takes {listed(model):.300}, "
            f"and the reference takes {listed(reference):.300}"
        )
    return pairs


def _pair_ends(model: Side, a: Sequence[int], reference: Side, b: Sequence[int]) -> dict[int, Partner]:
    """By the signature's names, then by the tensors' names, and what is left in order."""
    pairs: dict[int, Partner] = {}
    a, b = list(dict.fromkeys(a)), list(dict.fromkeys(b))
    for name_of, reference_name_of in (
        (model.aliases.get, reference.aliases.get),
        (model.name, reference.name),
    ):
        named = _unique((reference_name_of(index), index) for index in b)
        for name, index in _unique((name_of(index), index) for index in a).items():
            if name in named:
                pairs[index] = Partner(named[name], "name")
                a.remove(index)
                b.remove(named[name])
    if len(a) == len(b):
        pairs |= {index: Partner(other, "position") for index, other in zip(a, b, strict=True)}
    return pairs


def _unique(entries: Iterable[tuple[str | None, int]]) -> dict[str, int]:
    """A name that is empty, or that two tensors share, identifies nothing."""
    listed = list(entries)
    counts = Counter(name for name, _ in listed)
    return {name: index for name, index in listed if name and counts[name] == 1}


class Matching:
    """Walks the model in order, after a run has settled both sides' shapes."""

    def __init__(self, model: Side, reference: Side, inputs: Mapping[int, Partner]) -> None:
        self.model, self.reference, self.partners = model, reference, dict(inputs)
        self._named = _unique((reference.name(index), index) for index in reference.producers)
        self._own_names = _unique((model.name(index), index) for index in model.producers)
        self._taken: set[Task] = set()
        self._by_kind: dict[object, list[Task]] = defaultdict(list)
        for task in reference.tasks:
            self._by_kind[task.op].append(task)
        self._likeness: dict[tuple[int, int], Likeness] = {}
        for task in model.tasks:
            self._match(task)
        ends = _pair_ends(
            model, model.trace.graph.table.outputs, reference, reference.trace.graph.table.outputs
        )
        for index, partner in ends.items():
            if self._fits(index, partner.tensor):
                self.partners.setdefault(index, partner)
        for task in reversed(model.tasks):
            self._match_constants(task)

    def twin(self, index: int) -> Task | None:
        """The reference's operator that computes this tensor's partner."""
        partner = self.partners.get(index)
        return self.reference.producers.get(self.reference.root(partner.tensor)) if partner else None

    def constants(self, task: Task, twin: Task) -> dict[int, Likeness]:
        """Compares two operators' real constants. The keys are positions among the inputs."""
        pairs = zip(task.operator.inputs, twin.operator.inputs, strict=False) if task.op == twin.op else ()
        found = {}
        for position, (a, b) in enumerate(pairs):
            are_constants = a in self.model.constants and b in self.reference.constants
            if are_constants and is_real(self.model.operand(a)) and self._fits(a, b):
                if (a, b) not in self._likeness:
                    self._likeness[a, b] = Likeness.of(self.model.real(a), self.reference.real(b))
                found[position] = self._likeness[a, b]
        return found

    def left_over(self) -> list[Task]:
        """The reference's operators whose results are no tensor's partner."""
        used = {self.reference.root(partner.tensor) for partner in self.partners.values()}
        used |= self.reference.constants
        return [
            task
            for task in self.reference.tasks
            if task.outputs and used.isdisjoint(map(self.reference.root, task.operator.outputs))
        ]

    def _match(self, task: Task) -> None:
        outputs = task.operator.outputs
        if self.model.constants.issuperset(outputs) or self.partners.keys() >= set(outputs):
            return
        if is_conversion(task) and (source := self.partners.get(task.operator.inputs[0])):
            self.partners[outputs[0]] = Partner(self._converted(source.tensor, outputs[0]), "structure")
            return
        for index in outputs:
            if (namesake := self._namesake(index)) is None:
                continue
            twin = self.reference.producers.get(self.reference.root(namesake))
            # Converters number the names that they make, so another conversion may give one to a neighbour.
            is_doubtful = twin and twin.op == task.op and not self._candidates(task, [twin])
            if not (is_doubtful and self._candidates(task)):
                self.partners[index] = Partner(namesake, "name")
        if self.partners.keys().isdisjoint(outputs) and (candidates := self._candidates(task)):
            self._pair(task, max(candidates, key=lambda twin: self._resemblance(task, twin)))
        self._taken.update(filter(None, map(self.twin, outputs)))

    def _match_constants(self, task: Task) -> None:
        """Pairs what it reads from operators on constants, such as a mask, with what its twin reads."""
        model, reference = self.model, self.reference
        twin = next(filter(None, map(self.twin, task.operator.outputs)), None)
        for position, index in enumerate(map(model.root, task.operator.inputs)):
            if not (index in model.constants and index in model.producers and is_real(model.operand(index))):
                continue
            if (namesake := self._namesake(index)) is not None:
                self.partners[index] = Partner(namesake, "name")
            elif twin and position in self.constants(task, twin):
                other = reference.root(twin.operator.inputs[position])
                # A float result that the reference stores has only the error of its operands.
                if other in reference.producers or scales_of(model.operand(index)):
                    self.partners[index] = Partner(other, "structure")

    def _converted(self, source: int, index: int) -> int:
        """The reference's conversion of `source` to the type of tensor `index`, or else `source`."""
        readers = (self.reference.tasks[op] for op in sorted(self.reference.trace.dataflow.readers[source]))
        outputs = (task.operator.outputs[0] for task in readers if is_conversion(task))
        return next(
            (i for i in outputs if self.reference.operand(i).type == self.model.operand(index).type), source
        )

    def _namesake(self, index: int) -> int | None:
        name = self.model.name(index)
        other = self._named.get(name) if name in self._own_names else None
        return other if other is not None and self._fits(index, other) else None

    def _fits(self, a: int, b: int) -> bool:
        return hold_alike(self.model.operand(a), self.reference.operand(b))

    def _candidates(self, task: Task, among: Sequence[Task] = ()) -> list[Task]:
        """Operators of the same kind and shapes that read the partners of its inputs, or have its weights."""
        inputs = self.model.activations(task)
        known = {
            k: self.reference.root(self.partners[i].tensor)
            for k, i in enumerate(inputs)
            if i in self.partners
        }

        def is_like(twin: Task) -> bool:
            if twin.op != task.op or len(twin.outputs) != len(task.outputs):
                return False
            roots = [self.reference.root(index) for index in self.reference.activations(twin)]
            reads_partners = len(roots) == len(inputs) and all(roots[k] == root for k, root in known.items())
            return reads_partners and all(map(self._fits, task.operator.outputs, twin.operator.outputs))

        if known:
            return list(filter(is_like, among or self.reference.readers[next(iter(known.values()))]))
        alike = (
            twin for twin in among or self._by_kind[task.op] if twin not in self._taken and is_like(twin)
        )
        return [twin for twin in alike if not inputs or self._shares_weights(task, twin)]

    def _shares_weights(self, task: Task, twin: Task) -> bool:
        return any(
            likeness.cosine > _SAME_WEIGHTS
            and self.model.operand(task.operator.inputs[k]).size >= FEWEST_WEIGHTS
            for k, likeness in self.constants(task, twin).items()
        )

    def _resemblance(self, task: Task, twin: Task) -> tuple[object, ...]:
        """Tells siblings apart, such as attention's three projections, or two slices of one tensor."""
        constants = self.constants(task, twin).values()
        same_indices = all(
            self.model.real(a).tolist() == self.reference.real(b).tolist()
            for a, b in zip(task.operator.inputs, twin.operator.inputs, strict=False)
            if a in self.model.constants
            and b in self.reference.constants
            and not is_real(self.model.operand(a))
        )
        return (
            same_indices,
            round(max((likeness.cosine for likeness in constants), default=0), 1),
            task.operator.options == twin.operator.options,
            twin not in self._taken,
            min((likeness.snr for likeness in constants), default=0),
        )

    def _pair(self, task: Task, twin: Task) -> None:
        """One side may have fused an activation that is an operator of its own on the other."""
        last = _with_activation(self.model, task, twin) or task
        other = _with_activation(self.reference, twin, task) or twin
        for a, b in zip(last.operator.outputs, other.operator.outputs, strict=True):
            self.partners[a] = Partner(b, "structure")


def _with_activation(side: Side, task: Task, fused: Task) -> Task | None:
    """The operator after `task` that applies the activation which `fused` has and `task` lacks."""
    own, wanted = (getattr(x.operator.options, "fused_activation_function", None) for x in (task, fused))
    if own != Activation.NONE or not wanted:
        return None
    return next((x for x in side.readers[task.operator.outputs[0]] if str(x.op) == str(wanted)), None)
