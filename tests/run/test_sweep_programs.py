import gc

import jax

import lstm_jax as lj
from lstm_jax.run.sweeps import batch, waves


def test_a_sweep_lets_its_older_programs_go(monkeypatch):
    live, train = [], batch._train

    def counted(*arguments, **options):
        loop = train(*arguments, **options)
        gc.collect()
        live.append(len(jax.devices()[0].client.live_executables()))
        return loop

    monkeypatch.setattr(waves, "MAX_LOADED_PROGRAMS", 1)
    monkeypatch.setattr(batch, "_train", counted)
    settings = {"task.length": 4, "train.steps": 1, "model.cell": {"type": "rnn", "features": 2}}
    lj.sweep("adding", settings | {"sweep.train.batch_size": [1, 2, 3]}, quiet=True)
    assert live[2] <= live[1]
