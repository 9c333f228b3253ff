import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from bench import command, needs, network
from signed import two_signatures

from oneop import SingleOpModel, u8
from oneop.cli.main import main
from oneop.testing import Case


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    network("\x1b[2J").build().save("net.tflite")

    def run(line):
        status = main(shlex.split(line))
        return status, "".join(capsys.readouterr())

    return run


@needs("tflm")
def test_diff(cli, tmp_path):
    status, text = cli("diff net.tflite --against tflm --runs 3 --html report.html")
    assert status == 1
    assert "The first is op 3 (FULLY_CONNECTED)" in text
    assert "net.tflite against tflm" in (tmp_path / "report.html").read_text()
    assert "\x1b" not in text + (tmp_path / "report.html").read_text()
    status, text = cli("diff net.tflite --against tflm --rounding tflm --json")
    assert (status, json.loads(text)["status"], json.loads(text)["first"]) == (0, "equal", None)


def test_diff_has_the_status_2_when_the_other_side_fails(cli, tmp_path):
    cli("extract net.tflite --op 2 -o case")
    failing = shlex.join(command(tmp_path, "sys.exit('\\x1b[2Jbroken')"))
    status, text = cli(f"diff case/model.tflite --against {shlex.quote(failing)}")
    assert (status, "broken" in text, "\x1b" in text) == (2, True, False)
    assert cli("diff net.tflite --against nothing")[0] == 2


def test_extract_then_replay_and_export(cli, tmp_path):
    x = np.arange(32, dtype=np.int8).reshape(1, 4, 4, 2)
    np.save("x.npy", x)
    status, text = cli("extract net.tflite x.npy --all -o all --runs 2 --json")
    assert (status, json.loads(text)["cases"][3]) == (
        0,
        {"op": 3, "folder": str(Path("all/003_fully_connected"))},
    )
    np.testing.assert_array_equal(Case.load("all/000_conv_2d").runs[0].inputs[0], x)
    assert cli("replay all")[0] == 0
    (tmp_path / "all/001_add/run1_output0.bin").write_bytes(bytes(64))
    status, text = cli("replay all")
    assert (status, "001_add: differs\n  run 1, output 0:" in text) == (1, True)

    assert cli("extract net.tflite --op 3 -o fc --rounding tflm")[0] == 0
    assert cli("export fc --format c -o fc.txt")[0] == 0
    assert '#define FC_ROUNDING "double"' in (tmp_path / "fc.txt").read_text()
    assert cli("export net.tflite x.npy -o net.npz")[0] == 0
    with np.load("net.npz") as vectors:
        np.testing.assert_array_equal(vectors["input0"], x)


@pytest.mark.parametrize(
    "line",
    ["extract net.tflite --op 9 -o d", "extract net.tflite -o d", "export net.tflite -o x", "replay ."],
)
def test_a_mistake_gets_one_line(cli, line):
    status, text = cli(line)
    assert (status, text.count("\n"), text[:13]) == (2, 1, "oneop: error:")


def test_the_commands_take_a_signature(cli):
    two_signatures().save("two.tflite")
    np.savez("in.npz", a=np.float32([1, 2]), b=np.float32([5, 7]))
    assert cli("extract two.tflite in.npz --signature decode --all -o cut")[0] == 0
    assert Case.load("cut/000_sub").runs[0].outputs[0].tolist() == [-4, -5]
    assert cli("export two.tflite in.npz --signature decode -o out.npz")[0] == 0
    with np.load("out.npz") as vectors:
        assert vectors["output0"].tolist() == [4, 5]
    status, text = cli("diff two.tflite in.npz --signature decode --against reference")
    assert (status, "'decode' agree" in text, "'encode' was not compared" in text) == (0, True, True)
    for line in ("extract two.tflite --all -o main", "export two.tflite -o main.npz"):
        assert "use --signature for 'decode'" in cli(line)[1]


def test_strict_makes_a_skip_status_2(cli, tmp_path):
    body = "import oneop\nops = oneop.load(model).operator_codes\n"
    body += "x.tofile(out) if [str(code.op) for code in ops] == ['RESHAPE'] else sys.exit(77)"
    only_reshape = shlex.quote(shlex.join(command(tmp_path, body)))
    cli("extract net.tflite --all -o all")
    for line, gap in [
        (f"diff net.tflite --against {only_reshape}", "Op 1 (ADD) was not compared"),
        (f"replay all --on {only_reshape}", "3 of 4 cases were not compared"),
    ]:
        status, text = cli(line)
        assert (status, gap in text, cli(f"{line} --strict")[0]) == (0, True, 2)
    assert cli("diff net.tflite --against reference --strict")[0] == cli("replay all --strict")[0] == 0


def test_extract_takes_ranges_and_several_operators(cli):
    assert "ops 0, 2, 3 of net.tflite" in cli("extract net.tflite --op 2..3 --op 0 -o piece")[1]
    assert cli("replay piece")[0] == 0
    assert [cli(f"extract net.tflite --op {ops} -o other")[0] for ops in ("3..1", "2..9", "1..")] == [2] * 3


@needs("xnnpack")
def test_a_model_that_xnnpack_leaves_is_reported_under_the_name_of_what_ran_it(cli):
    SingleOpModel("AVERAGE_POOL_2D", u8.range(0, 16)[1, 2, 4, 1], filter=2).save("pool.tflite")
    status, text = cli("diff pool.tflite --against xnnpack")
    assert status == 0
    assert "xnnpack takes no operator of this model, so it is not checked" in text
    assert "Against litert-optimized" in text
    assert "Against xnnpack" not in text
    assert cli("diff pool.tflite --against xnnpack --strict")[0] == 2
