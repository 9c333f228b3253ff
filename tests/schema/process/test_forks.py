import gc
import os
import signal
import sys
import threading
import time

import pytest

from oneop.schema.process.collector import pauses_collector
from oneop.schema.process.forks import cached_property, delays_forks

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


def holds_in_a_child(condition, while_in):
    """Forks while another thread is inside `while_in(pause)`."""
    is_inside = threading.Event()
    (thread := threading.Thread(target=while_in, args=[lambda: (is_inside.set(), time.sleep(0.1))])).start()
    is_inside.wait()
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(10)
        os._exit(0 if condition() else 1)
    thread.join()
    return os.waitpid(child, 0)[1] == 0


def test_a_fork_waits_for_a_call_that_holds_a_lock():
    lock = threading.Lock()

    @delays_forks
    def load(pause):
        with lock:
            delays_forks(pause)()

    assert holds_in_a_child(lambda: not delays_forks(lock.locked)(), while_in=load)


def test_a_child_gets_its_collector_back():
    assert holds_in_a_child(gc.isenabled, while_in=pauses_collector(lambda pause: pause()))


def test_a_cached_property_holds_no_lock():
    class Lazy:
        def __init__(self, compute):
            self.compute = compute

        @cached_property
        def value(self):
            return self.compute()

    assert holds_in_a_child(lambda: Lazy(lambda: True).value, while_in=lambda pause: Lazy(pause).value)
