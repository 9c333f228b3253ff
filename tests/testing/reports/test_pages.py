import base64
import hashlib
import re

import pytest

from oneop.testing.reports.pages import render_page
from oneop.testing.reports.tables import Row, scope_of


def page(*summary, **links):
    return render_page("reports/page.html.jinja", title="t", status="equal", summary=summary, links=links)


def test_the_verdict_links_to_whole_phrases_and_stays_text():
    text = page("Op 1 and op 12 differ in <b>", **{"op 1": "first", "op 12": "second", "op": "neither"})
    assert '<a href="#first">Op 1</a> and <a href="#second">op 12</a> differ in &lt;b&gt;' in text


def test_the_policy_admits_the_one_script_and_nothing_else():
    text = page()
    (script,) = re.findall("<script>(.*?)</script>", text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'" in text


@pytest.mark.parametrize(
    ("name", "scope"),
    [
        ("x", ""),
        ("net/conv/Relu6;net/conv/BiasAdd", "net/conv"),
        ("Net/Block_0/LayerNorm_norm;3", "Net/Block_0/LayerNorm_norm"),
        ("Net/Linear_fc;", "Net/Linear_fc"),
    ],
)
def test_scopes(name, scope):
    assert scope_of(name) == scope
    assert "".join(Row("id", [], name=name).name_parts) == name
