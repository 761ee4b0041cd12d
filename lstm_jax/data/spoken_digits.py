"""The Free Spoken Digit Dataset, whose files are named `digit_speaker_take.wav`."""

import re
from pathlib import Path

from lstm_jax.data.location import find_data

_NAME = re.compile(r"(\d)_(.+)_(\d+)\.wav")
_TEST_TAKES = 5

Spoken = tuple[Path, str, str]


def spoken_digits(folder: str) -> tuple[list[Spoken], list[Spoken]]:
    """Each recording's path, digit and speaker: those to train on, and those of the test."""
    training: list[Spoken] = []
    test: list[Spoken] = []
    for path in sorted(find_data(folder, folder=True).glob("*.wav")):
        if not (name := _NAME.fullmatch(path.name)):
            raise ValueError(f"{path} is not named as digit_speaker_take.wav")
        (test if int(name[3]) < _TEST_TAKES else training).append((path, name[1], name[2]))
    if not (training and test):
        raise ValueError(f"{folder} must have takes both under {_TEST_TAKES} and from it on")
    return training, test
