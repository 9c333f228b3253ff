import pytest
from boards import kernel, log_of, needs_gcc

from oneop import GraphBuilder, SingleOpModel, f32, i16
from oneop.testing import Case, export, replay

pytestmark = needs_gcc
BAND = {"start_index": 2, "end_index": 7}
ENERGY = """
if (!oneop_is(c->op, "SignalEnergy")) return oneop_decline("only SignalEnergy");
const int16_t *x = c->input;
for (int i = FIRST; i < 7; i++)
    ((uint32_t *)c->output)[i] = (uint32_t)(x[2 * i] * x[2 * i]) + (uint32_t)(x[2 * i + 1] * x[2 * i + 1]);
return 0;
"""


@pytest.mark.parametrize(("first", "status"), [("2", "equal"), ("3", "differs")])
def test_a_kernel_may_skip_just_the_values_that_its_operator_leaves_open(tmp_path, first, status):
    Case.record(SingleOpModel("SignalEnergy", i16[18], **BAND)).save(tmp_path / "alone")
    graph = GraphBuilder()
    graph.output(graph.op("CAST", graph.op("SignalEnergy", graph.input("x", i16[18]), **BAND), output=f32))
    Case.record(graph.build()).save(tmp_path / "graph")
    export(tmp_path / "alone", tmp_path / "board")
    log = log_of(tmp_path / "board", kernel(ENERGY.replace("FIRST", first)))
    live = [replay(tmp_path / name, on=tmp_path / "board/kernel.c") for name in ("alone", "graph")]
    assert [x.status for (x,) in [replay(tmp_path / "alone", log=log), *live]] == [status] * 3
