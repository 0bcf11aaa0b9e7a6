"""Measure the run time of an optimizer as a function of its gradient evaluations."""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

CHECKPOINT_FRACTIONS = np.array([0, 1 / 16, 1 / 4, 1])  # of the steps, at which a run is timed
# A timing is reliable if it is at least this multiple of the time of a call that takes no step.
MIN_OVERHEAD_MULTIPLE = 3
MAX_REPEAT_COUNT = 4**7


class TimeModel(NamedTuple):
    """The cumulative evaluations and seconds of one run, at each checkpoint."""

    evaluations: np.ndarray
    seconds: np.ndarray

    def estimate_seconds(self, evaluations: np.ndarray) -> np.ndarray:
        """Interpolate between the checkpoints, and extrapolate proportionally beyond the last."""
        relative_evaluations = evaluations / self.evaluations[-1]
        extrapolation_factor = np.maximum(relative_evaluations, 1)
        return np.interp(evaluations, self.evaluations, self.seconds) * extrapolation_factor


def measure_time_model(run: Callable[[int, int], object], evaluations: np.ndarray) -> TimeModel:
    """Time ``run(step_count, repeat_count)``, given its cumulative ``evaluations`` at each step."""

    def measure_seconds(step_count: int, repeat_count: int = 1) -> float:
        start_time = time.perf_counter()
        jax.block_until_ready(run(step_count, repeat_count))
        return time.perf_counter() - start_time

    step_count = len(evaluations) - 1
    checkpoints = np.unique(np.ceil(CHECKPOINT_FRACTIONS * step_count).astype(int)).tolist()
    overhead = min(measure_seconds(0), measure_seconds(0))
    min_reliable_seconds = MIN_OVERHEAD_MULTIPLE * overhead

    repeat_count = 1
    full_seconds = measure_seconds(step_count)
    while full_seconds < min_reliable_seconds and repeat_count < MAX_REPEAT_COUNT:
        repeat_count *= 4
        full_seconds = measure_seconds(step_count, repeat_count)
    partial_seconds = [measure_seconds(steps, repeat_count) for steps in checkpoints[1:-1]]
    seconds = np.array([*partial_seconds, full_seconds])
    # Noise only adds time, so a shorter run is capped at the time of each longer one.
    seconds = np.minimum.accumulate(seconds[::-1])[::-1]

    # A timing that is too close to the overhead is replaced by its fraction of the full run.
    checkpoint_evaluations = evaluations[checkpoints]
    full_net_seconds = max(full_seconds - overhead, full_seconds / 2)
    proportional = full_net_seconds * checkpoint_evaluations[1:] / checkpoint_evaluations[-1]
    net_seconds = np.where(seconds < min_reliable_seconds, proportional, seconds - overhead)
    net_seconds = np.maximum.accumulate(net_seconds / repeat_count)
    return TimeModel(checkpoint_evaluations, np.append(0, net_seconds))
