"""Pairs of texts, sound and ink."""

import ncompress
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from lstm_jax.data import audio, tokens
from lstm_jax.data.ink import read_ink
from lstm_jax.data.pairs import read_pairs
from lstm_jax.data.table import Reading

UNIPEN = """.COORD T Y X
.SEGMENT WORD 0-2 OK "a b"
.PEN_DOWN
0 2 1
1 4 3
.PEN_UP
2 9 9
.PEN_DOWN
3 6 5
.PEN_UP
.SEGMENT WORD 3 ? "c"
.PEN_DOWN
4 8 7
"""


def pairs(path, text):
    path.write_bytes(text.encode())
    return [pair[1:] for pair in read_pairs(path, Reading(), [])]


@given(st.text("ab1é \u00a0'.,-!\u0301\u0915\u093f"), st.sampled_from(["characters", "words"]))
def test_joining_the_tokens_restores_the_line(text, unit):
    line = tokens.plain(text)
    assert tokens.join(tokens.split(line, unit), unit) == line


def test_a_word_keeps_its_vowel_signs():
    assert tokens.split("हिंदी भाषा!", "words") == ["हिंदी", "भाषा", "!"]


@pytest.mark.parametrize(
    "text",
    [
        'Say "hi".\tÇa va ?\nNo\tNon',
        '\ufeffSource\tTarget\r\n\r\nSay "hi". \tC\u0327a va\u00a0?\r\n\t\r\nNo\tNon\r\n',
        'Say "hi".\tÇa va ?\tCC BY\nNo\tNon\tCC BY\n',
        'A title\t\t\n\ttarget\tsource\n\tÇa va ?\tSay "hi".\n\tNon\tNo\n',
        '"Say ""hi""."\tÇa va ?\nNo\tNon\n',
        '"Say ""hi""."\t"Ça va ?"\n"No"\t"Non"\n',
    ],
)
def test_pairs_as_people_save_them(tmp_path, text):
    assert pairs(tmp_path / "x.tsv", text) == [('Say "hi".', "Ça va ?"), ("No", "Non")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\n\nc d\n", r"x\.tsv, line 3: 'c d' has no tab"),
        ("a\tb\nc\t \n", r"x\.tsv, line 2: the target is empty"),
        ("\n", r"x\.tsv (has no pairs|is empty)"),
    ],
)
def test_a_bad_pair_is_named_by_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        pairs(tmp_path / "x.tsv", text)


def test_a_guess_at_the_columns_is_shown(tmp_path):
    (tmp_path / "x.tsv").write_text('12\t"Hi, Tom."\tSalut.\n')
    read_pairs(tmp_path / "x.tsv", Reading(), notes := [])
    assert "'12' as the source and 'Hi, Tom.' as the target" in notes[0]


def test_a_lexicons_variants_are_one_word(tmp_path):
    text = ";;; A note\nread R IY1 D # verb\nread(2)  R EH1 D\n"
    assert pairs(tmp_path / "x.dict", text) == [("read", "R IY1 D"), ("read", "R EH1 D")]


@pytest.mark.parametrize(("rate", "name"), [(8000, "x.wav"), (44_100, "x.flac"), (6000, "x.WAV")])
def test_stereo_at_any_rate_is_the_same_sound(tmp_path, rate, name):
    def tone(rate, hertz=440):
        return np.sin(2 * np.pi * hertz * np.arange(rate) / rate)

    # Unless it is filtered out, this would fold down to 2 kHz.
    too_high = 0.1 * tone(rate, 6000) * (rate > 12_000)
    soundfile.write(tmp_path / name, np.c_[0.2 * tone(rate), 0.6 * tone(rate) + too_high], rate)
    heard = audio.read_audio(tmp_path / name, 8000)
    np.testing.assert_allclose(heard[50:-50], 0.4 * tone(8000)[50:-50], atol=2e-3)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "is empty"),
        ([0.0] * 800, "is empty"),
        ([np.nan] * 800, "has samples that are not finite"),
        ([0.1] * 121_000, "lasts 121 s; the limit is 120"),
    ],
)
def test_useless_sound_is_named(tmp_path, samples, message):
    soundfile.write(tmp_path / "x.wav", np.array(samples), 1000, "FLOAT")
    with pytest.raises(ValueError, match=rf"x\.wav {message}"):
        audio.read_audio(tmp_path / "x.wav", 8000)


@pytest.mark.parametrize("name", ["x.wav", "x.mp3", "x.flac"])
def test_a_file_that_is_cut_off_is_named(tmp_path, name):
    soundfile.write(path := tmp_path / name, np.random.default_rng(0).random(48_000) / 2, 16_000)
    assert len(audio.read_audio(path, 16_000)) == 48_000
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{name} is (cut off|damaged)"):
        audio.read_audio(path, 16_000)


def test_a_flac_of_unknown_length_is_read_up_to_the_limit(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "x.flac", np.sin(np.arange(16_000) / 5) / 2, 8000)
    whole, content = audio.read_audio(path, 8000), bytearray(path.read_bytes())
    content[22:42] = bytes(20)  # The count of samples, and their checksum.
    path.write_bytes(content)
    np.testing.assert_array_equal(audio.read_audio(path, 8000), whole)
    monkeypatch.setattr(audio, "MAX_SECONDS", 1)
    with pytest.raises(ValueError, match="longer than the limit"):
        audio.read_audio(path, 8000)


def test_the_same_ink_from_unipen_and_from_a_table(tmp_path):
    rows = ["Sample;Stroke;X;Y;Text", "p;1;1,0;2;a b", "p;1;3;4;", "q;1;7;8;c", "p;2;5;6;"]
    (tmp_path / "x.csv").write_text("\n".join(rows))
    (tmp_path / "x.dat").write_text(UNIPEN)
    (tmp_path / "x.Z").write_bytes(ncompress.compress(UNIPEN.encode()))
    for path in tmp_path.iterdir():
        inks = read_ink(path, Reading(), "text", [])
        found = [(ink.text, [stroke.tolist() for stroke in ink.strokes]) for ink in inks]
        assert found == [("a b", [[[1, 2], [3, 4]], [[5, 6]]]), ("c", [[[7, 8]]])]


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [("WORD 3", "WORD 4", 11), ("WORD 3", "WORD 2", 11), ("3 6 5", "3 6", 8)],
)
def test_damaged_ink_is_named_by_its_line(tmp_path, old, new, line):
    (tmp_path / "x.dat").write_text(UNIPEN.replace(old, new))
    with pytest.raises(ValueError, match=rf"x\.dat, line {line}:"):
        read_ink(tmp_path / "x.dat", Reading(), "text", [])


def test_a_bad_first_point_is_not_taken_for_units(tmp_path):
    (tmp_path / "x.csv").write_text("sample,stroke,x,y\n,,px,px\n1,1,n/a,2\n1,1,3,4\n")
    with pytest.raises(ValueError, match="row 3"):
        read_ink(tmp_path / "x.csv", Reading(), None, [])
