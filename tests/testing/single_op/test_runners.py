import pytest

import oneop
from oneop.kernels import registry

EXAMPLES = [entry for entry in registry.definitions() if entry.example]


@pytest.mark.parametrize("entry", EXAMPLES, ids=lambda entry: str(entry.op))
def test_the_tables_that_run_are_those_that_the_file_holds(entry):
    names = {name: getattr(oneop, name) for name in oneop.__all__}
    model = eval(f"SingleOpModel({str(entry.op)!r}, {entry.example})", names)
    assert model._finished().tables == oneop.load(model.to_bytes())
