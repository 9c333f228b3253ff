"""LiteRT's `CompiledModel` for the CPU, as a thin layer over the interpreter."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from oneop.interpreter.access import exchange
from oneop.interpreter.access.signatures import Signature
from oneop.interpreter.engine.graph import Graph
from oneop.interpreter.interpreter import Interpreter, loaded_model
from oneop.interpreter.loaded_model import LoadedModel
from oneop.kernels.operand import Operand
from oneop.kernels.target import REFERENCE
from oneop.schema.errors import UsageError
from oneop.schema.spec import FREE
from oneop.schema.values import Array

from .in_place import Buffers, Residents
from .options import Environment, HardwareAccelerator, Options
from .tensor_buffer import TensorBuffer

T = TypeVar("T")
_UNNAMED = "<placeholder signature>"  # LiteRT's key for a model that has no signature
_HOST_MEMORY = 1  # among LiteRT's kinds of buffer


class CompiledModel:
    """Make one with `from_file` or `from_buffer`, which also take `Interpreter`'s own keywords."""

    def __init__(self, interpreter: Interpreter, environment: Environment) -> None:
        self.environment = environment
        self._open: LoadedModel | None = loaded_model(interpreter)
        self._signatures = _in_graph_order(self._loaded)
        self._residents = Residents(self._loaded.runtime)
        self._has_run: set[int] = set()

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        **settings: Any,
    ) -> Self:
        threads = _threads(hardware_accel, options)
        return cls(Interpreter(model_path, num_threads=threads, **settings), environment or Environment())

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        **settings: Any,
    ) -> Self:
        interpreter = Interpreter(None, model_data, num_threads=_threads(hardware_accel, options), **settings)
        return cls(interpreter, environment or Environment())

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
        return list(self._signatures).index(key) if key in self._signatures else -1

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        return {"key": self._key(index), **self.get_signature_list()[self._key(index)]}

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return {name: _details(name, *end) for name, end in self._inputs(signature_key).items()}

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return {name: _details(name, *end) for name, end in self._outputs(signature_key).items()}

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        key = self._key(signature_index)
        self.resize_input_tensor_by_name(key, _name(self._inputs(key), input_index, "input"), dims, strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        index, _ = _named(self._inputs(signature_key), input_name, "input")
        with self._loaded.access.exclusive():
            exchange.resize(self._graph(signature_key), index, dims, strict)

    # Buffers

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._inputs(self._key(signature_index)), input_index, "input")

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._outputs(self._key(signature_index)), output_index, "output")

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [self._buffer(x) for _, x in self._inputs(self._key(signature_index)).values()]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [self._buffer(x) for _, x in self._outputs(self._key(signature_index)).values()]

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        return self._buffer(_named(self._inputs(signature_key), input_name, "input")[1])

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        return self._buffer(_named(self._outputs(signature_key), output_name, "output")[1])

    # Running

    def run_by_index(
        self,
        signature_index: int,
        input_buffers: Sequence[TensorBuffer],
        output_buffers: Sequence[TensorBuffer],
    ) -> None:
        key = self._key(signature_index)
        inputs, outputs = self._signatures[key].inputs, self._signatures[key].outputs
        if (len(input_buffers), len(output_buffers)) != (len(inputs), len(outputs)):
            raise UsageError(
                f"signature {key!r} takes buffers for inputs {list(inputs)} and outputs {list(outputs)}; "
                f"got {len(input_buffers)} and {len(output_buffers)}"
            )
        self.run_by_name(
            key,
            dict(zip(inputs, input_buffers, strict=True)),
            dict(zip(outputs, output_buffers, strict=True)),
        )

    def run_by_name(
        self,
        signature_key: str,
        input_map: Mapping[str, TensorBuffer],
        output_map: Mapping[str, TensorBuffer],
    ) -> None:
        """A buffer that is both an input and an output is updated in place, where its operator can."""
        signature, graph = _named(self._signatures, signature_key, "signature"), self._graph(signature_key)
        if input_map.keys() != signature.inputs.keys():
            wanted = list(signature.inputs)
            raise UsageError(f"signature {signature_key!r} takes inputs {wanted}; got {list(input_map)}")
        inputs = {signature.inputs[name]: buffer for name, buffer in input_map.items()}
        outputs = [(_named(signature.outputs, name, "output"), buffer) for name, buffer in output_map.items()]
        with self._loaded.access.exclusive():
            self._fit(graph, signature, inputs, dict(outputs))
            values = {
                index: _as_tensor(buffer, graph.slots[index].operand) for index, buffer in inputs.items()
            }
            # NumPy skips the copy where a buffer is the tensor's own memory.
            exchange.run(self._loaded.runtime, graph, values)
            for index, buffer in outputs:
                slot = graph.slots[index]
                _as_tensor(buffer, slot.operand, is_written=True)[...] = exchange.stored(graph, slot)

    # Helpers

    def _fit(self, graph: Graph, signature: Signature, inputs: Buffers, outputs: Buffers) -> None:
        """As in LiteRT, an input with a free dimension takes the shape of its buffer."""
        for index, buffer in inputs.items():
            if not isinstance(buffer, TensorBuffer):
                raise UsageError(f"{graph.slots[index].operand} takes a TensorBuffer; got {buffer!r:.80}")
            if not buffer._is_borrowed and FREE in graph.table.tensors[index].shape_signature:
                exchange.resize(graph, index, buffer._held().shape, strict=False)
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

    def _graph(self, key: str) -> Graph:
        return self._loaded.graph(_named(self._signatures, key, "signature").subgraph)

    def _allocated(self, signature: Signature) -> Graph:
        return self._loaded.allocated(self._loaded.graph(signature.subgraph), may_postpone=True)

    def _inputs(self, key: str) -> dict[str, tuple[int, Operand]]:
        slots = self._graph(key).slots
        return {name: (index, slots[index].declared) for name, index in self._signatures[key].inputs.items()}

    def _outputs(self, key: str) -> dict[str, tuple[int, Operand]]:
        signature = _named(self._signatures, key, "signature")
        slots = self._allocated(signature).slots
        return {name: (index, slots[index].operand) for name, index in signature.outputs.items()}

    def _buffer(self, operand: Operand) -> TensorBuffer:
        if operand.dtype.hasobject:
            raise UsageError(f"a buffer cannot hold {operand}; use a signature runner for strings")
        self._loaded.runtime.budget.limits.check_shape(operand.shape, operand.dtype.itemsize, operand.name)
        return TensorBuffer(np.zeros(operand.shape, operand.dtype))


def _threads(accelerator: HardwareAccelerator | None, options: Options | None) -> int:
    if options and accelerator is not None:
        raise UsageError("give either options or hardware_accel, not both")
    options = options or Options(HardwareAccelerator.CPU if accelerator is None else accelerator)
    if not options.hardware_accelerators & HardwareAccelerator.CPU:
        raise UsageError(f"oneop runs on the CPU only; got {options.hardware_accelerators!r}")
    return max(options.cpu_options.num_threads, 1)


def _in_graph_order(loaded: LoadedModel) -> dict[str, Signature]:
    """Here LiteRT lists a signature's tensors as its subgraph does, and not by name."""

    def ordered(names: Mapping[str, int], order: Sequence[int]) -> dict[str, int]:
        positions = {index: position for position, index in enumerate(order)}
        return dict(sorted(names.items(), key=lambda item: positions.get(item[1], len(order))))

    main = loaded.main
    inputs, outputs = (
        {main.slots[i].declared.name: i for i in ends} for ends in (main.table.inputs, main.table.outputs)
    )
    signatures = loaded.signatures or {_UNNAMED: Signature(0, inputs, outputs)}
    tables = {key: loaded.runtime.model.subgraphs[s.subgraph] for key, s in signatures.items()}
    return {
        key: Signature(
            s.subgraph, ordered(s.inputs, tables[key].inputs), ordered(s.outputs, tables[key].outputs)
        )
        for key, s in signatures.items()
    }


def _as_tensor(buffer: TensorBuffer, operand: Operand, is_written: bool = False) -> Array:
    held = buffer._held() if isinstance(buffer, TensorBuffer) else None
    if held is None or held.nbytes < operand.nbytes or (is_written and not held.flags.writeable):
        got = f"{buffer!r:.80}" if held is None else f"one of {held.dtype}{list(held.shape)}"
        raise UsageError(
            f"{operand} needs a {'writable ' * is_written}buffer of {operand.nbytes:,} bytes; got {got}"
        )
    return buffer._start(operand.size, operand.dtype).reshape(operand.shape)


def _name(names: Mapping[str, object], index: int, what: str) -> str:
    return list(names)[exchange.checked_index(index, len(names), what)]


def _named(items: Mapping[str, T], name: str, what: str) -> T:
    if name not in items:
        raise UsageError(f"there is no {what} {name!r}; there are {list(items)}")
    return items[name]


def _details(name: str, index: int, operand: Operand) -> dict[str, Any]:
    return {"name": name, "index": index, "dtype": operand.dtype.name, "shape": list(operand.shape)}


def _requirements(ends: Mapping[str, tuple[int, Operand]], position: int, what: str) -> dict[str, Any]:
    _, operand = ends[_name(ends, position, what)]
    return {"buffer_size": operand.nbytes, "supported_types": [_HOST_MEMORY]}
