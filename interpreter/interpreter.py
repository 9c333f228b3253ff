"""The interpreter that users hold, with LiteRT's arguments and methods."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oneop.kernels.machine.limits import Budget, Limits, usual_work
from oneop.kernels.numerics.rounding import Rounding, RoundingChoice, is_exact
from oneop.kernels.target import resolve_target
from oneop.schema.errors import InvokeError, UsageError
from oneop.schema.process.forks import cached_property
from oneop.schema.process.subnormals import SMALLEST_NORMAL
from oneop.schema.reader import load
from oneop.schema.tables import Model
from oneop.schema.validate import MAX_RANK, validate
from oneop.schema.values import Array

from .access import exchange
from .access.alias_requests import request_aliases
from .access.details import Details, NodeInfo, node_info, operator_details, tensor_details
from .access.guards import IN_USE
from .access.signatures import Endpoints, Outputs
from .compat import OpResolverType, raises_runtime_errors
from .engine.graph import Graph
from .engine.runtime import Runtime
from .engine.tensors import Slot
from .loaded_model import LoadedModel
from .signature_runner import SignatureRunner


class BuiltTables(NamedTuple):
    """A builder's finished tables, which nothing will edit, and which a file would hold unchanged."""

    model: Model


class Interpreter:
    """Runs a model, given as a path, as bytes or as a `Model`. It stands in for LiteRT's.

    target: "reference", "jit", or "auto", which is jit where that can run.
    rounding: "litert", "tflm", the name of a rule, or `{operator: rule}`.
    floats: "exact" gives `BUILTIN_REF`'s float32 bits. With "fast", only what flows into a QUANTIZE does.
    aliases: `{output: input}`, by tensor index or name, makes an operator write over that input.
        `{signature key: {output: input}}` takes that signature's own names too.
    max_bytes, max_rank, max_depth, max_iterations, max_work: the limits past which a model is refused.

    Of LiteRT's experimental arguments, only `experimental_preserve_all_tensors` has an effect.
    """

    def __init__(
        self,
        model_path: str | bytes | os.PathLike[str] | Model | None = None,
        model_content: bytes | Model | BuiltTables | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        target: str = "auto",
        rounding: RoundingChoice = "litert",
        floats: str = "exact",
        aliases: Mapping[Any, Any] | None = None,
        max_bytes: int = Limits.max_bytes,
        max_rank: int = Limits.max_rank,
        max_depth: int = Limits.max_depth,
        max_iterations: int = Limits.max_iterations,
        max_work: int | None = None,
    ) -> None:
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise UsageError(f"{experimental_op_resolver_type!r:.80} is not an OpResolverType")
        max_bytes = _count("max_bytes", max_bytes)
        limits = Limits(
            max_bytes=max_bytes,
            max_rank=min(_count("max_rank", max_rank), MAX_RANK),
            max_depth=_count("max_depth", max_depth),
            max_iterations=_count("max_iterations", max_iterations),
            max_work=usual_work(max_bytes) if max_work is None else _count("max_work", max_work),
        )
        self.experimental_compress_quantization_zero_points = experimental_compress_quantization_zero_points
        runtime = Runtime(
            _model(model_path, model_content),
            target=resolve_target(target),
            may_fall_back=target == "auto",
            rounding=Rounding.of(rounding),
            exact_floats=is_exact(floats),
            budget=Budget(limits),
            threads=1 if num_threads is None else _count("num_threads", num_threads, least=1),
            preserve=experimental_preserve_all_tensors,
        )
        self._loaded = loaded = LoadedModel(runtime)
        self._runtime, self._main = runtime, loaded.main
        self._access, self._signatures = loaded.access, loaded.signatures
        if aliases:
            request_aliases(runtime, loaded.signatures, aliases)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{x.type}{list(x.shape)}" for x in (self._main.slots[i].operand for i in ends.indices))
            for ends in (self._inputs, self._outputs)
        )
        count = len(self._main.ops)
        operators = f"{count} operator{'s' * (count != 1)}"
        return f"<Interpreter on {self._runtime.target.name}, {operators}: {inputs:.200} -> {outputs:.200}>"

    def run(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Runs the model on inputs given by position or by name, resizing and allocating as needed."""
        values = self._inputs.match(inputs, named)
        return Outputs(self._loaded.run(self._main, values, self._outputs.indices), self._outputs.positions)

    @property
    def nodes(self) -> list[NodeInfo]:
        """Each operator, with the target of the kernel that it got."""
        return [node_info(task, self._runtime.target.one_off.name) for task in self._allocated().tasks]

    @property
    def arena_bytes(self) -> int:
        """The size of the memory that the main graph's inputs, outputs and intermediates share."""
        return self._allocated().arena.nbytes

    @property
    def peak_live_bytes(self) -> int:
        """The most bytes of the arena that are in use at once: no plan could be smaller."""
        return self._allocated().live_bytes

    def reset_state(self) -> None:
        """Goes back to before the first invoke: variables, resources, hash tables and random seeds."""
        with self._access.exclusive():
            self._runtime.reset_state()

    # LiteRT's methods

    def allocate_tensors(self) -> None:
        """What fails on a free dimension that has not been resized yet is left for `invoke` to raise."""
        self._access.require_no_views()
        self._loaded.allocated(self._main, may_postpone=True)

    def invoke(self) -> None:
        # This is `exclusive()` written out: a whole model can take less time than a `with` does.
        access = self._access
        try:
            if not access.lock.acquire(False):
                raise InvokeError(IN_USE)
            if access.views or access.displaced:
                access.require_no_views()
                access.require_own_inputs()
            if (native_call := self._runtime.native_call) and SMALLEST_NORMAL * 0.5:  # nothing flushes
                native_call()
            else:
                exchange.require_sized(self._main)
                self._runtime.invoke(self._main)
        finally:
            try:  # noqa: SIM105
                access.lock.release()
            except RuntimeError:
                pass

    @raises_runtime_errors
    def resize_tensor_input(self, input_index: int, tensor_size: Iterable[int], strict: bool = False) -> None:
        """Gives an input a new shape. If `strict`, only dimensions that the file leaves free may change."""
        with self._access.exclusive():
            self._access.require_no_views()
            exchange.resize(self._main, exchange.find_tensor(self._main, input_index), tensor_size, strict)

    def set_tensor(self, tensor_index: int | str, value: Any) -> None:
        """Copies in values of exactly the tensor's type and shape."""
        slot = self._slot(tensor_index)
        with self._access.exclusive():
            exchange.write(self._main, slot, exchange.as_array(slot.operand, value))
            self._access.record_write(slot)

    def get_tensor(self, tensor_index: int | str, subgraph_index: int = 0) -> Any:
        """A copy of a tensor's values; a NumPy scalar if it has rank 0."""
        graph = self._loaded.graph(subgraph_index)
        with self._access.exclusive():
            self._access.record_read()
            array = exchange.stored(graph, graph.slots[exchange.find_tensor(graph, tensor_index)])
            return array.copy() if array.ndim else array[()]

    def tensor(self, tensor_index: int | str) -> Callable[[], Array]:
        """A function that gives a view of the tensor's memory. Drop each view before the next invoke."""
        slot = self._slot(tensor_index)
        is_input = slot in self._main.input_slots

        def view() -> Array:
            with self._access.exclusive():
                if is_input:  # which is viewed to be set
                    self._access.record_write(slot)
                else:
                    self._access.record_read()
                return self._access.lend(slot, exchange.stored(self._main, slot))

        return view

    def get_input_details(self) -> list[Details]:
        return [tensor_details(self._main, index) for index in self._main.table.inputs]

    def get_output_details(self) -> list[Details]:
        return [tensor_details(self._main, index) for index in self._main.table.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        graph = self._loaded.graph(subgraph_index)
        return [tensor_details(graph, index) for index in range(len(graph.slots))]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {k: {"inputs": [*s.inputs], "outputs": [*s.outputs]} for k, s in self._signatures.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A function that runs a signature. The key may be left out if the model has just one."""
        if signature_key is None and len(self._signatures) != 1:
            keys = list(self._signatures)
            raise UsageError(
                f"give one of the signature keys {keys}" if keys else "the model has no signature"
            )
        return SignatureRunner(self, next(iter(self._signatures)) if signature_key is None else signature_key)

    def reset_all_variables(self) -> None:
        """Resets every signature's variable tensors. Resource variables survive: see `reset_state`."""
        with self._access.exclusive():
            self._runtime.reset_variables()

    def num_subgraphs(self) -> int:
        return len(self._runtime.model.subgraphs)

    # Private in LiteRT too, but its own tools and other programs call them

    def _get_ops_details(self) -> list[Details]:
        return [operator_details(self._main, index) for index in range(len(self._main.ops))]

    def _get_op_details(self, op_index: int) -> Details:
        return operator_details(self._main, exchange.checked_index(op_index, len(self._main.ops), "operator"))

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        graph = self._loaded.graph(subgraph_index)
        return tensor_details(graph, exchange.find_tensor(graph, tensor_index))

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {k: {"inputs": {**s.inputs}, "outputs": {**s.outputs}} for k, s in self._signatures.items()}

    # Helpers

    @cached_property
    def _inputs(self) -> Endpoints:
        settable = [i for i in self._main.table.inputs if self._main.slots[i].declared.constant is None]
        return Endpoints(
            self._main, settable, [s.inputs for s in self._signatures.values() if s.subgraph == 0]
        )

    @cached_property
    def _outputs(self) -> Endpoints:
        aliases = [s.outputs for s in self._signatures.values() if s.subgraph == 0]
        return Endpoints(self._main, self._main.table.outputs, aliases)

    def _allocated(self) -> Graph:
        return self._loaded.allocated(self._main)

    def _slot(self, key: int | str) -> Slot:
        return self._main.slots[exchange.find_tensor(self._main, key)]


class InterpreterWithCustomOps(Interpreter):
    """LiteRT's registerers are C++, and are not called. Its own custom operators are built in here."""

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **kwargs: Any) -> None:
        if custom_op_registerers:
            warnings.warn(
                "oneop runs every operator itself; custom_op_registerers are not used", stacklevel=2
            )
        super().__init__(**kwargs)


def loaded_model(interpreter: Interpreter) -> LoadedModel:
    """The test bench's way to the graphs, their tasks and their plans."""
    return interpreter._loaded


def _model(path: Any, content: Any) -> Model:
    if path is not None and content is not None:  # as in LiteRT, an empty one is left out
        path, content = (None if isinstance(x, str | bytes) and not x else x for x in (path, content))
    if isinstance(path, bytes) and b"\0" not in path and b"\n" not in path:  # else a model, or its C array
        path = os.fsdecode(path)
    if (path is None) == (content is None):
        raise UsageError("give either model_path or model_content")
    if isinstance(content, str | os.PathLike):
        raise UsageError("model_content takes a model's bytes; give a path as model_path")
    if isinstance(content, BuiltTables):
        validate(content.model)
        return content.model
    source = content if path is None else path
    # Going through bytes checks an edited model, and keeps later edits away from this interpreter.
    return load(replace(source, unknown_fields=[]).to_bytes() if isinstance(source, Model) else source)


def _count(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise UsageError(f"{name} is a whole number, {least} or more; got {value!r:.80}")
    return int(value)
