"""Measures every signature of a model against a reference or in float16, and lists what that left out."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.errors import Error, InvokeError, ModelError, PrepareError, UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.reader import load
from oneop.schema.tables import Model
from oneop.schema.values import PACKED_BITS
from oneop.testing.models.endpoints import endpoints, find_signature, random_inputs, spec_of
from oneop.testing.models.sources import FLOAT16, Source, content_of
from oneop.testing.models.subgraphs import main_signature, other_signatures
from oneop.testing.tracing.runs import Runs, Trace

from .diagnosis import layers_of
from .fixing.fix import find_fix
from .fixing.recipe import recipe_part
from .float16 import Float16Measurement, Float16Target
from .gaps import gaps_of, is_unrelated, missing_outputs
from .inputs import real_runs
from .matching import Side
from .measurement import Measurement
from .measures import is_real, to_real
from .reporting.report import QuantizationReport, Section

Progress = Callable[[], object]
_UNQUANTIZED = 32  # bits


@keeps_subnormals
def quantization_error(
    model: Source,
    against: Source,
    *inputs: Any,
    signature: str | None = None,
    runs: Runs = 1,
    seed: int = 0,
    budget: int | None = None,
    min_snr: float | None = None,
    progress: Progress = lambda: None,
    **options: Any,
) -> QuantizationReport:
    """Gives both models the same real values, measures each operator's error in dB, and searches for a fix.

    `against` is the reference: the float original, or another quantization of it. With "float16", `model` is
    a float model, which is measured against itself with its weights and results rounded to that type.
    `inputs` are real values, or codes if they are an array of the type of `model`'s input. An array stacked
    as `[N, ...]` is N runs.
    `runs` is a count, of which those after `inputs` are random, or lists each run's inputs.
    `signature` picks one signature. Without it all are measured: the main subgraph on `inputs` and `runs`,
    and the others on as many runs of random values.
    `budget` limits the runs of each signature's search; 0 skips it.
    `min_snr` is the least ratio that an output may have, and the goal of the search.
    `progress` is called as the work goes on. `options` are the interpreter's.
    """
    if budget is not None and not (isinstance(budget, int | np.integer) and budget >= 0):
        raise UsageError(f"the budget is a whole number of runs; got {budget!r:.80}")
    if min_snr is not None and math.isnan(min_snr):
        raise UsageError("the least ratio is a number of dB; got nan")
    options = {"target": "reference", "floats": "exact", **options}
    is_float16 = isinstance(against, str) and against == FLOAT16
    content = content_of(model)
    reference_content = content if is_float16 else content_of(against)
    tables, reference_tables = load(content), load(reference_content)
    names = _name(model, "the model"), _name(against, "the reference")
    notes = _check_float(tables, names[0]) if is_float16 else _check_order(tables, reference_tables, *names)
    others = other_signatures(tables, signature)
    first = main_signature(tables) if signature is None else signature

    def measure(key: str | None, label: str | None, given: Iterable[Sequence[Any]], count: int) -> Section:
        if is_float16:
            target = Float16Target(options["target"])
            sides = (_side(content, tables, key, x) for x in (options | {"target": target}, options))
            rounded = Float16Measurement(next(sides), next(sides), target, options)
            random_runs = _run_all(rounded, given, count, seed, progress)
            return _section(rounded, label, random_runs)
        side = _side(content, tables, key, options)
        try:
            reference = _side(
                reference_content, reference_tables, _counterpart(tables, reference_tables, key), options
            )
        except Error as error:
            raise type(error)(f"{names[1]}: {error}") from None
        measurement = Measurement(side, reference, options)
        section = _section(measurement, label, _run_all(measurement, given, count, seed, progress))
        if budget != 0 and not section.is_unrelated and any(layer.cause for layer in section.layers):
            found = find_fix(measurement, section.layers, budget, min_snr, progress)
            section.fix, section.why_no_fix = (None, found) if isinstance(found, str) else (found, "")
        section.recipe = recipe_part(measurement, section.fix.moves if section.fix else [])
        return section

    if isinstance(runs, np.ndarray) and len(endpoints(tables, signature)[0]) == 1:
        runs = [[runs]]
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
        extra = [key for key in other_signatures(reference_tables, None) if key not in (first, *others)]
        missed += [f"signature {key!r}: only the reference has it" for key in extra]
        is_whole &= min_snr is None or not extra
    return QuantizationReport(*names, sections, notes, missed, is_whole, is_float16, min_snr)


def _run_all(
    measurement: Measurement | Float16Measurement,
    given: Iterable[Sequence[Any]],
    count: int,
    seed: int,
    progress: Progress,
) -> int:
    """Runs the inputs that are given, and then random ones up to `count`. Returns how many were random."""
    trace = measurement.model.trace
    shaped = specs = [spec for _, spec in endpoints(trace.model)[0]]
    for arrays in (arrays for values in given for arrays in real_runs(specs, values)):
        measurement.run(arrays, progress)
        shaped = [spec[array.shape] for spec, array in zip(specs, arrays, strict=True)]
    random_runs, rng = max(count - measurement.runs, 0), np.random.default_rng(seed)
    for _ in range(random_runs):
        arrays = random_inputs(shaped, rng, trace.graph.context.budget.limits.max_bytes)
        measurement.run(list(map(to_real, arrays, specs)), progress)
    if not measurement.runs:
        raise UsageError("there must be at least one run")
    return random_runs


def _section(measurement: Measurement | Float16Measurement, label: str | None, random_runs: int) -> Section:
    side = measurement.model
    layers = (
        layers_of(measurement, label) if isinstance(measurement, Measurement) else measurement.layers(label)
    )
    results = [task.operator.outputs for task in side.tasks if task.outputs]
    return Section(
        signature=label,
        runs=measurement.runs,
        random_runs=random_runs,
        constant_operators=sum(
            side.constants.issuperset(x) and measurement.tallies.keys().isdisjoint(x) for x in results
        ),
        layers=layers,
        outputs=[layer for layer in layers if layer.tensor in side.trace.graph.table.outputs],
        gaps=gaps_of(measurement, layers),
        missing_outputs=missing_outputs(measurement),
        is_unrelated=isinstance(measurement, Measurement) and is_unrelated(measurement),
    )


def _side(content: bytes, model: Model, key: str | None, options: dict[str, Any]) -> Side:
    trace = Trace(content, signature=key, **options)
    if (key := main_signature(model) if key is None else key) is None:
        return Side(trace, {})
    entry = find_signature(model, key)
    return Side(trace, {x.tensor_index: x.name or "" for x in (*entry.inputs, *entry.outputs)})


def _counterpart(model: Model, reference: Model, key: str | None) -> str | None:
    """The reference's signature for `key`. Main subgraphs are partners unless their keys say otherwise."""
    main = main_signature(model)
    if key not in (None, main):
        return key
    return main if main in other_signatures(reference, None) else None


def _name(source: Source, default: str) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else default


def _check_float(model: Model, name: str) -> list[str]:
    tensors = [x for graph in model.subgraphs for x in graph.tensors if model.data(x) is None]
    if not any(tensor.type == TensorType.FLOAT32 for tensor in tensors):
        raise UsageError(
            f"{name} computes nothing in float32, so float16 would change nothing: give a float model"
        )
    is_mixed = any(spec_of(tensor).quantization for tensor in tensors)
    return ["Only its float32 tensors are rounded: the quantized ones stay as they are"] * is_mixed


def _check_order(model: Model, reference: Model, name: str, against: str) -> list[str]:
    """Every cause is sought in the first model, so it should be the coarser one."""
    bits, other = _fewest_bits(model), _fewest_bits(reference)
    if bits == other or any(a < b for a, b in zip(bits, other, strict=True)):
        return []
    if min(bits) == _UNQUANTIZED:
        raise UsageError(f"{name} is not quantized and {against} is: give the quantized model first")
    return [f"{against} has fewer bits than {name}, so most of the error may be its own: swap the two"]


def _fewest_bits(model: Model) -> tuple[int, int]:
    """Of any activation, and of any weights."""
    fewest = [_UNQUANTIZED, _UNQUANTIZED]
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors):
        spec, is_constant = spec_of(tensor), model.data(tensor) is not None
        if is_real(spec) or (tensor.quantization and tensor.quantization.details):
            bits = PACKED_BITS.get(spec.type, 8 * spec.dtype.itemsize)
            fewest[is_constant] = min(fewest[is_constant], bits)
    return fewest[0], fewest[1]
