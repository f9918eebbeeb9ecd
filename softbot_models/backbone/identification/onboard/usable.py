"""Checking recordings and their sensors before a fit without cameras."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.preparation import RECORD_INSTEAD
from softbot_models.backbone.identification.sensors.choice import described_sensors
from softbot_models.backbone.identification.sensors.screening import screened
from softbot_models.backbone.sensors import Imu, LoadCells, Sensor
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.recordings.streams import ORIENTATIONS
from softbot_models.rod import Arm

_SLOWEST = 0.25  # s between rows of inputs that can still show dynamics
_TENSIONS = (0.003, 3.0)  # of max_tension, between which load cells that read N have their span


def has_only_sensors(episodes: Sequence[Episode], arm: Arm, given: Sequence[Sensor]) -> bool:
    """Return whether no marker is ever seen, and there are sensors that need no cameras."""
    seen = any(np.isfinite(episode.markers).any() for episode in episodes)
    return not seen and bool(onboard_sensors(episodes, arm, given))


def onboard_sensors(episodes: Sequence[Episode], arm: Arm, given: Sequence[Sensor]) -> list[Sensor]:
    """Return the given sensors, and the recordings' other IMUs and load cells."""
    found = described_sensors(episodes, arm, Capture.ideal(np.empty(0)))
    taken = {ORIENTATIONS, *(sensor.name for sensor in given)}
    return [*given, *(sensor for sensor in found if sensor.name not in taken)]


def usable_episodes(episodes: Sequence[Episode], sensors: Sequence[Sensor]) -> list[Episode]:
    """Return the parts between gaps in which a sensor measures, with markers (rows, 0, 3)."""
    parts = [
        part.with_markers(np.empty((len(part.times), 0, 3)))
        for episode in episodes
        for part in episode.split_at_gaps()
        if part.duration > 0 and any(len(_samples([part], each)) >= 10 for each in sensors)
    ]
    if not parts:
        raise InputError(
            "the recordings have no markers, and no IMU or load cell measures while the inputs"
            f" last; a fit needs one of them. {RECORD_INSTEAD}"
        )
    if len(counts := sorted({part.inputs.shape[1] for part in parts})) > 1:
        raise InputError(f"the recordings do not match: they have {counts} inputs")
    if not np.ptp(np.vstack([part.inputs for part in parts]), axis=0).any():
        raise InputError(f"the inputs never change, so the data shows nothing. {RECORD_INSTEAD}")
    if (interval := np.median(np.concatenate([np.diff(part.times) for part in parts]))) > _SLOWEST:
        raise InputError(
            f"the rows are {interval:.3g} s apart, and a fit without markers needs a motion; if"
            f" time is not in seconds, set --time-unit. {RECORD_INSTEAD}"
        )
    return parts


def usable_sensors(
    given: Sequence[Sensor], episodes: Sequence[Episode], arm: Arm
) -> tuple[list[Sensor], list[Episode], list[str]]:
    """Return what ``screened`` does for the recordings' own sensors, after the given ones."""
    found, episodes, faults = screened(
        onboard_sensors(episodes, arm, given)[len(given) :], episodes
    )
    if not (given or found):
        raise InputError(f"the recordings have no markers; {'; '.join(faults)}. {RECORD_INSTEAD}")
    for sensor in found:
        if isinstance(sensor, Imu) and not any(arm.gravity):
            raise InputError(
                "an IMU measures against gravity, and the arm file has none; give its gravity in"
                " the base frame"
            )
        if isinstance(sensor, LoadCells):
            values = np.delete(_samples(episodes, sensor), sensor.unused, axis=1)
            span = np.ptp(np.nanpercentile(values, (1, 99), axis=0), axis=0).max()
            if not _TENSIONS[0] < span / max(arm.max_tensions) < _TENSIONS[1]:
                raise InputError(
                    f"the load cells change by up to {span:.3g}, and max_tension is"
                    f" {max(arm.max_tensions):g} N. Convert them to N with --load-cell-scale"
                )
    return [*given, *found], episodes, faults


def _samples(episodes: Sequence[Episode], sensor: Sensor) -> Array:
    """Return the rows (samples, values) in which a sensor measured anything."""
    own = [e.measurements[sensor.name].values for e in episodes if sensor.name in e.measurements]
    values = np.vstack(own or [np.empty((0, 0))])
    return values[np.isfinite(values).any(axis=1)]
