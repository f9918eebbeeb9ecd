"""Pulls of a motor drive that bend the arm without the tendons fighting each other."""

from __future__ import annotations

import warnings

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod import Arm, Rod, equilibrium

_POINTS = 400  # along the backbone, to integrate over
_OF_RANGE = 0.9  # of the room between the taut pose and the ends of pull_range
_OF_TENSION = 0.8  # of max_tension


class PullLevels:
    """Draws tensions, and gives the pulls that make them: u = u0 + C T.

    C is the compliance of the weightless backbone and the tendons together. Pulls that are drawn
    one by one would instead stretch opposite tendons against each other, or leave all slack.
    A pose is shrunk if the rod's statics, with gravity, find that it pulls too hard.

    Args:
        arm: An arm with a motor drive.
        pretension: The least tension in N, were the arm weightless.
        amplitude: The greatest pull (m) to either side of ``taut``; None for most of the range.
        share: Of that part of the range, from 0 to 1, where no amplitude is given.

    Attributes:
        idle: (tendons,) in m: zero, or the nearest pulls that are in range.
        taut: (tendons,) in m: the pulls that give the pretension.
    """

    def __init__(
        self, arm: Arm, pretension: float, amplitude: float | None, share: float = 1.0
    ) -> None:
        self._limits = _OF_TENSION * arm.max_tensions
        if pretension >= self._limits.min():
            raise InputError(
                f"pretension leaves no room below the max_tension of {arm.max_tensions.min():g} N"
            )
        if lacking := [str(i) for i, t in enumerate(arm.tendons, 1) if t.pull_range is None]:
            warnings.warn(
                f"the arm file gives no pull_range for tendon {', '.join(lacking)}, so the script"
                " may pull as far as bends the arm by 90 deg; check that the motors can",
                stacklevel=3,
            )
        least, most = arm.input_range
        self._compliance, unloaded = _compliance(arm)
        self.idle = np.clip(0.0, least, most)
        self.taut = unloaded + pretension * self._compliance.sum(axis=1)
        room = np.array([self.taut - least, most - self.taut])
        if np.any(room <= 0):
            index = int(room.min(axis=0).argmin())
            raise InputError(
                f"tendon {index + 1} needs a pull of {self.taut[index]:.3g} m for the pretension,"
                f" and room to either side, but its pull_range is {least[index]:g} to"
                f" {most[index]:g} m; check pull_range, pull_offset and --pretension"
            )
        if amplitude is not None and amplitude > room.max():
            raise InputError(
                f"an amplitude of {amplitude:g} m goes beyond every pull_range; for a motor drive"
                f" it is in m, and at most {room.max():.3g}"
            )
        self._rod = Rod(arm, shapes=3)
        if np.any((tensions := self.tensions(self.taut)) > self._limits):
            raise InputError(
                f"holding the arm up takes {tensions.max():.3g} N, which leaves no room below"
                " max_tension; check gravity and the masses"
            )
        self._room = share * _OF_RANGE * room if amplitude is None else np.minimum(room, amplitude)
        # A tendon that pulls alone may use all of its own room.
        own = np.diag(self._compliance)
        self._spans = np.minimum(
            self._limits - pretension, np.where(own > 0, self._room[1], -self._room[0]) / own
        )

    def draw(self, rng: np.random.Generator) -> Array:
        """Return random pulls (tendons,) in m."""
        shares = np.clip(rng.uniform(-0.4, 1.2, len(self._spans)), 0, 1)
        move = self._compliance @ (shares * self._spans)
        used = np.maximum(-move / self._room[0], move / self._room[1]).max()
        for share in 0.75 ** np.arange(12) / max(used, 1.0):
            if np.all(self.tensions(pulls := self.taut + share * move) <= self._limits):
                return pulls
        return self.taut

    def tensions(self, pulls: Array) -> Array:
        """Return the tensions (..., tendons) in N at rest under pulls (m), without friction."""
        rod = self._rod
        stretch = rod.arm.pulled(pulls) + rod.extensions(equilibrium(rod, pulls))
        return np.maximum(stretch, 0.0) * rod.arm.tendon_stiffnesses


def _compliance(arm: Arm) -> tuple[Array, Array]:
    """Return C (tendons, tendons) in m/N, and the inputs u0 (tendons,) in m that are just taut.

    C_ij is the integral of r_i . r_j / EI over the length that tendons i and j share, r being a
    tendon's place in the cross-section, plus the tendons' own compliance on the diagonal.
    """
    step = arm.length / _POINTS
    places = step * (np.arange(_POINTS) + 0.5)
    profile, along = arm.profile(places), places[:, None] / arm.tendon_ends
    first = np.array([tendon.offset for tendon in arm.tendons])
    last = np.array([t.offset if t.end_offset is None else t.end_offset for t in arm.tendons])
    angles = np.radians([tendon.angle_deg for tendon in arm.tendons])
    # How much each tendon shortens, per length and per curvature about x and about y.
    levers = ((first + along * (last - first)) * (along < 1))[..., None] * np.stack(
        [-np.sin(angles), np.cos(angles)], axis=-1
    )
    bending = step * np.einsum("sik,sjk,s->ij", levers, levers, 1 / profile.bending_stiffness)
    curved = step * np.einsum("sik,sk->i", levers, profile.rest_curvature)
    scales = np.array([tendon.pull_scale for tendon in arm.tendons])
    compliance = bending + np.diag(1 / arm.tendon_stiffnesses)
    return compliance / scales[:, None], (curved - arm.pulled(0 * curved)) / scales
