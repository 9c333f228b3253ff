"""The pytest hooks behind `--oneop-target` and `--oneop-save`.

Wrappers are written with `hookwrapper=True`, the only form that pluggy 1.0 knows.
"""

import hashlib
import itertools
import re
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from oneop.kernels.target import resolve_target
from oneop.schema.errors import UsageError

from .backends.backend import DeclinedError
from .backends.native import RUNTIMES, NativeBackend
from .cases.case import Case
from .single_op.model import harness

_PARAMETER = "_oneop_target"


class Hooks:
    def __init__(self, targets: list[str], folder: str | None) -> None:
        self._targets, self._folder = targets, folder
        self._modelless: set[object] = set()  # the tests that passed without taking the default target

    def pytest_sessionstart(self) -> None:
        for target in self._targets:
            try:
                NativeBackend(target) if target in RUNTIMES else resolve_target(target)
            except UsageError as error:
                is_known = target in (*RUNTIMES, "jit")
                others = "" if is_known else f". The other runtimes are {', '.join(RUNTIMES)}"
                raise pytest.UsageError(f"--oneop-target: {error}{others}") from None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if self._targets:
            metafunc.parametrize(_PARAMETER, self._targets, indirect=True)

    @pytest.fixture(autouse=True)
    def _oneop_target(self, request: pytest.FixtureRequest) -> None:
        """Every test has this fixture, so every test can be parametrized by it."""
        if _identity(request.node) in self._modelless:
            pytest.skip("it runs no SingleOpModel on the default target")
        harness.uses = 0  # fixtures of a wider scope do not count, as they are not rerun on each target

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Sets the target before any fixture runs, even one of a wider scope."""
        before = replace(harness)
        harness.target = _parameters(item).get(_PARAMETER, (self._targets or [harness.target])[0])
        if self._folder:
            harness.on_invoke = _saver(item, self._folder)
        yield
        harness.target, harness.on_invoke = before.target, before.on_invoke

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: "pytest.CallInfo[None]"
    ) -> Generator[None, Any, None]:
        """Errors from tests, fixtures and `unittest` classes all pass through here."""
        report = (yield).get_result()
        if report.failed and call.excinfo and isinstance(call.excinfo.value, DeclinedError):
            path, line, _ = item.location
            report.outcome, report.longrepr = "skipped", (path, (line or 0) + 1, str(call.excinfo.value))
        elif report.passed and call.when == "call" and not harness.uses:
            self._modelless.add(_identity(item))


def _saver(item: pytest.Item, folder: str) -> Callable[[Case], None]:
    digest = hashlib.sha256(item.nodeid.encode()).hexdigest()[:6]  # distinct ids may look alike below
    name = re.sub(r"[^A-Za-z0-9]+", "_", item.name)[:100].strip("_")
    numbers = itertools.count()

    def save(case: Case) -> None:
        path = Path(item.config.invocation_params.dir, folder, f"{name}-{digest}-{next(numbers)}")
        replace(case, about=f"{case.about}, in {item.nodeid}").save(path)

    return save


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def _identity(item: pytest.Item) -> object:
    """What a test's reruns on the other targets have in common."""
    if not isinstance(item, pytest.Function) or not _parameters(item):
        return item
    others = tuple((name, id(value)) for name, value in _parameters(item).items() if name != _PARAMETER)
    return item.parent, item.originalname, others
