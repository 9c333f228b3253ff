"""One of oneop's own targets, or the target under which a user registered kernels, as a backend."""

from collections.abc import Sequence

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.target import resolve_target
from oneop.schema.errors import InvokeError, PrepareError
from oneop.schema.values import Array

from .backend import Answer, Backend, BackendError, DeclinedError, Invoke


class TargetBackend(Backend):
    def __init__(self, target: str, rounding: RoundingChoice, floats: str) -> None:
        self.name, self._rounding, self._floats = resolve_target(target).name, rounding, floats

    def compile(self, content: bytes) -> Invoke:
        rounding = self.contract.rounding_of(content, self._rounding) if self.contract else self._rounding
        interpreter = Interpreter(
            model_content=content, target=self.name, rounding=rounding, floats=self._floats
        )

        def invoke(inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
            try:
                outputs = interpreter.run(*inputs)
            except (PrepareError, InvokeError) as error:
                raise BackendError(f"{self.name} failed: {error}") from error
            nodes = interpreter.nodes
            fallback = frozenset(node.index for node in nodes if node.target != self.name)
            if nodes and len(fallback) == len(nodes):
                raise DeclinedError(f"no kernel of the target {self.name} takes it")
            return Answer(outputs, fallback)

        return invoke
