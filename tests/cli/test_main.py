import os
import subprocess
import sys
from pathlib import Path

import pytest
from graphs import identity

from oneop import cli, f32

COMMANDS = sorted({path.stem for path in Path(cli.__file__).parent.glob("*.py")} - {"__init__", "main"})


@pytest.mark.parametrize("command", [None, *COMMANDS])
def test_help(oneop, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        oneop(*([command, "--help"] if command else []))
    text = capsys.readouterr().out
    assert all(name in text for name in ([f"usage: oneop {command}"] if command else COMMANDS))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fly", "invalid choice: 'fly'"),
        ("run", "required: model"),
        ("run absent.tflite", "cannot read 'absent.tflite': No such file"),
        ("inspect .", "cannot read '.'"),
        ("run m.tflite --threads 0", "'0' is not a whole number of 1 or more"),
        ("run m.tflite --seed -1", "not a whole number"),
        ("run m.tflite --target gpu", "target is one of"),
        ("inspect m.tflite --rounding up", "rounding is one of"),
        ("run m.tflite --rounding add=up", "got 'up'"),
        ("run m.tflite --max-bytes 1KiB", "max_bytes of 1,024"),
        ("run m.tflite -o absent/y.npy", "cannot write 'absent/y.npy'"),
    ],
)
def test_a_refusal_is_one_line_and_status_2(oneop, arguments, message):
    identity(f32[1000]).save("m.tflite")
    assert message in oneop(*arguments.split()).refusal


@pytest.mark.parametrize("arguments", ["inspect", "inspect --json", "run", "run --json", "run a.txt b.txt"])
def test_names_stay_plain_text(oneop, arguments, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    identity(f32[1], names=["[red]a[/red]:smile:\x1b[2J\x9b\u202e\udcff\r\n"]).save("m.tflite")
    command, *rest = arguments.split()
    Path("a.txt").write_text("1 2")
    outcome = oneop(command, "m.tflite", *rest)
    text = outcome.out + outcome.err
    assert "[red]a[/red]:smile:" in text
    assert text.replace("\n", "").isprintable()


def test_as_a_module_with_a_closed_pipe_and_a_narrow_encoding(tmp_path):
    identity(f32[1], names=["\N{SNOWMAN}"]).save(tmp_path / "m.tflite")
    command = [sys.executable, "-m", "oneop", "inspect", "m.tflite", "--target", "reference"]
    how = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "ascii"}, "stderr": subprocess.PIPE}
    assert b"\\u2603" in subprocess.run(command, stdout=subprocess.PIPE, check=True, **how).stdout
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert subprocess.run(command, stdout=pipe, **how).stderr == b""
