"""evosax's evolution strategies, on flat vectors. No other file knows that library."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.lapack import unbatched

Kind = Literal["cma_es", "snes", "open_es"]

# CMA-ES decomposes a square matrix of this side in every generation.
MAX_CMA_WEIGHTS = 5000


class Strategy:
    """A search distribution. Its state is a dict of arrays, among them the `mean`."""

    def __init__(
        self,
        kind: Kind,
        population: int,
        size: int,
        deviation: float,
        optimizer: optax.GradientTransformation,
    ) -> None:
        from evosax.algorithms import CMA_ES, SNES, Open_ES  # type: ignore[import-untyped]

        if kind == "cma_es" and size > MAX_CMA_WEIGHTS:
            raise ValueError(
                f"cma_es takes up to {MAX_CMA_WEIGHTS:,} weights, and there are {size:,}; use snes "
                "or open_es, or choose some with method.only"
            )
        self._decomposes = kind == "cma_es"
        if kind == "open_es":
            self._search = Open_ES(
                population, jnp.zeros(size), True, optimizer, lambda _: deviation
            )
            self._settings = self._search.default_params
        else:
            self._search = (CMA_ES if kind == "cma_es" else SNES)(population, jnp.zeros(size))
            self._settings = self._search.default_params.replace(std_init=deviation)

    def start(self, mean: Array) -> dict[str, Any]:
        """The state before the first generation."""
        return _as_dict(self._fresh(mean))

    def ask(self, state: dict[str, Any], key: PRNGKeyArray) -> tuple[Array, dict[str, Any]]:
        """The candidates, `(population, size)`, and the state to `tell`."""
        ask = functools.partial(self._search.ask, key, self._restored(state), self._settings)
        candidates, asked = unbatched(ask) if self._decomposes else ask()
        return candidates, _as_dict(asked)

    def tell(self, state: dict[str, Any], candidates: Array, losses: Array) -> dict[str, Any]:
        """Moves towards the lower losses. One that is not finite comes last, even -∞."""
        # evosax gives equal losses a mean rank, whose weights no longer add up to one.
        finite = jnp.isfinite(losses)
        ranks = jnp.where(finite, losses, jnp.inf).argsort().argsort()
        fitness = jnp.where(finite, ranks, jnp.nan)
        told = self._search.tell(
            jax.random.key(0), candidates, fitness, self._restored(state), self._settings
        )
        return _as_dict(told[0])

    def _fresh(self, mean: Array) -> Any:
        return self._search.init(jax.random.key(0), mean, self._settings)

    def _restored(self, state: dict[str, Any]) -> Any:
        return self._fresh(state["mean"]).replace(**state)


def _as_dict(state: Any) -> dict[str, Any]:
    """Without the best candidate so far, which starts as NaN, and with no weak types."""
    names = (field.name for field in dataclasses.fields(state) if not field.name.startswith("best"))
    return jax.tree.map(lambda a: jnp.array(a, a.dtype), {n: getattr(state, n) for n in names})
