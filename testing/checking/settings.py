"""The arguments of a search that hold for any operator."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from oneop.kernels.numerics.rounding import Rounding, RoundingChoice, is_exact
from oneop.kernels.registry import find
from oneop.schema.errors import UsageError
from oneop.testing.backends.backend import TIMEOUT, Backend, require_timeout
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.generate import search
from oneop.testing.generate.claims import Claims, contract_of
from oneop.testing.generate.search.draw import Recipe
from oneop.testing.judging.contracts import Contract, ContractSource
from oneop.testing.models.forms import Form
from oneop.testing.models.sources import Source
from oneop.testing.reducing.faults import SHRINK_CALLS, Examiner
from oneop.testing.reducing.recipes import Recipes, Where

DRAWS = 10  # for each case that is asked for, as some are declined
_MOST_UNCLAIMED = 500  # recipes in a row, after which the contract counts as claiming no more


class NothingClaimedError(UsageError):
    """The contract leaves out every case of an operator and type."""


@dataclass(frozen=True)
class Settings:
    cases: int
    seed: int = 0
    pin: Mapping[str, Any] | None = None
    like: Source | Sequence[Source] | None = None
    rounding: RoundingChoice = "litert"
    floats: str = "exact"
    tolerance: float | None = None
    contract: ContractSource = None
    compile_only: bool = False
    where: Where | None = None
    keep_going: bool = False
    timeout: float = TIMEOUT
    shrink_calls: int = SHRINK_CALLS
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        Rounding.of(self.rounding)
        is_exact(self.floats)
        if self.cases < 1:
            raise UsageError(f"cases must be 1 or more; got {self.cases}")
        require_timeout(self.timeout)
        if self.shrink_calls < 0:
            raise UsageError(f"shrink_calls must be 0 or more; got {self.shrink_calls}")
        if self.max_bytes is not None and self.max_bytes < 1:
            raise UsageError(f"max_bytes must be positive; got {self.max_bytes}")
        # It is read once, as another process may not see the file.
        object.__setattr__(self, "contract", contract_of(self.contract, self.rounding, self.tolerance))

    @property
    def terms(self) -> Contract:
        return Contract.of(self.contract)

    @property
    def claims(self) -> Claims:
        return Claims(self.terms)

    def rounding_for(self, forms: Iterable[Form]) -> RoundingChoice:
        return self.terms.rounding(forms, self.rounding)

    def backend(self, implementation: Implementation) -> Backend:
        return backend_for(implementation, self.rounding, self.timeout, self.floats, self.terms)

    def examiner(self, backend: Backend) -> Examiner:
        """Nothing that an earlier search did to the backend carries over."""
        backend.timeout, backend.contract = self.timeout, self.terms.afresh()
        if not backend.runs_in_place and any(table.get("in_place") for table in self.terms.tables.values()):
            raise UsageError(f"in_place is for a function or a target; {backend.name} plans its own memory")
        return Examiner(backend, compiles_only=self.compile_only)

    def max_bytes_on(self, backend: Backend, form: Form) -> int | None:
        """The user's limit replaces the backend's usual one, but not what it has room for."""
        limits = backend.prepare(str(form[0]), form[1]), self.max_bytes or backend.usual_max_bytes
        return min(filter(None, limits), default=None)

    def family(self, form: Form) -> Recipes:
        return Recipes(self.rounding_for([form]), self.floats, self.tolerance, self.where)

    def recipes(self, form: Form, count: int = 0, max_bytes: int | None = None) -> Iterator[Recipe]:
        """Those that the contract claims."""
        if not all(kernel.is_builtin for kernel in find(form[0], target="reference")):
            raise UsageError(
                f"a user's kernel replaces the reference one of {form[0]}: give it its own target="
            )
        claims, count = self.claims, count or DRAWS * self.cases
        if reason := claims.why_unclaimed(form):
            raise NothingClaimedError(reason)
        drawn = search.cases(
            *form,
            count=count * _MOST_UNCLAIMED,
            seed=self.seed,
            pin=claims.pins(form) | dict(self.pin or {}),
            like=self.like,
            rounding=self.rounding_for([form]),
            max_bytes=max_bytes,
        )
        return islice(_claimed(drawn, claims, form), count)


def _claimed(recipes: Iterable[Recipe], claims: Claims, form: Form) -> Iterator[Recipe]:
    has_any, in_a_row = False, 0
    for recipe in recipes:
        if not (reason := claims.why_unclaimed(form, recipe.features)):
            has_any, in_a_row = True, 0
            yield recipe
        elif (in_a_row := in_a_row + 1) == _MOST_UNCLAIMED:
            if not has_any:
                raise NothingClaimedError(reason)
            return
