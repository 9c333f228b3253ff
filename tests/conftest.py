import os
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from oneop import SingleOpModel
from oneop.kernels.machine.host import has_jit

# ONEOP_EXAMPLES=500 makes a long run, with fresh random cases.
_LONG_RUN = os.environ.get("ONEOP_EXAMPLES")
settings.register_profile(
    "oneop",
    max_examples=int(_LONG_RUN or 4),
    derandomize=not _LONG_RUN,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("oneop")


@pytest.fixture(params=["reference", "jit"])
def target(request):
    if request.param == "jit" and not has_jit():
        pytest.skip("llvmlite is not installed")
    return request.param


@pytest.fixture
def model(target):
    """`SingleOpModel`, on each target in turn."""
    return partial(SingleOpModel, target=target)
