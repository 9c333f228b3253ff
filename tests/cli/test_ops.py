import warnings
from pathlib import Path

import pytest

import oneop as package
from oneop.cli.reference.oddities import links
from oneop.kernels.machine.host import has_jit


def test_an_operator_s_entry(oneop):
    entry, depthwise = oneop("ops", "conv_2d", "--json").json
    assert (entry["op"], entry["custom"], depthwise["op"]) == ("CONV_2D", False, "DEPTHWISE_CONV_2D")
    assert "INT8" in entry["targets"]["reference"]
    assert [(x["name"], x["optional"]) for x in entry["inputs"]] == [
        ("input", False),
        ("weights", False),
        ("bias", True),
    ]
    assert [x["name"] for x in entry["outputs"]] == ["output"]
    options = {x["name"]: x for x in entry["options"]}
    assert (options["padding"]["default"], options["padding"]["choices"]) == ("SAME", ["SAME", "VALID"])
    assert (options["stride_w"]["default"], options["stride_w"]["shorthand"]) == (1, "stride")
    assert next(x for x in depthwise["options"] if x["name"] == "depth_multiplier")["derived"]


def test_a_whole_name_shows_the_operator(oneop):
    lines = [line.split() for line in oneop("ops", "CONV_2D").out.splitlines()]
    assert ["input", "2", "bias", "optional"] in lines
    assert ["padding", "SAME", "SAME,", "VALID"] in lines
    assert ["see", "also:", "DEPTHWISE_CONV_2D"] in lines


def test_a_part_of_a_name_lists_operators(oneop):
    assert oneop("ops", "logical").out.splitlines()[1].split()[:2] == ["LOGICAL_AND", "bool"]
    assert "no operator" in oneop("ops", "teleport").refusal


def test_a_new_operator_needs_nothing_but_its_definition(oneop, tmp_path):
    with package.temporary_kernels():

        @package.prepare("BLEND", inputs=("image", "backdrop"), optional=("alpha",))
        def blend(node):
            image, backdrop = node.inputs
            backdrop.require_shape(*image.shape)
            node.output(image.shape, image)

        package.formula("BLEND", [package.f32])(lambda plan, image, backdrop, alpha: (image + backdrop) / 2)
        shown = oneop("ops", "BLEND").out
        assert "backdrop" in shown
        model = eval(shown.splitlines()[-1], {"SingleOpModel": package.SingleOpModel, "f32": package.f32})
        assert model([0, 2, 4, 6], [2] * 4) == [1, 2, 3, 4]
        model.export(tmp_path / "blend.h")
        assert "blend_backdrop[4]" in (tmp_path / "blend.h").read_text()
        with pytest.raises(package.PrepareError, match=r"backdrop .* must have shape \[2\]"):
            package.SingleOpModel("BLEND", backdrop=package.f32[3], image=package.f32[2])


def test_an_operator_links_to_the_sections_that_speak_of_it():
    page = (
        "## LiteRT's way\n### Sums\nADD_N and all pools wrap.\n## Ours\n### Sums\nSo does ADD.\n"
        "### Faults of XNNPACK\nNo name is needed here.\n"
        "## Groups of operators\n| pools | `*_POOL_2D` |\n"
    )
    assert links(page, ["ADD", "MAX_POOL_2D", "EXP", "NEG"]) == {
        "ADD": ["[Ours](oddities.md#sums-1)"],
        "MAX_POOL_2D": ["[LiteRT's way](oddities.md#sums)"],
        "EXP": ["[Faults of XNNPACK](oddities.md#faults-of-xnnpack)"],
        "NEG": [],
    }


@pytest.mark.skipif(not has_jit(), reason="llvmlite is not installed")
def test_the_manual_s_page_is_current(oneop):
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")
    current, remedy = oneop("ops", "--markdown").out, "run: oneop ops --markdown > docs/operators.md"
    sections = page.strip().split("\n\n## ")[1:]
    assert len(sections) > 172
    assert set(sections) - set(current.strip().split("\n\n## ")) == set(), remedy
    if page != current:  # adding an operator should not have to touch a third file
        warnings.warn(f"the page lacks an operator; {remedy}", stacklevel=1)
