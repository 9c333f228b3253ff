"""What holds for the definition of every operator of oneop's own."""

import inspect
from dataclasses import fields, is_dataclass

import numpy as np
import pytest

import oneop
from oneop import GraphBuilder, InvokeError, SingleOpModel
from oneop.interpreter.interpreter import loaded_model
from oneop.kernels import registry
from oneop.kernels.node import Node
from oneop.testing.building.options import shorthands_of
from oneop.testing.models.endpoints import endpoints

DEFINITIONS = [entry for entry in registry.definitions() if entry.is_builtin]
BUILDER_KEYWORDS = {
    name for f in (SingleOpModel, GraphBuilder.op) for name in inspect.signature(f).parameters
}
pytestmark = pytest.mark.parametrize("definition", DEFINITIONS, ids=lambda entry: str(entry.op))


def example(definition):
    names = {name: getattr(oneop, name) for name in oneop.__all__}
    return eval(f"SingleOpModel({str(definition.op)!r}, {definition.example})", names)


def test_its_operands_have_names_that_a_builder_can_take(definition):
    shorthands = shorthands_of(definition.op) if isinstance(definition.op, oneop.Op) else {}
    taken = BUILDER_KEYWORDS | {short for short, names in shorthands.items() if names}
    assert definition.signature.is_named
    assert not taken & set(definition.signature.positions)


def test_its_example_runs(definition):
    model = example(definition)
    specs = [spec for _, spec in endpoints(oneop.load(model.to_bytes()))[0]]
    inputs = [np.full(x.shape, b"a b" if x.dtype.hasobject else 1, x.dtype) for x in specs]
    if "handle" in definition.signature.positions and "input" not in definition.signature.positions:
        with pytest.raises(InvokeError, match=r"before it is assigned|there is no table"):
            model(*inputs)  # another operator has to make the resource
    else:
        assert len(model.interpreter.run(*inputs)) == len(model.interpreter.get_output_details())


def parts(value):
    yield value
    if is_dataclass(value) and not isinstance(value, Node):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts(item)


def test_its_plan_is_plain_data(definition):
    (task,) = loaded_model(example(definition).interpreter).main.tasks
    code = [x for x in parts(task.plan) if inspect.isroutine(x) or isinstance(x, np.ufunc | Node)]
    assert code == []
