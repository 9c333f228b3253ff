"""What a backend claims for each operator and type, and how far its results may be from oneop's."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from oneop.kernels.numerics.rounding import ANY_OPERATOR, Rounding, RoundingChoice
from oneop.kernels.registry import definition
from oneop.kernels.registry.op_definition import Key
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.reader import load
from oneop.schema.tables import Model, Operator
from oneop.schema.values import DTYPES
from oneop.testing.models.forms import Form, forms_in, main_operand

from .contract_file import FLOAT_ERRORS, Scope, Table, name_of, nested, read_tables, tables_in

TOLERANCE = 1e-5  # between two runtimes' floats, unless the user says otherwise
ContractSource: TypeAlias = "str | os.PathLike[str] | Mapping[Any, Any] | Contract | None"
_SEARCH_KEYS = ("claimed", "pin", "exclude", "rounding")  # a saved case has already met these


@dataclass(frozen=True)
class Allowance:
    """For the results of one operator. The parts add up, and with none, values must be equal."""

    tolerance: float = 0  # for floats: a share of the value, and of what it was computed from
    relative: float = 0  # for floats: a share of the value alone
    absolute: float = 0  # for floats
    ulps: float = 0  # for floats
    steps: int = 0  # for integers
    every_bit: bool = False  # the sign of a zero counts too
    clause: str = ""  # where the contract grants it, in the file's words


@dataclass(frozen=True)
class Contract:
    """The most specific table that has a key decides. Floats that no table covers get `tolerance`."""

    tolerance: float = TOLERANCE
    tables: Mapping[Scope, Table] = field(default_factory=dict)
    name: str = "the contract"  # for messages
    # The judge notes here, for each clause, the largest share of its allowance that a right answer needed.
    used: dict[str, float] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        require_tolerance(self.tolerance)

    @classmethod
    def of(
        cls, source: ContractSource, rounding: RoundingChoice = "litert", tolerance: float | None = None
    ) -> "Contract":
        """From a TOML file, or a dict of the same shape. The other arguments must not contradict it."""
        if source is None or isinstance(source, Contract):
            contract = source or cls()
        elif isinstance(source, Mapping):
            contract = cls(tables=tables_in(source, cls.name))
        elif isinstance(source, str | os.PathLike):
            contract = cls(tables=read_tables(source), name=os.fspath(source))
        else:
            raise UsageError(f"a contract is a TOML file's path, or a dict; got {source!r:.80}")
        top = contract.tables.get((None, None), {})
        for key, given, usual in (("rounding", rounding, "litert"), ("tolerance", tolerance, None)):
            if given != usual and top.get(key, given) != given:
                raise UsageError(f"{key} is {given!r} here and {top[key]!r} in {contract.name}; give one")
        return contract if tolerance is None else replace(contract, tolerance=tolerance)

    def afresh(self) -> "Contract":
        """A copy of which nothing has been used yet."""
        return replace(self, used={})

    def tables_for(self, op: Key | None, *types: TensorType) -> list[tuple[Scope, Table]]:
        """Those that hold, the most specific first."""
        scopes = dict.fromkeys((each, type) for each in (op, None) for type in (*types, None))
        return [(scope, self.tables[scope]) for scope in scopes if scope in self.tables]

    def term(self, key: str, form: Form, default: Any) -> Any:
        return next((table[key] for _, table in self.tables_for(*form) if key in table), default)

    def allowance_for(self, model: Model, operator: Operator | None, index: int) -> Allowance:
        """For a tensor of the main graph, which that operator writes."""
        tensors = model.subgraphs[0].tensors
        if operator is None:
            return self.allowance(None, tensors[index].type)
        data = main_operand(model, operator) if self.tables else None
        types = (tensors[each].type for each in (index, data) if each is not None)
        return self.allowance(model.op(operator), *types)

    def allowance(self, op: Key | None, type: TensorType, *operand_type: TensorType) -> Allowance:
        """For a result of `type`. Tables for the type of the operator's main operand hold too."""
        kind, entry = DTYPES[type].kind, None if op is None else definition(op)
        keys = ("steps",) if kind in "iub" else FLOAT_ERRORS
        only_copies = bool(entry and entry.float_error == "none")
        for scope, table in self.tables_for(op, type, *operand_type):
            if table.get("every_bit"):
                return Allowance(every_bit=True)
            # A step of an index or of a shape is no error of rounding, unless a table is for just that.
            is_index = kind in "iu" and DTYPES[type].itemsize > 2 and scope[0] is None and scope[1] != type
            stated = {key: table[key] for key in keys if key in table and not is_index}
            if only_copies and scope[0] is None:
                stated.pop("tolerance", None)
            if stated:
                terms = ", ".join(f"{key} = {value:g}" for key, value in stated.items() if value)
                return Allowance(**stated, clause=terms and f"{name_of(scope)} {terms}".strip())
            if "every_bit" in table:
                break
        return Allowance(0 if only_copies else self.tolerance)

    def rounding(self, forms: Iterable[Form], usual: RoundingChoice) -> RoundingChoice:
        """For a model with these operators. `usual` is for those that the contract says nothing of."""
        fallback, chosen, is_usual = Rounding.of(usual), dict[Key, str](), True
        for op, type in (form for form in forms if isinstance(form[0], Op)):
            otherwise = fallback.by_operator.get(op, fallback.default)
            name = self.term("rounding", (op, type), otherwise)
            is_usual &= name == otherwise
            if chosen.setdefault(op, name) != name:
                raise UsageError(
                    f"{self.name} rounds {op} as {chosen[op]} and as {name}, by its type, "
                    "and one model cannot have both"
                )
        default = self.tables.get((None, None), {}).get("rounding", fallback.default)
        if is_usual and default == fallback.default:
            return usual
        if len(names := set(chosen.values()) or {default}) == 1:
            return names.pop()
        return {ANY_OPERATOR: default} | {str(op): name for op, name in chosen.items() if name != default}

    def rounding_of(self, content: bytes, usual: RoundingChoice) -> RoundingChoice:
        """As `rounding`, for a model's file."""
        is_stated = any("rounding" in table for table in self.tables.values())
        return self.rounding(forms_in(load(content)), usual) if is_stated else usual

    def declining(self, text: str, content: bytes) -> str | None:
        """The part of a backend's message about this model that means "declined", if any does."""
        forms = forms_in(load(content)) if self.tables else ()
        tables = (table for form in forms for _, table in self.tables_for(*form))
        text = " ".join(text.split())
        messages = (" ".join(each.split()) for table in tables for each in table.get("declined", ()))
        return next((message for message in messages if message in text), None)

    def for_a_case(self, forms: Iterable[Form]) -> dict[str, Any]:
        """What a saved case keeps, in the shape that `of` takes."""
        ops = {None, *(op for op, _ in forms)}
        kept = {
            scope: {key: value for key, value in table.items() if key not in _SEARCH_KEYS}
            for scope, table in self.tables.items()
            if scope[0] in ops
        }
        return nested(kept)


def usage_lines(used: Mapping[str, float]) -> list[str]:
    """How much of each allowance was used, the fullest first."""
    shares = sorted(used.items(), key=lambda item: (-item[1], item[0]))
    lines = [f"  {max(share, 0.01) if share else 0:4.0%} of {clause}" for clause, share in shares]
    return ["Allowances used, at most:", *lines] if lines else []


def require_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise UsageError(f"the tolerance must be 0 or more, and finite; got {tolerance}")
