"""The layers of a user's models, as recipes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.kernels.node.attributes import read_attributes
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key, definition
from oneop.schema.errors import Error
from oneop.schema.spec import Spec
from oneop.schema.tables import OMITTED
from oneop.testing.models.sources import Source, model_of
from oneop.testing.tracing.cutting import cut, why_inseparable
from oneop.testing.tracing.fed_model import FedModel
from oneop.testing.tracing.runs import Trace

from .features import axes_of, described, label
from .files import STYLES, style_of
from .recipe import Recipe
from .registry import Form
from .values import zero_of

Measure = Callable[[Recipe], dict[str, Any]]
_measures: dict[Key, Measure] = {}


def measures(*ops: Key) -> Callable[[Measure], Measure]:
    """Registers `function(recipe)`, which gives the sizes that the operators' generator would have drawn.

    An operator needs none if its sizes are just its data's axes.
    """

    def register(function: Measure) -> Measure:
        _measures.update(dict.fromkeys(ops, function))
        return function

    return register


def sizes_of(recipe: Recipe, data: Spec) -> dict[str, Any]:
    """The features that the operands' shapes give. All the operands are specs."""
    return _measures[recipe.op](recipe) if recipe.op in _measures else axes_of(data.shape)


def traces_of(
    models: Source | Sequence[Source], rounding: RoundingChoice, seed: int, op: Key | None = None
) -> Iterator[Trace]:
    """A run on random inputs of each signature, or of each that has this operator."""
    sources: Any = models if isinstance(models, list | tuple) else [models]
    for source in sources:
        model = model_of(source)
        graphs = {signature.subgraph_index: signature.signature_key for signature in model.signature_defs}
        for index, signature in (graphs | {0: None}).items():
            if op is None or any(model.op(operator) == op for operator in model.subgraphs[index].operators):
                trace = Trace(source, rounding=rounding, signature=signature)
                trace.run(next(trace.input_runs((), 1, seed)))
                yield trace


def layers_of(
    models: Source | Sequence[Source], form: Form, known: Collection[str], rounding: RoundingChoice, seed: int
) -> list[Recipe]:
    """With their own constants, and the inputs that they see when the model runs on random ones."""
    layers: dict[str, Recipe] = {}
    for trace in traces_of(models, rounding, seed, form[0]):
        for layer in _traced(trace, form, known):
            layers.setdefault(repr((layer.operands, layer.options, layer.quirks)), layer)
    return list(layers.values())


def _traced(trace: Trace, form: Form, known: Collection[str]) -> Iterator[Recipe]:
    for task in trace.graph.tasks:
        entry = definition(task.op, task.operator.options)
        if task.op == form[0] and entry:
            indices = task.operator.inputs
            data = indices[entry.data] if entry.data < len(indices) else task.operator.outputs[0]
            if trace.graph.slots[data].operand.type == form[1]:
                yield _as_written(recipe_of(trace, task, spec_in(trace, data), known), trace, task)


def _as_written(layer: Recipe, trace: Trace, task: Task) -> Recipe:
    """A builder would give it an options table, a version and a bias of its own choice."""
    style, verbatim = style_of(task.operator), None
    if not why_inseparable(trace, [task.index]):
        piece = cut(trace, [task.index], outputs=task.operator.outputs)
        verbatim = FedModel(piece.content, trace.given(piece.inputs))
    return replace(layer, features=layer.features | {"file": style}, quirks=STYLES[style], verbatim=verbatim)


def spec_in(trace: Trace, index: int) -> Spec:
    slot = trace.graph.slots[index]
    x = slot.operand
    constant = None if x.constant is None else np.array(x.constant)
    return Spec(x.type, tuple(x.shape), x.quantization, constant, slot.declared.is_variable)


def options_of(trace: Trace, task: Task) -> dict[str, Any]:
    """The keywords that build the operator again."""
    operator = task.operator
    table = operator.options
    options = {each.name: getattr(table, each.name) for each in fields(table)} if table else {}
    options = {name: value for name, value in options.items() if value is not None}
    if operator.custom_options:
        raw = bytes(operator.custom_options)  # MediaPipe's are C structs, and name no attributes
        options = dict(read_attributes(raw)) if task.definition.attributes else {"custom_options": raw}
    # Some custom operators learn their outputs' shapes only from the file.
    is_custom = isinstance(task.op, str)
    results = (spec_in(trace, k) for k in operator.outputs)
    outputs = [replace(x, signature=x.shape if is_custom else None, values=None) for x in results]
    options["output"] = outputs[0] if len(outputs) == 1 else outputs
    if operator.intermediates:
        options["intermediates"] = [spec_in(trace, index) for index in operator.intermediates]
    return options


def recipe_of(trace: Trace, task: Task, data: Spec, known: Collection[str]) -> Recipe:
    operator = task.operator
    operands = tuple(None if index == OMITTED else spec_in(trace, index) for index in operator.inputs)
    fed = [k for k, x in enumerate(operands) if x and x.values is None and not x.is_variable]
    options = options_of(trace, task)
    recipe = Recipe(task.op, operands, options, trace.given(operator.inputs[k] for k in fed))
    sizes: dict[str, Any] = {
        "input_zero_point": zero_of(data),
        "output_zero_point": zero_of(spec_in(trace, operator.outputs[0])),
    }
    features = described(task.op, operands, options, sizes | sizes_of(recipe, data))
    recipe.features.update({name: label(value) for name, value in features.items() if name in known})
    return recipe


def stands_alone(layer: Recipe, rounding: RoundingChoice) -> bool:
    """Not if it calls a subgraph, for example."""
    try:
        layer.model(rounding=rounding, target="reference")
    except Error:
        return False
    return True
