import haiku as hk
import jax
import pytest
from porting import XS, applied, close, randomised, start_of

from lstm_jax.interop import from_haiku


@pytest.mark.parametrize(
    "core", [hk.LSTM, hk.GRU, hk.VanillaRNN, lambda n: hk.VanillaRNN(n, double_bias=False)]
)
def test_two_cores_under_a_head_come_in(core):
    def network(state):
        cores = hk.DeepRNN([core(4), core(4)])
        ys, state = hk.dynamic_unroll(cores, XS, state or cores.initial_state(3), time_major=False)
        return hk.Linear(8)(ys), state, ys

    init, apply = hk.without_apply_rng(hk.transform(network))
    weights = randomised(jax.eval_shape(init, jax.random.key(0), None))
    with pytest.raises(ValueError, match="has the weights 'linear/b', 'linear/w'"):
        from_haiku(weights)
    model, params = from_haiku(weights, next(name for name in weights if name != "linear")[:3])
    start = start_of(model)
    theirs = tuple(hk.LSTMState(own.h, own.c) if core is hk.LSTM else own for own in start)
    _, final, ys = jax.jit(apply)(weights, theirs)
    final = [(own.cell, own.hidden) if core is hk.LSTM else own for own in final]
    close(applied(model, params, state=start), (final, ys))
