"""A model's inputs and outputs as specs, and random values to feed it."""

import math
from collections.abc import Iterable

import numpy as np

from oneop.kernels.machine.limits import Limits
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.quantization import Quantization
from oneop.schema.spec import FREE, Spec, fits
from oneop.schema.tables import Model, SignatureDef, Tensor
from oneop.schema.values import Array, Shape, integer_range, is_integer

Endpoints = list[tuple[str, Spec]]  # names may repeat, or be empty


def fed_inputs(model: Model) -> list[int]:
    """The main subgraph's inputs that the caller sets: some files list constants there too."""
    graph = model.subgraphs[0]
    return [index for index in graph.inputs if model.data(graph.tensors[index]) is None]


def find_signature(model: Model, key: str) -> SignatureDef:
    known = {entry.signature_key or "": entry for entry in model.signature_defs}
    if key not in known:
        raise UsageError(f"the model has no signature {key!r}; it has {list(known) or 'none'}")
    return known[key]


def endpoints(model: Model, signature: str | None = None) -> tuple[Endpoints, Endpoints]:
    """The inputs and the outputs of the main subgraph, or of a signature under its own names."""
    if signature is None:
        graph = model.subgraphs[0]
        ends = fed_inputs(model), graph.outputs
        inputs, outputs = ([(graph.tensors[i].name, i) for i in end] for end in ends)
    else:
        entry = find_signature(model, signature)
        graph = model.subgraphs[entry.subgraph_index]
        inputs, outputs = ([(x.name, x.tensor_index) for x in end] for end in (entry.inputs, entry.outputs))
    return (
        [(name or f"input_{k}", spec_of(graph.tensors[i])) for k, (name, i) in enumerate(inputs)],
        [(name or f"output_{k}", spec_of(graph.tensors[i])) for k, (name, i) in enumerate(outputs)],
    )


def spec_of(tensor: Tensor) -> Spec:
    """A tensor's type, shape and scales. A dimension is free if the file says so and starts it at 1."""
    free = tensor.shape_signature if len(tensor.shape_signature) == len(tensor.shape) else tensor.shape
    signature = tuple(FREE if (n, s) == (1, FREE) else n for n, s in zip(tensor.shape, free, strict=True))
    quantization = Quantization.stored(tensor) if is_integer(tensor.type) else None
    return Spec(tensor.type, signature, quantization)


def is_stack(shape: Shape, spec: Spec) -> bool:
    """Whether an array is `[N, ...]` for an input that takes the rest, with or without its batch of 1."""
    signature = spec.signature or ()
    if len(shape) < 1 or shape[0] < 2 or any(fits(x, signature) for x in (shape, (1, *shape))):
        return False
    if FREE in signature:
        return fits(shape[1:], signature) or fits((1, *shape[1:]), signature)
    is_flat = len(shape) == 1 and len(signature) > 1
    return math.prod(shape[1:]) == math.prod(signature) and not is_flat


def random_inputs(
    specs: Iterable[Spec], seed: int | np.random.Generator = 0, max_bytes: int = Limits.max_bytes
) -> list[Array]:
    """Any code of a narrow or quantized integer, and floats in -1..1.

    Other integers are usually indices, so they are 0 or 1.
    """
    rng = np.random.default_rng(seed)
    return [_random(spec, rng, Limits(max_bytes)) for spec in specs]


def _random(spec: Spec, rng: np.random.Generator, limits: Limits) -> Array:
    limits.check_shape(spec.shape, spec.dtype.itemsize, "a random input")
    if spec.dtype.hasobject:
        return np.asarray(np.array([b"", b"a", b"one op"], object)[rng.integers(3, size=spec.shape)], object)
    if is_integer(spec.type) and (spec.quantization or spec.dtype.itemsize == 1):
        return rng.integers(*integer_range(spec.type), spec.shape, spec.dtype, endpoint=True)
    if spec.dtype.kind in "iu" or spec.type == TensorType.BOOL:
        return rng.integers(2, size=spec.shape, dtype=spec.dtype)
    real = rng.random(spec.shape, np.float32) * 2 - 1
    return np.asarray(
        real + 1j * rng.uniform(-1, 1, spec.shape) if spec.dtype.kind == "c" else real, spec.dtype
    )
