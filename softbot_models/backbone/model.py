"""A fitted model of one arm."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models.actuators import Actuator, Chain
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.base import NO_PAYLOAD, Dynamics, Mechanics
from softbot_models.backbone.dynamics.energy import ArmEnergy
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.error_model import ErrorModel, Thresholds
from softbot_models.backbone.io.contents import contents, digest
from softbot_models.backbone.io.parts import part_from_dict
from softbot_models.backbone.readout.base import Readout
from softbot_models.backbone.sampling import (
    grid_inputs,
    interpolated_inputs,
    mean_inputs,
    pose_rows,
)
from softbot_models.backbone.sensors import Markers, Sensor
from softbot_models.common import Array, InputError
from softbot_models.rod import Arm
from softbot_models.values import array, instance, integer, listed, number

RANGE_MARGIN = 0.05  # of each input's span
ABSURD_SPANS = 100  # an input this many spans outside the range is a fault, not a load
LEAST_ERROR = 0.004  # of the length, by which a real arm strays from the best of models
MAX_STEPS = 5_000_000
MAX_MARKERS = 100_000
MAX_PAYLOAD = 100.0  # kg
POSE_INTERVAL = 0.4  # s between two samples, from which a settled model takes the second for a pose
POSE_WINDOW = 0.2  # s around a pose's stamp, in which markers are taken to show that pose


@dataclass(frozen=True, eq=False)
class BackboneModel:
    """Dynamics from held inputs to a state, and a read-out from that state to the backbone.

    With an ``arm`` it gives the whole backbone in the base frame. Without, it gives the markers
    that it was fitted on, in the recording's frame.
    """

    system: Dynamics  # a plain LiftedSystem is taken too
    time_step: float  # s
    arm: Arm | None
    capture: Capture
    input_range: Array  # (2, inputs): the least and the greatest that the model was trained on
    tip_covariance: Array  # (3, 3) m^2, of the tip's error in held-out free runs
    report: dict[str, Any] = field(default_factory=dict)  # how the fit went, as plain data
    errors: ErrorModel | None = None
    #: Whether it was fitted on poses at rest. It then takes slow samples for such poses.
    settled: bool = False
    thresholds: Thresholds | None = None  # of a touch; without them, cautious ones are taken
    sensors: tuple[Sensor, ...] = ()  # what else measures the arm, beside the markers

    def __post_init__(self) -> None:
        instance("settled", self.settled, bool)
        object.__setattr__(self, "sensors", tuple(listed("sensors", self.sensors, Sensor)))
        names = [Markers.name, *(sensor.name for sensor in self.sensors)]
        if len(set(names)) < len(names):
            raise InputError(f"each sensor needs a name of its own, got {', '.join(names)}")
        given: object = self.system
        system = given if isinstance(given, Dynamics) else LiftedDynamics.of(given)
        object.__setattr__(
            self, "system", system.for_model(self.arm, self.time_step, self.marker_count)
        )

    @property
    def input_count(self) -> int:
        """The number of inputs."""
        return self.system.input_size

    @property
    def marker_count(self) -> int:
        """The number of markers that the model was fitted on."""
        return len(self.capture.offsets)

    @property
    def held_out_error(self) -> float:
        """The tip's RMS error (m) in free runs on data that the fit had not seen."""
        return math.sqrt(np.trace(self.tip_covariance))

    @property
    def usual_error(self) -> float:
        """The tip's error (m) to expect of a free run, less the part that no sensor can show."""
        floor = self.errors.tip_floor if self.errors else 0.0
        least = LEAST_ERROR * (self.readout.length or 0.0)
        return math.sqrt(max(self.held_out_error**2 - 3 * floor**2, least**2))

    @property
    def mechanics(self) -> Mechanics | None:
        """What needs a rod; None for a model that was fitted from data alone."""
        return self.system.mechanics

    @property
    def motor_driven(self) -> bool:
        """Whether the inputs are known to be the positions of motors."""
        return self.mechanics is not None and self.mechanics.arm.motor_driven

    @cached_property
    def servo(self) -> Chain | None:
        """The way from the commands to this model's inputs: a ``Servo``, and then a ``Backlash``.

        It is None unless the inputs are measurements, and the fit saw the commands too. It lies
        ahead of ``system``, which holds all that follows the inputs, so no lag is in both.
        """
        found = self.report.get("servo")
        return part_from_dict(found, Actuator) if found else None

    @cached_property
    def readout(self) -> Readout:
        """Turns states into shapes."""
        return self.system.readout(self.capture)

    @cached_property
    def energy(self) -> ArmEnergy | None:
        """The arm's mass and stored energy; None if the model does not know them."""
        return self.mechanics.energy() if self.mechanics else None

    @cached_property
    def id(self) -> str:
        """A digest of what the model computes. States are valid only for the same id."""
        return digest(*contents(**vars(self)))

    def with_id(self, known: str) -> BackboneModel:
        """Give a model that was just built the id that it is known by, and return it.

        The id is no field, so a model derived by ``dataclasses.replace`` computes its own.
        """
        vars(self)["id"] = known
        return self

    @cached_property
    def settling_time(self) -> float:
        """The time (s) in which a wrong start fades to 5 %."""
        return self.time_step * self.system.settling_steps

    def for_markers(self, count: int) -> BackboneModel:
        """Return the model for ``count`` markers: its own if that many, else evenly spaced ones."""
        return self if count == self.marker_count else self.with_even_markers(count)

    def with_even_markers(self, count: int) -> BackboneModel:
        """Return the model with markers evenly spaced on the backbone, the last at the tip.

        It keeps the id, since its states are this model's.
        """
        count = integer("the count of markers", count, least=1, most=MAX_MARKERS)
        capture = self.readout.even_markers(self.capture, count)
        return self if capture is self.capture else replace(self, capture=capture).with_id(self.id)

    def with_payload(self, mass: float) -> BackboneModel:
        """Return the model with a known mass (kg) at the tip, beyond its arm file's.

        It keeps the id. Its states hold the mass, so ``for_state`` finds this model again.
        """
        mass = number("payload", mass, least=0, most=MAX_PAYLOAD)
        if mass == self.payload:
            return self
        if self.mechanics is None:
            raise InputError(NO_PAYLOAD)
        system = self.system.with_core(self.mechanics.with_payload(mass))
        arm = self.arm or self.mechanics.arm
        arm = replace(arm, payload=arm.payload - self.payload + mass)
        return replace(self, system=system, arm=arm).with_id(self.id)

    @property
    def payload(self) -> float:
        """The mass (kg) that ``with_payload`` added."""
        return self.mechanics.payload if self.mechanics else 0.0

    def for_state(self, state: Array) -> BackboneModel:
        """Return the model with the payload that a state holds. The last answer is kept."""
        mass = float(state[self.readout.layout.payload].sum())
        if mass == self.payload:
            return self
        kept: BackboneModel = vars(self).get("_carrying", self)
        vars(self)["_carrying"] = kept = kept if kept.payload == mass else self.with_payload(mass)
        return kept

    def takes_as_pose(self, interval: Any) -> Any:
        """Return whether a sample this long (s) after the last is a pose at rest. Takes arrays."""
        return self.settled & (interval >= POSE_INTERVAL - 1e-9)

    def input_limits(self, margin: float = RANGE_MARGIN) -> Array:
        """Return the range (2, inputs), widened on both sides by a fraction of its span."""
        span = self.input_range[1] - self.input_range[0]
        span = np.where(span > 0, span, span.max())
        return self.input_range + margin * np.array([-span, span])

    def check_inputs(self, inputs: Array) -> Array:
        """Return inputs (..., inputs) as floats, or say what is wrong with them."""
        inputs = array("inputs", inputs, finite=False)
        count = inputs.shape[-1] if inputs.ndim else 1
        if inputs.ndim == 0 or count != self.input_count:
            raise InputError(f"the model takes {self.input_count} inputs, got {count}")
        least, most = self.input_limits(ABSURD_SPANS)
        bad = np.argwhere(~((inputs >= least) & (inputs <= most)))
        if len(bad):
            value, index = inputs[tuple(bad[0])], bad[0][-1]
            low, high = self.input_range[:, index]
            why = f"far outside {low:g} to {high:g}" if np.isfinite(value) else "not finite"
            raise InputError(f"input {index + 1} is {value:g}, which is {why}")
        return inputs

    def held_inputs(self, times: Array, inputs: Array) -> tuple[Array, Array]:
        """Return times (s) and rows of inputs, each of which acts until the next."""
        if self.capture.sampled_inputs:
            return interpolated_inputs(times, inputs, self.time_step)
        return times, inputs

    def markers(self, states: Array) -> Array:
        """Return the markers (..., markers, 3) as the capture system would see these states."""
        readout = self.readout
        if type(states) is not np.ndarray or states.dtype != float:
            states = array("states", states)
        # The fit passes only the leading values, which give the shape.
        if not states.ndim or states.shape[-1] not in (self.system.state_size, readout.size):
            raise InputError(
                f"the model's state has {self.system.state_size} values, got {states.shape}"
            )
        return readout.markers(states, self.capture)

    def run(self, times: Array, inputs: Array, at: Array | None = None) -> tuple[Array, Array]:
        """Return the states at ``at`` (default: ``times``), and whether each is in range.

        The run starts at rest. Row k of ``inputs`` acts from ``times[k]`` to ``times[k + 1]``.
        A settled model takes a row that comes slowly for a pose at rest under its own inputs.
        A ``Stream`` gives the same states, one input at a time.
        """
        times, inputs = self._checked_rows(times, inputs)
        at = times if at is None else array("at", at, (None,))
        state = self.system.rest(inputs[:1])[0]
        poses = np.flatnonzero(self.takes_as_pose(np.diff(times))) + 1
        if not len(poses):
            return self._run_from(state, times, inputs, at)
        states, in_range = np.empty((len(at), len(state))), np.empty(len(at), dtype=bool)
        parts = np.searchsorted(times[poses], at, side="right")
        for part, rows in enumerate(np.split(np.arange(len(times)), poses)):
            if part:
                state = self.system.settle(state, inputs[rows[:1]])[0]
            asked = parts == part
            ran = self._run_from(
                state, times[rows], inputs[rows], np.append(at[asked], times[rows[-1]])
            )
            states[asked], in_range[asked], state = ran[0][:-1], ran[1][:-1], ran[0][-1]
        return states, in_range

    def _run_from(
        self, start: Array, times: Array, inputs: Array, at: Array
    ) -> tuple[Array, Array]:
        at = np.maximum(at - times[0], 0.0)
        times, step = times - times[0], self.time_step
        duration = max(at.max(initial=0), times[-1] if self.capture.sampled_inputs else 0.0)
        if duration > MAX_STEPS * step:
            raise InputError(
                f"a run of {duration:g} s is over the limit of {MAX_STEPS * step:g} s; "
                "is time in seconds?"
            )
        times, inputs = self.held_inputs(times, inputs)
        index = np.floor(at / step + 1e-7).astype(int)
        held = grid_inputs(times, inputs, step, index.max(initial=0))
        grid, inside = self.system.rollout(start, held)
        inside = np.append(self.system.in_range(start[None], inputs[:1]), inside)
        states, in_range = grid[index], inside[index]
        fraction = at / step - index
        partial = np.flatnonzero(fraction > 1e-7)
        for rows in np.array_split(partial, len(partial) // 2000 + 1) if len(partial) else ():
            mean = mean_inputs(times, inputs, index[rows] * step, at[rows])
            after, in_range[rows] = self.system.step_many(states[rows], mean)
            states[rows] = self.readout.between(states[rows], after, fraction[rows, None], step)
        rows = np.searchsorted(times, at, side="right") - 1
        return states, in_range & self._allowed(inputs)[rows]

    def settle(self, inputs: Array) -> tuple[Array, Array]:
        """Return the state at rest under each row of inputs, and whether each is in range.

        The arm starts from its frictionless rest under the first row, and goes slowly from each
        row to the next. With friction, the order matters.

        Args:
            inputs: (rows, inputs) in the model's unit.
        """
        inputs = self.check_inputs(inputs)
        if inputs.ndim != 2 or not len(inputs):
            raise InputError("inputs must be one or more rows, each with one pose's inputs")
        states = self.system.settle(self.system.rest(inputs[:1])[0], inputs)
        return states, self.system.in_range(states, inputs) & self._allowed(inputs)

    def predict(
        self, times: Array, inputs: Array, at: Array | None = None, settled: bool = False
    ) -> Array:
        """Return the markers (samples, markers, 3) in m that a capture system would record.

        Args:
            times: (rows,) in s.
            inputs: (rows, inputs) in the model's unit.
            at: (samples,) in s on the markers' clock; by default ``times``.
            settled: Take each row for a pose at rest under its own inputs, as ``settle`` does.
                A time in ``at`` then gets the pose of the row that ``pose_rows`` gives it.
        """
        if instance("settled", settled, bool):
            times, inputs = self._checked_rows(times, inputs)
            rows = slice(None) if at is None else pose_rows(times, array("at", at, (None,)))
            return self.markers(self.settle(inputs)[0][rows])
        at = array("times", times, (None,)) if at is None else array("at", at)
        return self.markers(self.run(times, inputs, at - self.capture.lag)[0])

    def _checked_rows(self, times: Array, inputs: Array) -> tuple[Array, Array]:
        inputs, times = self.check_inputs(inputs), array("times", times)
        if inputs.ndim != 2 or times.shape != inputs.shape[:1] or not len(times):
            raise InputError("there must be one row of inputs for each time, and at least one")
        if np.any(np.diff(times) < 0):
            raise InputError("times must not go back")
        return times, inputs

    def _allowed(self, inputs: Array) -> Array:
        least, most = self.input_limits()
        return np.all((inputs >= least) & (inputs <= most), axis=1)
