"""The decisions of arm_simulator: a rod that stands in for an arm and its sensors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from softbot_models import differences
from softbot_models.actuators import Actuator, Chain, DeadTime, Lag
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.backbone.sensors import Imu, Sensor
from softbot_models.common import Array, InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.health import Health, Tally
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.pipeline.simulator.simulated_sensors import (
    ImuReading,
    SimulatedImu,
    ideal_sensors,
    sensor_kinds,
)
from softbot_models.recordings.episode import Episode, Series
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS
from softbot_models.rod import Arm, Rod, Simulator, Wrench, arm_actuator, plain_arm
from softbot_models.rod.dynamics import stages_for
from softbot_models.values import array, number

MAX_DELAY = 1.0  # s
_MAX_BACKLOG = 300_000_000  # ns; further behind the clock than this, time is skipped
_MAX_PUSH, _MAX_PUSH_TIME = 1000.0, 60.0  # N, s
_HEADING_STEP = 2.0  # rad from one IMU's heading to the next


@dataclass(frozen=True)
class SimulatorSettings(declare.Settings):
    """The parameters of arm_simulator."""

    arm: str = declare.text("", "Arm file; empty for the reference arm.", fixed=True)
    reliability: str = declare.reliability()
    frame_id: str = declare.text("base_link", "Name of the base frame.")
    rate: float = declare.real(100.0, "Hz of the steps and the tensions.", True, least=1, most=1000)
    marker_count: int = declare.count(5, "Markers, evenly spaced, the last at the tip.", 1, 200)
    use_arm_markers: bool = declare.flag(
        True, "Publish the arm file's markers instead, if it lists any.", fixed=True
    )
    marker_noise: float = declare.real(0.0, "m of noise added to each marker's axes.", most=1)
    drive_lag: float = declare.real(0.0, "Seconds: the drive's first-order time constant.", most=10)
    drive_delay: float = declare.real(0.0, "Seconds until a command starts to act.", most=MAX_DELAY)
    sensors: tuple[str, ...] = declare.listed(
        "Any of `markers`, `orientations`, `load_cells`, `imus`; empty for markers and the arm"
        " file's IMUs.",
        numeric=False,
        fixed=True,
    )
    marker_rate: float = declare.real(0.0, "Hz of the markers' poses; 0 for `rate`.")
    orientation_noise: float = declare.real(0.0, "rad of noise about each body's axes.", most=0.1)
    load_cell_rate: float = declare.real(0.0, "Hz of the load cells; 0 for `rate`.")
    load_cell_noise: float = declare.real(0.0, "N of noise added to each load cell.", most=100)
    imu_rate: float = declare.real(0.0, "Hz of the IMUs; 0 for `rate`.")
    imu_noise: float = declare.real(0.0, "rad of noise about each IMU's axes.", most=0.1)
    imu_drift: float = declare.real(
        0.0, "rad/s by which the IMUs' headings drift.", least=-1, most=1
    )
    imu_orientation: bool = declare.flag(True, "If false, IMUs give only acceleration and rates.")
    gyroscope_noise: float = declare.real(0.0, "rad/s of noise added to each rate.", most=1)
    accelerometer_noise: float = declare.real(0.0, "m/s² of noise added to each axis.", most=10)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("marker_rate", "load_cell_rate", "imu_rate"):
            if getattr(self, name) > self.rate:
                raise InputError(f"{name} cannot be above rate, which is {self.rate:g} Hz")

    def rate_and_noise(self, name: str) -> tuple[float, float]:
        """Return the rate (Hz) and the noise (m, rad or N) of the stream with this name."""
        rate, noise = {
            MARKERS: (self.marker_rate, self.marker_noise),
            ORIENTATIONS: (self.marker_rate, self.orientation_noise),
            LOAD_CELLS: (self.load_cell_rate, self.load_cell_noise),
        }.get(name, (self.imu_rate, self.imu_noise))
        return rate or self.rate, noise


class SimulatedArm:
    """Follows a clock (ns) in even steps, from rest under the inputs nearest to zero.

    A command passes the settings' dead time and lag, and becomes the inputs, as the drive would
    measure them. Those pass the actuator, and reach the tendons. So the lag of the arm's own
    ``motors`` comes after the inputs that are published, as it does in every model of that arm.

    Args:
        arm: Its description.
        settings: Those that are not fixed may be replaced while it runs.
        actuator: With one output for each tendon; by default that of the arm's ``motors``.
        sensors: What measures the arm at every step, beside the sensors of the settings.
    """

    def __init__(
        self,
        arm: Arm,
        settings: SimulatorSettings,
        actuator: Actuator | None = None,
        sensors: Sequence[Sensor] = (),
    ) -> None:
        self.commands = Tally("tension commands")
        self.pushes = Tally("pushes")
        self._push_steps = 0  # for which the push still acts
        rod = Rod(plain_arm(arm))
        self._actuator = actuator or arm_actuator(arm) or Lag((0.0,) * rod.tendon_count)
        if (outputs := self._actuator.output_size) != rod.tendon_count:
            raise InputError(
                f"the actuator has {outputs} outputs, and the arm {rod.tendon_count} tendons"
            )
        what = "inputs" if actuator else "tendons" if arm.plain else "motors"
        self._takes = f"the arm has {self._actuator.input_size} {what}"
        self._further = tuple(sensors)
        self._readout = StrainReadout(rod, rod.layout)
        self._period = round(1e9 / settings.rate)
        self._limits = actuator.input_range(*rod.arm.input_range) if actuator else arm.input_range
        self._commanded = self._held = np.clip(0.0, *self._limits)
        self.settings = settings
        self._drive_state = self._drive.rest(self._held, self._period / 1e9)[0]
        self._actuator_state, self._acting = self._actuator.rest(self._held, self._period / 1e9)
        self._idle = "with the motors at rest" if arm.motor_driven else "without tension"
        self._simulator = Simulator(rod, self._acting, stages=stages_for(rod), tolerance=1e-5)
        own = settings.use_arm_markers and arm.markers
        places = arm.marker_arc_lengths if own else arm.even_arc_lengths(settings.marker_count)
        self._stations = rod.stations(places)
        self._offsets = arm.marker_offsets if own else np.zeros((len(places), 3))
        self._marker_note = f"{len(places)}, {'as in the arm file' if own else 'evenly spaced'}"
        self.kinds = sensor_kinds(arm, settings.sensors)
        self.sensors = ideal_sensors(arm, self.kinds, Capture(places, self._offsets))
        imus = [each for each in self.sensors if isinstance(each, Imu)]
        self._imus = {
            imu.name: SimulatedImu(rod, imu.arc_length, _HEADING_STEP * number)
            for number, imu in enumerate(imus, start=1)
        }
        self._steps = -1  # the number of the last one that was yielded
        self._stamp: int | None = None
        self._skips = 0
        self._clipped = False
        self._failure = ""
        self._rng = np.random.default_rng(0)

    @property
    def settings(self) -> SimulatorSettings:
        """A new lag or dead time acts on the commands that are already under way."""
        return self._settings

    @settings.setter
    def settings(self, settings: SimulatorSettings) -> None:
        count = len(self._held)
        delay = DeadTime((settings.drive_delay,) * count, longest=MAX_DELAY)
        self._settings, self._drive = settings, Chain((delay, Lag((settings.drive_lag,) * count)))

    def command(self, tensions: Sequence[float] | Array) -> None:
        """Take the next step's inputs (inputs,). As a drive would, keep them in range."""
        values = np.array(tensions, dtype=float)
        if values.shape != self._held.shape:
            self.commands.refuse(f"{self._takes}, got {len(values)}")
        elif not np.isfinite(values).all():
            self.commands.refuse(f"{values.tolist()} is not finite")
        else:
            self.commands.accepted += 1
            self._commanded = np.clip(values, *self._limits)
            self._clipped = bool((self._commanded != values).any())

    def push(self, force: Sequence[float], arc_length: float, duration: float) -> None:
        """Let a force act from the next step on, in place of the last one.

        Args:
            force: (3,) in N in the base frame.
            arc_length: Where it acts, in m.
            duration: In s of simulated motion; 0 ends a push.
        """
        try:
            place = number("arc_length", arc_length, least=0, most=self._simulator.rod.length)
            seconds = number("duration", duration, least=0, most=_MAX_PUSH_TIME)
            wrench = Wrench(place, force)
            number("the force", math.hypot(*wrench.force), most=_MAX_PUSH)
        except InputError as error:
            self.pushes.refuse(error)
            return
        self.pushes.accepted += 1
        self._push_steps = -(-round(seconds * 1e9) // self._period)
        self._simulator.push([wrench] if self._push_steps else [])

    def advance(self, now: int) -> Iterator[tuple[int, Array, Array]]:
        """Yield a stamp, the inputs from then on, and the markers, for each step up to now."""
        if self._stamp is None or abs(now - self._stamp) > _MAX_BACKLOG + self._period:
            self._skips += self._stamp is not None
            self._stamp = now - self._period
        while self._stamp + self._period // 2 <= now:
            self._stamp += self._period
            try:
                self._simulator.advance(self._acting, self._period / 1e9)
            except InputError as error:
                self._failure = str(error)
                self._actuate()
                if self._push_steps:
                    self.pushes.refuse("the simulation does not converge under it")
                    self._end_push()
                return
            if self._push_steps == 1:
                self._end_push()
            self._push_steps = max(self._push_steps - 1, 0)
            rod, q = self._simulator.rod, self._simulator.q
            markers = rod.points(self._stations, q, self._acting, self._offsets)
            self._failure = ""
            self._actuate()
            self._steps += 1
            noise = self._rng.normal(0, self.settings.marker_noise, markers.shape)
            yield self._stamp, self._held, markers + noise

    @property
    def markers_due(self) -> bool:
        """Whether the cameras are on, and take a picture in this step."""
        return MARKERS in self.kinds and self._due(MARKERS)

    def measure(self) -> dict[str, Array]:
        """Return the values of each sensor that is due in this step, by its name, with its noise.

        The noise v is that of the residual, so the values change by the least d with
        residual(h + d, h) = v.
        """
        due = [(each, each.noise_std) for each in self._further]
        due += [
            (each, self.settings.rate_and_noise(each.name)[1])
            for each in self.sensors
            if self._due(each.name)
        ]
        measured = {}
        for sensor, deviation in due:
            true = measured[sensor.name] = sensor.predict(self._readout, self._simulator.state)
            if np.any(deviation):
                gain = differences.jacobian(partial(sensor.residual, predicted=true), true)
                noise = self._rng.normal(0, deviation, len(gain))
                measured[sensor.name] = true + np.linalg.pinv(gain, 1e-4) @ noise
        return measured

    def read_imu(self, name: str, measured: Array) -> ImuReading:
        """Return all that an IMU reports in this step, given what ``measure`` has for it (4,)."""
        settings, time = self.settings, self._steps * self._period / 1e9
        true = self._imus[name].read(time, self._simulator, measured, settings.imu_drift)
        return true._replace(
            angular_velocity=self._rng.normal(true.angular_velocity, settings.gyroscope_noise),
            acceleration=self._rng.normal(true.acceleration, settings.accelerometer_noise),
        )

    def record(self, commands: Array) -> Episode:
        """Give one row of commands (rows, inputs) a step, and return what a lab would record.

        A sensor's stamps are late by its latency. A step that fails raises an InputError.
        """
        commands = array("commands", commands, (None, len(self._held)))
        rows: list[tuple[int, Array, Array]] = []
        seen, measured = [], []
        for command in commands:
            self.command(command)
            rows += self.advance(0 if self._stamp is None else self._stamp + self._period)
            if self._failure:
                raise InputError(self._failure)
            seen.append(self._due(MARKERS))
            measured.append(now := self.measure())
            for name in filter(now.__contains__, self._imus):
                now[name] = self.read_imu(name, now[name]).orientation
        times = np.arange(len(rows)) * self._period / 1e9
        inputs, markers = (np.array([row[part] for row in rows]) for part in (1, 2))
        series = {}
        for each in (*self._further, *self.sensors):
            if steps := [step for step, row in enumerate(measured) if each.name in row]:
                values = np.array([measured[step][each.name] for step in steps])
                series[each.name] = Series(times[steps] + each.latency, values)
        markers = markers if MARKERS in self.kinds else markers[:, :0]
        return Episode(times, inputs, times[seen], markers[seen], measurements=series)

    def health(self, why_silent: str) -> Health:
        """Return the diagnostics."""
        values = {**self.commands.values(), **self.pushes.values(), "pushed": self._push_steps > 0}
        values["times that it fell behind"] = self._skips
        values["markers"] = self._marker_note if MARKERS in self.kinds else "none"
        values["other sensors"] = ", ".join(each.name for each in self.sensors) or "none"
        if self._failure or self._stamp is None:
            return Health(Level.ERROR, "stopped", self._failure or "waiting for the clock", values)
        if complaint := self.commands.complaint() or self.pushes.complaint():
            return Health(Level.WARN, "dropped", complaint, values)
        if self._clipped:
            return Health(
                Level.WARN, "clipped", "the command is clipped to the arm's range", values
            )
        idle = "" if self.commands.accepted else f", {self._idle}: {why_silent}"
        return Health(Level.OK, idle, "simulating" + idle, values)

    def _due(self, name: str) -> bool:
        """Return whether this step is the first at or after one of a stream's even instants."""
        rate, steps = self.settings.rate_and_noise(name)[0], self._steps
        return steps * rate // self.settings.rate > (steps - 1) * rate // self.settings.rate

    def _actuate(self) -> None:
        """Find the inputs of the next step, and what the tendons get in it."""
        step = self._period / 1e9
        self._drive_state, self._held = self._drive.step(self._drive_state, self._commanded, step)
        self._actuator_state, self._acting = self._actuator.step(
            self._actuator_state, self._held, step
        )

    def _end_push(self) -> None:
        self._push_steps = 0
        self._simulator.push([])
