"""Measures every signature of a quantized model against a reference, and lists what that left out."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from oneop.schema.errors import Error, InvokeError, ModelError, PrepareError, UsageError
from oneop.schema.reader import load
from oneop.schema.spec import Spec, f32
from oneop.schema.tables import Model
from oneop.schema.values import PACKED_BITS, Array
from oneop.testing.models.endpoints import endpoints, find_signature, random_inputs, spec_of
from oneop.testing.models.sources import Source, content_of
from oneop.testing.models.subgraphs import main_signature, other_signatures
from oneop.testing.tracing.runs import Runs, Trace

from .gaps import gaps_of, is_unrelated
from .layers import layers_of
from .matching import Side
from .measurement import Measurement
from .measures import is_real, scales_of, to_real
from .report import QuantizationReport, Section

_UNQUANTIZED = 32  # bits


def quantization_error(
    model: Source,
    against: Source,
    *inputs: Any,
    signature: str | None = None,
    runs: Runs = 1,
    seed: int = 0,
    progress: Callable[[], object] = lambda: None,
    **options: Any,
) -> QuantizationReport:
    """Gives both models the same real values, and measures the error of each operator of `model` in dB.

    `against` is the reference: the float original, or another quantization of it.
    `inputs` are real values, or codes if they are an array of the type of `model`'s input.
    `runs` is a count, of which those after `inputs` are random, or lists each run's inputs.
    `signature` picks one signature. Without it all are measured: the main subgraph on `inputs` and `runs`,
    and the others on as many runs of random values.
    `progress` is called for each operator of each run. `options` are the interpreter's.
    """
    options = {"target": "reference", "floats": "exact", **options}
    contents = content_of(model), content_of(against)
    ours, theirs = map(load, contents)
    names = _name(model, "the model"), _name(against, "the reference")
    notes = _check_order(ours, theirs, *names)
    others = other_signatures(ours, signature)
    first = main_signature(ours) if signature is None else signature

    def measure(key: str | None, label: str | None, given: Iterable[Sequence[Any]], count: int) -> Section:
        mine = _side(contents[0], ours, key, options)
        try:
            reference = _side(contents[1], theirs, _counterpart(ours, theirs, key), options)
        except Error as error:
            raise type(error)(f"{names[1]}: {error}") from None
        return _section(Measurement(mine, reference, options), label, given, count, seed, progress)

    listed, count = ((), runs) if isinstance(runs, int) else (runs, 0)
    label = first if others else signature
    sections = [measure(signature, label, chain([inputs] if inputs else [], listed), count)]
    missed = [] if signature is None else [f"signature {key!r}: another was chosen" for key in others]
    is_whole = True
    if signature is None:
        for key in others:
            try:
                sections.append(measure(key, key, (), sections[0].runs))
            except (ModelError, PrepareError, InvokeError, UsageError) as error:
                missed.append(f"signature {key!r}: {error}")
                is_whole = False
        extra = [key for key in other_signatures(theirs, None) if key not in (first, *others)]
        missed += [f"signature {key!r}: only the reference has it" for key in extra]
    return QuantizationReport(*names, sections, notes, missed, is_whole)


def _section(
    measurement: Measurement,
    label: str | None,
    given: Iterable[Sequence[Any]],
    count: int,
    seed: int,
    progress: Callable[[], object],
) -> Section:
    """Runs the inputs that are given, and then random ones up to `count`."""
    trace = measurement.ours.trace
    specs = [spec for _, spec in endpoints(trace.model)[0]]
    shaped = specs
    for values in given:
        arrays = list(_real_inputs(specs, values))
        measurement.run(arrays, progress)
        shaped = [spec[array.shape] for spec, array in zip(specs, arrays, strict=True)]
    random_runs, rng = max(count - measurement.runs, 0), np.random.default_rng(seed)
    for _ in range(random_runs):
        arrays = random_inputs(shaped, rng, trace.graph.context.budget.limits.max_bytes)
        measurement.run(list(map(to_real, arrays, specs)), progress)
    if not measurement.runs:
        raise UsageError("there must be at least one run")
    layers = layers_of(measurement, label)
    results = [task.operator.outputs for task in measurement.ours.tasks if task.outputs]
    return Section(
        signature=label,
        runs=measurement.runs,
        random_runs=random_runs,
        constant_operators=sum(map(measurement.ours.constants.issuperset, results)),
        layers=layers,
        outputs=[layer for layer in layers if layer.tensor in trace.graph.table.outputs],
        gaps=gaps_of(measurement, layers),
        is_unrelated=is_unrelated(measurement),
    )


def _real_inputs(specs: Sequence[Spec], values: Sequence[Any]) -> Iterator[Array]:
    if isinstance(values, np.ndarray | dict) or len(values) != len(specs):
        raise UsageError(f"a run is a list with a value for each of {specs}; got {values!r:.80}")
    for k, (spec, value) in enumerate(zip(specs, values, strict=True)):
        stored = spec.encode(value, f"input {k}")
        if scales_of(spec) and getattr(value, "dtype", None) != spec.dtype:
            yield replace(f32, signature=spec.signature).encode(value)  # the reference gets them unrounded
        else:
            yield to_real(stored, spec)


def _side(content: bytes, model: Model, key: str | None, options: dict[str, Any]) -> Side:
    trace = Trace(content, signature=key, **options)
    if (key := main_signature(model) if key is None else key) is None:
        return Side(trace, {})
    entry = find_signature(model, key)
    return Side(trace, {x.tensor_index: x.name or "" for x in (*entry.inputs, *entry.outputs)})


def _counterpart(ours: Model, theirs: Model, key: str | None) -> str | None:
    """The reference's signature for `key`. Main subgraphs are partners unless their keys say otherwise."""
    main = main_signature(ours)
    if key not in (None, main):
        return key
    return main if main in other_signatures(theirs, None) else None


def _name(source: Source, default: str) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else default


def _check_order(ours: Model, theirs: Model, name: str, reference: str) -> list[str]:
    """Every cause is sought in the first model, so it should be the coarser one."""
    mine, other = _fewest_bits(ours), _fewest_bits(theirs)
    if mine == other or any(a < b for a, b in zip(mine, other, strict=True)):
        return []
    if min(mine) == _UNQUANTIZED:
        raise UsageError(f"{name} is not quantized and {reference} is: give the quantized model first")
    return [f"{reference} has fewer bits than {name}, so most of the error may be its own: swap the two"]


def _fewest_bits(model: Model) -> tuple[int, int]:
    """Of any activation, and of any weights."""
    fewest = [_UNQUANTIZED, _UNQUANTIZED]
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors):
        spec, is_constant = spec_of(tensor), model.data(tensor) is not None
        if is_real(spec) or (tensor.quantization and tensor.quantization.details):
            bits = PACKED_BITS.get(spec.type, 8 * spec.dtype.itemsize)
            fewest[is_constant] = min(fewest[is_constant], bits)
    return fewest[0], fewest[1]
