"""What several test files use."""

import os
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("SOFTBOT_DATA", ROOT.parent / "shared" / "data"))
SECOND = 10**9
STEP = SECOND // 100


def smooth_tensions(times, seed=0, count=3):
    """Sums of sines from 0 to 32 N, which start from no tension."""
    rng = np.random.default_rng(seed)
    rates, phases = rng.uniform(0.7, 7, (count, 3)), rng.uniform(0, 7, (count, 3))
    waves = np.sin(times[:, None, None] * rates + phases).mean(axis=2)
    return 16 * (1 + waves) * np.sin(np.pi / 2 * np.minimum(times, 1))[:, None] ** 2


def tip_rms(first, second):
    """The RMS distance between the last markers of two runs, in mm."""
    return 1e3 * np.sqrt(np.nanmean(((first[:, -1] - second[:, -1]) ** 2).sum(axis=-1)))


def free_run_error(model, episode):
    return tip_rms(
        model.predict(episode.times, episode.inputs, episode.marker_times), episode.markers
    )
