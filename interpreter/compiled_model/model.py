"""LiteRT's `CompiledModel` for the CPU, as a thin layer over the interpreter."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

from oneop.interpreter.access import exchange
from oneop.interpreter.access.signatures import Signature, signatures_in_graph_order
from oneop.interpreter.compat import raises_runtime_errors
from oneop.interpreter.engine.graph import Graph
from oneop.interpreter.interpreter import Interpreter, loaded_model
from oneop.interpreter.loaded_model import LoadedModel
from oneop.kernels.operand import Operand
from oneop.kernels.target import REFERENCE
from oneop.schema.errors import UsageError
from oneop.schema.values import PACKED_BITS, stored_size

from . import tensor_buffer
from .in_place import Buffers, Residents
from .options import Environment, HardwareAccelerator, Options
from .tensor_buffer import TensorBuffer

T = TypeVar("T")
_HOST_MEMORY = 1  # among LiteRT's kinds of buffer


class CompiledModel:
    """Make one with `from_file` or `from_buffer`, which also take `Interpreter`'s own keywords."""

    def __init__(self, interpreter: Interpreter, environment: Environment) -> None:
        environment.capsule  # noqa: B018 - it must be open
        self.environment = environment
        self._open: LoadedModel | None = loaded_model(interpreter)
        self._signatures = signatures_in_graph_order(self._loaded.runtime.model)
        self._residents = Residents(self._loaded.runtime)
        self._has_run: set[int] = set()

    @classmethod
    @raises_runtime_errors
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        **settings: Any,
    ) -> Self:
        threads = _threads(hardware_accel, options)
        return cls(
            Interpreter(model_path, num_threads=threads, **settings), environment or Environment.create()
        )

    @classmethod
    @raises_runtime_errors
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        **settings: Any,
    ) -> Self:
        interpreter = Interpreter(None, model_data, num_threads=_threads(hardware_accel, options), **settings)
        return cls(interpreter, environment or Environment.create())

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_fully_accelerated(self) -> bool:
        """Whether every operator of every signature is compiled."""
        graphs = (self._allocated(signature) for signature in self._signatures.values())
        tasks = [task for graph in graphs for task in graph.schedule.tasks if task.steps]
        return all(task.kernel and task.kernel.target != REFERENCE.name for task in tasks)

    # Signatures

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {k: {"inputs": [*s.inputs], "outputs": [*s.outputs]} for k, s in self._signatures.items()}

    def get_num_signatures(self) -> int:
        return len(self._signatures)

    def get_signature_index(self, key: str) -> int:
        return list(self._signatures).index(key) if key in self._signatures else -1 if key else 0

    @raises_runtime_errors
    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        return {"key": self._key(index), **self.get_signature_list()[self._key(index)]}

    @raises_runtime_errors
    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return {name: _details(name, *end) for name, end in self._inputs(signature_key).items()}

    @raises_runtime_errors
    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return {name: _details(name, *end) for name, end in self._outputs(signature_key).items()}

    @raises_runtime_errors
    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        key = self._key(signature_index)
        self.resize_input_tensor_by_name(key, _name(self._inputs(key), input_index, "input"), dims, strict)

    @raises_runtime_errors
    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        index, _ = _named(self._inputs(signature_key), input_name, "input")
        with self._loaded.access.exclusive():
            exchange.resize(self._graph(signature_key), index, dims, strict)

    # Buffers

    @raises_runtime_errors
    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._inputs(self._key(signature_index)), input_index, "input")

    @raises_runtime_errors
    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._outputs(self._key(signature_index)), output_index, "output")

    @raises_runtime_errors
    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [self._buffer(x) for _, x in self._inputs(self._key(signature_index)).values()]

    @raises_runtime_errors
    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [self._buffer(x) for _, x in self._outputs(self._key(signature_index)).values()]

    @raises_runtime_errors
    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        return self._buffer(_named(self._inputs(signature_key), input_name, "input")[1])

    @raises_runtime_errors
    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        return self._buffer(_named(self._outputs(signature_key), output_name, "output")[1])

    # Running

    @raises_runtime_errors
    def run_by_index(
        self,
        signature_index: int,
        input_buffers: Sequence[TensorBuffer],
        output_buffers: Sequence[TensorBuffer],
    ) -> None:
        key = self._key(signature_index)
        signature = self._signatures[key]
        inputs, outputs = signature.inputs, signature.outputs
        if (len(input_buffers), len(output_buffers)) != (len(inputs), len(outputs)):
            raise _wrong_buffers(key, signature, len(input_buffers), len(output_buffers))
        self.run_by_name(
            key,
            dict(zip(inputs, input_buffers, strict=True)),
            dict(zip(outputs, output_buffers, strict=True)),
        )

    @raises_runtime_errors
    def run_by_name(
        self,
        signature_key: str,
        input_map: Mapping[str, TensorBuffer],
        output_map: Mapping[str, TensorBuffer],
    ) -> None:
        """A buffer that is both an input and an output is updated in place, where its operator can.

        The maps may also hold the buffers of other signatures.
        """
        signature, graph = self._signature(signature_key), self._graph(signature_key)
        if not (
            input_map.keys() >= signature.inputs.keys() and output_map.keys() >= signature.outputs.keys()
        ):
            raise _wrong_buffers(signature_key, signature, list(input_map), list(output_map))
        inputs = {index: input_map[name] for name, index in signature.inputs.items()}
        outputs = [(index, output_map[name]) for name, index in signature.outputs.items()]
        with self._loaded.access.exclusive():
            self._fit(graph, signature, inputs, dict(outputs))
            values = {i: tensor_buffer.load(buffer, graph.slots[i].operand) for i, buffer in inputs.items()}
            # NumPy skips the copy where a buffer is the tensor's own memory.
            exchange.run(self._loaded.runtime, graph, values)
            for index, buffer in outputs:
                slot = graph.slots[index]
                tensor_buffer.store(buffer, slot.operand, exchange.stored(graph, slot))

    # Helpers

    def _fit(self, graph: Graph, signature: Signature, inputs: Buffers, outputs: Buffers) -> None:
        """As in LiteRT, an input with a free dimension takes the shape of its buffer."""
        for index, buffer in inputs.items():
            operand, free = graph.slots[index].declared, graph.table.tensors[index].shape_signature
            exchange.resize(graph, index, tensor_buffer.shape_for(buffer, operand, free), strict=False)
        for index, buffer in outputs.items():
            tensor_buffer.memory_of(buffer, graph.slots[index].declared)  # before the run changes any state
        if graph.index not in self._has_run:
            self._residents.request(graph, signature.inputs, inputs, outputs)
            self._has_run.add(graph.index)
        exchange.allocate(self._loaded.runtime, graph)
        if graph.caches:
            self._residents.settle(graph, inputs, outputs)

    @property
    def _loaded(self) -> LoadedModel:
        if self._open is None:
            raise UsageError("the model has been closed")
        return self._open

    def _key(self, index: int) -> str:
        return _name(self._signatures, index, "signature")

    def _signature(self, key: str) -> Signature:
        """An empty key means the first."""
        return _named(self._signatures, key or self._key(0), "signature")

    def _graph(self, key: str) -> Graph:
        return self._loaded.graph(self._signature(key).subgraph)

    def _allocated(self, signature: Signature) -> Graph:
        return self._loaded.allocated(self._loaded.graph(signature.subgraph), may_postpone=True)

    def _inputs(self, key: str) -> dict[str, tuple[int, Operand]]:
        slots = self._graph(key).slots
        return {name: (index, slots[index].declared) for name, index in self._signature(key).inputs.items()}

    def _outputs(self, key: str) -> dict[str, tuple[int, Operand]]:
        signature = self._signature(key)
        slots = self._allocated(signature).slots
        return {name: (index, slots[index].operand) for name, index in signature.outputs.items()}

    def _buffer(self, operand: Operand) -> TensorBuffer:
        self._loaded.runtime.budget.limits.check_shape(operand.shape, operand.dtype.itemsize, operand.name)
        return tensor_buffer.buffer_for(operand)


def _threads(accelerator: HardwareAccelerator | None, options: Options | None) -> int:
    if options and accelerator is not None:
        raise UsageError("give either options or hardware_accel, not both")
    options = options or Options(HardwareAccelerator.CPU if accelerator is None else accelerator)
    if not options.hardware_accelerators & HardwareAccelerator.CPU:
        raise UsageError(f"oneop runs on the CPU only; got {options.hardware_accelerators!r}")
    return max(options.cpu_options.num_threads if options.cpu_options else 0, 1)


def _wrong_buffers(key: str, signature: Signature, inputs: object, outputs: object) -> UsageError:
    wanted = f"inputs {list(signature.inputs)} and outputs {list(signature.outputs)}"
    return UsageError(f"signature {key!r} takes buffers for {wanted}; got {inputs} and {outputs}")


def _name(names: Mapping[str, object], index: int, what: str) -> str:
    return list(names)[exchange.checked_index(index, len(names), what)]


def _named(items: Mapping[str, T], name: str, what: str) -> T:
    if name not in items:
        raise UsageError(f"there is no {what} {name!r}; there are {list(items)}")
    return items[name]


def _details(name: str, index: int, operand: Operand) -> dict[str, Any]:
    dtype = "unknown" if operand.type in PACKED_BITS else operand.dtype.name
    return {"name": name, "index": index, "dtype": dtype, "shape": list(operand.shape)}


def _requirements(ends: Mapping[str, tuple[int, Operand]], position: int, what: str) -> dict[str, Any]:
    _, operand = ends[_name(ends, position, what)]
    return {"buffer_size": stored_size(operand.type, operand.size), "supported_types": [_HOST_MEMORY]}
