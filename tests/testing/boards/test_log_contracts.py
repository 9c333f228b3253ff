import pytest
from boards import kernel, log_of, needs_gcc

from oneop import SingleOpModel, i8
from oneop.testing import Case, export, replay
from oneop.testing.judging.contracts import Contract

pytestmark = needs_gcc
OFF_BY_ONE = "memcpy(c->output, c->input, c->input_size); ((char *)c->output)[33] ^= 1; return 0;"


@pytest.mark.parametrize(
    ("own", "statuses"), [({}, ["differs", "equal", "differs"]), ({"steps": 1}, ["equal", "equal", "failed"])]
)
def test_a_log_is_held_to_the_cases_contract_or_to_another(tmp_path, own, statuses):
    Case.record(SingleOpModel("RESHAPE", i8[40], [1, -1])).under(Contract.of(own)).save(tmp_path / "cases/a")
    export(tmp_path / "cases", tmp_path / "board")
    log = log_of(tmp_path / "board", kernel(OFF_BY_ONE))
    contracts = None, {"steps": 2}, {"every_bit": True}
    assert [replay(tmp_path / "cases", log=log, contract=x)[0].status for x in contracts] == statuses
