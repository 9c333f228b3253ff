"""Checks that a rewritten model still gives what the original gave."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.judging.judgement import are_identical
from oneop.testing.models.endpoints import endpoints, random_inputs


def first_difference(
    original: Model, rewritten: Model, *inputs: Array, runs: int = 3, seed: int = 0, **options: Any
) -> str | None:
    """Names the first output whose bits differ on the reference target, or gives None.

    The main subgraph runs on `inputs` and then on random values, and every signature on random values.
    """
    # The original runs twice, because unseeded random operators do not even agree with themselves.
    interpreters = [
        Interpreter(m, target="reference", floats="exact", **options) for m in (original, original, rewritten)
    ]
    results = (_outputs(x, original, inputs, runs, seed) for x in interpreters)
    for (name, first), (_, again), (_, new) in zip(*results, strict=True):
        if first.dtype != new.dtype or (
            are_identical([again], [first]) and not are_identical([new], [first])
        ):
            return str(name)
    return None


def _outputs(
    interpreter: Interpreter, model: Model, inputs: Sequence[Array], runs: int, seed: int
) -> Iterator[tuple[str, Array]]:
    rng, (fed, given) = np.random.default_rng(seed), endpoints(model)
    for run in range(runs):
        arrays = inputs if inputs and not run else random_inputs((spec for _, spec in fed), rng)
        for (name, _), array in zip(given, interpreter.run(*arrays), strict=True):
            yield f"output {name!r} in run {run}", array
    for key in [entry.signature_key for entry in model.signature_defs if entry.subgraph_index] * runs:
        specs = dict(endpoints(model, key)[0])
        named = dict(zip(specs, random_inputs(specs.values(), rng), strict=True))
        for name, value in interpreter.get_signature_runner(key)(**named).items():
            array = np.asarray(value, object if type(value) is bytes else None)
            yield f"output {name!r} of signature {key!r}", array
