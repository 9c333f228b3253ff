import pytest

from oneop.kernels.machine.host import has_jit


@pytest.fixture(autouse=True)
def _needs_llvmlite():
    if not has_jit():
        pytest.skip("llvmlite is not installed")
