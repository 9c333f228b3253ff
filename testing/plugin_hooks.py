"""The pytest hooks behind `--oneop-target`: each test runs on each target, and passes only where it ran.

Wrappers are written with `hookwrapper=True`, the only form that pluggy 1.0 knows.
"""

import inspect
import re
import sys
from collections.abc import Generator
from typing import Any

import pytest

from oneop.schema.errors import Error

from .backends.choosing import Implementation
from .backends.native import RUNTIMES
from .single_op.harness import Credit, harness
from .single_op.runners import backend_of, is_own_target

_PARAMETER = "_oneop_target"
Wrapper = Generator[None, Any, None]


class TargetHooks:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        # Where a test that runs no model gets its one pass.
        self._home = "reference" if "reference" in names else names[0]
        self._targets: dict[str, Implementation] = {}
        self._name, self._credit = self._home, Credit(pytest.skip, pytest.fail)  # of the running test
        self._classes: dict[object, str] = {}  # the target of each collector of a `unittest` class
        self._fixtures: dict[str, tuple[str, Credit]] = {}  # of a wider scope, with the target that ran them
        self._modelless: set[object] = set()

    # Collecting

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        metafunc.parametrize(_PARAMETER, self._names, indirect=True)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str, obj: object) -> Wrapper:
        """pytest cannot parametrize a `unittest` class, so it is collected once for each target."""
        outcome = yield
        node = None if outcome.excinfo else outcome.get_result()
        unittest = sys.modules.get("unittest")
        if unittest and isinstance(node, pytest.Class) and issubclass(node.obj, unittest.TestCase):
            copies = [type(node).from_parent(collector, name=name) for _ in self._names]
            self._classes.update(zip(copies, self._names, strict=True))
            outcome.force_result(copies)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        """Puts the target in the names of a `unittest` class's tests."""
        report = (yield).get_result()
        if target := self._classes.get(collector):
            added = tuple(f"[{name}]" for name in self._names)  # for another target, or a base class
            report.result = [_on_target(x, target) for x in report.result if not x.name.endswith(added)]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """By now the tests' modules have registered any targets of their own."""
        for name in self._names:
            try:
                backend = None if is_own_target(name) else backend_of(name)
            except Error as error:
                raise pytest.UsageError(f"--oneop-target: {error}") from None
            self._targets[name] = name if backend is None or name in RUNTIMES else backend
        for item in items:
            _allow_any_target(getattr(item, "function", None))

    # Running

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        """Sets the target before any fixture runs, even one of a wider scope."""
        before = harness.target, harness.credit
        self._name = _parameters(item).get(_PARAMETER) or self._classes.get(item.parent, self._home)
        self._credit = harness.credit = Credit(pytest.skip, pytest.fail)
        harness.target = self._targets[self._name]
        yield
        harness.target, harness.credit = before

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Wrapper:
        """A fixture of a wider scope runs once, so its credit is kept for all the tests that use it."""
        outer, own = harness.credit, Credit(pytest.skip, pytest.fail)
        harness.credit = outer and own
        yield
        harness.credit = outer
        if outer:
            outer.include(own)
        if fixturedef.scope != "function" and (own.has_run or own.gap):
            self._fixtures[fixturedef.argname] = self._name, own

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._fixtures.pop(fixturedef.argname, None)

    @pytest.fixture(autouse=True)
    def _oneop_target(self, request: pytest.FixtureRequest) -> None:
        """Every test has this fixture, so every test can be parametrized by it."""
        for fixture in self._fixtures.keys() & set(request.fixturenames):
            target, credit = self._fixtures[fixture]
            if target != self._name:
                self._credit.record_gap(f"the fixture {fixture} ran its models once, on {target}")
            self._credit.include(credit)
        if _identity(request.node) in self._modelless:
            self._credit.give_up(f"it runs no model on {self._name}")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: "pytest.CallInfo[None]") -> Wrapper:
        """Turns an unearned pass into a skip, before `xfail` and `unittest` have their say."""
        reason = self._reason_for_no_credit() if call.when == "call" else self._credit.gap
        if call.when == "call" and call.excinfo is None and reason:
            with pytest.raises(pytest.skip.Exception) as skipped:
                pytest.skip(reason)
            call.excinfo = skipped
        report = (yield).get_result()
        if reason and report.skipped and isinstance(report.longrepr, tuple) and reason in report.longrepr[2]:
            path, line, _ = item.location  # the test's, and not this plugin's
            report.longrepr = path, (line or 0) + 1, reason
        if self._credit.has_models:  # perhaps only in a later subtest
            self._modelless.discard(_identity(item))
        elif report.passed and call.when == "call":
            self._modelless.add(_identity(item))

    def _reason_for_no_credit(self) -> str:
        credit = self._credit
        if gap := credit.gap or next(filter(None, (late() for late in credit.late_gaps)), ""):
            return gap
        # What builders check and refuse is the reference target's work.
        is_home = self._name == ("reference" if credit.has_models else self._home)
        return "" if credit.has_run or is_home else f"it runs no model on {self._name}"


def _on_target(item: pytest.Function, target: str) -> pytest.Function:
    """`unittest` looks a test up by its name, so the class gets the method under the new name too."""
    name = f"{item.name}[{target}]"
    setattr(item.cls, name, inspect.getattr_static(item.cls, item.name))
    return type(item).from_parent(item.parent, name=name)


def _allow_any_target(function: Any) -> None:
    """Lets a Hypothesis test run once for each target, and wait for a compiler or a new process."""
    if settings := getattr(function, "_hypothesis_internal_use_settings", None):
        from hypothesis import HealthCheck

        suppressed = {*settings.suppress_health_check, HealthCheck.differing_executors}
        relaxed = type(settings)(settings, deadline=None, suppress_health_check=suppressed)
        function._hypothesis_internal_use_settings = relaxed


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def _identity(item: pytest.Item) -> object:
    """What a test's reruns on the other targets have in common."""
    if not isinstance(item, pytest.Function):
        return item
    others = tuple((name, id(value)) for name, value in _parameters(item).items() if name != _PARAMETER)
    return item.module, item.cls, re.sub(r"\[[^[]*\]$", "", item.originalname), others
