"""Fixes the sizes of a model's inputs, and brings the shapes that its file stores up to date."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from numbers import Integral
from typing import NamedTuple

import numpy as np

from oneop.interpreter.engine.runtime import Runtime
from oneop.interpreter.engine.task import Task, preparing
from oneop.kernels import registry
from oneop.kernels.node import Deferred
from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.kernels.operand import Operand
from oneop.schema.errors import PrepareError, UsageError
from oneop.schema.spec import FREE
from oneop.schema.tables import Model, SubGraph, Tensor
from oneop.schema.validate import MAX_DIMENSION

Shapes = Mapping[str, Sequence[int]] | Mapping[int, Sequence[int]] | Mapping[str | int, Sequence[int]]
Input = tuple[int, int]  # a subgraph, and a position among its inputs


def entry_subgraphs(model: Model) -> list[int]:
    """Those that a user runs: the main one, and each signature's."""
    return list(dict.fromkeys([0, *(entry.subgraph_index for entry in model.signature_defs)]))


def reached_from(graph: SubGraph, tensors: Iterable[int], barriers: Iterable[int] = ()) -> set[int]:
    """These tensors and all that is computed from them, except through the tensors in `barriers`."""
    reached, barriers = set(tensors), set(barriers)
    for operator in graph.operators:
        if not reached.isdisjoint(operator.inputs):
            reached.update(i for i in operator.outputs if i not in barriers)
    return reached


def fix_inputs(model: Model, shapes: Shapes, static: bool) -> set[Input]:
    """Gives inputs their `shapes`. The result lists them and, if `static`, all with no free dimension."""
    if not isinstance(shapes, Mapping):
        raise UsageError(f"shapes are given by input, as in {{'x': (1, 224, 224, 3)}}; got {shapes!r:.80}")
    inputs = {
        (index, position): model.subgraphs[index].tensors[i]
        for index in entry_subgraphs(model)
        for position, i in enumerate(model.subgraphs[index].inputs)
        if model.data(model.subgraphs[index].tensors[i]) is None
    }
    fixed = set()
    for name, shape in shapes.items():
        fixed.add(place := _find_input(model, inputs, name))
        inputs[place].shape, inputs[place].shape_signature = _sizes(name, shape), []
    return fixed | {place for place, x in inputs.items() if static and FREE not in x.shape_signature}


def _find_input(model: Model, inputs: Mapping[Input, Tensor], name: str | int) -> Input:
    """By its position in the main subgraph, by its tensor's name, or by its name in a signature."""
    main = [place for place in inputs if place[0] == 0]
    if isinstance(name, int) and 0 <= name < len(main):
        return main[name]
    aliased = {
        id(model.subgraphs[entry.subgraph_index].tensors[alias.tensor_index])
        for entry in model.signature_defs
        for alias in entry.inputs
        if alias.name == name
    }
    named = [place for place, tensor in inputs.items() if tensor.name == name]
    found = named or [place for place, tensor in inputs.items() if id(tensor) in aliased]
    if len(found) == 1 or (named and named[0] in main):
        return found[0]
    problem = f"several signatures have an input {name!r}" if found else f"the model has no input {name!r}"
    raise UsageError(f"{problem}; name one of {[inputs[place].name for place in found or inputs]!r:.500}")


def _sizes(name: str | int, shape: Sequence[int]) -> list[int]:
    with suppress(TypeError):
        if all(isinstance(size, Integral) and 0 <= size <= MAX_DIMENSION for size in shape):
            return list(map(int, shape))
    raise UsageError(f"the shape of input {name!r} must be sizes, as in (1, 224, 224, 3); got {shape!r:.80}")


class Survey(NamedTuple):
    """A subgraph's operators, prepared as far as their shapes are known."""

    tasks: list[Task]
    refusals: dict[int, PrepareError]  # by the `id` of the operator
    on_placeholders: set[int]  # those of them that may only dislike a free dimension's size in the file

    def require_no_refusal(self, excused: Container[int]) -> None:
        for operator, refusal in self.refusals.items():
            if operator not in excused:
                raise refusal


def store_shapes(model: Model, index: int, rounding: RoundingChoice = "litert") -> Survey:
    """Infers the shapes in a subgraph and those that it calls, and writes them in the model's tensors.

    tflite-micro and NPU compilers take them from the file. What cannot be inferred is left as it is.
    """
    table = model.subgraphs[index]
    free = reached_from(table, (i for i in table.inputs if FREE in table.tensors[i].shape_signature))
    with closing(Runtime(model, rounding=Rounding.of(rounding))) as runtime:
        graph = runtime.subgraph(index)
        graph.survey(unknown=[])
        refusals = {id(task.operator): error for task in graph.tasks if (error := _refusal(task, runtime))}
        for each in runtime.graphs.values():
            for i, (tensor, slot) in enumerate(zip(each.table.tensors, each.slots, strict=False)):
                if (each is graph or each.is_allocated) and not slot.is_dynamic:
                    _store_shape(tensor, slot.operand, is_free=each is not graph or i in free)
    unsized = {id(operator) for operator in table.operators if not free.isdisjoint(operator.inputs)}
    return Survey(graph.tasks, refusals, unsized.intersection(refusals))


@np.errstate(all="ignore")
def _refusal(task: Task, runtime: Runtime) -> PrepareError | None:
    """Why a known operator with known operands was left unprepared, unless it only waits for values."""
    is_known = registry.definition(task.op, task.operator.options) and not any(
        x.is_dynamic for x in task.sources
    )
    if task.node is None and is_known:
        try:
            with preparing(task), suppress(Deferred):
                task.prepare(runtime, runtime.target)
        except PrepareError as error:
            return error
    return None


def _store_shape(tensor: Tensor, inferred: Operand, is_free: bool) -> None:
    shape, signature = list(inferred.shape), tensor.shape_signature
    if signature and not (is_free and FREE in signature):
        tensor.shape_signature = []
    elif signature and shape != tensor.shape:
        signature = signature if len(signature) == len(shape) else [FREE] * len(shape)
        tensor.shape_signature = [FREE if old == FREE else n for old, n in zip(signature, shape, strict=True)]
    if shape != tensor.shape:
        tensor.shape = shape
