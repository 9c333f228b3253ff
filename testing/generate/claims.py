"""Which cases a contract claims: its pins and exclusions, held against the features of the search."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from oneop.interpreter.engine.task import Task
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import definition
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.tables import OMITTED
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.judging.contract_file import Scope, name_of
from oneop.testing.judging.contracts import Contract, ContractSource
from oneop.testing.models.forms import Form, forms_in, main_operand
from oneop.testing.tracing.parameters import operand_names
from oneop.testing.tracing.runs import Trace

from .search import feature_space, parse_pins
from .search.features import GROUPS, SYNONYMS, label
from .search.like import recipe_of, spec_in
from .search.pins import Allowed, Pins, shown
from .search.registry import generated_forms

# A table for every operator may name the features of these. Learning those of all would take minutes.
_COMMON = (Op.GATHER, Op.ADD, Op.CONV_2D, Op.FULLY_CONNECTED, Op.MEAN, Op.MAX_POOL_2D, Op.STRIDED_SLICE)
_COMMON_TYPES = (TensorType.FLOAT32, TensorType.INT8, TensorType.INT32)
_AXIS_OPERANDS = ("axis", "axes")
_ENDLESS = 10**17  # stands for the open end of a range


class UnclaimedError(DeclinedError):
    """The contract leaves this case out, so the backend is not asked."""


class _Rule(NamedTuple):
    key: str  # "pin" or "exclude"
    name: str
    choices: list[Any]  # those that the form has
    ways: list[dict[str, Allowed]]  # for each choice, the features that it stands for


def contract_of(
    source: ContractSource, rounding: RoundingChoice = "litert", tolerance: float | None = None
) -> Contract:
    """As `Contract.of`, and it refuses a feature or a value that none of a table's operators has."""
    contract = Contract.of(source, rounding, tolerance)
    for scope, table in contract.tables.items():
        for key in ("pin", "exclude"):
            for name, given in table.get(key, {}).items():
                try:
                    if not (choices := list(_choices(name, given))):
                        raise UsageError("the list is empty")
                    for choice in choices:
                        _require_known(scope, name, choice)
                except UsageError as error:
                    place = f"{name_of(scope)} {key}.{name}".strip()
                    raise UsageError(f"{contract.name}: {place}: {error}") from None
    return contract


class Claims:
    def __init__(self, contract: Contract) -> None:
        self._contract, self._rules = contract, cache(self._rules_for)

    def why_unclaimed(self, form: Form, features: Mapping[str, Any] | None = None) -> str:
        """Empty if it is claimed. Without `features`, this is about the form as a whole."""
        if not self._contract.term("claimed", form, True):
            return f"the contract does not claim {form[0]} on {form[1]}"
        for rule in self._rules(form):
            if rule.key == "pin" and not rule.ways:
                return f"the contract pins {rule.name} to values that {form[0]} on {form[1]} never has"
            if features and (value := _offending(rule, features)) is not None:
                return f"the contract does not claim {form[0]} with {rule.name}={shown(value)}"
        return ""

    def pins(self, form: Form) -> dict[str, Any]:
        """Those that steer the search. A wide range only filters, or most cases would be huge."""
        pins, space = {}, feature_space(*form) if self._rules(form) else {}
        for rule in self._rules(form):
            is_drawn = rule.key == "pin" and rule.ways and space.keys() >= rule.ways[0].keys()
            if is_drawn and not any(isinstance(x, range) and len(x) > 1024 for x in rule.choices):
                pins[rule.name] = rule.choices
        return pins

    def why_operator_is_unclaimed(self, trace: Trace, task: Task) -> str:
        """By the features that the trace's last run shows."""
        if not self._contract.tables or (data := main_operand(trace.model, task.operator)) is None:
            return ""
        form = task.op, trace.graph.slots[data].operand.type
        return self.why_unclaimed(form, _measured(trace, task, data, form) if self._rules(form) else None)

    def require_claimed(self, trace: Trace) -> None:
        if self._contract.tables:
            reasons = [self.why_operator_is_unclaimed(trace, task) for task in trace.graph.tasks]
            if reason := next(filter(None, [*reasons, *map(self.why_unclaimed, forms_in(trace.model))]), ""):
                raise UnclaimedError(reason)

    def _rules_for(self, form: Form) -> list[_Rule]:
        given: dict[tuple[str, str], Any] = {}
        for _, table in reversed(self._contract.tables_for(*form)):
            given |= {(key, name): x for key in ("pin", "exclude") for name, x in table.get(key, {}).items()}
        rules = []
        for (key, name), value in given.items():
            if not _space(form).keys().isdisjoint(GROUPS.get(name, [SYNONYMS.get(name, name)])):
                rules.append(rule := _Rule(key, name, [], []))
                for choice in _choices(name, value):
                    with suppress(UsageError):  # it is for another of the table's forms
                        rule.ways.append(_way(form, name, choice))
                        rule.choices.append(choice)
        return rules


def _choices(name: str, given: Any) -> Iterator[Any]:
    """Text is as for `--pin`, and a range may leave one end open, as in "..-1"."""
    for choice in given if isinstance(given, list | set | frozenset) else [given]:
        if isinstance(choice, str):
            closed = re.sub(r"\.\.\s*$", f"..{_ENDLESS}", re.sub(r"^\s*\.\.", f"-{_ENDLESS}..", choice))
            parsed = parse_pins([f"{name}={closed}"])[name]
            yield from parsed if isinstance(parsed, list) else [parsed]
        elif isinstance(choice, Mapping):
            raise UsageError(f'give a value, a list or a range such as "1..4"; got {choice!r:.80}')
        else:
            yield tuple(choice) if isinstance(choice, list) else choice


def _space(form: Form) -> dict[str, tuple[Any, ...]]:
    """Any operator with an operand of axes has the feature `axis`, whether or not the search draws it."""
    entry = definition(form[0])
    has_axes = entry and not set(_AXIS_OPERANDS).isdisjoint(entry.signature.inputs.fixed)
    return (feature_space(*form) if form in generated_forms() else {}) | ({"axis": (0,)} if has_axes else {})


def _way(form: Form, name: str, choice: Any) -> dict[str, Allowed]:
    return Pins({name: [choice]}, _space(form), str(form[0])).only_way()


def _require_known(scope: Scope, name: str, choice: Any) -> None:
    op, type = scope
    if op is None:
        forms: list[Form] = [
            (x, each) for each in (type, *_COMMON_TYPES) if each is not None for x in _COMMON
        ]
        forms = [form for form in forms if form in generated_forms()]
    else:
        forms = [form for form in generated_forms() if form[0] == op]
        forms = [form for form in forms if type in (None, form[1])] or forms
    problems = []
    for form in forms:
        if not _space(form).keys().isdisjoint(GROUPS.get(name, [SYNONYMS.get(name, name)])):
            try:
                _way(form, name, choice)
            except UsageError as error:
                problems.append(str(error))
            else:
                return
    names = {name for form in forms for name in _space(form)}
    names |= {group for group, members in GROUPS.items() if not names.isdisjoint(members)}
    subject = "a table for every operator has" if op is None else f"{op} has"
    unknown = f"there is no such feature; {subject} {', '.join(sorted(names)) or 'none'}"
    raise UsageError(max(problems, key=len, default=unknown))


def _offending(rule: _Rule, features: Mapping[str, Any]) -> Any:
    """A value that breaks the rule. A feature that a case lacks breaks none, and a list is several values."""
    names = list(rule.ways[0]) if rule.ways else []
    if not names or not features.keys() >= set(names):
        return None
    values = [features[name] for name in names]
    for case in [[x] for x in values[0]] if isinstance(values[0], list) else [values]:
        meets = [[_is_in(x, way[name]) for name, x in zip(names, case, strict=True)] for way in rule.ways]
        # Excluding dilation "2.." leaves out a window that is dilated along any of its axes.
        combine = any if rule.key == "exclude" and not isinstance(rule.choices[0], tuple) else all
        if any(map(combine, meets)) == (rule.key == "exclude"):
            return case[0] if len(case) == 1 else "x".join(map(str, case))
    return None


def _is_in(value: Any, allowed: Allowed) -> bool:
    return (isinstance(value, int) or not isinstance(allowed, range)) and value in allowed


def _measured(trace: Trace, task: Task, data: int, form: Form) -> dict[str, Any]:
    features = recipe_of(trace, task, spec_in(trace, data), _space(form)).features
    for name, index in zip(operand_names(task)[0], task.operator.inputs, strict=False):
        if name in _AXIS_OPERANDS and index != OMITTED:
            features["axis"] = list(label(trace.given([index])[0].ravel()))
    return features
