"""The pytest plugin's options.

Every pytest run in the environment loads this module, whatever its version. So it uses only hooks that
old versions have, and imports the rest only if one of the options is given.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("oneop")
    group.addoption(
        "--oneop-target",
        metavar="A,B",
        help="run SingleOpModel tests on each of: reference, jit, litert, litert-optimized, xnnpack, tflm",
    )
    group.addoption("--oneop-save", metavar="DIR", help="keep every invoke of a SingleOpModel as a case")


def pytest_configure(config: pytest.Config) -> None:
    targets = (config.getoption("oneop_target") or "").replace(",", " ").split()
    folder = config.getoption("oneop_save")
    if targets or folder:
        from .plugin_hooks import Hooks

        config.pluginmanager.register(Hooks(list(dict.fromkeys(targets)), folder))


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    matchers = sys.modules.get("oneop.testing.values.matchers")
    if matchers is None or op != "==":
        return None
    if isinstance(left, matchers.Matcher) or not isinstance(left, matchers.Result):
        actual, expected = (left, right) if isinstance(right, matchers.Matcher) else (right, left)
    else:
        actual, expected = left, right
    if not (isinstance(actual, matchers.Result) or isinstance(expected, matchers.Matcher)):
        return None
    return [f"{left!r:.60} == {right!r:.60}", *matchers.explain(actual, expected)]
