"""All that a calibration may change, as one vector of values with a standard normal prior."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models import differences
from softbot_models.actuators import Actuator, Chain
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration.arm_parameters import (
    BARE,
    MISALIGNMENT,
    Scope,
    arm_parameters,
    attribute_path,
    changed_arm,
    starting_arm,
    stated,
)
from softbot_models.backbone.identification.calibration.hardware import EACH, motor_parameters
from softbot_models.backbone.sensors import Markers, Sensor
from softbot_models.common import Array, InputError
from softbot_models.parameters import Parameter, components, declared, value_at, with_values
from softbot_models.rod import Arm, Marker, arm_actuator

_FIXED = 0.5  # of the prior's standard deviation, below which the data has fixed a value
_DRIFT = 0.005  # of an input's range in a minute
_ZERO = 0.3  # of an input's range, for a zero that is in doubt
_GAIN = 0.5  # of the logarithm, for a scale that is in doubt
_LINED_UP = 0.1  # rad. A capture frame that is turned by less was meant to be the base frame
_UNLIMITED = 12.0  # standard deviations, which stand for a limit that the drawing does not have


@dataclass(frozen=True)
class CaptureFrame:
    """The frame and the clock of a ``Capture``, as numbers that can be fitted."""

    turn: tuple[float, ...] = (0.0, 0.0, 0.0)  # rad, the base frame's rotation vector in it
    shift: tuple[float, ...] = (0.0, 0.0, 0.0)  # m, the base's place in it
    lag: float = 0.0  # s


@dataclass(frozen=True, eq=False)
class Setup:
    """An arm with what drives it and what sees it.

    A path starts with the name of one of these fields, or else is one of the arm file.
    """

    arm: Arm
    markers: tuple[Marker, ...]  # those of the recording, which stand for the arm's own
    capture: CaptureFrame
    actuator: Actuator | None
    sensors: tuple[Sensor, ...]
    learnt: Array  # the weights of a learnt force
    drift: Array  # per s, by which each input's zero wanders; empty if it is not fitted
    gain: Array  # (inputs,). The arm gets gain * input + zero
    zero: Array  # (inputs,)

    def value(self, path: str) -> Any:
        """Return what a path leads to."""
        if _part(path) == "arm":
            return value_at(self.arm, attribute_path(self.arm, path))
        return value_at(self, path)

    @property
    def misread(self) -> bool:
        """Whether a gain or a zero changes the inputs."""
        return bool(self.zero.any() or (self.gain != 1).any())

    def drifted(self, inputs: Array, ages: Array) -> Array:
        """Return the inputs (rows, inputs) that would act alike so many seconds (rows,) later."""
        inputs = self.gain * inputs + self.zero if self.misread else inputs
        return inputs - ages[:, None] * self.drift if self.drift.any() else inputs

    def parameters(self) -> Iterator[Parameter]:
        """Yield the parameters of all but the arm."""
        if self.actuator:
            yield from declared(self.actuator, "actuator")
        for index, sensor in enumerate(self.sensors):
            yield from declared(sensor, f"sensors[{index}]")
        length = self.arm.length
        turn = 0.3 if any(self.capture.turn) else MISALIGNMENT
        yield from components("capture.turn", 3, turn, "rad", "capture turn")
        yield from components("capture.shift", 3, 0.2 * length, "m", "capture shift")
        yield Parameter("capture.lag", 0.05, optional="lag", unit="s")
        for index in range(len(self.markers)):
            yield from components(f"markers[{index}].offset", 3, 0.02 * length, "m", "offsets")
        yield from components("learnt", len(self.learnt), 1.0, "")
        for index, span in enumerate(np.ptp(self.arm.input_range, axis=0)[: len(self.drift)]):
            yield Parameter(f"drift[{index}]", _DRIFT * span / 60, optional="drift", unit="per s")

    def turned(self, angle: float) -> Setup:
        """Return a setup with the same readings, whose base frame is turned about z (rad)."""
        turn, arm = Rotation.from_rotvec([0, 0, angle]), self.arm
        values: dict[str, Any] = {"arm.gravity": turn.apply(arm.gravity)}
        for index, section in enumerate(arm.sections):
            bend = turn.apply([*section.rest_curvature, 0.0])[:2]
            values[f"arm.sections[{index}].rest_curvature"] = bend
        for index, tendon in enumerate(arm.tendons):
            values[f"arm.tendons[{index}].angle_deg"] = tendon.angle_deg + np.degrees(angle)
        for index, marker in enumerate(self.markers):
            values[f"markers[{index}].offset"] = turn.apply(marker.offset)
        values["sensors"] = tuple(sensor.remounted(turn) for sensor in self.sensors)
        frame = Rotation.from_rotvec(self.capture.turn) * turn.inv()
        return with_values(self, {**values, "capture.turn": tuple(frame.as_rotvec())})


def whole_drive(actuator: Actuator | None, arm: Arm) -> Actuator | None:
    """Return a further actuator and then an arm's motors, as one; None if there are neither."""
    motors = arm_actuator(arm)
    return Chain((actuator, *motors.stages)) if actuator and motors else actuator or motors


class Unknowns:
    """Each value is a parameter's change from the first guess, in standard deviations of its prior.

    Args:
        drawing: The arm as it was described.
        guess: The drawing with the first guess of its stiffness and gravity.
        markers: With the first guess of the capture system.
        actuator: As it was described.
        sensors: Those beside the markers, as they were described.
        weights: The number of a learnt force's weights.
        scope: With its ``faults``, the drawing is from ``with_room_for_faults``, and the guess from
            ``with_usual_faults``.
    """

    def __init__(
        self,
        drawing: Arm,
        guess: Arm,
        markers: Markers,
        actuator: Actuator | None = None,
        sensors: Sequence[Sensor] = (),
        weights: int = 0,
        scope: Scope = BARE,
    ) -> None:
        self.drawing, self.scope, self._markers, capture = drawing, scope, markers, markers.capture
        rotation, shift = capture.capture_from_base[:3, :3], capture.capture_from_base[:3, 3]
        turn = Rotation.from_matrix(rotation).as_rotvec()
        lined_up = np.linalg.norm(turn) < _LINED_UP
        frame = CaptureFrame(tuple(0 * turn if lined_up else turn), tuple(shift), capture.lag)
        places = tuple(map(Marker, capture.arc_lengths, capture.offsets))
        drift = np.zeros(drawing.input_count * (scope.faults and actuator is None))
        count = drawing.input_count
        arrays = np.zeros(weights), drift, np.ones(count), np.zeros(count)
        start = Setup(starting_arm(guess), places, frame, actuator, tuple(sensors), *arrays)
        self._start = start
        self.parameters = [
            *arm_parameters(start.arm, drawing, scope),
            *(motor_parameters(start.arm.motors, scope.servo) if scope.faults else ()),
            *start.parameters(),
            *_of_inputs(drawing, scope),
        ]
        self.size = len(self.parameters)
        #: The part of the setup that each value (size,) belongs to.
        self.parts = np.array([_part(parameter.path) for parameter in self.parameters])
        #: Which values (size,) describe the arm and its drive, and not how it is seen.
        self.physical = np.isin(self.parts, ("arm", "actuator"))
        self._first = [start.value(parameter.path) for parameter in self.parameters]
        for parameter, value in zip(self.parameters, self._first, strict=True):
            if not parameter.spread > 0 or (parameter.logarithmic and value < 0):
                raise InputError(
                    f"cannot fit {parameter.path}: its spread must be above 0, and a logarithmic"
                    " parameter's value must not be negative"
                )
        #: Which values (size,) are one motor's departure from a value that all motors share.
        self.departures = np.array([p.optional.startswith(EACH) for p in self.parameters])
        #: Which values (size,) are a dead time of all motors. No descent can find it.
        self.shared_delay = self.among("motors[].delay") & ~self.departures
        paths = [(parameter.path, *parameter.along) for parameter in self.parameters]
        fixed = {p for own in paths for p in own if drawing.is_fixed(attribute_path(drawing, p))}
        #: Which values (size,) the description's ``fixed`` leaves nothing to change.
        self.pinned = np.array([fixed.issuperset(own) for own in paths])
        self._described = replace(start, arm=stated(drawing), capture=CaptureFrame())
        self._pins = {path: self._described.value(path) for path in fixed if _part(path) == "arm"}
        optional = ("friction", "compression", "motors", "elements")
        plain = replace(start.arm, **{name: getattr(drawing, name) for name in optional})
        self._nominal = replace(start, arm=plain, capture=CaptureFrame())
        #: The values (size,) of the first guess with the drawing's losses, and no frame or lag.
        self.nominal = self.moved(np.zeros(self.size), start, self._nominal)
        #: The least values (size,).
        self.lower_bounds = np.array(
            [
                parameter.deviations(value, parameter.least)
                for parameter, value in zip(self.parameters, self._first, strict=True)
            ]
        )

    def among(self, *paths: str) -> Array:
        """Return which values (size,) are at or below these paths. ``[]`` stands for any index."""
        escaped = (re.escape(path).replace(r"\[\]", r"\[\d+\]") for path in paths)
        pattern = re.compile(rf"({'|'.join(escaped)})([.\[]|$)")
        return np.array([bool(pattern.match(parameter.path)) for parameter in self.parameters])

    def optional_groups(self) -> list[Array]:
        """Return a mask (size,) for each optional group: the markers' first, the arm's last."""
        names = np.array([parameter.optional for parameter in self.parameters])
        return [names == name for name in dict.fromkeys(names[::-1]) if name]

    def setup(self, values: Array) -> Setup:
        """Return the setup for values (size,)."""
        start, changes = self._start, dict[str, float]()
        for index in np.flatnonzero(values):
            parameter, value = self.parameters[index], float(values[index])
            paths = (parameter.path, *parameter.along)
            for path in paths:
                if (before := changes.get(path, start.value(path))) is not None:
                    changes[path] = parameter.moved(before, value)
            if value == self.nominal[index]:  # exactly, so that no friction or frame is left
                changes.update({path: self._nominal.value(path) for path in paths})
        of_arm = {path: changes.pop(path) for path in list(changes) if _part(path) == "arm"}
        arm = changed_arm(start.arm, self.drawing, of_arm, self._pins)
        return with_values(start, {**changes, "arm": arm})

    def capture(self, setup: Setup) -> Capture:
        """Return a setup's capture system."""
        frame = np.eye(4)
        frame[:3, :3] = Rotation.from_rotvec(setup.capture.turn).as_matrix()
        frame[:3, 3] = setup.capture.shift
        offsets = np.array([marker.offset for marker in setup.markers])
        first = self._markers.capture
        return replace(first, offsets=offsets, capture_from_base=frame, lag=setup.capture.lag)

    def sensors(self, setup: Setup) -> list[Sensor]:
        """Return a setup's markers as a sensor, and then its others."""
        capture = self.capture(setup)
        others = (sensor.placed(setup.arm, capture) for sensor in setup.sensors)
        return [replace(self._markers, capture=capture), *others]

    def moved(self, values: Array, setup: Setup, other: Setup) -> Array:
        """Return the values (size,) of another setup, given those of one that it was made from."""
        result = values.copy()
        for index, parameter in enumerate(self.parameters):
            whole = re.sub(r"\[\d+\]$", "", parameter.path)  # gravity is scaled as one vector
            if not (
                self.departures[index] or np.array_equal(other.value(whole), setup.value(whole))
            ):
                value, first = other.value(parameter.path), self._first[index]
                result[index] = _UNLIMITED if value is None else parameter.deviations(first, value)
        return result

    def summary(self, values: Array, covariance: Array) -> list[dict[str, Any]]:
        """Return, as plain data, each parameter beside the drawing's, with its standard deviation.

        Args:
            values: (size,), the result.
            covariance: (size, size), of the result.
        """
        shown = self.parts != "learnt"
        by_path = {self.parameters[i].path: self.parameters[i] for i in np.flatnonzero(shown)}
        parameters = list(by_path.values())
        own = [np.flatnonzero(self.among(path)[shown])[0] for path in by_path]

        def numbers(setup: Setup) -> list[float]:
            return [float(setup.value(parameter.path) or 0) for parameter in parameters]

        def at(points: Array) -> Array:
            return np.array([numbers(self.setup(values + point)) for point in points @ moves])

        moves = np.eye(self.size)[shown]
        jacobian = differences.jacobian(at, np.zeros(len(moves)))
        variances = (jacobian @ covariance[np.ix_(shown, shown)] * jacobian).sum(axis=1)
        columns = (
            numbers(self._described),
            numbers(self.setup(values)),
            np.sqrt(np.abs(variances)).tolist(),
            (np.linalg.norm(jacobian, axis=1) * (jacobian[range(len(own)), own] != 0)).tolist(),
        )
        return [
            {
                "name": parameter.path,
                "unit": parameter.unit,
                "drawing": drawn,
                "value": value,
                "std": deviation,
                "fixed_by_data": deviation < _FIXED * prior,
            }
            for parameter, drawn, value, deviation, prior in zip(parameters, *columns, strict=True)
            if prior > 1e-6 * abs(value)  # else it has no effect on this arm
        ]


def _of_inputs(drawing: Arm, scope: Scope) -> Iterator[Parameter]:
    """Yield the zeros and the scales that are in doubt, with wide priors."""
    spans = np.ptp(drawing.input_range, axis=0)
    for first, *others in scope.zeros:
        along = tuple(f"zero[{index}]" for index in others)
        yield Parameter(f"zero[{first}]", _ZERO * spans[first], along=along)
    for first, *others in scope.gains:
        yield Parameter(f"gain[{first}]", _GAIN, True, along=tuple(f"gain[{i}]" for i in others))


_PARTS = {entry.name for entry in fields(Setup)}


def _part(path: str) -> str:
    first = path.partition(".")[0].partition("[")[0]
    return first if first in _PARTS else "arm"
