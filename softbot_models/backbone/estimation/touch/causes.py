"""Naming what acts on the arm: one force, a payload or a tendon, by weighted least squares."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models import differences
from softbot_models.backbone.dynamics.force_port import RodSigns
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.common import Array


class Evidence(NamedTuple):
    """Sums over one touch, which fade."""

    age: float  # s
    places: Array  # chi-square of a force at each arc length
    causes: Array  # chi-square of one force, and then of each tendon
    left: Array  # the least of those over what is allowed, and the sum of the weights
    tip_velocity: Array  # m/s
    smoothed: Array  # (2, signs): the sign, and that of 1 kg at the tip
    weighing: Array  # (3, 3): weighted products of those and of the second's rate
    carried: bool = False  # whether a payload was named last


@dataclass(frozen=True)
class CauseFinder:
    """Compares the causes of a load, with evidence that fades. Times are in s.

    Args:
        signs: Of the forces on the arm's rod.
        place_time: For which evidence of the place is kept.
        cause_time: The same, of the cause.
        mass_time: The same, of a payload's mass.
        correlation_time: For which the errors of a sign are alike.
        smoothing: Over which the filter's lag behind a payload's inertia evens out.
        least_payload_time: Before which no payload is named.
        margin: In chi-square, by which one cause must beat the others.
        inexact: The share of a sign's square that the right cause leaves, by lag and curvature.
        inexact_weight: The share that a payload may leave.
        most_inexact: The same, with the model's own error. Once named, it may leave half more.
        unexplained: A cause that leaves more than this share explains nothing.
        noise: In chi-square, that noise may leave beside that.
    """

    signs: RodSigns
    place_time: float = 0.15
    cause_time: float = 0.5
    mass_time: float = 1.0
    correlation_time: float = 0.05
    smoothing: float = 0.15
    least_payload_time: float = 0.7
    margin: float = 6.0
    inexact: float = 0.002
    inexact_weight: float = 0.08
    most_inexact: float = 0.3
    unexplained: float = 0.1
    noise: float = 25.0

    def explain(
        self,
        q: Array,
        rates: Array,
        sign: Array,
        weight: Array,
        own: float,
        before: Evidence | None,
        elapsed: float,
        sensors: str = "the markers",
    ) -> tuple[Load, Evidence]:
        """Return the likeliest cause of a sign, with the force and its place.

        A force F at the arc length s has the sign G(s) F. This minimises (y - G F)' W (y - G F)
        over F and s, and compares that with the same for an error of each tendon's tension.

        Args:
            q: (n,), the rod's coordinates.
            rates: (n,), their rates.
            sign: y, (signs,) in rad.
            weight: W, the inverse of its covariance.
            own: The share of the sign's square that may be the model's own error.
            before: The evidence so far; None at the start of a touch.
            elapsed: In s, since then.
            sensors: What the message calls those that gave the sign.
        """
        signs, square = self.signs, float(sign @ weight @ sign)
        scale = 1 / (1 + self.inexact * square)
        levers = signs.stations.jacobians(q)[0]
        of_forces = levers @ signs.of_force.T  # (places, 3, signs)
        forces, covariances, misses = _forces(of_forces, sign, weight, square)
        tendons = _tendon_misses(signs, q, sign, weight, square)
        tip_velocity = levers[-1] @ rates
        before = before or Evidence(
            0.0,
            0 * misses,
            np.zeros(1 + len(tendons)),
            np.zeros(2),
            tip_velocity,
            np.zeros((2, len(sign))),
            np.zeros((3, 3)),
        )

        def summed(old: Array, new: Array, time: float) -> Array:
            return old * math.exp(-elapsed / time) + new * min(elapsed / self.correlation_time, 1.0)

        places = summed(before.places, scale * misses, self.place_time)
        chances = np.exp(-0.5 * (places - places.min()))
        chances /= chances.sum()
        best, arc_length = int(places.argmin()), float(chances @ signs.arc_lengths)
        causes = np.append(misses[best], tendons)
        specific_force = signs.rod.body.gravity - (tip_velocity - before.tip_velocity) / elapsed
        now, share = (
            np.array([sign, specific_force @ of_forces[-1]]),
            -math.expm1(-elapsed / self.smoothing),
        )
        smoothed = before.smoothed + share * (now - before.smoothed)
        regressors = np.vstack(
            [smoothed, now[1] - smoothed[1]]
        )  # the rate takes up the filter's lag
        evidence = Evidence(
            before.age + elapsed,
            places,
            summed(before.causes, scale * causes, self.cause_time),
            summed(
                before.left,
                np.array([causes.min() / (self.unexplained * square + self.noise), 1.0]),
                self.place_time,
            ),
            tip_velocity,
            smoothed,
            summed(before.weighing, scale * regressors @ weight @ regressors.T, self.mass_time),
            before.carried,
        )
        arcs = signs.arc_lengths
        deviation = math.sqrt(chances @ (arcs - arc_length) ** 2 + arcs[0] ** 2 / 12)
        # Not the mean over all places: near the base a force must be so great to explain y that
        # the least chance of such a place would decide that mean.
        near = _between(arcs, forces, arc_length + deviation * np.array([0.0, -1.0, 1.0]))
        force, scatter = near[0], near[1:] - near[0]
        load = Load(
            force=force,
            force_covariance=covariances[best] / scale + scatter.T @ scatter / 2,
            arc_length=arc_length,
            arc_length_deviation=deviation,
            point=_between(arcs, signs.stations.positions(q), arc_length),
        )
        allowed = min(self.inexact_weight + own, self.most_inexact) * (1.5 if before.carried else 1)
        load = self._named(load, evidence, allowed, sensors)
        return load, evidence._replace(carried=load.cause == Cause.PAYLOAD)

    def _named(self, load: Load, evidence: Evidence, allowed: float, sensors: str) -> Load:
        size = f"{np.linalg.norm(load.force):.3g} N at {load.arc_length:.3g} m"
        at_tip = evidence.carried or load.arc_length > 0.85 * self.signs.rod.length
        if evidence.age > self.least_payload_time and at_tip:
            square, products = evidence.weighing[0, 0], evidence.weighing[0, 1:]
            mass, lag = weights = np.linalg.lstsq(evidence.weighing[1:, 1:], products, rcond=1e-9)[
                0
            ]
            if abs(lag) < mass and weights @ products > (1 - allowed) * square:
                return carrying(load, float(mass))
        if evidence.left[0] > evidence.left[1] and evidence.age > self.place_time:
            text = (
                f"no single force or tendon explains {sensors}; check their frame, order and"
                " clock, and whether the arm has changed"
            )
            return load._replace(cause=Cause.UNKNOWN, message=text)
        touch, tendons = evidence.causes[0], evidence.causes[1:]
        if len(tendons) and tendons.min() < touch - self.margin:
            tendon = int(tendons.argmin())
            text = f"tendon {tendon + 1} does not pull as its input says; check it, and its sensor"
            return Load(cause=Cause.TENDON, tendon=tendon, message=text)
        if touch < tendons.min(initial=math.inf) - self.margin / 3:
            return load._replace(cause=Cause.TOUCH, message=f"the arm is touched with {size}")
        text = f"a touch of {size}, or a tendon's fault: it cannot tell which"
        return load._replace(cause=Cause.UNKNOWN, message=text)


def carrying(load: Load, mass: float) -> Load:
    """Return the load, named as a payload of ``mass`` kg."""
    text = f"the tip carries {1e3 * mass:.3g} g more; set `payload` if that is meant"
    return load._replace(cause=Cause.PAYLOAD, payload=mass, message=text)


def _between(arc_lengths: Array, vectors: Array, wanted: float | Array) -> Array:
    """Return vectors (places, 3) at other arc lengths, by linear interpolation."""
    return np.array([np.interp(wanted, arc_lengths, axis) for axis in vectors.T]).T


def _forces(of_forces: Array, sign: Array, weight: Array, square: float) -> tuple[Array, ...]:
    """Return each place's force (places, 3) in N, its covariance, and its chi-square."""
    weighted = of_forces @ weight
    normal, moments = weighted @ of_forces.swapaxes(1, 2), weighted @ sign
    # A force along the rod hardly shows. Its prior is a few times the force that would explain y.
    prior = normal.trace(axis1=1, axis2=2) / (10 * square + 1e-30)
    covariances = np.linalg.inv(normal + prior[:, None, None] * np.eye(3))
    forces = (covariances @ moments[..., None])[..., 0]
    return forces, covariances, square - (forces * moments).sum(axis=1)


def _tendon_misses(signs: RodSigns, q: Array, sign: Array, weight: Array, square: float) -> Array:
    """Return the chi-square (tendons,) that the best error of each tendon's tension leaves."""
    of_tensions = signs.of_force @ differences.jacobian(signs.rod.extensions, q).T
    weighted = weight @ of_tensions
    return square - (sign @ weighted) ** 2 / ((of_tensions * weighted).sum(axis=0) + 1e-300)
