"""The functions of a `Trainer`, vmapped over members that differ only in numbers."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import psutil  # type: ignore[import-untyped]

from lstm_jax.run.engine import cluster, devices
from lstm_jax.run.engine.memory import device_bytes, traced_bytes
from lstm_jax.run.engine.program import Checked, compiled, hastily_compiled
from lstm_jax.run.errors import RunError
from lstm_jax.run.sweeps.members import Member, blame_member
from lstm_jax.run.sweeps.space import Search
from lstm_jax.tasks.task import Scores
from lstm_jax.training.trainer import TrainState

# Once every core has work, a CPU gains nothing from a larger wave, and loses its cache.
_CPU_WAVE_BYTES = 2**30
# Members that stop early only save time if their number fills a wave.
_WAVES_WHEN_THINNING = 8
# Each takes about a thousand mappings of memory, and Linux ends a process that needs over 65,530.
MAX_LOADED_PROGRAMS = 24


class Mapped:
    """One compiled program, for a wave of a fixed number of members.

    Attributes:
        traced: The indices of the trainer's leaves of which each member has its own.
    """

    def __init__(
        self, group: Sequence[Member], traced: Sequence[int], search: Search, loaded: list[Any]
    ) -> None:
        """A sweep's programs share `loaded`. The oldest go, to be compiled again if needed."""
        self._loaded = loaded
        with blame_member(group[0].swept):
            if group[0].config.backend == "cudnn":
                raise RunError("backend cudnn cannot run many members at once")
            self.checked, self.traced = Checked(group[0].config, traced), traced
        count = devices.count()
        share = math.ceil(min(search.wave or len(group), len(group)) / count)
        if not search.wave:
            share = min(cluster.gathered(self._size_on_a_device(group, share, search)))
        self.size = count * share
        self._compiled: dict[str, Any] = {}

    def __call__(self, name: str, numbers: dict[int, np.ndarray], each: Any, *shared: Any) -> Any:
        """Runs the method `name` of `Trainer`. `numbers` and `each` have an axis of members."""
        arguments = self.checked.arguments | numbers, each, *shared
        if not self._compiled:
            self._loaded.append(self._compiled)
            if len(self._loaded) > MAX_LOADED_PROGRAMS:
                self._loaded.pop(0).clear()
        if name not in self._compiled:
            axes = {i: 0 if i in self.traced else None for i in self.checked.arguments}
            mapped = devices.by_member(
                self.checked.function(name), (axes, 0, *[None] * len(shared))
            )
            lowered = devices.lowered(mapped, *arguments)
            checked = functools.partial(compiled, remedy="lower search.wave, set train.chunk")
            self._compiled[name] = (hastily_compiled if name == "init" else checked)(lowered)
        return self._compiled[name](*arguments)

    def _size_on_a_device(self, group: Sequence[Member], share: int, search: Search) -> int:
        arguments = self.checked.arguments, self.checked.template
        each = max(
            traced_bytes(self.checked.function("advance"), *arguments, np.int32(0)),
            traced_bytes(self.checked.function("review"), *arguments),
        )
        most = device_bytes() // 2 // each
        if jax.default_backend() == "cpu":
            train, paying = group[0].config.train, _CPU_WAVE_BYTES // each
            thinning = search.halving or train.patience or train.stop_at is not None
            if thinning or search.sampler == "optuna":
                paying = min(paying, share // _WAVES_WHEN_THINNING)
            cores = psutil.cpu_count() or 1
            most = min(most, max(paying - paying % cores, cores))
        # The last wave is padded, so the largest size is not always the best.
        sizes = range(max(most, 1), most // 2, -1)
        return min(min(sizes, key=lambda size: math.ceil(share / size) * min(size, share)), share)


class Waves:
    """The functions of a `Trainer` for some members, whose states are stacked on the host.

    Each call gathers those still running into waves, so that the others cost nothing.

    Attributes:
        dropped: The members that successive halving has stopped.
    """

    def __init__(self, mapped: Mapped, members: Sequence[Member]) -> None:
        self._mapped, self._seeds = mapped, np.array([m.config.seed for m in members], np.uint32)
        self._numbers = {
            index: np.array([member.leaves[index] for member in members], np.float32)
            for index in mapped.traced
        }
        structure = jax.tree.structure(members[0].config.trainer())
        leaves = (self._numbers.get(index, leaf) for index, leaf in enumerate(members[0].leaves))
        self._trainer = jax.tree.unflatten(structure, leaves)
        self.dropped = np.zeros(len(members), bool)
        self.template = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((len(members), *leaf.shape), leaf.dtype),
            mapped.checked.template,
        )

    def init(self) -> TrainState:
        """See `Trainer.init`."""
        return self._in_waves("init", np.ones_like(self.dropped), self._seeds)

    def advance(self, state: TrainState, steps: int) -> TrainState:
        """See `Trainer.advance`."""
        running = self.running(state)
        return _merged(running, self._in_waves("advance", running, state, np.int32(steps)), state)

    def review(self, state: TrainState) -> tuple[TrainState, Scores]:
        """See `Trainer.review`. A member that has stopped scores zero."""
        running = self.running(state) & (state.loss_count > 0)
        if not running.any():
            return state, {}
        reviewed, scores = self._in_waves("review", running, state)
        zeros = jax.tree.map(lambda score: np.zeros(len(running), score.dtype), scores)
        return _merged(running, (reviewed, scores), (state, zeros))

    def test(self, state: TrainState) -> Scores:
        """See `Trainer.test`."""
        return self._in_waves("test", np.ones_like(self.dropped), state)

    def running(self, state: TrainState) -> np.ndarray:
        """Which members go on."""
        return self.would_run(state) & ~self.dropped

    def would_run(self, state: TrainState) -> np.ndarray:
        """See `Trainer.running`, which only compares, and so needs no compiling."""
        return np.asarray(self._trainer.running(state))

    def _in_waves(self, name: str, chosen: np.ndarray, each: Any, *shared: Any) -> Any:
        """The results for the `chosen` members alone."""
        indices, size, results = np.flatnonzero(chosen), self._mapped.size, []
        for start in range(0, len(indices), size):
            wave = np.resize(indices[start : start + size], size)
            numbers, part = jax.tree.map(lambda leaf, w=wave: leaf[w], (self._numbers, each))
            results.append(jax.device_get(self._mapped(name, numbers, part, *shared)))
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(indices)], *results)


def _merged(chosen: np.ndarray, new: Any, old: Any) -> Any:
    def merge(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        merged = old.copy()
        merged[chosen] = new
        return merged

    return new if chosen.all() else jax.tree.map(merge, new, old)
