import warnings
from pathlib import Path

import pytest

from oneop.kernels.registry import has_jit


def test_an_operator_s_types(oneop):
    (entry,) = oneop("ops", "floor_div", "--json").json
    assert (entry["op"], entry["custom"]) == ("FLOOR_DIV", False)
    assert "INT32" in entry["targets"]["reference"]
    assert oneop("ops", "reshape").out.splitlines()[1].split()[:2] == ["RESHAPE", "any"]
    assert "no operator" in oneop("ops", "teleport").refusal


@pytest.mark.skipif(not has_jit(), reason="llvmlite is not installed")
def test_the_manual_s_page_is_current(oneop):
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    current, remedy = oneop("ops", "--markdown").out, "run: oneop ops --markdown > docs/operators.md"
    rows = [line for line in page.splitlines() if line.startswith("|")]
    assert len(rows) > 172
    assert set(rows) - set(current.splitlines()) == set(), remedy
    if page != current:  # adding an operator should not have to touch a third file
        warnings.warn(f"the page lacks an operator; {remedy}", stacklevel=1)
