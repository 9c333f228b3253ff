"""Runs a float model with its inputs, weights and results rounded to float16, beside the model as it is."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.kernels.node import Node
from oneop.kernels.registry import Kernel
from oneop.kernels.steps import Steps
from oneop.kernels.target import Target, resolve_target
from oneop.schema.enums import TensorType
from oneop.schema.errors import InvokeError, PrepareError, UsageError
from oneop.schema.values import Array
from oneop.testing.tracing.cutting import UNSEEDED, is_unseeded, why_inseparable
from oneop.testing.tracing.dataflow import HANDLES

from .isolated_operator import IsolatedOperator
from .layers import LayerError, layer_of
from .matching import Side
from .measures import is_real, squared_error, to_real, to_stored
from .tally import Tally

LARGEST = float(np.finfo(np.float16).max)
_LEAST_NORMAL = float(np.finfo(np.float16).smallest_normal)
_AMPLIFIED = 4  # times the error of rounding the result alone, or one bit


@np.errstate(all="ignore")
def rounded(x: Array) -> Array:
    return x.astype(np.float16).astype(np.float32) if x.dtype == np.float32 else x


def _unsaturated(result: Array) -> Array:
    """Many kernels clamp an infinity to the largest float32, as they apply their activation."""
    if result.dtype != np.float32:
        return result
    return np.where(
        np.abs(result) == np.finfo(np.float32).max, np.copysign(np.float32(np.inf), result), result
    )


def _overflowing(x: Array, half: Array) -> float:
    """The largest finite value that became infinite, or 0."""
    lost = x[np.isinf(half) & np.isfinite(x)]
    return float(lost[np.abs(lost).argmax()]) if lost.size else 0


class Float16Target(Target):
    """Another target's kernels, with their constants and results rounded, in called subgraphs too.

    `overflows` and `vanished` say what was lost, by the operator of the main subgraph that was running.
    """

    def __init__(self, name: str) -> None:
        super().__init__(resolve_target(name).name)
        self.overflows: dict[int, str] = {}
        self.vanished: dict[int, str] = {}
        self._inner: dict[int, str] = {}  # the first overflow of the running call, under the key 0

    def choose(self, node: Node, plan: Any, data: int) -> Kernel:
        kernel, (subgraph, index) = (
            Target(self.name).choose(node, plan, data),
            cast("tuple[int, int]", node.key),
        )
        log, key = (self._inner, 0) if subgraph else (self.overflows, index)
        place = f"at op {index} ({node.op}) of a subgraph that it calls, " if subgraph else ""
        count = len(node.operands)

        def bind(plan: Any, *arrays: Any, **context: Any) -> Steps:
            given, lost, written = list(arrays), "", list(arrays[len(arrays) - len(node.declared) :])
            for position, (operand, x) in enumerate(zip(node.operands, arrays[:count], strict=True)):
                if operand and operand.is_variable:
                    written.append(x)
                elif operand and operand.is_constant and operand.type == TensorType.FLOAT32:
                    given[position] = half = rounded(x)
                    if value := _overflowing(x, half):
                        lost = lost or f"{place}its constant {operand.role!r} holds {value:.6g}"
                    if not subgraph and x.any() and not half.any():
                        self.vanished[index] = (
                            f"its constant {operand.role!r}, {np.abs(x).max():.3g}, rounds to 0"
                        )

            def round_results() -> None:
                inner = "" if subgraph else self._inner.pop(0, "")
                if found := lost or inner:
                    log.setdefault(key, found)
                for x in (x if isinstance(x, np.ndarray) else x.array for x in written):
                    if x is not None and x.dtype == np.float32 and x.flags.writeable:
                        if value := _overflowing(_unsaturated(x), half := rounded(x)):
                            log.setdefault(key, f"{place}its result reaches {value:.6g}")
                        x[...] = half

            return [*kernel.bind(plan, *given, **context), round_results]

        return replace(kernel, bind=bind, view=False, in_place=())


@dataclass
class _Range:
    """How one tensor's float32 values fit in float16, over all the runs."""

    largest: float = 0
    non_zero: int = 0
    subnormal: int = 0
    underflowing: int = 0
    underflow_error: float = 0
    rounding_error: float = 0
    is_spoiled: bool = False  # the rounded run had an infinity or a NaN that float32 had not

    def add(self, exact: Array, result: Array) -> None:
        sizes = np.abs(exact[np.isfinite(exact) & (exact != 0)])
        half, is_tiny = rounded(sizes), sizes < _LEAST_NORMAL
        self.largest = max(self.largest, float(sizes.max(initial=0)))
        self.non_zero += sizes.size
        self.subnormal += int(np.count_nonzero(is_tiny))
        self.underflowing += int(np.count_nonzero(half == 0))
        self.underflow_error += squared_error(half[is_tiny], sizes[is_tiny])
        self.rounding_error += squared_error(half, sizes)
        if result.shape == exact.shape:
            self.is_spoiled |= bool((np.isfinite(exact) & ~np.isfinite(result)).any())


@dataclass
class Float16Measurement:
    """`model` runs on `target`, and `reference` is the same model in float32."""

    model: Side
    reference: Side
    target: Float16Target
    options: Mapping[str, Any]
    runs: int = 0
    tallies: dict[int, Tally] = field(default_factory=dict)
    _ranges: dict[int, _Range] = field(default_factory=lambda: defaultdict(_Range))
    _shapes: list[tuple[int, ...]] = field(default_factory=list)
    _alone: dict[int, IsolatedOperator] = field(default_factory=dict)
    _targets: dict[int, Float16Target] = field(default_factory=dict)  # of the operators that run alone

    def run(self, real_inputs: Sequence[Array], progress: Callable[[], object]) -> None:
        model, reference = self.model, self.reference
        inputs = [
            to_stored(x, reference.operand(i))
            for i, x in zip(reference.trace.inputs, real_inputs, strict=True)
        ]
        reference.trace.run(inputs)
        try:
            model.trace.run(list(map(rounded, inputs)))
        except InvokeError as error:
            first = min(self.target.overflows.items(), default=None)
            after = f", after op {first[0]} overflowed, as {first[1]}" if first else ""
            raise InvokeError(f"in float16{after}: {error}") from None
        if not self.runs:
            self._start()
        self.runs += 1
        if (shapes := [x.shape for x in inputs]) != self._shapes:
            self._shapes, self._alone = shapes, {}  # a cut has the shapes of one run
        for index, tally in self.tallies.items():
            result, exact = model.stored(index), reference.real(index)
            exact = _unsaturated(exact) if index in model.producers else exact
            tally.add(result, exact)
            if exact.dtype == np.float32 and not tally.gap:
                self._ranges[index].add(exact, to_real(result, tally.operand))
            if index not in model.producers:
                tally.add_own(result, exact, exact, exact)
        for task in reference.tasks:
            self._measure(task)
            progress()

    def _start(self) -> None:
        self.model.read_graph()
        (side := self.reference).read_graph()
        floats = (i for i in side.trace.inputs if side.operand(i).type == TensorType.FLOAT32)
        self.tallies = {index: Tally(side.operand(index)) for index in floats}
        for task in side.tasks:
            gap = UNSEEDED if is_unseeded(side.trace, task.index) else ""
            for index in task.operator.outputs:
                operand = side.operand(index)
                if operand.type not in HANDLES and (index not in side.constants or is_real(operand)):
                    self.tallies[index] = Tally(operand, gap, why_inseparable(side.trace, [task.index]) or "")
        for index, tally in self.tallies.items():
            tally.is_output = index in side.trace.graph.table.outputs

    def _measure(self, task: Task) -> None:
        """Runs it alone on the float32 values, rounded. One that would overflow is left as it is."""
        side = self.reference
        tallies = {index: self.tallies[index] for index in task.operator.outputs if index in self.tallies}
        if not tallies or any(tally.own_gap for tally in tallies.values()):
            return
        exact = {
            i: side.stored(i) for i in side.activations(task) if side.operand(i).type == TensorType.FLOAT32
        }
        try:
            if task.index not in self._alone:
                target = self._targets.setdefault(task.index, Float16Target(self.target.name))
                self._alone[task.index] = IsolatedOperator(side, [task], {**self.options, "target": target})
            results = self._alone[task.index](
                {i: np.where(np.abs(x) > LARGEST, x, rounded(x)) for i, x in exact.items()}
            )
        except (PrepareError, InvokeError, UsageError) as error:
            for tally in tallies.values():
                tally.own_gap = f"it does not run alone: {error}"
            return
        for index, tally in tallies.items():
            real = _unsaturated(side.real(index))
            tally.add_own(results[index], real, real, real)

    def layers(self, signature: str | None) -> list[LayerError]:
        layers: dict[int, LayerError] = {}
        for index, tally in self.tallies.items():
            layer = layer_of(self.reference, index, tally, signature)
            if (sizes := self._ranges[index]).non_zero:
                layer.headroom = math.log2(LARGEST / sizes.largest)
                layer.subnormal = sizes.subnormal / sizes.non_zero
                layer.underflow = sizes.underflowing / sizes.non_zero
            self._diagnose(layer, [layers[i] for i in layer.reads if i in layers])
            layers[index] = layer
        return list(layers.values())

    def _diagnose(self, layer: LayerError, sources: Sequence[LayerError]) -> None:
        tally, sizes, op = self.tallies[layer.tensor], self._ranges[layer.tensor], layer.index
        spoiled = next((x for x in sources if self._ranges[x.tensor].is_spoiled), None)
        if op is None:
            overflow = f"it reaches {sizes.largest:.6g}" if sizes.is_spoiled else ""
        else:
            overflow = self.target.overflows.get(op, "")
            # An earlier NaN hides an overflow that would come next, but the operator shows it alone.
            if op in self._targets and all((x.headroom or 0) >= 0 for x in sources):
                overflow = overflow or self._targets[op].overflows.get(0, "")
            overflow *= layer.tensor in self._overflowed_outputs(op)
        vanished = "" if op is None else self.target.vanished.get(op, "")
        if overflow:
            layer.cause, layer.explanation = "overflow", f"{overflow}, and the limit is {LARGEST:.0f}"
        elif spoiled and (sizes.is_spoiled or layer.own_snr == -math.inf):
            layer.cause = "inherited"
            layer.inherits_from = spoiled.tensor if spoiled.inherits_from is None else spoiled.inherits_from
            layer.explanation = f"it reads an infinity or a NaN from {spoiled}"
        elif sizes.is_spoiled:
            lossy = next((self._underflow_of(x) for x in sources if x.underflow), "")
            layer.cause, layer.explanation = (
                "not finite",
                f"it gives an infinity or a NaN for finite operands{lossy}",
            )
        elif layer.own_snr is None or layer.own_snr == math.inf:
            return
        elif 2 * sizes.underflow_error > tally.own_error:
            layer.cause = "underflow"
            layer.explanation = (
                f"{layer.subnormal:.1%} of its values are subnormal, and {layer.underflow:.1%} round to 0"
            )
        elif tally.own_error <= _AMPLIFIED * sizes.rounding_error:
            layer.cause, layer.explanation = "rounding", "its values are rounded to 11 bits"
        elif op is not None and self.reference.tasks[op].definition.calls:
            layer.cause, layer.explanation = "arithmetic", "the error arises in the subgraphs that it calls"
        else:
            layer.cause, layer.explanation = "sensitive", "it amplifies the rounding of its operands"
        if vanished:
            layer.explanation += f"; {vanished}"

    def _overflowed_outputs(self, op: int) -> list[int]:
        """An overflow inside a call may show in no result. Then the first real one stands for it."""
        outputs = [i for i in self.reference.tasks[op].operator.outputs if i in self.tallies]
        shown = [i for i in outputs if self._ranges[i].is_spoiled or self._ranges[i].largest > LARGEST]
        return shown or sorted(outputs, key=lambda i: not is_real(self.tallies[i].operand))[:1]

    def _underflow_of(self, source: LayerError) -> str:
        vanished = "" if source.index is None else self.target.vanished.get(source.index, "")
        return f", of which {source} loses {source.underflow:.1%} to underflow{vanished and ': '}{vanished}"
