"""Fitting the known term: the passive backbone's generator, at collocation points."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from softbot_models.backbone.dynamics.passive_operator import PassiveOperator, mean_modes
from softbot_models.common import Array
from softbot_models.koopman import Monomials, fit_generator
from softbot_models.rod import Rod

_POINTS = 30  # for each coordinate
_SCATTER = 0.05  # rad by which each mode is moved from a shape that the arm takes


def fit_known_term(
    rod: Rod, shapes: Array, pairs: int, rng: np.random.Generator
) -> PassiveOperator:
    """Fit L to the field a'' = modes' (weight(q) - K (q - q_rest) - D v + f) of the passive rod.

    Args:
        rod: The calibrated rod. Its tendons and its learnt force are left out.
        shapes: (samples, n), coordinates that the arm takes. They give its mean inertia.
        pairs: The number of pairs of bending modes whose inertia changes with the shape.
        rng: Scatters the collocation points.
    """
    size = rod.size
    bare = rod.varied(replace(rod.arm, friction=0.0))
    slack = np.full(rod.tendon_count, -1e3) / bare.tendons.drives[:, 2]
    chosen = shapes[rng.integers(len(shapes), size=_POINTS * size)]
    terms = [bare.terms(bare.layout.still(q, slack)) for q in chosen[:100]]
    modes, varying = mean_modes(rod, np.mean([each.mass for each in terms], axis=0), pairs)
    damping = modes.T @ terms[0].damping @ modes

    def field(states: Array, forces: Array) -> Array:
        amplitudes, rates = np.hsplit(states, 2)
        still = bare.layout.still(amplitudes @ modes.T, slack)
        static = np.array([bare.terms(state).force for state in still])
        return np.hstack([rates, static @ modes - rates @ damping.T + forces])

    unit = _SCATTER / np.sqrt(rod.length) / np.linalg.norm(modes, axis=0)
    scatter, rates, forces = unit * rng.normal(size=(3, *chosen.shape))
    states = np.hstack([np.linalg.solve(modes, chosen.T).T + scatter, rates])
    generator = fit_generator(field, Monomials.up_to(2 * size, 1), states, forces)
    # The damping and the port are exactly linear. What the fit has there beside them is scatter.
    generator[1 + size : -size, 1 + size :] = np.hstack([-damping, np.eye(size)])
    return PassiveOperator(modes, generator, varying)
