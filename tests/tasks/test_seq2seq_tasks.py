"""Buckets, splits and measures of the tasks from one sequence to another."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import write_speech

from lstm_jax.tasks.batching import in_batches
from lstm_jax.tasks.buckets import bucketed
from lstm_jax.tasks.scoring import guess_scores, mean_scores
from lstm_jax.tasks.seq2seq import measures
from lstm_jax.tasks.seq2seq.handwriting import Handwriting
from lstm_jax.tasks.seq2seq.joining import joined
from lstm_jax.tasks.seq2seq.ragged import Ragged
from lstm_jax.tasks.seq2seq.speech import Speech
from lstm_jax.tasks.seq2seq.translate import Translate
from lstm_jax.training.buckets import bucket_at


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(1, 300)), min_size=1), st.integers(1, 6))
def test_each_example_fits_one_bucket(lengths, most):
    inputs, targets = np.transpose(lengths)
    buckets = bucketed(np.arange(len(lengths)), inputs, targets, most, "training")
    assert len(buckets) <= most
    assert sorted(np.concatenate([b.examples for b in buckets])) == list(range(len(lengths)))
    for examples, *widths in buckets:
        assert list(map(len, widths)) == [inputs[examples].max(), targets[examples].max()]


def test_four_buckets_leave_little_padding_and_are_drawn_in_proportion():
    lengths = np.random.default_rng(0).integers(10, 101, 2000)
    buckets = bucketed(np.arange(2000), lengths, lengths, 4, "training")
    assert sum(len(b.examples) * len(b.inputs) for b in buckets) < 1.25 * lengths.sum()
    drawn = jax.lax.map(lambda step: bucket_at(step, [1, 6, 3]), jnp.arange(200))
    np.testing.assert_allclose(np.bincount(drawn), [20, 120, 60], atol=2)


def test_the_members_of_a_sweep_share_a_bucket():
    jax.vmap(lambda step: bucket_at(step, [1, 1]), out_axes=None)(jnp.array([3, 3]))
    chosen = jax.vmap(lambda step: bucket_at(step, [1, 1]))(jnp.array([2, 3]))
    assert chosen.tolist() == [bucket_at(jnp.int32(3), [1, 1])] * 2 != [0, 0]


def test_a_gathered_row_is_its_sequences_end_to_end():
    found = Ragged.of([[1, 2], [], [3, 4, 5]], int).gather(jnp.array([[2, 1, 0], [0, -1, -1]]), 6)
    assert found.steps.tolist() == [[3, 4, 5, 1, 2, 0], [1, 2, 0, 0, 0, 0]]
    assert found.lengths.tolist() == [5, 2]


def test_only_the_recordings_of_one_split_and_speaker_are_joined():
    rows, speakers = {"training": np.arange(30), "test": np.arange(30, 42)}, np.arange(42) % 3
    examples, numbers = joined(rows, speakers, 4)
    assert set((examples >= 0).sum(1)) == {1, 2, 3, 4}
    assert all(len(set(speakers[parts[parts >= 0]])) == 1 for parts in examples)
    for split, own in rows.items():
        used = examples[numbers[split]]
        found, uses = np.unique(used[used >= 0], return_counts=True)
        assert found.tolist() == own.tolist() and np.ptp(uses) == 0


def test_the_error_rate_counts_edits_to_the_nearest_reference():
    scores = measures.errors(
        ["kitten", "ab", ""], [["sitting"], ["xyz", "ab"], ["c"]], "characters"
    )
    assert scores == {"error_rate": (3 + 0 + 1) / (7 + 2 + 1), "exact": 1 / 3}
    assert measures.errors(["AA1 B"], [["AA0 B K"]], "words")["error_rate"] == 2 / 3


def test_bleu_has_every_reference_and_no_empty_one():
    references = [["x y", "a b c d e"], ["f g h i j k l m"]]
    bleu = measures.overlaps(["a b c d e", "f g h i"], references)["bleu"]
    assert bleu == pytest.approx(100 * np.exp(1 - 13 / 9))


def test_a_source_is_in_one_split_with_all_its_targets(tmp_path):
    lines = [f"{word}{i}\tt{i}{word}\n" for word in ("a", "A") for i in range(40)]
    (tmp_path / "x.tsv").write_text("".join(lines))
    task = Translate(path=str(tmp_path / "x.tsv")).load()
    rows = {s: np.concatenate([b.examples for b in own]) for s, own in task.data["buckets"].items()}
    assert sorted(np.concatenate([np.unique(own % 40) for own in rows.values()])) == list(range(40))
    assert not {pair.target for pair in task.source} & set(task.fitted["target"])
    with pytest.raises(ValueError, match=r"x\.tsv, line 11: 3 characters .*task\.max_length"):
        dataclasses.replace(task, tokens="characters", target_tokens="words", max_length=2).load()


def test_an_impossible_label_is_wrong_and_left_out_of_the_loss(tmp_path):
    write_speech(table := tmp_path / "x.csv", ["ab"] * 10)
    table.write_text(table.read_text().replace("4.wav,ab", "4.wav,aabbaa"))
    task = Speech(path=str(table), sample_rate=8000, stack=3).load()
    (note,) = task.notes
    assert note.startswith("1 of 10 transcripts are left out") and note.endswith("row 6")
    bucket = task.data["buckets"]["training"][-1]._replace(targets=np.arange(6))
    one_by_one = in_batches(10, 1, lambda examples: task.batch(bucket, examples))
    scores = mean_scores(task, [one_by_one], lambda batch: task.score(jnp.zeros((1, 6, 3)), batch))
    # Of the 3⁶ paths, C(6 + 2, 4) spell two different labels.
    assert scores["ctc_loss"] == pytest.approx(np.log(3**6 / 70))
    spelt = 9 * jax.nn.one_hot(jnp.array([[1, 2, 0, 0, 0, 0]]), 3)
    assert guess_scores(task, [one_by_one], lambda batch: spelt)["accuracy"] == pytest.approx(0.9)
    with pytest.raises(ValueError, match=r"of the training split has .*a label that training"):
        dataclasses.replace(task, fitted={"labels": ["b"]}).load()


def test_joined_sentences_stay_apart_and_only_training_masks_them(tmp_path):
    write_speech(table := tmp_path / "x.csv", ["ab"] * 10)
    table.write_text(table.read_text().replace(",ab", ",a b"))
    task = Speech(path=str(table), join_up_to=2, time_masking=0.5).load()
    bucket = task.data["buckets"]["training"][-1]
    plain, masked = jax.jit(
        lambda: [task.batch(bucket, bucket.examples, key) for key in (None, jax.random.key(0))]
    )()
    assert "".join(task.fitted["labels"][i - 1] for i in plain.targets[0][0]) == "a b a b "
    assert np.all(plain.inputs) and 0.4 < np.mean(masked.inputs != plain.inputs) < 0.7


def test_a_broken_recording_is_named_with_its_row(tmp_path):
    write_speech(tmp_path / "x.csv", ["ab"] * 4)
    (tmp_path / "2.wav").write_bytes(b"RIFF")
    with pytest.raises(ValueError, match=r"x\.csv, row 4: .*2\.wav is damaged"):
        Speech(path=str(tmp_path / "x.csv")).load()


def test_neither_the_size_of_writing_nor_the_pens_speed_matters(tmp_path):
    corners = np.random.default_rng(0).random((5, 4, 2))
    slow = np.insert(corners, 1, (corners[:, 0] + corners[:, 1]) / 2, 1) * 300 + 70
    inputs = []
    for samples in (corners, slow):
        rows = [(i, 0, x, y, "a") for i, points in enumerate(samples) for x, y in points]
        pd.DataFrame(rows, columns=["sample", "stroke", "x", "y", "text"]).to_csv(
            tmp_path / "x.csv"
        )
        task = Handwriting(path=str(tmp_path / "x.csv")).load()
        inputs.append(jax.jit(task.held_out("test").batch)(0).inputs)
    assert inputs[0].any()
    np.testing.assert_allclose(*inputs, atol=1e-4)
