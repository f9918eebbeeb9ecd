"""The sensors of a simulated arm, beside its markers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.backbone.sensors import Imu, LoadCells, Orientations, Sensor
from softbot_models.common import Array, InputError, unknown
from softbot_models.recordings.episode import COMMANDS, Episode, Series
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_name
from softbot_models.rod import Arm, Rod, Simulator, simulate
from softbot_models.rod.dynamics import stages_for

IMUS = "imus"
KINDS = (MARKERS, ORIENTATIONS, LOAD_CELLS, IMUS)
_IMU_COUNT = 2  # of an arm file that lists none


def sensor_kinds(arm: Arm, asked: Sequence[str]) -> tuple[str, ...]:
    """Return the ``KINDS`` that an arm is to carry, and refuse those that it cannot.

    Args:
        arm: Its description.
        asked: Empty for markers, and the IMUs if the arm file lists any.
    """
    for kind in asked:
        if kind not in KINDS:
            raise unknown("sensor", str(kind), KINDS)
    if LOAD_CELLS in asked and not arm.motor_driven:
        raise InputError(
            "load_cells are for an arm whose motors hold a position; this arm's inputs are its"
            " tensions already"
        )
    if ORIENTATIONS in asked and MARKERS not in asked:
        raise InputError("orientations come in the markers' poses, so name markers too")
    return tuple(asked) or (MARKERS, *[IMUS] * bool(arm.imus))


def ideal_sensors(arm: Arm, kinds: Sequence[str], capture: Capture) -> list[Sensor]:
    """Return sensors that are mounted straight, and have no error of gain or zero.

    Args:
        arm: Places the IMUs; without any, one is at the middle and one at the tip.
        kinds: Of ``KINDS``.
        capture: Places the markers' bodies.
    """
    sensors: list[Sensor] = []
    if ORIENTATIONS in kinds:
        sensors.append(Orientations(arc_lengths=capture.arc_lengths, mountings=0 * capture.offsets))
    if LOAD_CELLS in kinds:
        sensors.append(LoadCells(gains=np.ones(len(arm.tendons)), zeros=np.zeros(len(arm.tendons))))
    if IMUS in kinds:
        places = [imu.arc_length for imu in arm.imus] or arm.even_arc_lengths(_IMU_COUNT).tolist()
        sensors += [Imu(name=imu_name(i), arc_length=s) for i, s in enumerate(places, start=1)]
    return [sensor.placed(arm, capture) for sensor in sensors]


def measured_run(
    arm: Arm,
    script: Episode,
    capture: Capture,
    sensors: Sequence[Sensor],
    progress: Callable[[], object] = lambda: None,
) -> Episode:
    """Simulate a script from rest, and return it with one exact measurement for each row.

    Args:
        arm: Its description.
        script: The inputs, in the drive's unit.
        capture: Where the markers sit, in the base frame; it may have none if there are sensors.
        sensors: What else measures the arm.
        progress: Called once for each row.
    """
    rod, times = Rod(arm), script.times
    series = {name: each for name, each in script.measurements.items() if name == COMMANDS}
    if not sensors:  # markers need no whole states, so many rows run in one call
        places, offsets = capture.arc_lengths, capture.offsets
        seen = simulate(rod, times, script.inputs, places, progress=progress, offsets=offsets)
        return replace(script.with_markers(seen), measurements=series)
    simulator = Simulator(rod, script.inputs[0], stages=stages_for(rod))
    states = [simulator.state]
    for inputs, duration in zip(script.inputs, np.diff(times), strict=False):
        simulator.advance(inputs, duration)
        states.append(simulator.state)
        progress()
    readout, run = StrainReadout(rod, rod.layout), np.array(states)
    seen = readout.markers(run, capture) if len(capture.offsets) else np.empty((len(run), 0, 3))
    series |= {each.name: Series(times, each.predict(readout, run)) for each in sensors}
    return replace(script.with_markers(seen), measurements=series)


class ImuReading(NamedTuple):
    """The vectors are (3,) in the IMU's own frame, as means since its last reading."""

    orientation: Array  # x, y, z, w in a world of its own with z up
    angular_velocity: Array  # rad/s
    acceleration: Array  # m/s^2; at rest it is g, upward


class SimulatedImu:
    """What an IMU reports beyond ``Imu.predict``: a heading of its own, rates and acceleration.

    Over the time T since the last reading, the angular velocity is log(R0' R) / T, and the
    acceleration R' ((v - v0) / T - g), for its cross-section's rotation R and velocity v.

    Args:
        rod: Which carries it.
        arc_length: In m.
        heading: In rad about the vertical, at the start.
    """

    def __init__(self, rod: Rod, arc_length: float, heading: float) -> None:
        self._station, self._gravity = rod.stations([arc_length]), np.array(rod.arm.gravity)
        self._heading = heading
        self._last: tuple[float, Rotation, Array] | None = None

    def read(self, time: float, simulator: Simulator, measured: Array, drift: float) -> ImuReading:
        """Return the reading.

        Args:
            time: In s of simulated motion.
            simulator: At that time.
            measured: (4,), the orientation with a heading of 0.
            drift: Of the heading since the last reading, in rad/s.
        """
        _, (quaternion,), (velocity,) = self._station.shape(simulator.q, simulator.rates)
        section = Rotation.from_quat(quaternion)
        then, section_then, velocity_then = self._last or (time, section, velocity)
        self._last, interval = (time, section, velocity), max(time - then, 1e-9)
        self._heading += drift * (time - then)
        return ImuReading(
            (Rotation.from_rotvec([0, 0, self._heading]) * Rotation.from_quat(measured)).as_quat(),
            (section_then.inv() * section).as_rotvec() / interval,
            section.inv().apply((velocity - velocity_then) / interval - self._gravity),
        )
