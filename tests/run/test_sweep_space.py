"""From a config to the members of a sweep, and all that is refused on the way."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstm_jax.cells import GRU
from lstm_jax.run.store.documents import format_document, parse_override
from lstm_jax.run.sweeps import members
from lstm_jax.run.sweeps.configs import Configs
from lstm_jax.run.sweeps.plan import groups, swept_leaves
from lstm_jax.run.sweeps.space import read_space

BASE = {"task": {"type": "adding", "length": 6}, "model": {"cell": {"type": "lstm", "features": 4}}}


def space_of(*overrides, base=BASE):
    return read_space(base, dict(map(parse_override, overrides)))


def members_of(space):
    return members.members_of(Configs(space), space.random_trials())


def test_members_that_differ_in_numbers_share_a_group_and_others_do_not():
    numbers = {
        "seed": [0, 1],
        "optimizer.learning_rate": [0.1, 1],
        "optimizer.clip_norm": [1, 2],
        "optimizer.weight_decay": [0, 0.1],
        "optimizer.momentum": [0, 0.9],
        "model.dropout": [0, 0.5],
        "model.cell.forget_bias": [0, 1],
        "model.cell.chrono_horizon": [5, 50],
    }
    space = read_space(BASE | {"sweep": numbers}, None)
    (group,) = groups(members_of(space))
    assert len(group) == 256 and len(swept_leaves(group)) == 7
    structure = "model.cell.type=[lstm, gru]", "model.layers=[1, 2]", "task.length=[4, 6]"
    space = space_of("sweep.seed={range: 3}", *(f"sweep.{axis}" for axis in structure))
    assert list(map(len, groups(members_of(space)))) == [3] * 8


def test_an_axis_may_be_dotted_nested_typed_or_given_from_python():
    rates = "optimizer.learning_rate"
    spaces = [
        read_space(BASE | {"sweep": {rates: [0.5, 1.0], "seed": [0, 1, 2]}}, None),
        read_space(BASE, {"sweep": {"optimizer": {"learning_rate": (0.5, 1)}, "seed": range(3)}}),
        read_space(BASE, {f"sweep.{rates}": np.array([0.5, 1]), "sweep.seed": {"Range": [0, 3]}}),
        space_of(f"sweep.{rates}=[5e-1,1]", "sweep.seed={range: 3}"),
    ]
    assert all(space == spaces[0] for space in spaces) and spaces[0].size == 6


def test_an_override_pins_a_swept_key_and_a_section_is_set_before_its_keys():
    axes = {"model.cell.features": [3], "model.cell": [{"type": GRU}], "seed": [0, 1]}
    (member,) = members_of(space_of("seed=7", base=BASE | {"sweep": axes}))
    assert (member.job.seed, member.job.model.layers) == (7, (GRU(3),))


def test_a_saved_space_reads_back():
    space = space_of(
        "sweep.seed={range: 9000}", "sweep.model.dropout={uniform: [0, 0.5]}", "search.trials=1"
    )
    Path("saved.yaml").write_text(format_document(space.tree()))
    assert read_space("saved.yaml", None) == space


@given(seed=st.integers(0, 1000))
def test_draws_follow_their_distributions_whatever_else_is_drawn(seed):
    axes = ["a={log-uniform: [1e-4, 1]}", "b={uniform: [0.999, 1]}", "c={integer: [1, 3]}"]
    search = "search.trials=400", f"search.seed={seed}"
    trials = space_of(
        *(f"sweep.{x}" for x in [*axes, "d={choice: [x, null]}"]), *search
    ).random_trials()
    a, b, c, d = ([trial[key] for trial in trials] for key in "abcd")
    assert min(a) >= 1e-4 and max(a) <= 1 and abs(np.log10(a).mean() + 2) < 0.25
    assert len(set(b)) > 300 and abs(np.mean(b) - 0.9995) < 1e-4
    assert (set(c), set(d)) == ({1, 2, 3}, {"x", None})
    alone = space_of(f"sweep.{axes[1]}", *search).random_trials()
    assert [trial["b"] for trial in alone][:300] == list(dict.fromkeys(b))[:300]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "nothing is swept"),
        (["seed=[0, 1]", "sweep.model.layers=[1]"], "To sweep it, write sweep.seed"),
        (["sweep=3"], "sweep: expected keys with their values"),
        (["sweep.optimizer.learning_rat=[1]"], "did you mean 'learning_rate'"),
        (["sweep.seed=[]"], "sweep.seed: the axis is empty"),
        (["sweep.seed=3"], "sweep.seed: expected a list of values"),
        (["sweep.seed=[1, 1]"], "a value repeats"),
        (["sweep.model.dropout=[0, 1.5]"], "in the member with model.dropout=1.5"),
        (["sweep.model.dropout={uniform: [1, 0]}"], "the lower first"),
        (["sweep.model.dropout={unifrom: [0, 0.5]}"], "did you mean 'uniform'"),
        (["sweep.model.dropout={log_uniform: [0, 0.5]}"], "positive bounds"),
        (["sweep.model.layers={integer: [1, 2.5]}"], "two whole numbers"),
        (["sweep.model.dropout={uniform: [0, 1]}", "search.sampler=optuna"], "model.dropout=1"),
        (["sweep.model.cell.type=[lstm, min_gru]", "model.drop_connect=0.1"], "MinGRU has none"),
        (["sweep.seed={range: 2000000000}"], "limit of 10,000 members"),
        (["sweep.seed={range: 200}", "sweep.train.steps={range: [1, 101]}"], "has 20,000 members"),
        (["sweep.train.steps={range: [1, 502]}"], "the limit is 500"),
        (["sweep.search.batch=[1, 2]"], "cannot be swept"),
        (["sweep.seed=[0, 1]", "search.trials=5"], "need an axis to draw from"),
        (["sweep.seed=[0, 1]", "search.halving=2"], "at least that many settings"),
        (["sweep.task.type=[adding, copy]", "search.halving=2"], "task, data or loss differs"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(refused, overrides, message):
    assert message in refused("sweep", "adding", "task.length=6", *overrides, "--out", "sweep")
    assert not Path("sweep").exists()


def test_no_draw_repeats():
    space = space_of("sweep.model.layers={integer: [1, 3]}", "sweep.seed={choice: [4, 5]}")
    drawn = sorted(tuple(trial.values()) for trial in space.random_trials())
    assert drawn == [(layers, seed) for layers in (1, 2, 3) for seed in (4, 5)]


def test_an_override_reaches_into_a_swept_section():
    cells = "sweep.model.cell=[{type: gru, features: 4}, {type: lstm, features: 5}]"
    found = members_of(space_of(cells, "model.cell.features=7"))
    assert [own.recipe.tree["model"]["cell"]["features"] for own in found] == [7, 7]
