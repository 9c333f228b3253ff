"""Holds a pass to its promise."""

import numpy as np
from oracle import assert_same

from oneop import Interpreter, load


def ops(model, subgraph=0):
    return [str(model.op(operator)) for operator in model.subgraphs[subgraph].operators]


def rewritten(transform, graph, target, **fixing):
    """The pass's result, after checking that it has the same inputs and outputs, and computes the same."""
    model = graph.build()
    result = load(transform(model, **fixing).to_bytes())
    assert model == graph.build()
    old, new = (Interpreter(each, target=target) for each in (model, result))
    assert new.get_signature_list() == old.get_signature_list()
    assert _ends(new) == _ends(old)
    rng = np.random.default_rng(0)
    inputs = [rng.integers(0, 3, d["shape"]).astype(d["dtype"]) for d in old.get_input_details()]
    for _ in range(2):
        assert_same(new.run(*inputs), old.run(*inputs))
    return result


def _ends(interpreter):
    details = interpreter.get_input_details() + interpreter.get_output_details()
    return [(d["name"], d["dtype"], d["shape_signature"].tolist(), d["quantization"]) for d in details]
