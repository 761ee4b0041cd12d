"""The tables of Hochreiter and Schmidhuber (1997), with the paper's nets and learning rule.

python experiments hochreiter [--only PATTERN] [--quick]
"""

from typing import Any

from common import tables
from common.output import print_header, print_row
from common.tables import Bench, Outcome, Row

TRIALS = 16
FOUR_BLOCKS = {
    "model.cell.features": 4,
    "model.cell.cells_per_block": 1,
    "model.cell.output_gate_bias": [-1, -2, -3, -4],
}
THREE_BLOCKS = {"model.cell.features": 6, "model.cell.input_gate_bias": [-2, -4, -6]}


def row(label: str, config: str, paper: str, *changes: dict[str, Any]) -> Row:
    overrides = {key: value for change in changes for key, value in change.items()}
    trials = TRIALS // 4 if config == "long-lag" else TRIALS  # Its net is far the largest.
    return Row(label, config, {"search.wave": trials, **overrides}, paper, trials)


def rate(value: float) -> dict[str, Any]:
    return {"optimizer.learning_rate": value}


def budget(steps: int) -> dict[str, Any]:
    return {"train.steps": steps, "train.eval_every": steps // 100}


# The plain RNNs have the full gradient, which is BPTT.
ONE_UNIT = {"model.cell": {"type": "rnn", "features": 1}}
ELMAN = {"model": {"cell": {"type": "rnn", "features": 15}}}
PLAIN_STEPS = {"optimizer": {"type": "sgd", "learning_rate": 1.0}}
NOISY_LAG = {"task.noisy": True, "train.eval_every": 5000}
NOISY_TARGETS = {"task.variant": "c", **rate(0.1), **budget(800_000)}
THREE_SYMBOLS = {"task.relevant": 3, **THREE_BLOCKS, **rate(0.1), **budget(1_000_000)}
ROWS = [
    row("1, Reber, 3 blocks of 2, rate 0.1", "reber", "100%; 21,730"),
    row("1, Reber, 3 blocks of 2, rate 0.5", "reber", "100%; 8,440", rate(0.5)),
    row("1, Reber, 4 blocks of 1, rate 0.1", "reber", "100%; 39,740", FOUR_BLOCKS),
    row("1, Reber, plain RNN", "reber", "0%", ELMAN),
    row("2a, lag 100", "long-lag", "100%; 5,040", PLAIN_STEPS),
    row("2a, Adam", "long-lag", "100%; 5,040"),
    row("2a, Adam, plain RNN", "long-lag", "0%", ONE_UNIT),
    row("2b, Adam", "long-lag", "5,680", NOISY_LAG),
    row("2c, lag 50", "distractors", "30,000"),
    row("3a, T 100, N 3", "two-sequences", "39,850"),
    row("3b, T 100, N 3", "two-sequences", "43,250", {"task.variant": "b"}),
    row("3c, T 100, N 3", "two-sequences", "269,650", NOISY_TARGETS),
    row("4, adding, T 100", "adding-1997", "74,000"),
    row("5, multiplication, T 100", "multiplication", "482,000"),
    row("6a, order of two", "temporal-order", "31,390"),
    row("6b, order of three", "temporal-order", "571,100", THREE_SYMBOLS),
]


NEARLY_SOLVED = {"distractors": "wrong", "adding-1997": "error"}


def nearly_solved(outcome: Outcome, score: str) -> str:
    """When a validation score first falls under 0.01."""
    steps = [
        [line["step"] for line in lines if line["validation"][score] < 0.01]
        for lines in outcome.validations()
    ]
    firsts = [own[0] for own in steps if own]
    mean = sum(firsts) / max(len(firsts), 1)
    return f"{len(firsts)} seeds have `{score}` under 0.01, after {mean:,.0f} sequences"


def table(bench: Bench) -> None:
    titles = "Solved", "After", "Paper", "Budget", "Wrong", "Trivial", "Seconds"
    print_header("Experiment", *titles)
    notes = []
    for each, outcome in bench.sweeps(ROWS):
        if score := NEARLY_SOLVED.get(each.config):
            notes.append(f"{each.label}: {nearly_solved(outcome, score)}")
        success = outcome.solved(), outcome.mean_solved_at(), each.paper, f"{outcome.budget():,}"
        test = f"{outcome.median('wrong'):.2%}", f"{outcome.baseline('wrong'):.0%}"
        print_row([each.label, *success, *test, round(outcome.seconds)])
    print("", *notes, sep="\n", end="\n" * bool(notes))


if __name__ == "__main__":
    tables.main(__doc__, {"hochreiter": table})
