"""Sound files, and the log-mel spectra by which a model hears them."""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lstm_jax.data.checks import LARGEST

MAX_SECONDS = 120
MAX_SAMPLE_RATE = 384_000
MAX_CHANNELS = 32
WINDOW_SECONDS, HOP_SECONDS = 0.025, 0.01
# An MP3's length may be an estimate, and a WAV written to a pipe states the largest that it can.
_LEAST_SHARE, _UNKNOWN_SIZE = 0.9, 0x7FFF_0000
# What libsndfile reports of a FLAC that was written to a pipe.
_UNKNOWN_FRAMES = 2**63 - 1
_BLOCK_SAMPLES = 2**24
_LEAST_POWER = 1e-10
# Slaney's mel scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HERTZ, _KNEE_MELS, _MELS_PER_NAT = 1000, 15, 27 / np.log(6.4)


def read_audio(path: Path, sample_rate: int) -> NDArray[np.float32]:
    """The mean of the file's channels, resampled."""
    import soundfile  # type: ignore[import-untyped]
    from scipy.signal import resample_poly  # type: ignore[import-untyped]

    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            if file.samplerate > MAX_SAMPLE_RATE or file.channels > MAX_CHANNELS:
                raise ValueError(
                    f"{path} is past the limit of {MAX_SAMPLE_RATE} Hz or {MAX_CHANNELS} channels"
                )
            stated = 0 if file.frames == _UNKNOWN_FRAMES else file.frames
            if (seconds := stated / file.samplerate) > MAX_SECONDS:
                raise ValueError(f"{path} lasts {seconds:.0f} s; the limit is {MAX_SECONDS} s")
            samples, rate = _mono(file, path), file.samplerate
            if len(samples) < _LEAST_SHARE * stated or _lacks_bytes(file.extra_info):
                raise ValueError(f"{path} is cut off: it has less sound than its header states")
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"{path} is damaged, or is not WAV, FLAC, Ogg or MP3: {error.error_string}"
        ) from error
    if len(samples) < WINDOW_SECONDS * rate or not samples.any():
        raise ValueError(f"{path} is empty: it is silent, or shorter than {WINDOW_SECONDS} s")
    return resample_poly(samples, sample_rate, rate)


def _mono(file: Any, path: Path) -> NDArray[np.float32]:
    """Block by block, since all channels at once can take 6 GB within the limits."""
    means, frames = [np.zeros(0, np.float32)], _BLOCK_SAMPLES // file.channels
    if file.frames == _UNKNOWN_FRAMES:  # soundfile seeks after each read, which fails at the end.
        file.seekable = lambda: False
    for start in range(0, file.frames, frames):
        block = file.read(frames, "float32", always_2d=True)
        if not (np.isfinite(block).all() and np.abs(block).max(initial=0) <= LARGEST):
            raise ValueError(f"{path} has samples that are not finite, or beyond {LARGEST:g}")
        if start + len(block) > MAX_SECONDS * file.samplerate:
            raise ValueError(f"{path} lasts longer than the limit of {MAX_SECONDS} s")
        means.append(block.mean(1))
        if len(block) < frames:
            break
    return np.concatenate(means)


def _lacks_bytes(log: str) -> bool:
    """libsndfile reads what there is of a WAV, and tells of the rest only in its log."""
    sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", log, re.MULTILINE)
    return sizes is not None and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE


def log_mel(samples: np.ndarray, sample_rate: int, mels: int) -> NDArray[np.float32]:
    """The natural logarithm of the power in each band, `(frames, mels)`, under Hann windows."""
    window, hop = round(WINDOW_SECONDS * sample_rate), round(HOP_SECONDS * sample_rate)
    frames = np.lib.stride_tricks.sliding_window_view(samples, window)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2
    bands = power @ mel_filters(sample_rate, mels)
    return np.log(np.maximum(bands, _LEAST_POWER)).astype(np.float32)


@functools.cache
def mel_filters(sample_rate: int, mels: int) -> NDArray[np.float64]:
    """Triangles of unit area, `(frequencies, mels)`, evenly spaced in mels up to half the rate."""
    top = _KNEE_MELS + _MELS_PER_NAT * np.log(sample_rate / 2 / _KNEE_HERTZ)
    above = np.linspace(0, top, mels + 2) - _KNEE_MELS
    edges = _KNEE_HERTZ * np.where(above < 0, 1 + above / _KNEE_MELS, np.exp(above / _MELS_PER_NAT))
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(round(WINDOW_SECONDS * sample_rate), 1 / sample_rate)[:, None]
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    if not (triangles > 0).any(0).all():
        raise ValueError(f"{mels} mels are too many for {sample_rate} Hz: a band would be empty")
    return np.maximum(triangles, 0) * 2 / (high - low)
