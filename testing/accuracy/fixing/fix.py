"""The fix that a report suggests: which layers to move, what each step gains, and what it costs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneop.schema.values import stored_size
from oneop.testing.accuracy.layers import LayerError
from oneop.testing.accuracy.measurement import Measurement
from oneop.testing.accuracy.measures import is_real, scales_of
from oneop.testing.tracing.cutting import why_inseparable

from .formats import new_formats
from .mixing import Mixer, Moves, Precision
from .search import FEWEST_TRIALS, Search, is_worth

_TRIALS = 200  # mixtures that the default budget tries; a smaller one goes to fewer samples first
_DEFAULT_WORK = 10**11  # in the units of `max_work`; a larger model gets fewer runs by default
_LEAST_DEFAULT = 40  # runs
_AMPLIFIED = 6  # dB, or one bit


@dataclass
class Move:
    index: int  # of the operator
    op: str
    name: str  # of its first output
    precision: Precision


@dataclass
class FixStep:
    moves: list[Move]
    snr: float  # of the worst output, with this step and those before it
    gain: float
    constant_bytes: int  # that it adds to the file
    activation_bytes: int  # that it adds to what one run writes


@dataclass
class Fix:
    before: float  # the worst output's ratio on the samples
    ceiling: float  # with every layer that can be moved in float
    steps: list[FixStep]
    samples: int  # how many of the runs it was measured on
    searched: int  # and how many of those the search saw
    runs: int  # of the budget
    stopped_early: bool  # a larger budget may find fewer layers

    @property
    def snr(self) -> float:
        return self.steps[-1].snr if self.steps else self.before

    @property
    def moves(self) -> list[Move]:
        return [move for step in self.steps for move in step.moves]


def find_fix(
    measurement: Measurement,
    layers: Sequence[LayerError],
    budget: int | None,
    goal: float | None,
    progress: Callable[[], object],
) -> Fix | str:
    """Also gives the layers their effects. Text says why there was no search."""
    model, scored = measurement.model, measurement.scored
    if not scored:
        return "no output has a ratio"
    for task in model.tasks:
        if reason := why_inseparable(model.trace, [task.index]):
            return f"{task} cannot run alone, as {reason}"
    if budget is None:
        work = sum(task.work for task in model.tasks)
        budget = min(_TRIALS * len(measurement.samples), max(_DEFAULT_WORK // max(work, 1), _LEAST_DEFAULT))
    count = max(min(len(measurement.samples), budget // _TRIALS), 1)
    if budget < FEWEST_TRIALS:
        return f"it needs a budget of at least {FEWEST_TRIALS} runs"
    mixer = Mixer(measurement, measurement.samples[:count])
    if not mixer.movable:
        return "no quantized operator has a partner that could replace it"
    search = Search(mixer, budget // count, progress)
    if not math.isclose(search.in_float(()), mixer.unmoved_snr, abs_tol=0.1):
        return "its operators do not give the model's outputs when they run one by one"
    search.in_float(mixer.movable)  # the ceiling, while the budget lasts
    order = _measure_effects(search, layers)
    if any(scales_of(slot.operand) for op in order for x in mixer.twins[op].tasks for slot in x.outputs):
        return "the reference is quantized too, and a fix needs the float original"
    parts, judge = search.fix(order, goal), search
    if count < len(measurement.samples):  # a fix looks better on the inputs that chose it than on others
        judge = Search(Mixer(measurement, measurement.samples), len(parts) + 1, progress)
    before, steps = judge.mixer.unmoved_snr, _steps(judge, parts)
    if steps and not is_worth(before, steps[-1].snr, goal):
        steps = []
    ceiling, runs = judge.in_float(mixer.movable), (budget // count - search.left) * count
    return Fix(before, ceiling, steps, len(measurement.samples), count, runs, search.stopped_early)


def _steps(search: Search, parts: Sequence[Moves]) -> list[FixStep]:
    mixer, model = search.mixer, search.mixer.model
    steps, reached, moved, charged = [], mixer.unmoved_snr, dict[int, Precision](), set[int]()
    for moves in parts:
        moved |= moves
        snr, tasks = search.snr(moved), [model.tasks[op] for op in sorted(moves)]
        listed = [Move(x.index, str(x.op), model.name(x.operator.outputs[0]), moves[x.index]) for x in tasks]
        steps.append(FixStep(listed, snr, snr - reached, *_cost(mixer, moves, charged)))
        reached = snr
    return steps


def _measure_effects(search: Search, layers: Sequence[LayerError]) -> tuple[int, ...]:
    """Returns the operators that can be moved, the most harmful first."""
    movable = search.mixer.movable
    for layer in [x for x in layers if x.index is None and x.cause][: search.left // 8]:
        layer.effect_snr = search.in_float(movable, rounded=[layer.tensor])
    own = {x.index: x.own_snr for x in layers if x.own_snr is not None}
    order = search.by_effect(sorted(movable, key=lambda op: own.get(op, math.inf)))
    for layer in layers:
        if layer.index is not None:
            layer.effect_snr = search.effects.get(layer.index)
    by_tensor = {layer.tensor: layer for layer in layers}
    for layer in layers:
        _note_amplification(layer, None if layer.inherits_from is None else by_tensor[layer.inherits_from])
    return order


def _note_amplification(layer: LayerError, origin: LayerError | None) -> None:
    """A slight error may cost the outputs much, as in a small variance. Then its source is not to blame."""
    if not layer.cause or layer.effect_snr is None or layer.own_snr is None:
        return
    if layer.effect_snr > layer.own_snr - _AMPLIFIED or layer.own_snr == -math.inf:
        return
    remark = f"later layers amplify its own error of {layer.own_snr:.1f} dB"
    if origin is None:
        layer.explanation += f"; {remark}"
    elif origin.effect_snr is not None and layer.effect_snr < origin.effect_snr - _AMPLIFIED:
        layer.cause, layer.inherits_from, layer.explanation = "amplified", None, remark


def _cost(mixer: Mixer, moves: Moves, charged: set[int]) -> tuple[int, int]:
    """The growth of constants, and of activations. `charged` holds the tensors that are already counted."""
    model, constants, activations = mixer.model, 0, 0
    for op, precision in moves.items():
        task = model.tasks[op]
        formats = new_formats(model, task, {}, is_wide=True)
        stored = [
            x
            for x in map(model.root, task.operator.inputs)
            if x in model.constants and x not in model.producers
        ]
        for index in {*stored, *task.operator.outputs} - charged:
            x = model.operand(index)
            if not is_real(x):
                continue
            charged.add(index)
            old = stored_size(x.type, x.size)
            new = 4 * x.size if precision == "float32" else stored_size(formats.get(index, x).type, x.size)
            if index not in stored:
                activations += new - old
            elif all(reader.index in moves for reader in model.readers[index]):
                constants += new - old
            else:
                constants += new if new != old else 0  # other readers keep the narrow copy
    return constants, activations
