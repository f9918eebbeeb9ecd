"""Adding the recordings' other sensors to a calibration that markers have brought near."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.sensors.matching import matched
from softbot_models.backbone.identification.sensors.readings import last_runs
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import LoadCells, Sensor
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

_DESCENTS = 3
_NEWTONS = 2.5  # factor around 1, within which a gain is the error of the model's scale of forces
_ALIKE = 1.6  # factor around the cells' median gain, beyond which one is in a unit of its own
_SLACK = 0.05  # of the time: a tendon that is slack for this long shows its cell's zero
_UNTARED = 0.2  # of max_tension: a greater excess over the model's tension is a cell's zero
_WORSE = 1.25  # factor by which the markers' error may grow


class Joined(NamedTuple):
    """The result of ``joined``."""

    calibration: Calibration
    apart: list[Sensor]  # that follow the arm, but have no say in its calibration
    notes: list[str]


def joined(
    calibration: Calibration,
    sensors: Sequence[Sensor],
    episodes: Sequence[Episode],
    result: Callable[[Calibration], tuple[BackboneModel, Sequence[Episode]]],
) -> Joined:
    """Go on with those sensors that belong to the arm, unless they spoil the markers' fit.

    Args:
        calibration: By markers, after ``refine``. It stays as it is.
        sensors: From ``screened``.
        episodes: What it was refined on.
        result: Gives a calibration's rod, and the recordings as that takes them.
    """
    if not sensors:
        return Joined(calibration, [], [])
    model, driven = result(calibration)
    found, notes = matched(model, sensors, driven)
    starts, apart = list[Sensor](), list[Sensor]()
    for sensor in found:
        if not isinstance(sensor, LoadCells):
            starts.append(sensor)
        elif cells := _in_newtons(sensor, model, driven):
            starts.append(cells)
            notes += [
                f"load cell {cell + 1} reads {cells.zeros[cell]:.3g} N with a slack tendon, by the"
                " model. If that is a real preload and not the cell's zero, check the motor's zero"
                for cell in np.flatnonzero(_untared(cells, model))
            ]
        else:
            apart.append(sensor)
            gains = ", ".join(f"{gain:.3g}" for gain in np.delete(sensor.gains, sensor.unused))
            notes.append(
                f"the load cells read {gains} for each N of the model, so they do not set its scale"
                " of forces. Convert them to N with --load-cell-scale, or else check the masses"
            )
    if not starts:
        return Joined(calibration, apart, notes)
    try:
        joint = calibration.with_sensors(starts)
        joint.refine(episodes, _DESCENTS)
        if joint.error < _WORSE * calibration.error or joint.excess < 1:
            return Joined(joint, apart, notes)
    except InputError:  # they lead to an arm that cannot be simulated
        pass
    notes.append(
        f"no arm explains {', '.join(each.name for each in starts)} and the markers together, so"
        " the markers alone have calibrated it"
    )
    return Joined(calibration, found, notes)


def _in_newtons(
    cells: LoadCells, model: BackboneModel, episodes: Sequence[Episode]
) -> LoadCells | None:
    """Return the cells as their maker meant them, if they can be in N: the prior of a calibration.

    The gain is 1. The zero is 0, unless the readings of a slack tendon show another, or they
    are far above the model's tension.
    """
    gains = np.delete(cells.gains, cells.unused)
    usual = np.median(gains)
    if gains.min() <= 0 or not 1 / _NEWTONS < usual < _NEWTONS:
        return None
    (run,) = last_runs(model, [cells], episodes)
    slack = (model.readout.base_tensions(run.states(cells.latency)) == 0).mean(axis=0) > _SLACK
    read = np.where(np.isfinite(run.values).any(axis=0), run.values, 0.0)
    least = np.nanpercentile(read, 100 * _SLACK / 2, axis=0)
    own = np.abs(np.log(np.abs(cells.gains) / usual)) > np.log(_ALIKE)
    zeros = np.where(slack | (least < 0), least, cells.zeros * _untared(cells, model))
    return replace(cells, gains=np.where(own, np.abs(cells.gains) / usual, 1.0), zeros=zeros)


def _untared(cells: LoadCells, model: BackboneModel) -> Array:
    """Return which cells (tendons,) have a zero that could only be a high preload otherwise."""
    assert model.mechanics is not None
    return cells.zeros > _UNTARED * model.mechanics.arm.max_tensions
