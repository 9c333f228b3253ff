"""One of oneop's own targets, or the target under which a user registered kernels, as a backend."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from oneop.interpreter.interpreter import Interpreter, loaded_model
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.target import resolve_target
from oneop.schema.errors import Error, InvokeError, PrepareError, UsageError
from oneop.schema.values import Array
from oneop.testing.models.sources import has_state

from .backend import Answer, Backend, BackendError, DeclinedError, Invoke
from .in_place import require_same
from .user_code.calling import raised


class TargetBackend(Backend):
    runs_in_place = True

    def __init__(self, target: str, rounding: RoundingChoice, floats: str) -> None:
        self.name, self._rounding, self.floats = resolve_target(target).name, rounding, floats

    def compile(self, content: bytes) -> Invoke:
        rounding = self.contract.rounding_of(content, self._rounding) if self.contract else self._rounding
        options: dict[str, Any] = {"target": self.name, "rounding": rounding, "floats": self.floats}
        interpreter = Interpreter(model_content=content, **options)
        model = loaded_model(interpreter).main.context.model
        operators = model.subgraphs[0].operators
        tries_in_place = len(operators) == 1 and self.term("in_place", model, False) and not has_state(model)

        def compare_in_place(inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
            for position, index in enumerate(operators[0].inputs):
                with suppress(PrepareError, UsageError):  # its kernel does not say that it may
                    aliased = Interpreter(
                        model_content=content, aliases={operators[0].outputs[0]: index}, **options
                    )
                    require_same(self.name, f"operand {position}", aliased.run(*inputs), outputs)

        def invoke(inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
            try:
                outputs = interpreter.run(*inputs)
            except (PrepareError, InvokeError) as error:
                raise BackendError(f"{self.name} failed: {error}") from error
            except Error:
                raise
            except Exception as error:  # a fault in a kernel, or in the compiler
                raise raised(error, self.name, ()) from error
            nodes = interpreter.nodes
            fallback = frozenset(node.index for node in nodes if node.target != self.name)
            if nodes and len(fallback) == len(nodes):
                raise DeclinedError(f"no kernel of the target {self.name} takes it")
            if tries_in_place and outputs:
                compare_in_place(inputs, outputs)
            return Answer(outputs, fallback)

        return invoke
