"""The cells since 2016 whose step reads the state, against their papers' equations in NumPy."""

import functools

import jax
import numpy as np
import pytest
from scipy.special import expit as sigmoid
from support import assert_close, normal, random_params, random_state

import lstm_jax as lj

KEY = jax.random.key(0)


def gates(p, x, h, count):
    return np.split(x @ p["input_kernel"] + h @ p["recurrent_kernel"] + p["bias"], count)


def lstm(p, c, h, x):
    i, f, g, o = gates(p, x, h, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    h = sigmoid(o) * np.tanh(c)
    return (c, h), h


def lem(cell, p, state, x):
    z, h = state
    w, r = np.split(x @ p["input_kernel"] + p["bias"], 4), np.split(h @ p["recurrent_kernel"], 3)
    dt_z, dt_h = cell.dt * sigmoid(w[0] + r[0]), cell.dt * sigmoid(w[1] + r[1])
    z = (1 - dt_z) * z + dt_z * np.tanh(w[2] + r[2])
    h = (1 - dt_h) * h + dt_h * np.tanh(w[3] + z @ p["recurrent_kernel_z"])
    return (z, h), h


def cornn(cell, p, state, x):
    z, h = state
    drive = np.tanh(gates(p, x, h, 1)[0] + z @ p["recurrent_kernel_z"])
    z = (1 - cell.dt * cell.epsilon) * z + cell.dt * drive - cell.dt * cell.gamma * h
    return (z, h + cell.dt * z), h + cell.dt * z


def unicornn(cell, p, state, x):
    (z, h), delta = state, cell.dt * sigmoid(p["step_logits"])
    drive = np.tanh(p["recurrent_weights"] * h + x @ p["input_kernel"] + p["bias"])
    z = z - delta * drive - delta * cell.alpha * h
    return (z, h + delta * z), h + delta * z


def janet(cell, p, h, x):
    f, g = gates(p, x, h, 2)
    h = sigmoid(f) * h + (1 - sigmoid(f - cell.beta)) * np.tanh(g)
    return h, h


def ur_lstm(cell, p, state, x):
    c, h = state
    r, f, g, o = gates(p, x, h, 4)
    r, f = sigmoid(r), sigmoid(f)
    kept = r * (1 - (1 - f) ** 2) + (1 - r) * f**2
    c = kept * c + (1 - kept) * np.tanh(g)
    h = sigmoid(o) * np.tanh(c)
    return (c, h), h


def mogrifier(cell, p, state, x):
    c, h = state
    chain = [x, h]
    for j in range(1, cell.rounds + 1):
        q = p[f"round_kernel_{j}"]
        q = p[f"round_projection_{j}"] @ q if cell.rank else q
        chain.append(2 * sigmoid(chain[-1] @ q) * chain[-2])
    return lstm(p, c, chain[1::2][-1], chain[::2][-1])


def multiplicative_lstm(cell, p, state, x):
    c, h = state
    return lstm(p, c, h @ p["state_factor"] @ np.diag(x @ p["input_factor"]), x)


def sru(cell, p, c, x):
    w = (x @ p["input_kernel"]).reshape(-1, len(c))
    f, r = sigmoid(w[:2] + p["peepholes"].reshape(2, -1) * c + p["bias"].reshape(2, -1))
    alpha = np.sqrt(1 + 2 * np.exp(cell.highway_bias)) if cell.rescale else 1
    c = f * c + (1 - f) * w[2]
    return c, r * c + (1 - r) * alpha * (x if len(x) == len(c) else w[3])


def time_gate(cell, p, t):
    tau, ratio = np.exp(np.float64(p["log_period"])), cell.open_ratio
    phi = (t + p["shift"] * tau) % tau / tau
    rising, falling = 2 * phi / ratio, 2 - 2 * phi / ratio
    return np.select([phi < ratio / 2, phi < ratio], [rising, falling], cell.leak * phi)


def phased_lstm(cell, p, state, x):
    (c, h, clock), tau = state, np.exp(p["log_period"])
    t = clock * tau + x[-1]
    k, ((new_c, new_h), _) = time_gate(cell, p, t), lstm(p, c, h, x[:-1])
    h = k * new_h + (1 - k) * h
    return (k * new_c + (1 - k) * c, h, t % tau / tau), h


def cfc(cell, p, h, x):
    (u,) = gates(p, x[:-1], h, 1)
    u = u.clip(0) if cell.activation == "relu" else np.tanh(u)
    first, second, a, b = np.split(u @ p["head_kernel"] + p["head_bias"], 4)
    gate = sigmoid(a * x[-1] + b)
    h = (1 - gate) * np.tanh(first) + gate * np.tanh(second)
    return h, h


FORMS = [
    (lem, {"dt": 0.7}),
    (cornn, {"dt": 0.4, "gamma": 1.3, "epsilon": 0.6}),
    (unicornn, {"dt": 0.7, "alpha": 1.4}),
    (janet, {"beta": 0.6}),
    (ur_lstm, {}),
    (mogrifier, {}),
    (mogrifier, {"rounds": 4, "rank": 2}),
    (multiplicative_lstm, {}),
    (sru, {"highway_bias": -1.0}),
    (sru, {"features": 3, "rescale": False}),
    (phased_lstm, {"open_ratio": 0.6, "leak": 0.1}),
    (cfc, {"backbone": 5, "activation": "relu"}),
]


@pytest.mark.parametrize(("equations", "settings"), FORMS)
def test_the_kernel_computes_the_papers_equations(equations, settings):
    cell = lj.make_cell(equations.__name__, **{"features": 4} | settings)
    params, start, xs = random_params(cell, (3,)), random_state(cell, (), (3,)), normal(7, 3)
    xs[:, -1] = np.abs(xs[:, -1])
    state, ys = start, []
    for x in np.float64(xs):
        state, y = equations(cell, params, state, x)
        ys.append(y)
    run = jax.jit(functools.partial(lj.unroll, cell, backend="native"))
    assert_close(run(params, xs, start), (state, np.array(ys)), 3e-5)


@pytest.mark.parametrize("features", [1, 200])
def test_the_ur_lstms_gates_start_uniform_and_opposed(features):
    r, u, *_ = np.split(lj.cells.URLSTM(features).init(KEY, (1,))["bias"], 4)
    assert np.isfinite(u).all() and (r == -u).all()
    assert_close(np.sort(sigmoid(u)), (np.arange(features) + 0.5) / features, 0.1)


def test_the_phased_lstm_keeps_time_where_float32_could_not_add_a_gap():
    cell = lj.cells.PhasedLSTM(4, open_ratio=1.0)
    params = random_params(cell, (2,)) | {"log_period": np.zeros(4, "float32")}
    gaps = np.float32([2**20] * 32 + [0.125] * 8)
    xs = np.stack([np.ones_like(gaps), gaps], -1)
    k = lj.unroll(cell, params, xs, record=True)[1].gates["k"]
    assert_close(k, time_gate(cell, params, np.float64(gaps).cumsum()[:, None]))


def test_zoneout_does_not_stop_the_phased_lstms_clock():
    cell, xs = lj.cells.PhasedLSTM(4), np.abs(normal(2, 5, 3))
    params, model = random_params(cell, (3,)), lj.models.Regularized(cell, zoneout=0.5)
    state, _ = model.apply(params, xs, training=True, key=KEY)
    assert_close(state.clock, xs[..., -1:].sum(1) / np.exp(params["log_period"]) % 1)


@pytest.mark.parametrize("cell", [lj.cells.PhasedLSTM(2), lj.cells.CfC(2)], ids=["phased", "cfc"])
def test_a_missing_or_negative_gap_never_passes(cell):
    with pytest.raises(ValueError, match="at least one feature and then the time gap"):
        cell.init(KEY, (1,))
    run = functools.partial(lj.unroll, cell, random_params(cell, (2,)))
    xs = np.float32([[1, 1], [1, -2]])
    with pytest.raises(ValueError, match=f"{type(cell).__name__} got a negative time gap"):
        run(xs)
    assert np.isnan(jax.jit(run)(xs)[1][1]).all()
