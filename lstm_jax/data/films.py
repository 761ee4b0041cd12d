"""Clips of frames, `(clip, time, height, width, channels)`: read from a file, or generated."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lstm_jax.data.npz import numbers_in, read_npz

SIZE = 32
_MOST_CHANNELS = 4
# A seven-segment display, 14 by 8: each segment's rows and columns, and the digits that light it.
_SEGMENTS = (
    (np.s_[:2, :], "02356789"),
    (np.s_[6:8, :], "2345689"),
    (np.s_[12:, :], "0235689"),
    (np.s_[:8, :2], "045689"),
    (np.s_[:8, 6:], "01234789"),
    (np.s_[6:, :2], "0268"),
    (np.s_[6:, 6:], "013456789"),
)
_GLYPH = np.array([14, 8])
_SPEED = 2


def read_clips(path: Path) -> np.ndarray:
    """The array `frames`, with or without its first and last axes."""
    frames = numbers_in(read_npz(path), ("frames", "x"), path)
    clips = frames if frames.ndim > 3 and frames.shape[-1] <= _MOST_CHANNELS else frames[..., None]
    clips = frames if frames.ndim == 5 else clips[None] if clips.ndim == 4 else clips
    if clips.ndim != 5:
        raise ValueError(
            f"{path}: expected frames of shape (time, height, width), with or without clips before "
            f"and channels after; got {frames.shape}"
        )
    return clips


def moving_digits(count: int, length: int) -> NDArray[np.uint8]:
    """Two digits in each clip, which bounce off the walls (Srivastava et al. 2015)."""
    glyphs = np.zeros((10, *_GLYPH), np.uint8)
    for segment, digits in _SEGMENTS:
        glyphs[list(map(int, digits)), *segment] = 1
    random, room = np.random.RandomState(0), SIZE - _GLYPH
    clips = np.zeros((count, length, SIZE, SIZE, 1), np.uint8)
    for clip in (*clips, *clips):
        glyph, angle = glyphs[random.randint(10)], random.uniform(0, 2 * np.pi)
        velocity = _SPEED * np.array([np.sin(angle), np.cos(angle)])
        straight = random.uniform(0, room) + np.arange(length)[:, None] * velocity
        corners = (room - np.abs(straight % (2 * room) - room)).round().astype(int)
        for frame, (top, left) in zip(clip, corners, strict=True):
            frame[top : top + _GLYPH[0], left : left + _GLYPH[1], 0] |= glyph
    return clips
