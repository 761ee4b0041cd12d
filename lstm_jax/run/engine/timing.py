"""The time that a step of training takes."""

import numpy as np


class StepTimes:
    """The median over steps, which a pause of the machine or a late compilation does not move."""

    def __init__(self) -> None:
        self._calls: list[tuple[float, float]] = []
        self._is_warm = False

    def add(self, seconds: float, steps: int) -> None:
        """A call that made `steps`, of all members together. The first may have compiled."""
        if self._is_warm and steps:
            self._calls.append((seconds / steps, steps))
        self._is_warm = True

    @property
    def median(self) -> float | None:
        """In seconds, or None if no step has been timed."""
        if not self._calls:
            return None
        seconds, steps = np.transpose(sorted(self._calls))
        return float(f"{seconds[np.searchsorted(np.cumsum(steps), steps.sum() / 2)]:.3g}")

    def saved(self) -> np.ndarray:
        """What a checkpoint keeps: the median, and the steps behind it."""
        return np.array([self.median or 0.0, sum(steps for _, steps in self._calls)])

    def restore(self, saved: np.ndarray) -> None:
        """Goes on from what `saved` gave."""
        self._calls = [(saved[0], saved[1])] if saved[1] else []
