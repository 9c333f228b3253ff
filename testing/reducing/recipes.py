"""One-op cases, and the passes that shrink them.

The generator first draws the case again with smaller sizes, which keeps its operands consistent. That gives
fresh values and may lose a rare fault, so the other passes keep the values that matter: they drop options,
crop tensors, merge their axes and clear the rest.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from oneop.interpreter.interpreter import BuiltTables
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.errors import Error
from oneop.schema.spec import FREE, Spec
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.building.operands import definition_for
from oneop.testing.cases.case import Case
from oneop.testing.generate.search.draw import Recipe
from oneop.testing.generate.search.features import GROUPS, described
from oneop.testing.generate.search.fitting import redrawn
from oneop.testing.generate.search.like import sizes_of
from oneop.testing.generate.search.pins import unmet
from oneop.testing.tracing.parameters import accumulators_of, parameters_of
from oneop.testing.tracing.runs import Run, Trace

from .showing import shown
from .shrinker import Pass, chunks, decrements
from .tensors import Clearing, Crop, Tensors, axis_groups, cleared, clearings, cropped, crops, nonzero, zeros
from .trials import Family, Trial

_LARGEST_GROUP = 4  # of operands whose axes are cropped together
_FOLDED_ROWS = 64
Where = Callable[[Any], object]


@dataclass(frozen=True)
class Recipes(Family[Recipe]):
    rounding: RoundingChoice = "litert"
    floats: str = "exact"
    tolerance: float | None = None  # in place of each recipe's own
    where: Where | None = None

    def record(self, draft: Recipe) -> Trial[Recipe]:
        try:
            built = draft.built(self.rounding)
            trace = Trace(BuiltTables(built.tables), rounding=self.rounding, floats=self.floats)
            runs = tuple(Run(inputs, trace.run(inputs)) for inputs in built.runs)
        except Error as error:
            raise DeclinedError(f"oneop has no answer under this rounding: {error}") from error
        if self.where and not all(self.where(SimpleNamespace(**parameters_of(x))) for x in trace.graph.tasks):
            raise DeclinedError("`where` turned it down")
        tolerance = draft.tolerance if self.tolerance is None else self.tolerance

        def case() -> Case:
            return Case(built.to_bytes(), runs, self.rounding, tolerance=tolerance)

        return Trial(draft, trace, runs, case, keeps_file=_has_real_shapes(trace))

    def passes(self, first: Recipe) -> Sequence[Pass[Recipe]]:
        keeps_pins = _pin_test(first)

        def pinned(apply: Callable[[Recipe, Any], Recipe | None]) -> Callable[[Recipe, Any], Recipe | None]:
            def edited(recipe: Recipe, edit: Any) -> Recipe | None:
                result = apply(replace(recipe, verbatim=None), edit)
                return result if result and keeps_pins(result) else None

            return edited

        return [
            Pass("drop the file's quirks", lambda recipe: chunks(recipe.quirks), pinned(_without_quirks)),
            Pass("draw smaller sizes", _resizes, pinned(_resized)),
            Pass("drop options", _options, pinned(_without_option)),
            Pass("crop tensors", _crops, pinned(_cropped)),
            Pass("merge axes", _merges if _has_free_rank(first) else lambda _: (), pinned(_merged)),
            Pass("fold sums into the bias", self._sums, pinned(_folded)),
            Pass("clear values", lambda recipe: clearings(_tensors(recipe)), pinned(_cleared)),
        ]

    def may_shrink(self, trial: Trial[Recipe], edited: Trial[Recipe]) -> bool:
        """No output may become empty: a kernel need not take that, so it may fail for another reason."""
        return _empty_outputs(edited) <= _empty_outputs(trial)

    def order(self, draft: Recipe) -> tuple[Any, ...]:
        """By values, axes, sizes, options and quirks, and then by each operand's values that are not 0."""
        tensors = _tensors(draft).values()
        sizes = sum(draft.features[name] for name in draft.origin.sizes) if draft.origin else 0
        counts = [nonzero(*tensor).size for tensor in tensors]
        extents = sum(sum(array.shape) for _, array in tensors)  # which tell empty tensors apart
        settings = len(draft.options) + len(draft.quirks)
        axes = sum(array.ndim for _, array in tensors)
        return sum(array.size for _, array in tensors), axes, sizes + extents, settings, counts

    def title(self, draft: Recipe) -> str:
        arguments = [*map(shown, draft.operands), *(f"{k}={shown(v)}" for k, v in draft.options.items())]
        return f"{draft.op}({', '.join(arguments)})"

    def listing(self, draft: Recipe) -> list[str]:
        if draft.verbatim:
            return ["The layer is written as its model has it."]
        quirks = self._quirks(draft)
        return [f"Its file has {', and '.join(quirks)}."] if quirks else []

    def _quirks(self, draft: Recipe) -> list[str]:
        """Those that change the file. The shrinker has no reason to drop the others."""

        def content(*without: str) -> bytes:
            return _without_quirks(draft, without).built(self.rounding).to_bytes()

        whole = content() if draft.quirks else b""
        return [quirk for quirk in draft.quirks if content(quirk) != whole]

    def features(self, draft: Recipe, fallback: Collection[int] = ()) -> Mapping[str, Any]:
        return draft.features

    def needs(self, smallest: Recipe) -> set[Hashable]:
        """Its options and quirks, and the axes of its outputs that are longer than 1."""
        case = self.record(smallest).recorded

        def differs_from_default(option: str) -> bool:
            if option in GROUPS and np.all(np.equal(smallest.options[option], 1)):
                return False  # a pool's stride has another default, and its filter has none
            try:
                return self.record(_without_option(smallest, option)).recorded.content != case.content
            except DeclinedError:
                return True

        options = filter(differs_from_default, _options(smallest))
        sizes = [n for output in case.runs[0].outputs for n in output.shape]
        quirks = (quirk.replace(" ", "_") for quirk in self._quirks(smallest))
        return {*options, *quirks, *(axis for axis, size in enumerate(sizes) if size > 1)}

    def _sums(self, recipe: Recipe) -> Iterator[tuple[int, ...]]:
        """A fault in a rescale needs one exact sum, which the bias alone can supply."""
        tensors = _tensors(recipe)
        if {0, 2} <= tensors.keys() and nonzero(*tensors[0]).size:
            trace = self.record(recipe).trace
            for task in trace.graph.tasks:
                if (sums := accumulators_of(task, trace.operands(task))) is not None:
                    yield from map(tuple, sums.reshape(-1, tensors[2][1].size)[:_FOLDED_ROWS].tolist())


def _empty_outputs(trial: Trial[Recipe]) -> int:
    return sum(not output.size for run in trial.runs for output in run.outputs)


def _has_real_shapes(trace: Trace) -> bool:
    pairs = zip(trace.graph.table.tensors, trace.graph.slots, strict=True)
    return all(x.shape == list(slot.operand.shape) and FREE not in x.shape_signature for x, slot in pairs)


def _pin_test(first: Recipe) -> Callable[[Recipe], bool]:
    """A kernel may be made for the pinned cases alone, and fail on others for reasons of no interest."""
    pins = dict(first.origin.pins) if first.origin else {}
    if "layer" in pins:
        pins = {x: (first.features[x],) for x in chain(*GROUPS.values()) if x in first.features} | pins
    if not pins:
        return lambda recipe: True
    unmeasurable = set(unmet(pins, _measured(first)))

    def keeps_pins(recipe: Recipe) -> bool:
        try:
            return bool(recipe.origin) or unmeasurable.issuperset(unmet(pins, _measured(recipe)))
        except ValueError:  # the cropped shapes do not broadcast
            return False

    return keeps_pins


def _measured(recipe: Recipe) -> dict[str, Any]:
    specs = tuple(x if x is None or isinstance(x, Spec) else Spec.of(x) for x in recipe.operands)
    definition = definition_for(recipe.op, recipe.options)
    assert definition
    data = specs[min(definition.data, len(specs) - 1)]
    assert data
    return described(recipe.op, specs, recipe.options, sizes_of(replace(recipe, operands=specs), data))


def _resizes(recipe: Recipe) -> Iterator[tuple[str, int]]:
    """A size's name, and its new value or, if negative, its change."""
    names = recipe.origin.sizes if recipe.origin else ()
    for name in sorted(names, key=recipe.features.__getitem__, reverse=True):
        size = recipe.features[name]
        yield from ((name, small) for small in (1, 2) if small < size)
        yield from ((name, -less) for less in decrements(size))


def _resized(recipe: Recipe, edit: tuple[str, int]) -> Recipe | None:
    name, size = edit
    return redrawn(recipe, {name: size if size > 0 else recipe.features[name] + size})


def _without_quirks(recipe: Recipe, quirks: Collection[str]) -> Recipe:
    return replace(recipe, quirks=tuple(x for x in recipe.quirks if x not in quirks))


def _options(recipe: Recipe) -> list[str]:
    return [name for name in recipe.options if name != "output"]


def _without_option(recipe: Recipe, name: str) -> Recipe:
    return replace(recipe, options={k: v for k, v in recipe.options.items() if k != name}, origin=None)


def _crops(recipe: Recipe) -> Iterator[Crop]:
    tensors = _tensors(recipe)
    for size in sorted({n for _, array in tensors.values() for n in array.shape if n > 1}, reverse=True):
        axes = (tuple((k, a) for a, n in enumerate(x.shape) if n == size) for k, (_, x) in tensors.items())
        yield from crops(size, axis_groups([each for each in axes if each][:_LARGEST_GROUP]))


def _cropped(recipe: Recipe, crop: Crop) -> Recipe:
    return _with(recipe, cropped(_tensors(recipe), crop))


def _has_free_rank(first: Recipe) -> bool:
    """A kernel may rely on the rank where the search never varies it, or keeps to a user's layers."""
    return "rank" in first.features and not (first.origin and "layer" in first.origin.pins)


def _merges(recipe: Recipe) -> Iterator[tuple[int, int, int]]:
    """A rank, and the start and the stop of the axes that become one in each tensor of that rank."""
    rank = max((array.ndim for _, array in _tensors(recipe).values()), default=0)
    if rank > 2:
        yield rank, 0, rank
    yield from ((rank, axis, axis + 2) for axis in range(rank - 1))


def _merged(recipe: Recipe, merge: tuple[int, int, int]) -> Recipe | None:
    tensors, (rank, start, stop) = _tensors(recipe), merge
    for position, (spec, array) in tensors.items():
        if array.ndim == rank:
            if spec.quantization and not spec.quantization.per_tensor:
                return None
            shape = *array.shape[:start], prod(array.shape[start:stop]), *array.shape[stop:]
            tensors[position] = spec, array.reshape(shape)
    return _with(recipe, tensors)


def _folded(recipe: Recipe, sums: tuple[int, ...]) -> Recipe:
    tensors = _tensors(recipe)
    silent, (spec, bias) = (tensors[0][0], zeros(*tensors[0])), tensors[2]
    return _with(
        recipe, tensors | {0: silent, 2: (spec, np.array(sums).astype(bias.dtype).reshape(bias.shape))}
    )


def _cleared(recipe: Recipe, clearing: Clearing) -> Recipe:
    return _with(recipe, cleared(_tensors(recipe), clearing))


def _tensors(recipe: Recipe) -> Tensors:
    fed = iter(recipe.inputs)
    return {
        position: (spec, next(fed) if spec.values is None else spec.encode(spec.values))
        for position, spec in enumerate(recipe.operands)
        if isinstance(spec, Spec) and not spec.is_variable
    }


def _with(recipe: Recipe, tensors: Tensors) -> Recipe:
    operands, inputs = list(recipe.operands), []
    for position, (spec, array) in tensors.items():
        shaped = spec[array.shape]
        operands[position] = shaped if spec.values is None else shaped.constant(array)
        inputs += [array] if spec.values is None else []
    return replace(recipe, operands=tuple(operands), inputs=tuple(inputs), origin=None)
