"""The interpreter that users hold, with LiteRT's method names."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels import registry
from ..kernels.limits import Budget, Limits
from ..kernels.rounding import Rounding, RoundingChoice
from ..schema.errors import InvokeError, UsageError
from ..schema.reader import load
from ..schema.values import Array, as_strings
from .graph import Graph
from .runtime import Runtime
from .tensors import Slot


@dataclass(frozen=True)
class NodeInfo:
    index: int
    op: str
    target: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Interpreter:
    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        *,
        num_threads: int | None = None,
        experimental_preserve_all_tensors: bool = False,
        target: str = "auto",
        rounding: RoundingChoice = "litert",
        aliases: Mapping[int, int] | None = None,
        max_bytes: int = Limits.max_bytes,
    ) -> None:
        source = model_path if model_content is None else model_content
        if source is None or not (model_path is None or model_content is None):
            raise UsageError("give either model_path or model_content")
        self._runtime = Runtime(
            load(source),
            registry.resolve_target(target),
            Rounding.of(rounding),
            Budget(Limits(max_bytes)),
            num_threads or 1,
            experimental_preserve_all_tensors,
        )
        self._main: Graph = self._runtime.subgraph(0)
        self._main.aliases = {self._slot(new): self._slot(old) for new, old in (aliases or {}).items()}
        self._busy = threading.Lock()

    @property
    def nodes(self) -> list[NodeInfo]:
        self.allocate_tensors()
        return [
            NodeInfo(
                task.index,
                str(task.op),
                task.kernel.target if task.kernel else "reference",
                tuple(task.operator.inputs),
                tuple(task.operator.outputs),
            )
            for task in self._main.tasks
        ]

    def run(self, *inputs: Any) -> tuple[Array, ...]:
        indices = self._main.table.inputs
        for index, value in zip(indices, inputs, strict=True):
            self.resize_tensor_input(index, np.shape(value))
        self.allocate_tensors()
        for index, value in zip(indices, inputs, strict=True):
            self.set_tensor(index, value)
        self.invoke()
        return tuple(self.get_tensor(index) for index in self._main.table.outputs)

    def allocate_tensors(self) -> None:
        self._main.allocate()

    def invoke(self) -> None:
        if not self._busy.acquire(False):
            raise InvokeError("this interpreter is in use by another thread; give each thread its own")
        try:
            if native_call := self._main.native_call:
                native_call()
            elif not self._main.is_allocated:
                raise InvokeError("call allocate_tensors() before invoke(), and again after a resize")
            else:
                self._runtime.iterations = 0
                with self._runtime.entering(self._main):
                    self._main.invoke()
        finally:
            self._busy.release()

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int]) -> None:
        self._main.resize(self._slot(input_index), tuple(map(int, tensor_size)))

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        slot = self._slot(tensor_index)
        array = as_strings(value) if slot.operand.dtype.hasobject else np.asarray(value)
        if slot.array is None or (array.dtype, array.shape) != (slot.array.dtype, slot.array.shape):
            raise UsageError(f"{slot.operand} cannot take {array.dtype}{list(array.shape)}")
        np.copyto(slot.array, array)

    def get_tensor(self, tensor_index: int) -> Array:
        slot = self._slot(tensor_index)
        if slot.array is None:
            raise UsageError(f"{slot.operand} has no values yet")
        return slot.array.copy()

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._details(index) for index in self._main.table.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._details(index) for index in self._main.table.outputs]

    def _details(self, index: int) -> dict[str, Any]:
        operand = self._slot(index).operand
        shape = np.array(operand.shape, np.int32)
        return {"name": operand.name, "index": index, "shape": shape, "dtype": operand.dtype.type}

    def _slot(self, index: int) -> Slot:
        return self._main.slots[index]
