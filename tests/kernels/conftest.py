import jax
import pytest

from lstm_jax.kernels.cpu import library


@pytest.fixture(autouse=True)
def on_the_cpu():
    if problem := library.load().problem:
        pytest.skip(problem)
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture(params=library.load().instruction_sets)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("LSTM_JAX_ISA", request.param)
