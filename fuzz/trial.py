"""Puts one file through all that a user would. Anything but success or an `oneop.Error` is a fault."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random
from typing import Any

import numpy as np
from mutator import REALS, integer

import oneop
from oneop.schema.spec import Spec
from oneop.testing import quantization_error
from oneop.testing.models.endpoints import endpoints, random_inputs

MAX_BYTES = 64 << 20


def try_model(content: bytes, target: str, **limits: int) -> bool:
    """Whether the model ran. Its inputs follow from its bytes, so a saved file repeats its fault."""
    random, ran = Random(zlib.crc32(content)), False
    with warnings.catch_warnings(action="error"), _refusable():
        model = oneop.load(content)
        with suppress(oneop.ModelError):
            model.to_bytes()
        interpreter = oneop.Interpreter(
            model_content=content,
            target=target,
            rounding=random.choice(("litert", "litert", "tflm", "xnnpack", "litert-optimized")),
            max_bytes=MAX_BYTES,
            **limits,
        )
        interpreter.get_tensor_details()
        interpreter.allocate_tensors()
        specs = [spec for _, spec in endpoints(model)[0]]
        for awkwardness in (0, 0.3):
            with _refusable():
                interpreter.run(*(_input(spec, random, awkwardness) for spec in specs))
                ran = True
        for key in list(interpreter.get_signature_list())[:2]:
            with _refusable():
                named = {name: _input(spec, random, 0) for name, spec in endpoints(model, key)[0]}
                interpreter.get_signature_runner(key)(**named)
        if random.random() < 0.2:
            oneop.optimize(model, static=random.random() < 0.7)[0].to_bytes()
        if random.random() < 0.1:
            _edit(model, random)
        if random.random() < 0.1:
            against = random.choice([content, "float16"])
            str(quantization_error(content, against, target=target, max_bytes=MAX_BYTES // 8, **limits))
    return ran


def _edit(model: oneop.Model, random: Random) -> None:
    editor = oneop.ModelEditor(model)
    for operator in random.sample(editor.operators(), min(len(editor.operators()), 2)):
        for tensor in filter(None, (*operator.inputs, *operator.outputs)):
            with _refusable():
                editor.write(tensor, editor.read(tensor))
            with _refusable():
                editor.insert("ABS", tensor) if random.random() < 0.5 else editor.expose(tensor)
        with _refusable():
            editor.set_options(operator, **operator.options)
        with _refusable():
            editor.remove(operator) if random.random() < 0.5 else editor.replace(operator, operator.op)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about metadata
        editor.to_bytes()


@contextmanager
def _refusable() -> Iterator[None]:
    try:
        yield
    except oneop.Error as refusal:
        if isinstance(refusal.__context__, MemoryError):  # max_bytes should have stopped it first
            raise refusal.__context__ from None


def _input(spec: Spec, random: Random, awkwardness: float) -> np.ndarray:
    (array,) = random_inputs([spec], random.getrandbits(32), MAX_BYTES)
    if array.dtype.hasobject or not awkwardness:
        return array
    array = np.array(array)
    draw: Callable[[Random], Any] = integer if array.dtype.kind in "iu" else lambda r: r.choice(REALS)
    with np.errstate(all="ignore"):
        for at in range(min(array.size, 32)):
            if random.random() < awkwardness:
                array.reshape(-1)[at] = np.array(draw(random)).astype(array.dtype)
    return array
