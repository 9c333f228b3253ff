"""Runs the examples in the README, the manual and examples/.

A page's `python` blocks run in order, as one module in an empty folder, and then the `test_` functions
that they define. After that, each `$ oneop ...` line of its `console` blocks runs in the same folder.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from oneop import temporary_kernels
from oneop.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DIFFERENCE_FOUND = 1  # a status that these commands' examples may show
COMPARING = ("diff", "replay")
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


def commands(page):
    for text, _ in blocks(page, "console"):
        for line in re.findall(r"^\$ oneop (.*)", text.replace("\\\n", " "), re.MULTILINE):
            yield shlex.split(re.split(r" [|>] ", line)[0], comments=True)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with temporary_kernels():
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    source = script(page)
    everything = source + "\n".join(map(" ".join, commands(page)))
    for pattern, module in RUNTIMES.items():
        if re.search(pattern, everything):
            pytest.importorskip(module, reason=f"{module} is not installed")
    name = f"{page.stem.replace('-', '_')}_page.py"
    Path(name).write_text(source, encoding="utf-8")
    if re.search(r"^def test_", source, re.MULTILINE):
        shutil.copy(ROOT / "tests" / "conftest.py", ".")  # for pages that show one of our own tests
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-p", "oneop.testing.plugin", name], check=True)
    else:
        runpy.run_path(name, run_name="__main__")
    for arguments in commands(page):
        allowed = (0, DIFFERENCE_FOUND) if arguments[0] in COMPARING else (0,)
        assert status_of(arguments) in allowed, f"oneop {shlex.join(arguments)}"


def status_of(arguments):
    try:
        return main(arguments)
    except SystemExit as leaving:  # as --help does
        return leaving.code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
