"""The passes that shrink a graph's shapes and values. A case of several runs keeps both."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oneop.schema.errors import Error
from oneop.schema.tables import Buffer, Operator
from oneop.schema.values import encode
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
    data, targets = _data(graph), _target_shapes(graph)
    axes = tuple(axis for axis in group if axis[0] in data)
    changed = cropped({key: data[key] for key, _ in axes}, (axes, start, end))
    shapes = {key: list(targets[key]) for key, _ in group if key in targets}
    for key, axis in set(group).difference(axes):
        shapes[key][axis] -= shapes[key][axis] // size * (start + end)
    operators = list(graph.table.operators)
    for op, operator in enumerate(operators):
        for key in shapes.keys() & {~op, *(index for index in operator.inputs if index >= 0)}:
            if key in graph.given:
                spec, array = graph.given[key]
                changed[key] = spec, np.array(shapes[key], array.dtype)
            if options := operator.builtin_options:  # runtimes differ in which of the two they read
                spelled = {name: shapes[key] for name, x in vars(options).items() if x == targets[key]}
                operators[op] = replace(operator, builtin_options=replace(options, **spelled))
    return _with(graph, changed, operators)


def value_clearings(graph: TracedGraph) -> Iterator[Clearing]:
    """The boldest for every tensor come first, as there are seldom calls enough for all."""
    data = _data(graph) if len(graph.runs) == 1 and len(graph.origins) <= _MOST_OPERATORS else {}
    return iter(sorted(clearings(data), key=lambda x: (x[1] - x[2] - 1) / data[x[0]][1].size))


def with_clearing(graph: TracedGraph, clearing: Clearing) -> FedModel | None:
    return _with(graph, cleared({clearing[0]: graph.given[clearing[0]]}, clearing), graph.table.operators)


def _data(graph: TracedGraph) -> Tensors:
    return {k: x for k, x in graph.given.items() if k in graph.trace.inputs or not graph.is_shape_like(k)}


def _target_shapes(graph: TracedGraph) -> dict[int, list[int]]:
    """What spells out the shape of a result, as for a RESHAPE: a constant, or else an option under `~op`."""
    found, constants = {}, graph.given.keys() - _data(graph).keys()
    for task in (x for x in graph.trace.graph.tasks if x.outputs):
        shape, options = task.outputs[0].operand.shape, task.operator.builtin_options
        lists = [
            (index, graph.given[index][1].tolist()) for index in task.operator.inputs if index in constants
        ]
        for key, sizes in [*lists, *((~task.index, x) for x in (vars(options) if options else {}).values())]:
            is_list = isinstance(sizes, list) and len(sizes) == len(shape)
            if is_list and all(n in (size, -1) for n, size in zip(sizes, shape, strict=True)):
                found[key] = sizes
                break
    return found


def _can_crop(graph: TracedGraph, size: int, group: Axes) -> bool:
    for less in dict.fromkeys([size // 2, 1]):
        with suppress(Error):
            if with_crop(graph, (size, (group, 0, less))):
                return True
    return False


def _with(graph: TracedGraph, changed: Tensors, operators: list[Operator]) -> FedModel | None:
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
    main = replace(graph.table, tensors=tensors, operators=operators)
    return graph.edited(replace(trace.model, buffers=buffers), main, tuple(inputs.values()))
