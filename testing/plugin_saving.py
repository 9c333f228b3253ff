"""The pytest hooks behind `--oneop-save`, which never change a test's outcome."""

import hashlib
import re
import warnings
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from oneop.schema.errors import Error

from .cases.case import Case
from .single_op.harness import harness


class SavingHooks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        """The cases are written after the test, so that neither an error nor the delay reaches it."""
        cases: list[Case] = []
        before, harness.on_invoke = harness.on_invoke, cases.append
        yield
        harness.on_invoke = before
        digest = hashlib.sha256(item.nodeid.encode()).hexdigest()[:6]  # distinct ids may look alike below
        name = re.sub(r"[^A-Za-z0-9]+", "_", item.name)[:100].strip("_")
        for number, case in enumerate(cases):
            try:
                replace(case, about=f"{case.about}, in {item.nodeid}").save(
                    self._folder / f"{name}-{digest}-{number}"
                )
            except (Error, OSError) as error:
                _warn(item, f"--oneop-save lost a case: {error}")


def _warn(item: pytest.Item, text: str) -> None:
    """Straight into pytest's summary, where `-W error` cannot make it a failure."""
    message = warnings.WarningMessage(
        UserWarning(text), UserWarning, str(item.path), (item.location[1] or 0) + 1
    )
    arguments = {"warning_message": message, "when": "runtest", "nodeid": item.nodeid, "location": None}
    item.ihook.pytest_warning_recorded.call_historic(kwargs=arguments)
