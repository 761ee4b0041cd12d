"""One step of each cell for one row, as its paper writes it, in NumPy alone.

Each function takes the cell for its settings, then the parameters, the state and the input.
"""

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def named(array, names):
    return dict(zip(names, np.split(array, len(names), axis=-1), strict=True))


def net_inputs(p, x, h, names="ifgo"):
    return named(x @ p["input_kernel"] + h @ p["recurrent_kernel"] + p["bias"], names)


def ind_rnn(cell, p, h, x):
    limit = cell.recurrent_limit or np.inf
    u = np.diag([min(max(weight, -limit), limit) for weight in p["recurrent_weights"]])
    net = x @ p["input_kernel"] + h @ u + p["bias"]
    h = np.tanh(net) if cell.activation == "tanh" else np.maximum(net, 0)
    return h, h


def lstm1997(cell, p, state, x):
    s, y, gate_in, gate_out = state
    blocks = len(gate_in)
    net = np.r_[x, y, gate_in, gate_out] @ np.r_[p["input_kernel"], p["recurrent_kernel"]]
    if cell.biases == "all":
        net += p["bias"]
    if cell.biases == "gates":
        net[np.r_[:blocks, -blocks:0]] += p["bias"]
    gate_in, gate_out = sigmoid(net[:blocks]), sigmoid(net[-blocks:])
    block_of = np.arange(len(s)) // cell.cells_per_block
    s = s + gate_in[block_of] * (4 * sigmoid(net[blocks:-blocks]) - 2)
    y = gate_out[block_of] * (2 * sigmoid(s) - 1)
    return (s, y, gate_in, gate_out), y


def carousel(cell, p, s, x):
    net = named(x @ p["input_kernel"], "ig")
    s = s + sigmoid(net["i"]) * sigmoid(net["g"])
    return s, s


def gers(cell, p, state, x):
    (s, y), size = state, cell.cells_per_block
    blocks, gates = len(s) // size, "ifo" if cell.decay is None else "io"
    bias, first_cell = p["bias"], blocks * (len(gates) - 1)
    if cell.biases == "gates":
        bias = np.r_[bias[:first_cell], np.zeros(len(s)), bias[first_cell:]]
    net = x @ p["input_kernel"] + y @ p["recurrent_kernel"] + bias
    a, z = named(np.r_[net[:first_cell], net[-blocks:]], gates), net[first_cell:-blocks]
    peep = dict(zip(gates, p.get("peepholes", np.zeros((len(gates), len(s)))), strict=True))
    s, y = np.array(s, float), np.zeros(len(s))
    for j in range(blocks):
        own = slice(j * size, (j + 1) * size)
        kept = cell.decay or sigmoid(a["f"][j] + peep["f"][own] @ s[own])
        g = 4 * sigmoid(z[own]) - 2 if cell.squashing else z[own]
        s[own] = kept * s[own] + sigmoid(a["i"][j] + peep["i"][own] @ s[own]) * g
        h = 2 * sigmoid(s[own]) - 1 if cell.squashing else s[own]
        y[own] = sigmoid(a["o"][j] + peep["o"][own] @ s[own]) * h
    return (s, y), y


def full_peephole(cell, p, state, x):
    c, _ = state
    w, u, b = (
        named(p["input_kernel"], "ifgo"),
        named(p["recurrent_kernel"], "ifo"),
        named(p["bias"], "ifgo"),
    )
    i, f, o = (sigmoid(x @ w[k] + c @ u[k] + b[k]) for k in "ifo")
    c = f * c + i * np.tanh(x @ w["g"] + b["g"])
    h = o * (np.tanh(c) if cell.output_activation == "tanh" else c)
    return (c, h), h


def odyssey(cell, p, state, x):
    c, h, variant = state[0], state[1], cell.variant
    absent = {"NIG": "i", "NFG": "f", "NOG": "o", "CIFG": "f"}.get(variant)
    # A gate that is always open is one whose net input is infinite.
    a = {absent: np.inf} | net_inputs(p, x, h, [k for k in "ifgo" if k != absent])
    peep = dict.fromkeys("ifo", 0)
    if variant != "NP":
        peep |= named(p["peepholes"], [k for k in "ifo" if k != absent])
    if variant == "FGR":
        for last, rows in zip(state[2:], np.split(p["gate_kernel"], 3), strict=True):
            for k, matrix in named(rows, "ifo").items():
                a[k] = a[k] + last @ matrix
    i = sigmoid(a["i"] + peep["i"] * c)
    f = 1 - i if variant == "CIFG" else sigmoid(a["f"] + peep["f"] * c)
    c = f * c + i * (a["g"] if variant == "NIAF" else np.tanh(a["g"]))
    o = sigmoid(a["o"] + peep["o"] * c)
    h = o * (c if variant == "NOAF" else np.tanh(c))
    return (c, h, i, f, o)[: len(state)], h


def peephole_update(a, peep, c, clip=np.inf):
    i, f = sigmoid(a["i"] + peep["i"] * c), sigmoid(a["f"] + peep["f"] * c)
    c = np.clip(f * c + i * np.tanh(a["g"]), -clip, clip)
    return c, sigmoid(a["o"] + peep["o"] * c) * np.tanh(c)


def peephole(cell, p, state, x):
    c, h = peephole_update(net_inputs(p, x, state[1]), named(p["peepholes"], "ifo"), state[0])
    return (c, h), h


def lstmp(cell, p, state, x):
    a, peep = net_inputs(p, x, state[1]), named(p["peepholes"], "ifo")
    c, m = peephole_update(a, peep, state[0], cell.cell_clip)
    return (c, m @ p["projection_kernel"]), m @ p["projection_kernel"]


def layer_norm_lstm(cell, p, state, x):
    def norm(v, gain):
        return gain * (v - v.mean()) / np.sqrt(v.var() + cell.epsilon)

    c, h = state
    wx = x @ p["input_kernel"]
    wx = norm(wx, p["input_scale"]) if cell.normalize_inputs else wx
    a = named(wx + norm(h @ p["recurrent_kernel"], p["recurrent_scale"]) + p["bias"], "ifgo")
    c = sigmoid(a["f"]) * c + sigmoid(a["i"]) * np.tanh(a["g"])
    h = sigmoid(a["o"]) * np.tanh(norm(c, p["cell_scale"]) + p["cell_bias"])
    return (c, h), h


def mgu(cell, p, h, x):
    w, b = named(np.r_[p["recurrent_kernel"], p["input_kernel"]], "fh"), named(p["bias"], "fh")
    # The paper's gate has the opposite sign.
    f = sigmoid(np.r_[h, x] @ -w["f"] - b["f"])
    h = (1 - f) * h + f * np.tanh(np.r_[f * h, x] @ w["h"] + b["h"])
    return h, h


def conv_lstm(cell, p, state, x):
    def convolved(image, kernel):
        sizes = kernel.shape[:-2]
        padded = np.pad(image, [*(((size - 1) // 2, size // 2) for size in sizes), (0, 0)])
        return sum(
            padded[tuple(map(slice, tap, np.add(tap, image.shape[:-1])))] @ kernel[tap]
            for tap in np.ndindex(*sizes)
        )

    c, h = state
    net = convolved(x, p["input_kernel"]) + convolved(h, p["recurrent_kernel"]) + p["bias"]
    c, h = peephole_update(named(net, "ifgo"), named(p["peepholes"], "ifo"), c)
    return (c, h), h


def t_lstm(cell, p, state, x):
    (c, h), (*x, elapsed) = state, x
    short_term = np.tanh(c @ p["short_term_kernel"] + p["short_term_bias"])
    long_term = c - short_term
    adjusted = long_term + short_term / np.log(np.e + elapsed)
    c, h = peephole_update(net_inputs(p, np.array(x), h), dict.fromkeys("ifo", 0), adjusted)
    return (c, h), h


def rhn(cell, p, s, x):
    for layer, (r, b) in enumerate(zip(p["recurrent_kernel"], p["bias"], strict=True)):
        a = named((layer == 0) * x @ p["input_kernel"] + s @ r + b, "th" if cell.coupled else "tch")
        t = sigmoid(a["t"])
        s = np.tanh(a["h"]) * t + s * (1 - t if cell.coupled else sigmoid(a["c"]))
    return s, s
