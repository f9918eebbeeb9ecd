"""What calibration may change, as values that are each about 1 for a plausible error."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.common import Array
from softbot_models.rod import Arm, Rod
from softbot_models.rod.parts import BOUNDS, Marker, Section, Tendon

#: The standard deviation of each group's prior. Without a comment it is that of a logarithm.
SPREADS = {
    "stiffness": 0.3,
    "twist": 0.25,  # beside the stiffness
    "mass": 0.05,
    "taper": 0.12,
    "curvature": 0.1,  # rad over a section
    "damping": 0.8,
    "drag": 0.8,
    "payload": 0.15,  # of the arm's mass and payload
    "friction": 0.15,  # the coefficient itself
    "compression": 0.5,  # the share itself
    "gravity": 0.15,  # rad
    "hole_offset": 0.08,
    "hole_angle": 5.0,  # degrees
    "end_offset": 0.15,  # of the offset at the base
    "tendon_stiffness": 0.8,
    "pull_offset": 0.15,  # of the hole's offset
    "marker_offset": 0.02,  # of the length
    "turn": 0.3,  # rad, of the capture frame
    "shift": 0.2,  # of the length
    "lag": 0.05,  # s
}
FIRST_FRICTION = 0.06  # where the search starts, if the drawing gives none
_FIRST_COMPRESSION = 0.3
LEAST_FRICTION = 0.002
_UNKNOWN_GRAVITY = 6.0  # m/s^2 on each axis, if the drawing gives none
_VISIBLE_STRAIN = 0.002
_LIMIT = 12.0  # standard deviations, beyond which a logarithm has no effect


class Unknowns:
    """All zeros is the first guess, and the prior is a standard normal distribution around it.

    Args:
        drawing: The arm as it was described.
        guess: The drawing with the first guess of its stiffness and gravity.
        capture: The first guess of the capture system.
    """

    def __init__(self, drawing: Arm, guess: Arm, capture: Capture) -> None:
        self.drawing, self._capture = drawing, capture
        # No real arm is undamped, and a logarithm cannot leave zero.
        rate = Rod(guess, shapes=3).modes()[0][0]
        mean_stiffness = guess.profile(guess.even_arc_lengths(20)).bending_stiffness.mean()
        self._guess = replace(
            guess,
            damping=guess.damping or 0.04 * mean_stiffness / rate,
            drag=guess.drag or 0.02 * guess.mass / guess.length**2,
            friction=guess.friction or FIRST_FRICTION,
            compression=guess.compression or _FIRST_COMPRESSION * _may_compress(guess),
        )
        sections, tendons = len(guess.sections), len(guess.tendons)
        counts = dict.fromkeys(SPREADS, 1)
        counts.update(dict.fromkeys(("stiffness", "twist", "mass", "taper", "damping"), sections))
        counts.update(dict.fromkeys(("hole_offset", "hole_angle", "end_offset"), tendons))
        counts.update(tendon_stiffness=tendons, pull_offset=tendons, curvature=2 * sections)
        counts.update(gravity=3, turn=3, shift=3, marker_offset=capture.offsets.size)
        #: The group (size,) of each value.
        self.groups = np.repeat(list(counts), list(counts.values()))
        self.size = len(self.groups)
        self._rows = {name: np.flatnonzero(self.groups == name) for name in counts}
        #: Which values (size,) change the arm, and not only how it is seen.
        self.physical = ~self.among("marker_offset", "turn", "shift", "lag")
        #: Which values (size,) mean anything for this arm.
        self.applies = ~self.among("pull_offset") | guess.motor_driven
        self.applies[self._rows["compression"]] = _may_compress(guess)
        self.applies[self._rows["taper"]] = [s.end_radius is not None for s in guess.sections]
        self.applies[self._rows["end_offset"]] = [t.end_offset is not None for t in guess.tendons]
        self.applies[self._rows["gravity"][-1]] = not any(guess.gravity)

    def among(self, *groups: str) -> Array:
        """Return which values (size,) belong to these groups."""
        return np.isin(self.groups, groups)

    def lower_bounds(self) -> Array:
        """Return the least values (size,). Only friction and compression have one."""
        least = np.full(self.size, -np.inf)
        for name, bound in (("friction", LEAST_FRICTION / 2), ("compression", 0.0)):
            least[self._rows[name]] = (bound - getattr(self._guess, name)) / SPREADS[name]
        return least

    def nominal(self) -> Array:
        """Return the first guess's values (size,) with the drawing's friction and no frame."""
        values, capture = np.zeros(self.size), self._capture
        frame = capture.capture_from_base
        undone = {
            "friction": self.drawing.friction - self._guess.friction,
            "compression": self.drawing.compression - self._guess.compression,
            "turn": -Rotation.from_matrix(frame[:3, :3]).as_rotvec(),
            "shift": -frame[:3, 3] / self.drawing.length,
            "lag": -capture.lag,
        }
        for name, change in undone.items():
            values[self._rows[name]] = change / SPREADS[name]
        return values

    def turned(self, values: Array, angle: float) -> Array:
        """Return values (size,) for the same markers, with the base frame turned about its axis.

        Args:
            values: (size,).
            angle: In rad, by which the holes, the rest curvature, the markers and gravity turn.
        """
        turn, arm, guess = Rotation.from_rotvec([0, 0, angle]), self.arm(values), self._guess
        capture, first = self.capture(values), self._capture
        bends = turn.apply([(*section.rest_curvature, 0.0) for section in arm.sections])[:, :2]
        frames = Rotation.from_matrix([each.capture_from_base[:3, :3] for each in (capture, first)])
        changes = {
            "hole_angle": values[self._rows["hole_angle"]] * SPREADS["hole_angle"]
            + np.degrees(angle),
            "curvature": [
                (bend - section.rest_curvature) * section.length
                for bend, section in zip(bends, guess.sections, strict=True)
            ],
            "marker_offset": (turn.apply(capture.offsets) - first.offsets) / self.drawing.length,
            "turn": (frames[0] * turn.inv()).as_rotvec() - frames[1].as_rotvec(),
            "gravity": SPREADS["gravity"] * self._gravity_values(turn.apply(arm.gravity)),
        }
        result = values.copy()
        for name, change in changes.items():
            result[self._rows[name]] = np.ravel(change) / SPREADS[name]
        return result

    def arm(self, values: Array) -> Arm:
        """Return the arm for values (size,). A payload below zero means a lighter backbone."""
        guess = self._guess
        change = {name: values[rows] * SPREADS[name] for name, rows in self._rows.items()}
        factor = {
            name: np.exp(np.clip(values[rows], -_LIMIT, _LIMIT) * SPREADS[name])
            for name, rows in self._rows.items()
            if name != "hole_angle"
        }
        payload = guess.payload + change["payload"][0] * (guess.mass + guess.payload)
        factor["mass"] *= np.exp(4 * min(payload, 0.0) / guess.mass)
        friction = guess.friction + change["friction"][0]
        single = len(guess.sections) == 1 and guess.sections[0].damping is None
        capture = self.capture(values)
        return Arm.of_sections(
            [self._section(i, factor, change, single) for i in range(len(guess.sections))],
            self._gravity(values[self._rows["gravity"]]),
            [self._tendon(i, factor, change, friction > 1e-9) for i in range(len(guess.tendons))],
            damping=guess.damping * factor["damping"][0],
            drag=guess.drag * factor["drag"][0],
            payload=max(payload, 0.0),
            drive=guess.drive,
            compression=max(float(_cleared(guess.compression + change["compression"])[0]), 0.0),
            friction=min(friction, BOUNDS["friction"][1]) if friction > 1e-9 else 0.0,
            markers=tuple(
                map(Marker, capture.arc_lengths, capture.offsets) if guess.markers else ()
            ),
        )

    def capture(self, values: Array) -> Capture:
        """Return the capture system for values (size,)."""
        first, length = self._capture, self.drawing.length
        offsets, turn, shift, lag = (
            values[self._rows[name]] * SPREADS[name]
            for name in ("marker_offset", "turn", "shift", "lag")
        )
        turn += Rotation.from_matrix(first.capture_from_base[:3, :3]).as_rotvec()
        frame = np.eye(4)
        frame[:3, :3] = Rotation.from_rotvec(_cleared(turn)).as_matrix()
        frame[:3, 3] = _cleared(first.capture_from_base[:3, 3] + shift * length)
        return replace(
            first,
            offsets=first.offsets + offsets.reshape(-1, 3) * length,
            capture_from_base=frame,
            lag=float(_cleared(first.lag + lag)[0]),
        )

    def _section(
        self, index: int, factor: dict[str, Array], change: dict[str, Array], single: bool
    ) -> Section:
        section, stiffness = self._guess.sections[index], factor["stiffness"][index]
        damping = self._guess.damping if section.damping is None else section.damping
        bend = change["curvature"].reshape(-1, 2)[index] / section.length
        end = section.end_radius
        return replace(
            section,
            youngs_modulus=section.youngs_modulus * stiffness,
            shear_modulus=section.shear_modulus * stiffness * factor["twist"][index],
            mass=section.mass * factor["mass"][index],
            end_radius=end and end + (end - section.inner_radius) * (factor["taper"][index] - 1),
            rest_curvature=tuple(section.rest_curvature + bend),
            damping=None if single else damping * factor["damping"][index],
        )

    def _tendon(
        self, index: int, factor: dict[str, Array], change: dict[str, Array], rubs: bool
    ) -> Tendon:
        guess = self._guess
        tendon, wider = guess.tendons[index], factor["hole_offset"][index]
        stiffness, end = tendon.stiffness, tendon.end_offset
        if rubs or guess.motor_driven:  # else a tendon's stretch has no effect
            stiffness = guess.tendon_stiffnesses[index] * factor["tendon_stiffness"][index]
        if end is not None:
            end = abs(end * wider + change["end_offset"][index] * tendon.offset)
        return replace(
            tendon,
            offset=tendon.offset * wider,
            angle_deg=tendon.angle_deg + change["hole_angle"][index],
            end_offset=end,
            stiffness=stiffness,
            pull_offset=tendon.pull_offset + change["pull_offset"][index] * tendon.offset,
        )

    def _gravity(self, values: Array) -> tuple[float, ...]:
        """Tilt the guess, or find all three components if the drawing gives no gravity."""
        gravity = np.array(self._guess.gravity)
        if not gravity.any():
            return tuple(_UNKNOWN_GRAVITY * values)
        if not values.any():
            return self._guess.gravity
        across = np.linalg.svd(gravity[None])[2][1:]
        return tuple(Rotation.from_rotvec(SPREADS["gravity"] * values[:2] @ across).apply(gravity))

    def _gravity_values(self, gravity: Array) -> Array:
        """The inverse of ``_gravity``."""
        guess = np.array(self._guess.gravity)
        if not guess.any():
            return gravity / _UNKNOWN_GRAVITY
        axis = np.cross(guess, gravity)
        sine = max(float(np.linalg.norm(axis)), 1e-300)
        tilt = axis / sine * np.arctan2(sine, guess @ gravity)
        return np.append(np.linalg.svd(guess[None])[2][1:] @ tilt / SPREADS["gravity"], 0.0)


def _may_compress(arm: Arm) -> bool:
    """Return whether the tendons at their greatest tensions could shorten the backbone visibly."""
    places = arm.even_arc_lengths(20)
    loads = (arm.tendon_ends > places[:, None] - arm.length / 40) @ arm.max_tensions
    strain = np.mean(loads / arm.profile(places).axial_stiffness)
    return not arm.motor_driven and bool(strain > _VISIBLE_STRAIN)


def _cleared(values: Array) -> Array:
    """Return zero for what is left by rounding when a guess is undone."""
    return np.where(np.abs(values) < 1e-12, 0.0, values)
