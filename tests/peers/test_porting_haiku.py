import haiku as hk
import jax
import pytest
from porting import TOKENS, XS, applied, close, randomised, start_of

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
    with pytest.raises(ValueError, match="nothing tells the order"):
        from_haiku(weights)
    prefix = next(name for name in weights if name != "linear")[:3]
    with pytest.raises(ValueError, match="do not show what lies between"):
        from_haiku(weights, prefix)
    model, params = from_haiku(weights, prefix, between="identity")
    start = start_of(model)
    theirs = tuple(hk.LSTMState(own.h, own.c) if core is hk.LSTM else own for own in start)
    _, final, ys = jax.jit(apply)(weights, theirs)
    final = [(own.cell, own.hidden) if core is hk.LSTM else own for own in final]
    close(applied(model, params, state=start), (final, ys))


def test_a_whole_model_comes_in_once_its_order_and_functions_are_told():
    def network():
        core = hk.DeepRNN([hk.LSTM(4), jax.nn.relu, hk.LSTM(2)])
        xs = hk.Embed(7, 3)(TOKENS)
        return hk.Linear(5)(hk.dynamic_unroll(core, xs, core.initial_state(3), time_major=False)[0])

    init, apply = hk.without_apply_rng(hk.transform(network))
    weights = randomised(jax.eval_shape(init, jax.random.key(0)))
    order = ["embed", "lstm", "lstm_1", "linear"]
    imported = from_haiku(weights, order, between=["identity", "relu", "identity"])
    close(applied(*imported, TOKENS)[1], jax.jit(apply)(weights))
    with pytest.raises(ValueError, match="between needs 3 names"):
        from_haiku(weights, order, between=["relu"])
    with pytest.raises(ValueError, match="got 'rellu'"):
        from_haiku(weights, order, between="rellu")
