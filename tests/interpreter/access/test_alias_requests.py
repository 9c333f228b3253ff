import numpy as np
import pytest
from small_graphs import floats, graph_of

from oneop import Interpreter, PrepareError, UsageError, f32, i32


def three_signatures():
    main = graph_of(lambda g, x: g.op("NEG", x, name="y"), x=f32[2])
    main.signature("negate")
    main.signature("double", graph_of(lambda g, x: g.op("ADD", x, floats(1, 1), name="y"), x=f32[2]))
    main.signature("step", graph_of(lambda g, cache: g.op("ABS", cache, name="next"), cache=f32[2]))
    model = main.build()
    model.signature_defs[2].inputs[0].name = model.signature_defs[2].outputs[0].name = "state"
    return model


def overwrites(interpreter, key):
    """Whether the signature's input holds its output after a call."""
    runner = interpreter.get_signature_runner(key)
    ((name, detail),) = runner.get_input_details().items()
    (output,) = runner(**{name: floats(-3, 4)}).values()
    return np.array_equal(interpreter.get_tensor(detail["index"], runner._subgraph_index), output)


@pytest.mark.parametrize(
    ("aliases", "expected"),
    [
        ({"y": "x"}, [True, True, False]),
        ({"next": "cache"}, [False, False, True]),
        ({1: 0}, [True, False, False]),
        ({"double": {"y": "x"}}, [False, True, False]),
        ({"step": {"state": "state"}}, [False, False, True]),
        ({"step": {"next": "cache"}}, [False, False, True]),
    ],
)
def test_a_request_reaches_the_signatures_that_it_names(aliases, expected, target):
    interpreter = Interpreter(three_signatures(), aliases=aliases, target=target)
    assert [overwrites(interpreter, key) for key in ("negate", "double", "step")] == expected


@pytest.mark.parametrize(
    ("aliases", "message"),
    [
        ({"y": "cache"}, "different signatures"),
        ({"z": "x"}, "no tensor is named 'z'"),
        ({"decode": {"y": "x"}}, "the signature 'decode'"),
        ({"step": {"y": "cache"}}, "no tensor is named 'y'"),
    ],
)
def test_unknown_names_are_refused(aliases, message):
    with pytest.raises(UsageError, match=message):
        Interpreter(three_signatures(), aliases=aliases)


def test_an_impossible_request_is_refused_by_its_signature():
    runner = Interpreter(three_signatures(), aliases={"cache": "next"}).get_signature_runner("step")
    with pytest.raises(PrepareError, match="cannot overwrite"):
        runner(state=floats(1, 2))


def decoder():
    """Each signature writes its tokens into the cache, and gives the sum of all that is there."""

    def step(graph, cache, tokens, at):
        updated = graph.op("DYNAMIC_UPDATE_SLICE", cache, tokens, at, name="updated")
        return updated, graph.op("SUM", updated, [0], name="total")

    prefill, decode = (graph_of(step, cache=f32[6], tokens=f32[n], at=i32[1]) for n in (-1, 1))
    prefill.signature("prefill")
    prefill.signature("decode", decode)
    return prefill.build()


def test_a_cache_stays_in_place_across_calls_signatures_and_resizes(target):
    interpreter = Interpreter(decoder(), aliases={"updated": "cache"}, target=target)
    prefill, decode = map(interpreter.get_signature_runner, ("prefill", "decode"))
    assert prefill(tokens=[1, 2], at=[0]) == {"total": 3}
    assert decode(tokens=[4], at=[2]) == {"total": 7}
    assert prefill(tokens=[8, 16, 32], at=[3]) == {"total": 63}
    given = decode(cache=np.ones(6, np.float32), tokens=[5], at=[0])
    assert given["updated"].tolist() == [5, 1, 1, 1, 1, 1]
    interpreter.reset_state()
    assert decode(tokens=[4], at=[2]) == {"total": 4}


@pytest.mark.parametrize("aliases", [None, {"updated": "cache"}])
@pytest.mark.parametrize("given", [("tokens",), ("tokens", "at", "other")])
def test_only_a_cache_may_be_left_out(aliases, given):
    runner = Interpreter(decoder(), aliases=aliases).get_signature_runner("decode")
    with pytest.raises(UsageError, match="takes inputs"):
        runner(**dict.fromkeys(given, (0,)))
