"""Piano rolls, `(time, 88)`, from JSON and MIDI files, and back to MIDI."""

import bisect
import collections
import heapq
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import mido  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from lstm_jax.data.checks import check_size, parsing
from lstm_jax.data.text import read_text

Roll = NDArray[np.bool_]
Note = tuple[int, int, int]
"""A pitch, and when it starts and ends."""

KEYS, LOWEST_NOTE = 88, 21
MAX_FRAMES = 100_000
MAX_MIDI_BYTES = 16 * 2**20
MIDI_SUFFIXES = (".mid", ".midi")
_DRUMS, _PEDAL, _PEDAL_DOWN = 9, 64, 64
_LAST_TICK = 2**53
# Such bytes each say that a number goes on, and mido takes quadratic time to follow them.
_ENDLESS_NUMBER = re.compile(rb"(?<![\x80-\xff])[\x80-\xff]{4096}")
_SPLIT_NAMES = {"train": "training", "valid": "validation"}


def read_pieces(path: Path) -> dict[str, list[Roll]] | list[Roll]:
    """A JSON list of pieces, or one for each split. A piece lists each frame's MIDI notes."""
    text = read_text(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    if not isinstance(content, dict):
        return _rolls(content, str(path))
    splits = {_SPLIT_NAMES.get(name.lower(), name.lower()): v for name, v in content.items()}
    wanted = ("training", "validation", "test")
    if not splits.keys() >= set(wanted):
        raise ValueError(f"{path} needs the keys train, valid and test; it has {list(content)[:9]}")
    return {name: _rolls(splits[name], f"{path}, {name}") for name in wanted}


def read_midi(path: Path, frames_per_beat: int, format_1: bool = False) -> Roll:
    """Every note but the drums. One beyond the piano moves by octaves until it is on it.

    With `format_1`, notes end as they did for a run folder of that format.
    """
    check_size(path, path.stat().st_size, MAX_MIDI_BYTES)
    content = path.read_bytes()
    with parsing(path, "MIDI file"):
        if _ENDLESS_NUMBER.search(content):
            raise ValueError("a number in it has no end")
        file = mido.MidiFile(file=io.BytesIO(content), clip=True)
    if file.ticks_per_beat <= 0:
        raise ValueError(f"{path} is timed in film frames, not in beats")
    if file.type == 2 and not format_1:  # Its tracks are played one after another.
        file.tracks = [list(itertools.chain(*file.tracks))]
    # mido's own merge_tracks copies and checks every message three times.
    timed = (zip(itertools.accumulate(m.time for m in t), t, strict=True) for t in file.tracks)
    messages = heapq.merge(*timed, key=lambda pair: pair[0])

    def frame(tick: int) -> int:
        return int(min(tick, _LAST_TICK) * frames_per_beat / file.ticks_per_beat + 0.5)

    notes = [(note, frame(start), frame(end)) for note, start, end in _notes(messages, format_1)]
    length = max((max(end, start + 1) for _, start, end in notes), default=0)
    if not 2 <= length <= MAX_FRAMES:
        raise ValueError(f"{path} has notes in {length:,} frames; expected 2 to {MAX_FRAMES:,}")
    roll = np.zeros((length, KEYS), bool)
    for note, start, end in notes:
        octaves = range((note - LOWEST_NOTE) % 12, KEYS, 12)
        key = min(max(note - LOWEST_NOTE, octaves[0]), octaves[-1])
        roll[start : max(end, start + 1), key] = True
    return roll


def as_midi(roll: Roll, frames_per_beat: int) -> bytes:
    """A key that stays down over several frames is one note."""
    ticks_per_frame, track, last = 480 // frames_per_beat, mido.MidiTrack(), 0
    changes = np.diff(roll.astype(int), axis=0, prepend=0, append=0)
    for frame, key in np.argwhere(changes).tolist():
        kind = "note_on" if changes[frame, key] > 0 else "note_off"
        track.append(
            mido.Message(kind, note=key + LOWEST_NOTE, time=(frame - last) * ticks_per_frame)
        )
        last = frame
    content = io.BytesIO()
    mido.MidiFile(ticks_per_beat=ticks_per_frame * frames_per_beat, tracks=[track]).save(
        file=content
    )
    return content.getvalue()


def _notes(messages: Iterable[tuple[int, Any]], format_1: bool) -> Iterator[Note]:
    """In ticks. Where strokes of a key overlap, some programs release each, and some only one."""
    down: dict[tuple[int, int], list[int]] = collections.defaultdict(list)
    unreleased: dict[tuple[int, int], list[int]] = collections.defaultdict(list)
    pedalled: dict[int, list[tuple[int, int]]] = {}
    tick = 0
    for tick, message in messages:
        if message.is_cc(_PEDAL) and not format_1:
            if message.value >= _PEDAL_DOWN:
                pedalled.setdefault(message.channel, [])
            else:
                yield from ((*held, tick) for held in pedalled.pop(message.channel, []))
        elif message.type in ("note_on", "note_off") and message.channel != _DRUMS:
            key, struck = (message.channel, message.note), message.type == "note_on"
            struck = struck and message.velocity > 0
            if (format_1 or not struck) and (starts := down[key] or unreleased[key]):
                # The next stroke may be written before the release of the last, at one tick.
                count = max(bisect.bisect_left(starts, tick), 1) if down[key] else 1
                first, *others = starts[:count]
                del starts[:count]
                unreleased[key] += others
                if message.channel in pedalled:
                    pedalled[message.channel].append((message.note, first))
                else:
                    yield message.note, first, tick
            if struck:
                down[key].append(tick)
    yield from ((note, starts[0], tick) for (_, note), starts in down.items() if starts)
    yield from ((*held, tick) for notes in pedalled.values() for held in notes)


def _rolls(pieces: Any, place: str) -> list[Roll]:
    if not isinstance(pieces, list) or not pieces:
        raise ValueError(f"{place}: expected a list of pieces")
    return [_roll(piece, f"{place}, piece {number}") for number, piece in enumerate(pieces, 1)]


def _roll(piece: Any, place: str) -> Roll:
    if not isinstance(piece, list) or not 2 <= len(piece) <= MAX_FRAMES:
        raise ValueError(f"{place}: expected a list of 2 to {MAX_FRAMES:,} frames")
    roll, keys = np.zeros((len(piece), KEYS), bool), range(LOWEST_NOTE, LOWEST_NOTE + KEYS)
    for index, notes in enumerate(piece):
        if not isinstance(notes, list) or not all(note in keys for note in notes):
            raise ValueError(f"{place}, frame {index + 1}: expected a list of notes from 21 to 108")
        roll[index, [int(note) - LOWEST_NOTE for note in notes]] = True
    return roll
