"""Which best values count as lying on an edge, and how their axes go on."""

import pytest

from lstm_jax.run.comparison.edges import edges


@pytest.mark.parametrize(
    ("values", "best", "beyond"),
    [
        ([1e-3, 1e-2], 1e-2, [0.1, 1.0]),
        ([1e-3, 3e-3, 1e-2], 1e-2, [0.03, 0.1]),
        ([1e-3, 3e-3, 1e-2], 1e-3, [3e-4, 1e-4]),
        ([0, 1e-4, 1e-3], 1e-3, [0.01, 0.1]),
        ([64, 16, 32], 64, [128, 256]),
        ([1, 2, 3], 3, [4, 5]),
        ([0.1, 0.2, 0.3], 0.3, [0.4, 0.5]),
        ([0.1, 0.2, 0.3], 0.1, [0.05, 0.025]),
        ([-1.0, 0.0, 1.0], -1.0, [-2.0, -3.0]),
        ([None, 1.0, 5.0], 5.0, [20.0, 100.0]),
        ([1e-3, 1e-2, 1e-1], 1e-2, None),
        ([0.0, 0.2], 0.0, None),
        ([1, 2], 1, None),
        ([False, True], True, None),
        (["a", "b"], "b", None),
        ([0.1], 0.1, None),
    ],
)
def test_an_axis_goes_on_as_it_runs(values, best, beyond):
    found = edges([({"x": value}, value != best) for value in values])
    assert [edge.beyond for edge in found] == ([beyond] if beyond else [])


def test_seeds_ties_and_bounds_are_no_edges():
    assert not edges([({"task.seed": seed}, -seed) for seed in range(3)])
    assert not edges([({"x": 1.0}, 1), ({"x": 2.0}, 0), ({"x": 3.0}, 0)][::-1])
    assert not edges([({"x": 0.5}, 1), ({"x": 1.0}, 0)], lambda own: own["x"] <= 1)
    (edge,) = edges([({"x": 0.9}, 1), ({"x": 0.99}, 0)], lambda own: own["x"] < 1)
    assert edge.beyond == [0.999, 0.9999] and str(edge) == "x=0.99 is the highest tried"
