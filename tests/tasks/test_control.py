"""The environments and meta-learning, against their rules in plain Python."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lstm_jax as lj
from lstm_jax.tasks.control import episodes
from lstm_jax.tasks.control.poles import DoublePole
from lstm_jax.tasks.control.policy import likeliest
from lstm_jax.tasks.control.tmaze import TMaze
from lstm_jax.tasks.synthetic.meta import Meta

KEY, MAZE = jax.random.key(0), TMaze(corridor=3, time_limit=9)
maze_step = jax.jit(lambda state, action: (MAZE.observe(state), *MAZE.step(KEY, state, action)))


@given(st.sampled_from("NS"), st.text("NEEESW", max_size=12))
def test_the_maze_follows_bakkers_rules(goal, moves):
    state, place = MAZE.reset(KEY)._replace(goal=jnp.int32("NES".index(goal))), 0
    for move in moves:
        seen, state, reward, ended = maze_step(state, "NESW".index(move))
        shown = ["011" if goal == "N" else "110", "101", "101", "010"][place]
        assert seen.tolist() == list(map(int, shown))
        if place == 3 and move in "NS":
            assert ended and reward == pytest.approx(4 if move == goal else -0.1)
            assert MAZE.succeeded(state, ended) == (move == goal)
            break
        wall = move in "NS" or (place, move) in ((0, "W"), (3, "E"))
        place += 0 if wall else 1 if move == "E" else -1
        assert not ended and reward == pytest.approx(-0.1 * wall)


def test_a_noisy_corridor_shows_a0b():
    maze = TMaze(noisy=True)
    keys = jax.random.split(KEY, 500)
    seen = jax.jit(jax.vmap(lambda k: maze.observe(maze.step(k, maze.reset(k), 1)[0])))(keys)
    np.testing.assert_allclose(seen.std(0), [12**-0.5, 0, 12**-0.5], atol=0.02)


def test_episodes_are_scored_up_to_their_end_or_the_time_limit():
    def act(memory, seen, key):
        at_junction = seen.sum(1) == 1
        return None, jnp.where(jnp.arange(len(seen)) % 2, 3, jnp.where(at_junction, 0, 1))

    policy = episodes.Policy(lambda count: None, act)
    over = jax.jit(lambda: episodes.play(MAZE, policy, KEY, 40))()
    np.testing.assert_allclose(over.total[::2], np.where(over.state.goal[::2] == 0, 4, -0.1))
    np.testing.assert_allclose(over.total[1::2], -0.9, 1e-6)
    assert over.length.tolist() == [4, 9] * 20 and over.ended.tolist() == [True, False] * 20
    assert 4 < over.state.arrived.sum() < 16


def test_two_poles_gain_only_the_energy_that_the_force_gives(float64):
    def energy(state):
        (_, *angles), (speed, *spins) = np.asarray(state)
        total = speed**2 / 2
        for mass, half, angle, spin in zip((0.1, 0.01), (0.5, 0.05), angles, spins, strict=True):
            across, up = speed + half * spin * np.cos(angle), half * spin * np.sin(angle)
            total += mass * (across**2 + up**2 + (half * spin) ** 2 / 3) / 2
            total += mass * 9.8 * half * np.cos(angle)
        return total

    before = jnp.array(np.random.default_rng(0).normal(size=(2, 3)) * [[0.3], [1]])
    after, _, _ = jax.jit(DoublePole().step)(KEY, before, jnp.array([0.7]))
    work = 7 * float(after[0, 0] - before[0, 0])
    assert energy(after) - energy(before) == pytest.approx(work, abs=2e-6) and abs(work) > 0.01


def test_a_step_shows_the_answer_before_and_six_examples_settle_a_quadratic():
    task = Meta(length=40)
    inputs, targets, *_ = map(np.asarray, jax.jit(lambda: task.sample(KEY, 3, 0)[:2])())
    np.testing.assert_allclose(0.5 + 0.05 * inputs[:, 1:, 2:], targets[:, :-1], atol=1e-6)
    assert not inputs[:, 0, 2].any()
    for (u, v, _), y in zip(inputs.mT, targets, strict=True):
        terms = np.c_[u * u, v * v, u * v, u, v, u**0]
        fitted = np.linalg.lstsq(terms, (y - 0.5) / 0.05)[0]
        assert abs(fitted).max() <= 1
        np.testing.assert_allclose(0.5 + 0.05 * terms @ fitted, y, atol=1e-6)
    (panel,) = task.report(lambda xs: (None, 0 * xs[..., :1])).files["test"].panels
    model, least_squares, mean = panel.lines.values()
    np.testing.assert_allclose(model, mean, 1e-5)
    assert least_squares[0] == pytest.approx(mean[0]) and least_squares[5] > least_squares[7:].max()
    assert least_squares[7:].max() < mean.min() - 1.9


class Counter(lj.Environment):
    actions, time_limit = 2, 3

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, state):
        return state[None]

    def step(self, key, state, action):
        return state + 1, 1.0, False


@pytest.mark.parametrize(
    ("method", "mistaken", "message"),
    [
        ("observe", lambda self, state: {"a": state[None]}, "one array with an axis"),
        ("reset", lambda self, key: key, "keeps a key"),
        ("step", lambda self, key, state, a: (state + 0.5, 1, False), "into float32"),
        ("step", lambda self, key, state, a: (state, 1 if a else 0, False), "jnp.where"),
        ("step", lambda self, key, state, a: (state, 1, False, {}), "three things"),
        ("step", lambda self, key, state, a: (state, False, 1.0), "flag of dtype bool"),
    ],
)
def test_a_mistake_in_an_environment_is_named(method, mistaken, message):
    methods = {"step": lambda self, key, state, action: (state, 1, False), method: mistaken}
    with pytest.raises(ValueError, match=message):
        type("Mistaken", (Counter,), methods)().load()


@pytest.mark.parametrize(("output", "total"), [(0.0, 3), (np.nan, np.nan)])
def test_a_subclass_sets_its_time_limit_and_a_policy_of_nan_earns_nan(output, total):
    def net(xs, state=(), **options):
        return state, jnp.full((len(xs), 1, 2), output)

    over = episodes.play(Counter().load(), likeliest(Counter(), net), KEY, 1)
    np.testing.assert_array_equal(over.total, [total])
