"""Measuring rivals fairly: in turn, in one process, on the same machine state."""

import gc
import math
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

Work = Callable[[], object]
"""Does one whole pass and waits for it to finish."""
Clock = Callable[[], float]


def interleaved(
    rivals: Mapping[str, Work], seconds: float, clock: Clock = time.perf_counter
) -> dict[str, float]:
    """The median seconds per pass of each rival, from rounds that fill about `seconds` each."""
    rounds = 7
    repeats = {}
    for name, work in rivals.items():
        work()
        repeats[name] = max(1, int(seconds / rounds / _timed(work, clock)))
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            time.sleep(0.02)  # Lets the previous rival's threads stop spinning.
            work()
            samples[name] += [_timed(work, clock) for _ in range(repeats[name])]
    return {name: statistics.median(times) for name, times in samples.items()}


def in_a_fresh_process(function: Callable[..., float], *arguments: object) -> float:
    """For figures of memory, since allocators keep what an earlier pass freed."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_megabytes(work: Work, passes: int = 3) -> float:
    """How far the passes raise this process's resident memory. Needs Linux."""
    gc.collect()  # JAX frees the host's copy of an input late, which would hide a pass's memory.
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_kilobytes("VmRSS")
    for _ in range(passes):
        work()
    return (_status_kilobytes("VmHWM") - before) / 1024


def geometric_mean(ratios: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, ratios)))


def _timed(work: Work, clock: Clock) -> float:
    start = clock()
    work()
    return clock() - start


def _status_kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])
