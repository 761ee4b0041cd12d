"""How close written texts are to their references."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from lstm_jax.data import tokens
from lstm_jax.data.tokens import Unit


def errors(
    written: Sequence[str], references: Sequence[Sequence[str]], unit: Unit
) -> dict[str, float]:
    """Edits per token of the nearest references, and the share of texts that need none."""
    edits = length = exact = 0
    for text, choices in zip(written, references, strict=True):
        own, others = _tokens(text, unit), [_tokens(choice, unit) for choice in choices]
        fewest, nearest = min((Levenshtein.distance(own, other), len(other)) for other in others)
        edits, length, exact = edits + fewest, length + nearest, exact + (fewest == 0)
    return {"error_rate": edits / max(length, 1), "exact": exact / len(written)}


def overlaps(written: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """BLEU and chrF, from 0 to 100, with sacrebleu's default settings."""
    from sacrebleu import BLEU, CHRF

    most = max(map(len, references))
    # sacrebleu takes the references as columns, and None where a text has fewer.
    columns = [[own[i] if i < len(own) else None for own in references] for i in range(most)]
    metrics = {"bleu": BLEU(force=True), "chrf": CHRF()}
    return {n: m.corpus_score(written, columns).score for n, m in metrics.items()}  # type: ignore[arg-type]


def _tokens(text: str, unit: Unit) -> list[str]:
    return [token.strip() for token in tokens.split(text, unit)]
