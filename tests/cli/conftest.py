import json
from dataclasses import dataclass

import pytest
from graphs import identity

from oneop.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def refusal(self):
        """The one line of a command that failed."""
        assert (self.status, self.out) == (2, "")
        (line,) = (line for line in self.err.splitlines() if line.startswith("oneop: error: "))
        return line


@pytest.fixture
def oneop(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        return Outcome(main(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def feed(oneop, tmp_path):
    """Runs a model that gives its input back, on a file with this content."""

    def run(spec, name, content=None, *options):
        identity(spec).save("identity.tflite")
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return oneop("run", "identity.tflite", name, "--json", "--target", "reference", *options)

    return run


@pytest.fixture
def fed(feed):
    """What the model received: codes if it is quantized."""

    def run(*arguments):
        (output,) = feed(*arguments).json["outputs"]
        return output.get("codes", output["values"])

    return run
