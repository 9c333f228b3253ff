"""Runs the examples in the README, the manual and examples/.

A page's `python` blocks run in order, as one module in an empty folder, and then the `test_` functions
that they define. They must print what the page's `output` blocks show. After that, each `$ oneop ...` line of
its `console` blocks runs in the same folder. It must print the lines below it, if there are any, and end with
status 0, or with the one in a comment such as `# status 1`. In output, `...` stands for any text.
A `toml` block with a title is a file in that folder.
"""

import contextlib
import doctest
import functools
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from oneop import temporary_kernels
from oneop.cli.main import main
from oneop.cli.reference.oddities import sections

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What a page needs if it has these words.
RUNTIMES = {
    r"litert|xnnpack": "ai_edge_litert",
    r"(?<!rounding.)(?<!rounding=.)tflm": "tflite_micro",
    r"target[ =]\"?jit": "llvmlite",
    r"\bPIL\b": "PIL",
}


def blocks(page, language):
    """Each block's text, and the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    for match in re.finditer(rf"^( *)```{language}\n(.*?)^\1```$", text, re.MULTILINE | re.DOTALL):
        yield textwrap.dedent(match[2]), text.count("\n", 0, match.start(2))


def script(page):
    """The page's Python, each line where the page has it, so that a traceback points there."""
    source = ""
    for code, above in blocks(page, "python"):
        source += "\n" * (above - source.count("\n")) + code
    return source


class Command(NamedTuple):
    arguments: list[str]
    status: int
    output: str


def commands(page):
    for text, _ in blocks(page, "console"):
        for entry in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.MULTILINE):
            line, _, output = entry.partition("\n")
            if line.startswith("oneop "):
                status = re.search(r"# status (\d+)", line)
                arguments = shlex.split(re.split(r" [|>] ", line)[0], comments=True)[1:]
                yield Command(arguments, int(status[1]) if status else 0, output)


def shows(expected, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(expected, printed, flags)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with temporary_kernels():
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capfd):
    source = script(page)
    everything = source + "\n".join(" ".join(each.arguments) for each in commands(page))
    for pattern, module in RUNTIMES.items():
        if re.search(pattern, everything):
            pytest.importorskip(module, reason=f"{module} is not installed")
    name = f"{page.stem.replace('-', '_')}_page.py"
    Path(name).write_text(source, encoding="utf-8")
    for file, text in re.findall(r'^```toml title="(.+)"\n((?s:.*?))^```$', page.read_text("utf-8"), re.M):
        Path(file).write_text(text, encoding="utf-8")
    if re.search(r"^def test_", source, re.MULTILINE):
        shutil.copy(ROOT / "tests" / "conftest.py", ".")  # for pages that show one of our own tests
        pytest_command = [sys.executable, "-m", "pytest", "-qs", "-p", "oneop.testing.plugin", name]
        subprocess.run(pytest_command, check=True)
    else:
        runpy.run_path(name, run_name="__main__")
    printed = capfd.readouterr().out
    for output, above in blocks(page, "output"):
        assert shows(f"...{output}...", printed), f"line {above + 1} is not in what was printed:\n{printed}"
    for arguments, status, output in commands(page):
        with contextlib.redirect_stderr(sys.stdout):  # in one stream, as a terminal shows them
            ended = status_of(arguments)
        printed = capfd.readouterr().out
        what = f"`oneop {shlex.join(arguments)}` ended with status {ended}, and printed:\n{printed}"
        assert ended == status, what
        assert not output.strip() or shows(output, printed), what


def status_of(arguments):
    try:
        return main(arguments)
    except SystemExit as leaving:  # as --help does
        return leaving.code


@functools.cache
def anchors(page):
    return {section.anchor for section in sections(page.read_text(encoding="utf-8"))}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)#"]*)#?([^)"]*)', prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no #{anchor}"


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Documentation")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table] == []


@pytest.mark.parametrize(
    ("page", "runners"),
    [
        ("README.md", [".github/workflows/tests.yml", ".ci/run"]),
        ("docs/platforms.md", [".github/workflows/tests.yml"]),
    ],
)
def test_ci_runs_the_test_command_that_is_shown(page, runners):
    (command,) = re.findall(r"^python3? -m venv .*pytest.*", (ROOT / page).read_text("utf-8"), re.MULTILINE)
    for runner in (ROOT / name for name in runners):
        if not runner.exists():
            pytest.skip("a source distribution has no CI files")
        assert command in runner.read_text("utf-8")


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
