import pytest

from oneop import Interpreter, SingleOpModel, UsageError, f32
from oneop.testing import Case, diff, replay

MODEL = SingleOpModel("NEG", f32[2]).to_bytes()


class OneRun:
    """Answers once, off by `bias`, and then raises."""

    def __init__(self, bias, error):
        self.bias, self.error = bias, error

    def compile(self, model):
        answers = [Interpreter(model_content=model, target="reference").run]

        def run(x):
            if not answers:
                raise self.error
            return [answers.pop()(x)[0] + self.bias]

        return run


@pytest.mark.parametrize(
    ("bias", "error", "status"),
    [
        (1, NotImplementedError, "differs"),
        (1, RuntimeError, "differs"),
        (0, NotImplementedError, "equal"),
        (0, RuntimeError, "failed"),
    ],
)
def test_the_runs_before_a_refusal_count_as_in_diff(tmp_path, bias, error, status):
    Case.record(MODEL, runs=2).save(tmp_path)
    (outcome,) = replay(tmp_path, on=OneRun(bias, error))
    assert outcome.status == diff(MODEL, OneRun(bias, error), runs=2).operators[0].status == status
    assert status == "failed" or outcome.lines[-1].startswith("not compared after run 0")


def test_a_backend_among_the_folders(tmp_path):
    with pytest.raises(UsageError, match="give a backend as on="):
        replay(tmp_path, OneRun(0, RuntimeError))
