"""What each of xLSTM's cells can and cannot do (Beck et al. 2024): parity, and recall by key.

python experiments/xlstm_tasks.py [parity] [recall] [--only PATTERN] [--quick]
"""

import tables
from tables import Bench, Row
from timing import print_row


def blocks(pattern: str) -> dict[str, object]:
    cell = {"type": "xlstm", "features": 32, "pattern": pattern, "heads": 1}
    return {"model": {"embedding": 32, "cell": cell}}


PARITY = [
    Row("LSTM", "parity", {}, "100", seeds=3),
    Row("sLSTM", "parity", {"model.cell.type": "slstm"}, "100", seeds=3),
    Row("mLSTM", "parity", {"model.cell.type": "mlstm"}, "52", seeds=3),
    Row("Two mLSTM blocks", "parity", blocks("mm"), "52"),
]
RECALL = [
    Row("Two mLSTM blocks", "associative-recall", {}, "solved"),
    Row(
        "Two LSTM layers",
        "associative-recall",
        {"model.cell": {"type": "lstm", "features": 64}, "model.layers": 2},
        "not solved",
    ),
]


def table(rows: list[Row], bench: Bench) -> None:
    tables.print_header("Model", "Accuracy by seed", "Paper", "Trivial", "Steps", "Seconds")
    for row, outcome in bench.sweeps(rows):
        scores = ", ".join(f"{100 * score:.2f}" for score in outcome.scores("accuracy"))
        steps = max(member["steps"] for member in outcome.members)
        trivial = f"{100 * outcome.baseline('accuracy'):.0f}"
        print_row([row.label, scores, row.paper, trivial, f"{steps:,}", round(outcome.seconds)])


if __name__ == "__main__":
    tables.main(
        __doc__,
        {
            "parity": lambda bench: table(PARITY, bench),
            "recall": lambda bench: table(RECALL, bench),
        },
    )
