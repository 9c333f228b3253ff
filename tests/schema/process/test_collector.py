import gc

import pytest

from oneop.schema.process.collector import pauses_collector


def test_the_collector_resumes_after_the_outermost_pause_even_on_an_error():
    @pauses_collector
    def outer():
        assert not pauses_collector(gc.isenabled)()
        assert not gc.isenabled()
        raise KeyError

    with pytest.raises(KeyError):
        outer()
    assert gc.isenabled()


def test_a_collector_that_the_user_disabled_stays_disabled():
    gc.disable()
    try:
        pauses_collector(list)()
        assert not gc.isenabled()
    finally:
        gc.enable()
