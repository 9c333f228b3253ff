import pytest
from small_graphs import chain

from oneop import ModelError, UsageError
from oneop.interpreter.passes import PassManager, drop_dead_operators, optimize


def stop_early(model):
    model.subgraphs[0].outputs = model.subgraphs[0].operators[0].outputs[:]
    return model


def test_passes_run_in_order_on_a_copy_and_each_reports():
    model = chain(3).build()
    result, changes = PassManager([drop_dead_operators, stop_early]).add(drop_dead_operators).run(model)
    assert list(map(str, changes)) == [
        "stop_early: changed the model",
        "drop_dead_operators: removed ADD 'add_2', which nothing reads",
        "drop_dead_operators: removed ADD 'add_1', which nothing reads",
    ]
    assert len(result.subgraphs[0].operators) == 1
    assert model == chain(3).build()


def test_a_pass_that_does_nothing_reports_nothing():
    assert optimize(chain(1).build(), [lambda model: model])[1] == []


def test_a_pass_must_give_a_whole_model():
    def drop_tensors(model):
        model.subgraphs[0].tensors.clear()
        return model

    with pytest.raises(UsageError, match="must return a Model"):
        optimize(chain(1).build(), [lambda model: None])
    with pytest.raises(ModelError, match="refers to tensor"):
        optimize(chain(1).build(), [drop_tensors])
