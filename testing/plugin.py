"""The pytest plugin. Every pytest run in the environment loads it, so it imports oneop only when asked to."""

import hashlib
import itertools
import re
import sys
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .golden.cases import Case

_TARGETS = pytest.StashKey[list[str]]()
_MODELLESS = pytest.StashKey[set[Any]]()  # the tests that passed without taking the default target


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("oneop")
    group.addoption(
        "--oneop-target",
        metavar="A,B",
        help="run SingleOpModel tests on each of: reference, jit, litert, litert-optimized, xnnpack, tflm",
    )
    group.addoption("--oneop-save", metavar="DIR", help="keep every invoke of a SingleOpModel as a case")


def pytest_configure(config: pytest.Config) -> None:
    names = (config.getoption("oneop_target") or "").replace(",", " ").split()
    config.stash[_TARGETS], config.stash[_MODELLESS] = list(dict.fromkeys(names)), set()
    if names or config.getoption("oneop_save"):
        config.pluginmanager.register(_Bench())


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    matchers = sys.modules.get(f"{__package__}.matchers")
    if matchers is None or op != "==":
        return None
    if isinstance(left, matchers.Matcher) or not isinstance(left, matchers.Result):
        actual, expected = (left, right) if isinstance(right, matchers.Matcher) else (right, left)
    else:
        actual, expected = left, right
    if not (isinstance(actual, matchers.Result) or isinstance(expected, matchers.Matcher)):
        return None
    return [f"{left!r:.60} == {right!r:.60}", *matchers.explain(actual, expected)]


class _Bench:
    """The hooks that are needed only with one of the options."""

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        from ..kernels.registry import resolve_target
        from ..schema.errors import UsageError
        from .runtimes.native import RUNTIMES, NativePeer

        for target in session.config.stash[_TARGETS]:
            try:
                NativePeer(target) if target in RUNTIMES else resolve_target(target)
            except UsageError as error:
                is_known = target in (*RUNTIMES, "jit")
                others = "" if is_known else f". The other runtimes are {', '.join(RUNTIMES)}"
                raise pytest.UsageError(f"--oneop-target: {error}{others}") from None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if targets := metafunc.config.stash[_TARGETS]:
            metafunc.parametrize("_oneop_harness", targets, indirect=True)

    @pytest.fixture(autouse=True)
    def _oneop_harness(self, request: pytest.FixtureRequest) -> Iterator[None]:
        from .single_op import harness

        config, item = request.config, request.node
        if _identity(item) in config.stash[_MODELLESS]:
            pytest.skip("it runs no SingleOpModel on the default target")
        before, numbers = replace(harness), itertools.count()
        harness.target = getattr(request, "param", (config.stash[_TARGETS] or [harness.target])[0])
        harness.uses = 0

        def save(case: "Case") -> None:
            digest = hashlib.sha256(item.nodeid.encode()).hexdigest()[:6]  # distinct ids may look alike below
            name = re.sub(r"[^A-Za-z0-9]+", "_", item.name)[:100].strip("_")
            path = Path(config.invocation_params.dir, folder, f"{name}-{digest}-{next(numbers)}")
            replace(case, about=f"{case.about}, in {item.nodeid}").save(path)

        if folder := config.getoption("oneop_save"):
            harness.on_invoke = save
        yield
        harness.target, harness.on_invoke = before.target, before.on_invoke

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        from .runtimes.peer import DeclinedError
        from .single_op import harness

        try:
            yield
        except DeclinedError as error:
            pytest.skip(str(error))
        if not harness.uses:
            item.config.stash[_MODELLESS].add(_identity(item))


def _identity(item: pytest.Item) -> object:
    """What a test's reruns on the other targets have in common."""
    if not isinstance(item, pytest.Function) or not hasattr(item, "callspec"):
        return item
    parameters = item.callspec.params.items()
    others = tuple((name, id(value)) for name, value in parameters if name != "_oneop_harness")
    return item.parent, item.originalname, others
