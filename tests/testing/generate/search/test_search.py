"""What the search reaches, and how it is steered."""

import pickle

import numpy as np
import pytest
from hypothesis import given

from oneop import SingleOpModel, UsageError, f32, i4, i8
from oneop.testing import recipes
from oneop.testing.generate.search import DEFAULT_CASES, cases, feature_space, parse_pins


@pytest.fixture(scope="module")
def convolutions():
    return [recipe.features for recipe in cases("CONV_2D", i8, count=DEFAULT_CASES)]


def test_the_defaults_reach_all_that_they_aim_at_in_the_main_sizes(convolutions):
    space = feature_space("CONV_2D", i8)
    for name in ("layer", "values", "weights", "activation", "padding", "channels", "depth"):
        tried = {features[name] for features in convolutions}
        aims = [aim if isinstance(aim, range) else [aim] for aim in space[name]]
        assert [aim for aim in aims if not any(value in aim for value in tried)] == [], name


def test_every_layer_meets_every_option(convolutions):
    for name in ("activation", "weights", "per_channel"):
        pairs = {(features["layer"], features[name]) for features in convolutions}
        assert len(pairs) == len({layer for layer, _ in pairs}) * len({value for _, value in pairs})


def test_the_defaults_reach_strided_audio_layers_with_padding(convolutions):
    def is_audio(f):
        is_line = (
            f["height"] == f["filter_height"] == f["batch"] == f["groups"] == f["dilation_w_factor"] == 1
        )
        is_padded = f["padding"] == "SAME" and f["filter_width"] > 2
        return is_line and is_padded and f["stride_w"] > 1 and f["depth"] % 4 == 0

    assert sum(map(is_audio, convolutions)) >= 3


def test_a_larger_count_only_adds_cases():
    few, more = ([x.model().to_bytes() for x in cases("ADD", i8, count=n, seed=7)] for n in (5, 9))
    assert few == more[:5]
    assert few != [x.model().to_bytes() for x in cases("ADD", i8, count=5, seed=8)]


def test_pins_shape_the_operands():
    pin = {"filter": 3, "channels": range(120, 261), "weights": i4}
    weights = [x.operands[1] for x in cases("CONV_2D", i8, count=20, pin=pin)]
    assert {(w.type, w.shape[1:3]) for w in weights} == {(i4.type, (3, 3))}
    channels = {w.shape[0] for w in weights}
    assert len(channels) > 5
    assert channels <= set(pin["channels"])


def test_pins_are_read_from_text():
    texts = ["filter=1x5", "channels=120..260", "weights=int4,int8", "per_channel=true"]
    expected = {
        "filter": (1, 5),
        "channels": range(120, 261),
        "weights": ["int4", "int8"],
        "per_channel": True,
    }
    assert parse_pins(texts) == expected


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        ({"colour": 3}, "no 'colour' to pin"),
        ({"padding": "FULL"}, "one of SAME, VALID"),
        ({"channels": "many"}, "a whole number"),
        ({"layer": "3x3", "filter": 5}, "found no case"),
    ],
)
def test_a_bad_pin_is_explained(pin, message):
    with pytest.raises(UsageError, match=message):
        list(cases("CONV_2D", i8, count=1, pin=pin))


def test_a_users_layer_comes_first_and_is_then_varied():
    weights = np.ones((37, 1, 7, 44), np.float32)
    layer = SingleOpModel("CONV_2D", f32[1, 1, 20, 44], weights, np.zeros(37, np.float32), stride=(1, 2))
    first, *others = cases("CONV_2D", f32, count=40, like=layer)
    np.testing.assert_array_equal(first.operands[1].values, weights)
    shapes = [x.operands[1].shape for x in others]
    assert len(shapes) / 2 < shapes.count(weights.shape) < len(shapes)


def test_cases_fit_a_byte_budget():
    for recipe in cases("FULLY_CONNECTED", i8, count=30, max_bytes=500):
        assert recipe.inputs[0].nbytes + np.prod(recipe.operands[1].shape) <= 500


@given(recipes("DEPTHWISE_CONV_2D", i8))
def test_hypothesis_draws_recipes_that_pickle(recipe):
    copy = pickle.loads(pickle.dumps(recipe))
    assert copy.model().to_bytes() == recipe.model().to_bytes()


def test_a_form_that_litert_lacks_is_listed_and_needs_a_pin():
    assert feature_space("SVDF", i8)["state"] == ("INT16", "INT8")
    assert {x.features["state"] for x in cases("SVDF", i8, count=10)} == {"INT16"}
    (pinned,) = cases("SVDF", i8, count=1, pin={"state": i8}, rounding="tflm")
    assert pinned.operands[2].type == pinned.operands[4].type == i8.type
