"""Steps made of every kind of operation that a kernel takes."""

import jax
import jax.numpy as jnp
from hypothesis import strategies as st


def heads(a):
    return a.reshape(*a.shape[:-1], 2, a.shape[-1] // 2)


def normalised(a):
    return (a - a.mean(-1, keepdims=True)) * jax.lax.rsqrt(a.var(-1, keepdims=True) + 0.1)


@jax.custom_vjp
def halved_gradient(a):
    return a


halved_gradient.defvjp(lambda a: (a, None), lambda _, cotangent: (cotangent / 2,))

# Each takes the weights and two values of shape (..., features), and gives a third.
MOVES = {
    "matmul": lambda p, a, b: a @ p["R"] + b,
    "transposed": lambda p, a, b: jnp.einsum("ij,...j->...i", p["R"], a),
    "derived weights": lambda p, a, b: a @ (jnp.tanh(p["R"]) - p["R"].T * p["s"]),
    "sliced weights": lambda p, a, b: a[..., 1:] @ p["R"][1:],
    "heads": lambda p, a, b: jnp.einsum("...hi,hij->...hj", heads(a), p["heads"]).reshape(a.shape),
    "shared heads": lambda p, a, b: (heads(a) @ p["heads"][0]).reshape(a.shape),
    "vector product": lambda p, a, b: (a @ p["v"])[..., None] * b,
    "per unit": lambda p, a, b: a * p["v"] + p["s"],
    "broadcast weights": lambda p, a, b: jnp.broadcast_to(p["v"], a.shape) - b,
    "gate": lambda p, a, b: jax.nn.sigmoid(a) * b + (1 - jax.nn.sigmoid(a)) * jnp.tanh(a),
    "rectifiers": lambda p, a, b: jax.nn.relu(a) + jax.nn.leaky_relu(b) + jax.nn.elu(a),
    "smooth": lambda p, a, b: jax.nn.gelu(a, approximate=False) + jax.nn.gelu(b) * jax.nn.silu(a),
    "logs": lambda p, a, b: jax.nn.log_sigmoid(a) + jnp.log(1 + b**2) + jnp.exp2(-abs(a)),
    "hard": lambda p, a, b: jax.nn.hard_sigmoid(a) * jnp.clip(b, -0.4, 0.3) + jax.nn.soft_sign(a),
    "waves": lambda p, a, b: jnp.sin(a) * jnp.cos(b) + (1 + a * a) ** p["s"],
    "select": lambda p, a, b: jnp.where((a > 0) & ~(b > 0.2), a, b) * jnp.where(a < 0.7, 1, 2),
    "maximum": lambda p, a, b: jnp.maximum(a, b) - jnp.minimum(a, p["v"]),
    "layer norm": lambda p, a, b: normalised(a) * p["v"],
    "head norm": lambda p, a, b: normalised(heads(a)).reshape(a.shape),
    "softmax": lambda p, a, b: jnp.cumsum(jax.nn.softmax(a), -1) * b.max(-1, keepdims=True),
    "stop_gradient": lambda p, a, b: a * jax.lax.stop_gradient(b * p["v"]),
    "custom_vjp": lambda p, a, b: jax.checkpoint(halved_gradient)(a) * b,
    "roll": lambda p, a, b: jnp.roll(a, 1, -1) + b[..., ::-1],
    "interleave": lambda p, a, b: jnp.stack([a[..., ::2], b[..., 1::2]], -1).reshape(a.shape),
    "repeat": lambda p, a, b: jnp.repeat(a[..., ::2], 2, -1) * jnp.tile(heads(b)[..., 0, :], 2),
    "stack": lambda p, a, b: jnp.stack([a, b, a * b]).sum(0),
    "pad": lambda p, a, b: jnp.pad(
        a[..., 1:], [(0, 0)] * (a.ndim - 1) + [(1, 0)], constant_values=2
    ),
}


def composed(moves, params, h, x):
    values = [h, x @ params["W"]]
    for name, first, second in moves:
        values.append(
            MOVES[name](params, values[~first % len(values)], values[second % len(values)])
        )
    return jnp.tanh(sum(values) / len(values))


SOME_MOVES = st.lists(
    st.tuples(st.sampled_from(list(MOVES)), st.integers(0, 2), st.integers(0, 5)),
    min_size=1,
    max_size=5,
)
