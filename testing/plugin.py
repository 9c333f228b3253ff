"""The pytest plugin's options, and its explanations of failed comparisons.

Every pytest run in the environment loads this module, whatever its version. So it uses only hooks that
old versions have, and imports the rest only if one of the options is given.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

# Python's own errors for habits that a result cannot serve, and what to write instead.
_ADVICE = {
    r"'bool' object (has no attribute '(all|any|sum|mean)'|is not iterable)": (
        "`==` between a result and a list or an array is already one bool, so write `assert y == expected`. "
        "np.equal(y, expected) compares each value."
    ),
    "numpy.ndarray doesn't define __round__": "for a tolerance, write y == near(expected).",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("oneop")
    group.addoption(
        "--oneop-target",
        metavar="A,B",
        help="run tests on each of: reference, jit, litert, litert-optimized, xnnpack, tflm, "
        "a target of your own, or FILE.py:BACKEND",
    )
    group.addoption(
        "--oneop-save", metavar="DIR", help="keep every call of a model as a case; write it with ="
    )


def pytest_configure(config: pytest.Config) -> None:
    if targets := (config.getoption("oneop_target") or "").replace(",", " ").split():
        from .plugin_hooks import TargetHooks

        config.pluginmanager.register(TargetHooks(list(dict.fromkeys(targets))))
    if folder := config.getoption("oneop_save"):
        from .plugin_saving import SavingHooks

        config.pluginmanager.register(SavingHooks(config.invocation_params.dir / Path(folder).expanduser()))


def pytest_assertrepr_compare(
    config: pytest.Config, op: str, left: object, right: object
) -> list[str] | None:
    results = sys.modules.get("oneop.testing.values.results")
    if results is None or op != "==":
        return None
    from .values.matchers import explain_equality

    if isinstance(left, results.Result) and results.is_approx(right):
        values = results.as_approx_reads(left, right)
        explanations = config.hook.pytest_assertrepr_compare(config=config, op=op, left=values, right=right)
        return next(filter(None, explanations), None)
    lines = explain_equality(left, right)
    return [f"{left!r:.60} == {right!r:.60}", *lines] if lines else None


def pytest_runtest_makereport(call: pytest.CallInfo[object]) -> None:
    if "oneop.testing.values.results" in sys.modules and call.excinfo:
        for pattern, advice in _ADVICE.items():
            if re.search(pattern, str(call.excinfo.value)):
                call.excinfo.value.add_note(f"oneop: {advice}")
