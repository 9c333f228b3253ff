"""Makes a failing recipe smaller while it still fails.

The generator first draws the case again with smaller sizes, which keeps its operands consistent. That gives
fresh values and may lose a rare fault, so the other steps keep the values that matter: they crop tensors,
drop options and clear the rest.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np

from oneop.schema.spec import Spec
from oneop.schema.values import Array
from oneop.testing.building.operands import definition_for
from oneop.testing.generate.search.draw import Recipe
from oneop.testing.generate.search.features import GROUPS, described
from oneop.testing.generate.search.fitting import redrawn
from oneop.testing.generate.search.like import sizes_of
from oneop.testing.generate.search.pins import unmet
from oneop.testing.generate.search.sizes import halved
from oneop.testing.tracing.parameters import accumulators_of
from oneop.testing.tracing.runs import Trace

_TRIES = 3000
_LARGEST_GROUP = 4  # of operands whose axes are cropped together
_FOLDED_ROWS = 64
_MOST_SHOWN = 64  # values; if a fault needs more, clearing a few of them makes it no easier to read
_COARSE_PARTS = 4
Tensors = dict[int, tuple[Spec, Array]]  # by position among the operands


def shrink(recipe: Recipe, fails: Callable[[Recipe], bool]) -> Recipe:
    tries, has_shrunk, keeps_pins = _TRIES, True, _pin_test(recipe)
    while has_shrunk:
        has_shrunk = False
        for smaller in (_resized, _without_options, _cropped, _folded, _cleared):
            candidates = smaller(recipe)
            while tries and (candidate := next(candidates, None)):
                tries -= 1
                if keeps_pins(candidate) and fails(candidate):
                    recipe, candidates, has_shrunk = candidate, smaller(candidate), True
    return recipe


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


def _resized(recipe: Recipe) -> Iterator[Recipe]:
    names = recipe.origin.sizes if recipe.origin else ()
    for name in sorted(names, key=recipe.features.__getitem__, reverse=True):
        size = recipe.features[name]
        steps = (size - (size >> shift) for shift in range(2, 6))
        for smaller in dict.fromkeys([1, 2, halved(size), *steps, size - 1]):
            candidate = redrawn(recipe, {name: smaller}) if 0 < smaller < size else None
            if candidate and _total_size(candidate) < _total_size(recipe):
                yield candidate


def _total_size(recipe: Recipe) -> int:
    return sum(recipe.features[name] for name in recipe.origin.sizes) if recipe.origin else 0


def _without_options(recipe: Recipe) -> Iterator[Recipe]:
    for name in recipe.options:
        if name != "output":
            yield replace(recipe, options={k: v for k, v in recipe.options.items() if k != name}, origin=None)


def _cropped(recipe: Recipe) -> Iterator[Recipe]:
    """Axes of equal size may have to stay equal, so every group of them is tried, the largest first."""
    tensors = _tensors(recipe)
    for size in sorted({n for _, array in tensors.values() for n in array.shape if n > 1}, reverse=True):
        axes = [[(k, a) for a, n in enumerate(x.shape) if n == size] for k, (_, x) in tensors.items()]
        choices = [[*each, None] for each in axes if each][:_LARGEST_GROUP]
        groups = [[axis for axis in group if axis] for group in product(*choices)]
        groups.sort(key=len, reverse=True)
        spans = dict.fromkeys([(0, size // 2), (size // 2, size), (0, size - 1)])
        # One of these is in step with any small stride.
        spans |= dict.fromkeys((start, size) for start in range(1, min(size, 4)))
        for group, span in product(filter(None, groups), spans):
            yield _with(recipe, tensors | {k: _crop(*tensors[k], axis, range(*span)) for k, axis in group})


def _crop(spec: Spec, array: Array, axis: int, kept: range) -> tuple[Spec, Array]:
    q = spec.quantization
    if q and not q.per_tensor and not q.block_size and q.axis == axis:
        spec = replace(spec, quantization=replace(q, scales=q.scales[kept], zero_points=q.zero_points[kept]))
    return spec, array.take(kept, axis)


def _folded(recipe: Recipe) -> Iterator[Recipe]:
    """A fault in a rescale needs one exact sum, which the bias alone can supply."""
    tensors, trace = _tensors(recipe), Trace(recipe.model())
    trace.run(recipe.inputs)
    (task,) = trace.graph.tasks
    sums = accumulators_of(task, trace.operands(task))
    if sums is None or not {0, 2} <= tensors.keys() or np.array_equal(tensors[0][1], _zeros(*tensors[0])):
        return
    silent, (spec, bias) = (tensors[0][0], _zeros(*tensors[0])), tensors[2]
    for row in sums.reshape(-1, bias.size)[:_FOLDED_ROWS]:
        yield _with(recipe, tensors | {0: silent, 2: (spec, row.astype(bias.dtype).reshape(bias.shape))})


def _cleared(recipe: Recipe) -> Iterator[Recipe]:
    """Sets ever smaller shares of each tensor to the code that stands for 0."""
    tensors = _tensors(recipe)
    for position, (spec, array) in tensors.items():
        if array.dtype.hasobject:
            continue
        zero = _zeros(spec, array)
        remaining, parts = np.flatnonzero(array != zero), 1
        most = 2 * remaining.size - 1 if remaining.size <= _MOST_SHOWN else _COARSE_PARTS
        while parts <= most:
            for part in np.array_split(remaining, min(parts, remaining.size)):
                cleared = array.copy()
                cleared.flat[part] = zero.flat[part]
                yield _with(recipe, tensors | {position: (spec, cleared)})
            parts *= 2


def _zeros(spec: Spec, like: Array) -> Array:
    return spec[like.shape].encode([0] * like.size)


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
