import emulation
import jax
import pytest

from lstm_jax.kernels import backend, shared_library
from lstm_jax.kernels.cuda import compile, gpu, measured
from lstm_jax.kernels.on_cuda import NativeOnCuda


@pytest.fixture
def use_gpu(monkeypatch, tmp_path):
    """Has native calls run CUDA kernels: on the GPU at hand, or else emulated.

    Few `processors` put several rows in a block. `order` seeds the shuffling of emulated threads,
    which skip the check of each new kernel unless `checked`. `auto` takes it if it always `wins`.
    """
    if isinstance(problem := shared_library.load(), str):
        pytest.skip(problem)
    monkeypatch.setenv("LSTM_JAX_CACHE", str(tmp_path))
    real = gpu.find()

    def use(architecture=90, processors=2, order=0, checked=False, wins=True):
        if real:
            chosen = gpu.Gpu(real.architecture, processors, real.device)
        else:
            emulation.driver().emulator_shuffle(order)
            device = jax.devices()[0] if checked else None
            chosen = emulation.Emulated(architecture, processors, device)
            monkeypatch.setattr(compile, "image", emulation.image)
            monkeypatch.setattr(NativeOnCuda, "problem", lambda _: None)
            monkeypatch.setitem(backend.CANDIDATES, "cpu", backend.CANDIDATES["cuda"])
        monkeypatch.setattr(gpu, "find", lambda: chosen)
        for question in ("knows", "is_faster") if wins else ():
            monkeypatch.setattr(measured, question, lambda *_: True)
        return chosen

    return use
