import pytest
from graphs import classifier

from oneop import Error, f32, i4, i32
from oneop.schema.spec import Spec
from oneop.schema.values import TYPES
from oneop.testing.models.endpoints import endpoints, random_inputs


def test_names_and_specs():
    ((name, spec),), ((output, _),) = endpoints(classifier().build(), "serving_default")
    assert (name, output, repr(spec)) == (
        "image",
        "scores",
        "INT8[1, 4, 4, 3] (scale 0.0078125, zero point 0)",
    )


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_random_inputs_have_the_type_and_the_shape(shape):
    specs = [Spec(type)[shape] for type in TYPES]
    assert [(x.dtype, x.shape) for x in random_inputs(specs)] == [(spec.dtype, shape) for spec in specs]


def test_random_inputs_stay_in_range_and_within_the_limit():
    codes, indices = random_inputs([i4[500], i32[500]])
    assert (set(codes), set(indices)) == (set(range(-8, 8)), {0, 1})
    with pytest.raises(Error, match="max_bytes"):
        random_inputs([f32[2**30, 2**30]])
