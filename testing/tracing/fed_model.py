"""A model's file with the inputs to run it on."""

from dataclasses import dataclass, field

from oneop.schema.values import Array


@dataclass(frozen=True, eq=False)
class FedModel:
    content: bytes = field(repr=False)
    inputs: tuple[Array, ...]
    later_inputs: tuple[tuple[Array, ...], ...] = field(default=(), kw_only=True)  # of further runs
    # If it was cut from a larger model: the index that each of its operators had there.
    origins: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def input_runs(self) -> tuple[tuple[Array, ...], ...]:
        return self.inputs, *self.later_inputs
