"""A lone row's inputs are multiplied before the loop."""

import functools

import jax
import numpy as np
import pytest
from support import assert_close, normal, random_params, random_state, value_and_gradients

import lstm_jax as lj
from lstm_jax import kernels
from lstm_jax.kernels import on_cpu

STEPS = 70
MASK = np.arange(STEPS)[None] % 5 != 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lstm", {"mask": MASK, "reset": np.roll(~MASK, 1), "reverse": True}),
        ("gru", {"outputs": "last"}),
        ("min_gru", {}),
    ],
)
def test_results_and_gradients_are_the_scans(monkeypatch, name, options):
    monkeypatch.setattr(on_cpu, "_FEWEST_WEIGHTS_AHEAD", 1)
    cell = lj.make_cell(name, features=5)
    xs = np.where(options.get("mask", MASK | True)[..., None], normal(1, STEPS, 3), np.nan)
    arguments = random_params(cell, (3,)), xs, random_state(cell, (1,), (3,))

    def run(backend, params, xs, state):
        return lj.unroll(cell, params, xs, state, backend=backend, **options)

    auto, scan = (functools.partial(run, backend) for backend in ("auto", "scan"))
    equations = kernels.reachable_equations(jax.make_jaxpr(auto)(*arguments).jaxpr)
    assert "dot_general" in {own.primitive.name for own in equations}
    assert kernels.backends_used(auto, *arguments) == {"native"}
    assert_close(*(value_and_gradients(own, *arguments) for own in (auto, scan)), 1e-4)
