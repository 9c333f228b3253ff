"""How long whole calls take."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oneop.schema.values import Array

_ROUNDS = 7


def warm_up(interpreter: Any, inputs: Mapping[int, Array]) -> None:
    """Runs LiteRT's or oneop's interpreter once on arrays by tensor index, so that `invoke` can be timed."""
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in inputs.items():
        interpreter.set_tensor(index, array)
    interpreter.invoke()


def latencies(calls: Sequence[Callable[[], object]], seconds: float = 0.5) -> list[float]:
    """Each call's median time in its best round. They take turns, so that a slow spell hits them all."""
    rounds = [[_median(call, seconds / _ROUNDS) for call in calls] for _ in range(_ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def _median(call: Callable[[], object], seconds: float) -> float:
    time.sleep(0.01)  # lets another runtime's spinning threads go to sleep
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
