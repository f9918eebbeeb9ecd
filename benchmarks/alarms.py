"""Scripted runs of the monitor with the shipped model and the default latch."""

from itertools import product

import numpy as np
from common import show

from softbot_models.backbone import load_model
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor

MODEL, RNG = load_model(), np.random.default_rng(0)


def follow(script):
    """Return the level, the bound and the tip's speed at each row, at 100 Hz."""
    predictor, monitor, rows = (
        Predictor(MODEL),
        Monitor(MODEL, MonitorSettings(start_at_rest=True)),
        [],
    )
    for index, tensions in enumerate(script.tolist(), start=1):
        state = predictor.push(index * 10**7, tensions)
        status = monitor.judge(state.stamp, state, state.stamp)[-1]
        rows.append((status.level, status.forces.bound_force, status.forces.tip_speed))
    return np.array(rows).T


def steps():
    delays, releases, swings = [], [], []
    while len(delays) < 50:
        start, goal = RNG.uniform(0, 35, (2, 3))
        levels, bounds, _ = follow(np.repeat([start, goal], [20, 1500], axis=0))
        if bounds.max() >= 100:
            delays.append((levels == Level.ERROR).argmax() - 20)
            last = np.flatnonzero(levels == Level.ERROR)[-1] + 1
            releases.append((last - np.flatnonzero(bounds >= 90)[-1]) / 100)
            swings.append((np.flatnonzero(levels != Level.OK)[-1] + 1 - 20) / 100)
    rows = [
        ("samples from the step to ERROR", delays),
        ("s from a bound under 90 N to the release", releases),
        ("s from the step to OK", swings),
    ]
    show(
        "50 steps of tension",
        [("", "median", "greatest"), *((n, f"{np.median(v):g}", f"{max(v):g}") for n, v in rows)],
    )


def calm():
    resting = [follow(np.tile(t, (5, 1))) for t in product(np.linspace(-0.5, 35, 8), repeat=3)]
    corners = np.array(list(product((0.0, 35.0), repeat=3)))
    stops = np.vstack([corners, RNG.permutation(corners), RNG.uniform(0, 35, (24, 3))])
    places = np.arange(0, len(stops) - 1, 1 / 1500)  # 15 s for each move
    eased = np.floor(places) + (1 - np.cos(np.pi * (places % 1))) / 2
    slow = follow(np.column_stack([np.interp(eased, range(len(stops)), u) for u in stops.T]))
    runs = {"at rest": np.hstack(resting), "tip under 0.05 m/s": slow[:, slow[2] < 0.05]}
    rows = [
        (n, len(v.T), (v[0] != Level.OK).sum(), f"{v[1].max():.1f} N", f"{v[2].max():.3f} m/s")
        for n, v in runs.items()
    ]
    show(
        "Over the whole range of tensions",
        [("", "samples", "not OK", "greatest bound", "greatest speed"), *rows],
    )


if __name__ == "__main__":
    steps()
    calm()
