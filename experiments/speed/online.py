"""One step of online learning, with its traces and update, beside one forward step."""

import time
from collections.abc import Callable

import jax

import lstm_jax as lj
from common.output import print_row
from lstm_jax.models import Dense, Stack
from lstm_jax.tasks.synthetic.gers.continual_reber import ContinualReber
from lstm_jax.training.online import Online
from lstm_jax.training.optimizer import Optimizer
from lstm_jax.training.supervised import Supervised
from speed.timing import Work, interleaved

CELLS: dict[str, Callable[[int], lj.Cell]] = {
    "lstm1997": lambda units: lj.cells.LSTM1997(units, gradient="truncated"),
    "lru": lambda units: lj.make_cell("lru", features=units),
}
WINDOW = 250


def table(quick: bool, seconds: float) -> None:
    print_row(["Cell", "Units", "forward, ms", "online, ms", "forward passes"], header=True)
    for name, cell in CELLS.items():
        for units in [128] if quick else [256, 1024]:
            times = interleaved(works(cell(units)), seconds, time.process_time)
            forward, online = (own / WINDOW for own in times.values())
            each = [f"{forward * 1e3:.3f}", f"{online * 1e3:.3f}", f"{online / forward:.1f}"]
            print_row([name, units, *each])


def works(cell: lj.Cell) -> dict[str, Work]:
    """Both take a window of one stream, a step at a time. Every step has a target."""
    task, key = ContinualReber(window=WINDOW), jax.random.key(0)
    model = Stack([cell], head=Dense(task.output_size))
    method = Online(Supervised(task, model, Optimizer("sgd", 1e-4), 1, 1))
    learner = jax.jit(method.init)(key)
    xs = jax.jit(lambda: task.sample(key, 1, 0).inputs[0])()
    forward = jax.jit(lambda params, xs: model.apply(params, xs, backend="scan"))
    update = jax.jit(method.update)
    return {
        "forward": lambda: jax.block_until_ready(forward(learner.params, xs)),
        "online": lambda: jax.block_until_ready(update(learner, key, 0)),
    }
