import pytest

from oneop import Interpreter, temporary_kernels


@pytest.fixture
def open_graph(target):
    """Makes an allocated interpreter of a builder, on each target in turn."""

    def open_graph(graph, **options):
        interpreter = Interpreter(model_content=graph.to_bytes(), target=target, **options)
        interpreter.allocate_tensors()
        return interpreter

    return open_graph


@pytest.fixture(autouse=True)
def _forget_custom_kernels():
    with temporary_kernels():
        yield
