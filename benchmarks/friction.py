"""An arm whose tendons rub, for trying a fit against a force that no description has."""

import numpy as np

from softbot_models.rod import Rod, equilibrium

SLIP_SPEED = 2e-3  # m/s over which the sign of the sliding is smoothed


def capstan(rod, arm, coefficient):
    """Return the load of a friction that weakens a tendon pulled in and tightens one let out."""
    shapes, mesh, (x, y) = rod.kinematics.shapes, rod.mesh, arm.holes.T[..., None, None]
    stretch = y * shapes[:, 0] - x * shapes[:, 1]
    beyond = (mesh.weights - rod.kinematics.integral) @ stretch

    def load(q, configuration, rates, tensions):
        curvature = np.linalg.norm(np.einsum("sin,...n->...si", shapes[:, :2], q), axis=-1)
        sliding = np.einsum("trn,...n->...tr", beyond, rates)
        wrap = (np.tanh(sliding / SLIP_SPEED) * curvature[..., None, :]) @ rod.kinematics.integral.T
        extra = tensions[..., None] * np.expm1(coefficient * wrap) * mesh.weights
        return -np.einsum("...ts,tsn->...n", extra, stretch)

    return load


def simulate_rubbing(arm, times, tensions, arc_lengths, coefficient=0.1, substeps=10):
    """As ``simulate``, which treats loads explicitly and so cannot follow a tendon that sticks.

    This takes BDF2 steps on an even grid, with Newton's method on the whole force.
    """
    rod = Rod(arm, shapes=4, load=capstan(Rod(arm, shapes=4), arm, coefficient))
    step, shapes = 2 / 3 * (times[1] - times[0]) / substeps, [equilibrium(rod, tensions[0])]
    now = before = np.array([shapes[0], 0 * shapes[0]])
    for held in tensions[:-1]:
        for _ in range(substeps):
            past = (4 * now - before) / 3

            def imbalance(rates, past=past, held=held):
                q = past[0] + step * rates
                mass, force = rod.terms(q, rates, held)
                inertia = (mass @ (rates - past[1])[..., None])[..., 0] / step
                return inertia + rod.damping * rates + rod.stiffness(held) * q - force

            rates = _root(imbalance, now[1])
            now, before = np.array([past[0] + step * rates, rates]), now
        shapes.append(now[0])
    return rod.stations(arc_lengths).positions(np.array(shapes))


def _root(function, guess, probe=1e-6):
    """Newton's method with a line search. ``function`` takes rows, so each stage is one call."""
    probes = np.vstack([0 * guess, probe * np.eye(len(guess))])
    for _ in range(100):
        here, *nearby = function(guess + probes)
        step = -np.linalg.solve((nearby - here).T / probe, here)
        if np.abs(step).max() < 1e-3:
            return guess + step
        trials = guess + np.outer(0.5 ** np.arange(8), step)
        guess = trials[np.linalg.norm(function(trials), axis=1).argmin()]
    raise RuntimeError("the step does not converge")
