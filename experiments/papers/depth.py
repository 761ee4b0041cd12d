"""Plain, highway and residual feed-forward nets on MNIST, by depth.

python experiments depth [--figure FILE] [--seed N] [--quick]
"""

import argparse
import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import lstm_jax as lj
from common.output import FIGURES, new_figure, save

CONNECTIONS = {"plain": None, "highway": "highway", "residual": "residual"}
LEARNING_RATES = (3e-4, 1e-3, 3e-3)
FEATURES, BATCH = 32, 64


class Outcome(NamedTuple):
    """One net, trained at the learning rate that validation chose."""

    learning_rate: float
    training_loss: float
    test_accuracy: float
    gradient_norms: np.ndarray
    """Of each layer's weights, after training."""


def load_splits() -> dict[str, Any]:
    """Each image is a sequence of one step. The last sixth of the training set validates."""
    data = lj.load_config("sequential-mnist").task.load().data

    def joined(*splits: str) -> tuple[np.ndarray, np.ndarray]:
        images, labels = (
            np.concatenate([data[s][k] for s in splits]) for k in ("pixels", "labels")
        )
        return images[:, None] / np.float32(255), np.int32(labels)

    train, test = joined("training", "validation"), joined("test")
    cut = len(train[0]) * 5 // 6
    fit, validation = zip(*(np.split(part, [cut]) for part in train), strict=True)
    return jax.device_put({"train": fit, "validation": validation, "test": test})


def scores(model: lj.models.Model, params: Any, images: Any, labels: Any) -> tuple[Any, Any]:
    """The cross-entropy and the accuracy."""
    logits = model.apply(params, images, outputs="last")[1]
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
    return loss, jnp.mean(logits.argmax(-1) == labels)


def train(connection: str | None, depth: int, splits: Any, steps: int, seed: int) -> Outcome:
    model = lj.models.Stack([lj.models.MLP(FEATURES, depth, connection)], head=lj.models.Dense(10))
    score = jax.jit(functools.partial(scores, model))
    gradient = jax.jit(jax.grad(lambda *arguments: score(*arguments)[0]))
    init_key, batch_key = jax.random.split(jax.random.key(seed))

    @jax.jit
    def fit(learning_rate: float, images: Any, labels: Any) -> Any:
        optimizer = optax.adam(optax.cosine_decay_schedule(learning_rate, steps))

        def update(carry: Any, rows: Any) -> tuple[Any, None]:
            params, moments = carry
            changes, moments = optimizer.update(
                gradient(params, images[rows], labels[rows]), moments
            )
            return (optax.apply_updates(params, changes), moments), None

        params = model.init(init_key, images.shape[2:])
        batches = jax.random.randint(batch_key, (steps, BATCH), 0, len(labels))
        return jax.lax.scan(update, (params, optimizer.init(params)), batches)[0][0]

    trained = {rate: fit(rate, *splits["train"]) for rate in LEARNING_RATES}
    rate = max(trained, key=lambda rate: score(trained[rate], *splits["validation"])[1])
    params, sample = trained[rate], [part[: len(splits["test"][0])] for part in splits["train"]]
    kernels = gradient(params, *(part[:1000] for part in sample))["layer_0"]["layers"]["kernel"]
    loss, accuracy = score(params, *sample)[0], score(params, *splits["test"])[1]
    return Outcome(rate, float(loss), float(accuracy), np.linalg.norm(kernels, axis=(1, 2)))


def plot(outcomes: dict[str, dict[int, Outcome]], path: Path) -> None:
    figure = new_figure(10, 3.2, dpi=90)
    loss, first, deepest = figure.subplots(1, 3)
    for name, by_depth in outcomes.items():
        depths, results = list(by_depth), by_depth.values()
        loss.semilogy(depths, [result.training_loss for result in results], "o-", label=name)
        first.semilogy(depths, [result.gradient_norms[0] for result in results], "o-")
        deepest.semilogy(np.arange(depths[-1]) + 1, by_depth[depths[-1]].gradient_norms)
    loss.set(xlabel="depth", title="Training loss")
    first.set(xlabel="depth", title="Gradient norm, first layer")
    deepest.set(xlabel="layer", title=f"Gradient norm, {depths[-1]} layers")
    loss.legend(frameon=False)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    save(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, help="by default docs/figures/depth.png")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    arguments = parser.parse_args()
    depths, steps = ([2], 20) if arguments.quick else ([10, 20, 50, 100], 1500)
    try:
        splits = load_splits()
    except ValueError as error:
        parser.error(str(error))

    trivial = np.mean(splits["test"][1] == np.bincount(splits["train"][1]).argmax())
    print(f"seed {arguments.seed}; always the commonest digit: test accuracy {trivial:.3f}\n")
    print("| Net | Depth | Learning rate | Training loss | Test accuracy |\n|---|---|---|---|---|")
    outcomes: dict[str, dict[int, Outcome]] = {name: {} for name in CONNECTIONS}
    for name, connection in CONNECTIONS.items():
        for depth in depths:
            outcomes[name][depth] = train(connection, depth, splits, steps, arguments.seed)
            rate, loss, accuracy, _ = outcomes[name][depth]
            print(f"| {name} | {depth} | {rate:g} | {loss:.3f} | {accuracy:.3f} |", flush=True)
    if arguments.figure or not arguments.quick:
        plot(outcomes, arguments.figure or FIGURES / "depth.png")


if __name__ == "__main__":
    main()
