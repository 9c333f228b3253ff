"""The passes that shrink a graph's shapes and values. A case of several runs keeps both."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oneop.schema.errors import Error
from oneop.schema.options.base import Options
from oneop.schema.tables import Buffer, Operator
from oneop.schema.values import Array, encode
from oneop.testing.tracing.fed_model import FedModel

from .tensors import Axes, Clearing, Crop, Tensors, axis_groups, cleared, clearings, cropped, crops
from .traced_graph import TracedGraph

_LARGEST_GROUP = 6  # of tensors whose axes are combined in every way
_MOST_GROUPS = 48  # of one size, that are tried on the reference kernels
_MOST_OPERATORS = 40  # in a larger graph too much is tied together, and trying would take long


def valid_crops(graph: TracedGraph) -> Iterator[tuple[int, Crop]]:
    """A size, and a crop of axes that have it. Few groups of axes give a valid graph, so they are sifted."""
    if len(graph.runs) > 1 or len(graph.origins) > _MOST_OPERATORS:
        return
    data, targets = _data(graph), _target_shapes(graph)
    for size in sorted({n for _, array in data.values() for n in array.shape if n > 1}, reverse=True):
        axes = [tuple((k, a) for a, n in enumerate(x.shape) if n == size) for k, (_, x) in data.items()]
        # A reshape may have merged the axis with others.
        axes += [
            tuple((k, a) for a, n in enumerate(x) if n > 0 and n % size == 0) for k, x in targets.items()
        ]
        axes = [each for each in axes if each]
        groups = axis_groups(axes[:_LARGEST_GROUP])
        groups[_MOST_GROUPS // 2 : -_MOST_GROUPS // 2] = []
        groups = list(dict.fromkeys([sum(axes, ()), *groups]))
        useful = (group for group in groups if any(key in data for key, _ in group))
        yield from ((size, crop) for crop in crops(size, (x for x in useful if _can_crop(graph, size, x))))


def with_crop(graph: TracedGraph, edit: tuple[int, Crop]) -> FedModel | None:
    size, (group, start, end) = edit
    data = _data(graph)
    changed = cropped(graph.given, (tuple(axis for axis in group if axis[0] in data), start, end))
    for key, axis in (axis for axis in group if axis[0] not in data):
        spec, sizes = changed[key][0], changed[key][1].copy()
        sizes[axis] -= sizes[axis] // size * (start + end)
        changed[key] = spec, sizes
    return _with(graph, {key: changed[key] for key, _ in group})


def value_clearings(graph: TracedGraph) -> Iterator[Clearing]:
    """The boldest for every tensor come first, as there are seldom calls enough for all."""
    data = _data(graph) if len(graph.runs) == 1 and len(graph.origins) <= _MOST_OPERATORS else {}
    return iter(sorted(clearings(data), key=lambda x: (x[1] - x[2] - 1) / data[x[0]][1].size))


def with_clearing(graph: TracedGraph, clearing: Clearing) -> FedModel | None:
    return _with(graph, cleared({clearing[0]: graph.given[clearing[0]]}, clearing))


def _data(graph: TracedGraph) -> Tensors:
    return {k: x for k, x in graph.given.items() if k in graph.trace.inputs or not graph.is_shape_like(k)}


def _target_shapes(graph: TracedGraph) -> dict[int, Array]:
    """The constants that spell out the shape of their reader's result, as that of a RESHAPE does."""
    found, constants = {}, graph.given.keys() - _data(graph).keys()
    for task in (x for x in graph.trace.graph.tasks if x.outputs):
        shape = task.outputs[0].operand.shape
        for index in constants.intersection(task.operator.inputs):
            sizes = graph.given[index][1]
            if sizes.shape == (len(shape),) and np.all((sizes == shape) | (sizes == -1)):
                found[index] = sizes
    return found


def _can_crop(graph: TracedGraph, size: int, group: Axes) -> bool:
    for less in dict.fromkeys([size // 2, 1]):
        with suppress(Error):
            if with_crop(graph, (size, (group, 0, less))):
                return True
    return False


def _with(graph: TracedGraph, changed: Tensors) -> FedModel | None:
    trace = graph.trace
    tensors, buffers = list(graph.table.tensors), list(trace.model.buffers)
    inputs = dict(zip(trace.inputs, graph.runs[0].inputs, strict=True))
    for index, (spec, array) in changed.items():
        tensor = tensors[index] = replace(tensors[index], shape=list(array.shape), shape_signature=[])
        if tensor.quantization and (q := spec.quantization):
            scales, zero_points = q.scales.tolist(), q.zero_points.tolist()
            tensor.quantization = replace(tensor.quantization, scale=scales, zero_point=zero_points)
        if index in inputs:
            inputs[index] = array
        else:
            tensor.buffer = len(buffers)
            buffers.append(Buffer(encode(array, tensor.type)))
    operators = [_with_options_in_step(operator, graph, changed) for operator in graph.table.operators]
    main = replace(graph.table, tensors=tensors, operators=operators)
    return graph.edited(replace(trace.model, buffers=buffers), main, tuple(inputs.values()))


def _with_options_in_step(operator: Operator, graph: TracedGraph, changed: Tensors) -> Operator:
    """A file may give a shape both as an operand and as an option, and runtimes differ in which they read."""
    options: Options | None = operator.builtin_options
    for index in changed.keys() & operator.inputs:
        if options and graph.is_shape_like(index):
            old, new = graph.given[index][1].tolist(), changed[index][1].tolist()
            options = replace(options, **{k: new for k, v in vars(options).items() if v == old})
    return replace(operator, builtin_options=options)
