"""The rod driven into a plate on a one-sided spring, many impacts at once.

A contact can last a ten-thousandth of the run, so each impact has a time step of its own, in a
midpoint rule that is implicit in elasticity, damping and the spring. The carrier is one more
coordinate, along the plate's normal.
"""

from typing import NamedTuple

import numpy as np

from softbot_models.rod import Rod

DURATION = 0.4  # s: more than a period of the bare arm's swing, for later bounces
FIXED = 1e9  # kg of a carrier that does not move


class Strike(NamedTuple):
    """The start of one impact, or of many as rows. The plate is at normal . p = offset."""

    q: np.ndarray
    rates: np.ndarray
    tensions: np.ndarray
    normal: np.ndarray
    offset: float
    stiffness: float
    carrier_mass: float
    carrier_speed: float  # towards the plate
    drive_force: float  # it pushes while the carrier is no faster than at the start


def refined(values, coarse, fine):
    """Return rows of one rod's coordinates as those of a rod with more shapes."""
    result = np.zeros((len(values), fine.size))
    for axis in range(3):
        part = values[:, coarse.mesh.axis == axis]
        result[:, np.flatnonzero(fine.mesh.axis == axis)[: part.shape[1]]] = part
    return result


def peaks(arm, coarse, strikes, shapes, fineness):
    """Return each impact's peak force and the time of its first contact.

    ``fineness`` is the share of the peak by which the force may change in a step.
    """
    rod, count = Rod(arm, shapes=shapes), len(strikes.q)
    stations = rod.stations(np.linspace(0, arm.length, 41))
    x = np.column_stack([refined(strikes.q, coarse, rod), np.zeros(count)])
    v = np.column_stack([refined(strikes.rates, coarse, rod), strikes.carrier_speed])
    # The stiffest modes ring from step to step, so guesses use the velocity at the midpoints.
    smooth, trend, time, peak = v.copy(), np.zeros_like(v), np.zeros(count), np.zeros(count)
    before = np.full((count, 1), 1e-6)
    first, steps = np.full(count, np.nan), np.full(count, 1e-6)
    damping, diagonal = np.append(rod.damping, 0.0), np.arange(rod.size + 1)
    while len(rows := np.flatnonzero(time < DURATION)):
        case, h = Strike(*(each[rows] for each in strikes)), steps[rows, None]
        middle, since = x[rows] + h / 2 * v[rows], (h + before[rows]) / 2
        guess = smooth[rows] + since * trend[rows]
        mass, force, depths, levers = _terms(rod, stations, case, x[rows] + h / 2 * guess, guess)
        elastic = np.pad(rod.stiffness(case.tensions), ((0, 0), (0, 1)))
        mass[:, diagonal, diagonal] += h / 2 * damping + h * h / 4 * elastic
        deepest = np.arange(len(rows)), depths.argmax(axis=1)
        lever = levers[deepest]
        sides = np.stack([force - damping * v[rows] - elastic * middle, lever], axis=-1)
        free, give = np.moveaxis(np.linalg.solve(mass, sides), -1, 0)
        reach = (h * h / 4 * lever * np.array([free, give])).sum(axis=-1)
        depth = depths[deepest] + (h / 2 * lever * (v[rows] - guess)).sum(axis=1) + reach[0]
        push = np.maximum(depth, 0) / (1 / case.stiffness + reach[1])
        found = v[rows] + h / 2 * (free - push[:, None] * give)
        x[rows] += h * found
        v[rows], trend[rows] = 2 * found - v[rows], (found - smooth[rows]) / since
        smooth[rows], before[rows] = found, h
        time[rows] += steps[rows]
        peak[rows] = np.maximum(peak[rows], push)
        first[rows] = np.where(push > 0, np.fmin(first[rows], time[rows]), first[rows])

        # The next step lets no point close its gap and then press in by more than the fineness.
        speeds, pulls = (np.abs(levers @ each[rows, :, None])[..., 0] for each in (smooth, trend))
        scale = np.maximum(peak[rows], 0.01 * speeds.max(axis=1) * np.sqrt(case.stiffness) + 1e-3)
        room = (
            np.maximum(-depths - h * speeds, 0) / 2 + (fineness * scale / case.stiffness)[:, None]
        )
        longest = (2 * room / (speeds + np.sqrt(speeds**2 + 2 * pulls * room) + 1e-12)).min(axis=1)
        steps[rows] = np.minimum(np.minimum(longest, 2 * steps[rows]), 0.01 * fineness)
    return peak, first


def _terms(rod, stations, case, x, v):
    """Return the mass, the force, and each station's depth in the plate with its gradient."""
    q, rates, inward = x[:, :-1], v[:, :-1], -case.normal
    configuration = rod.kinematics(q)
    own_mass, own_force = rod.terms(q, rates, case.tensions)
    weights = rod.masses @ rod.mass_points.integral
    along = np.einsum("bi,bsin->bsn", inward, configuration.tangent_jacobian)
    mass = np.pad(own_mass, ((0, 0), (0, 1), (0, 1)))
    mass[:, -1, :-1] = mass[:, :-1, -1] = weights @ along
    mass[:, -1, -1] = case.carrier_mass + rod.masses.sum()
    drift = (weights @ rod.kinematics.tangent_drift(configuration, rates) * inward).sum(axis=1)
    force = np.column_stack([own_force, case.drive_force * (v[:, -1] < case.carrier_speed) - drift])
    depths = (stations.integral @ configuration.tangents @ inward[..., None])[..., 0]
    levers = np.pad(stations.integral @ along, ((0, 0), (0, 0), (0, 1)), constant_values=1.0)
    return mass, force, depths + (x[:, -1] + case.offset)[:, None], levers
