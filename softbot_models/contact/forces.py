"""What an impact would do now: an energy bound, and the series-spring estimate.

All vectors are in the arm's base frame.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.contact import spring
from softbot_models.contact.swing import Swing, reaching_energy


class PlateFace(NamedTuple):
    """A flat, frictionless plate without edges."""

    normal: Array  # unit vector, towards the free side
    offset: float  # m: a point p is normal . p - offset from the plate

    @classmethod
    def from_pose(cls, pose: Sequence[float], free_point: Array) -> PlateFace:
        """Return the plate of x, y, z and a quaternion x, y, z, w whose z axis is the normal.

        The normal's sign does not matter: the free side is the one that ``free_point`` is on.
        """
        if len(pose) != 7 or not all(abs(value) < 1e9 for value in pose):
            raise InputError("plate_pose must be seven finite numbers: x, y, z, qx, qy, qz, qw")
        size = math.hypot(*pose[3:])
        if not 0.9 < size < 1.1:
            raise InputError(f"plate_pose needs a unit quaternion, and this one's norm is {size:g}")
        x, y, z, w = (value / size for value in pose[3:])
        normal = np.array([2 * (x * z + y * w), 2 * (y * z - x * w), 1 - 2 * (x * x + y * y)])
        if normal @ (free_point - pose[:3]) < 0:
            normal = -normal
        return cls(normal, float(normal @ pose[:3]))


class ArmMotion(NamedTuple):
    """The arm as points with mass, base to tip, moving relative to its base."""

    masses: Array  # (points,) kg
    positions: Array  # (points, 3) m
    velocities: Array  # (points, 3) m/s
    free_energy: float  # J that the present tensions can still release
    compliance: Array | None  # (3, 3) m/N of the tip at this shape, if known
    softest: float  # m/N, at least the compliance of any point at any shape; may be infinite
    length: float  # m, at least the distance of any point from the origin; may be infinite
    swing: Swing | None = None  # the motion ahead; without it, all the energy counts


#: The origin of the base frame alone, for a carrier whose arm is left out.
NO_ARM = ArmMotion(np.zeros(1), np.zeros((1, 3)), np.zeros((1, 3)), 0.0, None, 0.0, 0.0)


class Forces(NamedTuple):
    """The numbers of ContactStatus, which gives their units."""

    bound_force: float = math.nan
    series_force: float = math.nan
    force_limit: float = math.nan
    speed_scale: float = 0.0
    kinetic_energy: float = math.nan
    free_energy: float = math.nan
    tip_speed: float = math.nan
    distance: float = math.nan
    closing_speed: float = math.nan
    time_to_contact: float = math.nan


@dataclass(frozen=True)
class Scene:
    """What does not change from one sample to the next. A zero stands for "not given"."""

    stiffness: float  # N/m of the plate
    limit: float  # N
    drive_force: float = 0.0  # N
    carrier_mass: float = 0.0  # kg
    carrier_inertia: float = 0.0  # kg m^2, the greatest about any axis through the base
    series_mass: float = 0.0  # kg
    arm_stiffness: float = 0.0  # N/m
    follow_series: bool = False  # whether the speed scale follows the series estimate

    def forces(self, arm: ArmMotion, twist: Array | None, plate: PlateFace | None) -> Forces:
        """Return the forces for the carrier's twist (linear, angular), and the plate if known."""
        velocities, carrier_energy = arm.velocities, 0.0
        if twist is not None:
            x, y, z = twist[3:].tolist()
            if x or y or z:
                velocities = velocities + arm.positions.dot([[0, z, -y], [-z, 0, x], [y, -x, 0]])
            carrier_energy = 0.5 * self.carrier_inertia * (x * x + y * y + z * z)
        actual = velocities if twist is None else velocities + twist[:3]
        judged, approach, reachable = actual, (math.nan, math.nan, math.nan), True
        linear = None if twist is None else twist[:3]
        if plate is not None:
            approach = _approach(arm.positions, actual, plate)
            reachable = _can_reach(arm, twist, plate, approach[0])
            if linear is not None:  # sliding along the plate, or leaving it, adds nothing
                linear = min(float(linear @ plate.normal), 0.0) * plate.normal
                judged = velocities + linear
        if linear is not None:
            carrier_energy += 0.5 * self.carrier_mass * float(linear.dot(linear))
        kinetic = carrier_energy + 0.5 * sum(arm.masses.dot(judged * judged).tolist())
        counted, free = kinetic, arm.free_energy
        if arm.swing is not None:
            turning = twist is not None and twist[3:].any()
            normal = None if plate is None or turning else plate.normal
            carried = judged - arm.velocities
            own = reaching_energy(arm.swing, arm.masses, carried, free, self.stiffness, normal)
            counted = min(carrier_energy + own, kinetic)
            free = min(carrier_energy + own - counted, free)
        numbers = (counted, free, math.hypot(*actual[-1].tolist()), *approach)
        if not reachable:
            return Forces(0.0, 0.0, self.limit, 1.0, *numbers)
        moving, stored = 2 * self.stiffness * counted, 2 * self.stiffness * free
        series = self._series_squared(judged[-1], kinetic, arm.compliance)
        allowed = spring.allowed_coasting(self.limit, self.drive_force) ** 2
        room, used = (allowed, series) if self.follow_series else (allowed - stored, moving)
        return Forces(
            spring.peak(math.sqrt(moving + stored), self.drive_force),
            spring.peak(math.sqrt(series), self.drive_force),
            self.limit,
            0.0 if room <= 0 else math.sqrt(room / max(used, room)),
            *numbers,
        )

    def _series_squared(self, tip: Array, kinetic: float, compliance: Array | None) -> float:
        """Return m v^2 k along the tip's motion, where m is 2 E / v^2 unless it is given."""
        x, y, z = tip.tolist()
        speed_squared = x * x + y * y + z * z
        give = 1 / self.stiffness
        if self.arm_stiffness:
            give += 1 / self.arm_stiffness
        elif compliance is not None and speed_squared > 0:
            u, v, w = compliance.dot(tip).tolist()
            give += max((u * x + v * y + w * z) / speed_squared, 0.0)
        return (self.series_mass * speed_squared if self.series_mass else 2 * kinetic) / give


def _approach(positions: Array, velocities: Array, plate: PlateFace) -> tuple[float, float, float]:
    """Return the nearest point's distance and closing speed, and the first point's arrival."""
    distances = positions.dot(plate.normal) - plate.offset
    closing = -velocities.dot(plate.normal)
    nearest = len(distances) - 1 - int(distances[::-1].argmin())
    time = 0.0
    if distances[nearest] > 0:
        fastest = float((closing / distances).max())
        time = 1 / fastest if fastest > 0 else math.inf
    return float(distances[nearest]), float(closing[nearest]), time


def _can_reach(arm: ArmMotion, twist: Array | None, plate: PlateFace, distance: float) -> bool:
    """A carrier that closes in or turns will arrive. The arm alone swings only so far."""
    if distance <= 0 or (twist is not None and (twist[:3] @ plate.normal < 0 or twist[3:].any())):
        return True
    if -plate.offset > arm.length:
        return False
    if math.isinf(arm.softest):
        return True
    kinetic = 0.5 * float(arm.masses.dot(arm.velocities**2).sum())
    # From here to the shape at rest, and on from there until all the energy is stored again.
    swing = math.sqrt(arm.free_energy) + math.sqrt(arm.free_energy + kinetic)
    return distance <= _REACH_MARGIN * (math.sqrt(2 * arm.softest) * swing + 0.01 * arm.length)


_REACH_MARGIN = 1.2  # with a hundredth of the length, this covers the error of a predicted shape
