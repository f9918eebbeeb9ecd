"""The known term of PI-EDMDc: the described arm as a Koopman operator.

The rod is stiff: twist and the high modes relax within one step, and no polynomial follows their
instantaneous rates. So the operator is fitted to where the rod carries each collocation point,
which is exp(L t) without the detour through the generator L.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.linalg

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.collocation import Collocation, at_rest, collocate
from softbot_models.backbone.identification.stability import comes_to_rest
from softbot_models.backbone.lifted_dynamics import LiftedDynamics
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.readout import RodReadout
from softbot_models.common import Array, InputError
from softbot_models.koopman.dictionaries import Monomials, Term, terms_up_to
from softbot_models.koopman.system import Lift, LiftedSystem
from softbot_models.rod import Arm

COLLOCATION_POINTS = 32_000

# The variables of the lift, each with what the earlier ones explain taken out.
BEND = (0, 1)  # the first mode in both planes
RATE = (2, 3)  # its rate
MOMENT = (4, 5)  # the tendons' moment, which leaves what accelerates the arm
TOTAL = (6,)  # the sum of tensions, which stiffens twist
SPEED = 7  # the norm of RATE

_TIME_STEPS = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002)
_RIDGE = 1e-7
_REST_WEIGHT = 3.0  # of all the resting points, over all the moving ones; else rest has a velocity
_CALM_POWERS = (2.0, 1.3, 0.7, 0.0)


@dataclass(frozen=True)
class KnownTerm:
    """The operator of a whole step, Kf Kf, and the points that it was fitted on."""

    arm: Arm
    time_step: float
    whole: LiftedSystem
    points: Collocation
    weights: Array

    def model(self, capture: Capture) -> BackboneModel:
        """Return the known term alone as a model, whose error is not yet known."""
        arm = self.arm
        system = LiftedDynamics.of(self.whole)
        return BackboneModel(system, self.time_step, arm, capture, arm.tension_range, np.eye(3))

    def halfway_features(self) -> tuple[Array, Array]:
        """Return the rows of Kf that give each monomial half a step on, and each one's degree.

        The monomials are centred and scaled to a unit spread over the collocation points.
        """
        lift, points = self.whole.lift, self.points
        assert isinstance(lift.dictionary, Monomials)
        targets = lift.many(points.halfway, points.inputs)[0][lift.projection.shape[1] :].T
        targets[:, 1:] = (targets[:, 1:] - targets[:, 1:].mean(axis=0)) / (
            targets[:, 1:].std(axis=0) + 1e-9
        )
        degrees = np.array([len(term) for term in lift.dictionary.terms])
        return regress(lift, points, targets, self.weights), degrees


def time_step_for(arm: Arm) -> float:
    """Return a round step (s) of about a 25th of the first mode's period."""
    rate = RodReadout(arm).rod.modes()[0][0]
    for step in _TIME_STEPS:
        if rate * step <= 0.32:
            return step
    raise InputError(f"the arm's first mode, {rate / 2 / np.pi:.0f} Hz, is too fast for a soft arm")


def fit_known_term(
    arm: Arm, time_step: float, rng: np.random.Generator, count: int = COLLOCATION_POINTS
) -> KnownTerm:
    """Fit the arm's operators on ``count`` collocation points.

    The more the fit favours small swings, the better it is in ordinary use and the worse at wild
    ones. It takes the strongest such weighting with which the model still comes to rest.
    """
    points = collocate(arm, time_step, count, rng)
    lift, calm = _design(arm, points, time_step)
    resting = at_rest(arm, count // 50 + 1, rng)
    points = Collocation(*(np.vstack(pair) for pair in zip(points, resting, strict=True)))
    still = len(resting.states)
    for power in _CALM_POWERS:
        weights = np.append(
            calm**power, np.ones(still) * _REST_WEIGHT * (calm**power).sum() / max(still, 1)
        )
        whole = LiftedSystem(regress(lift, points, points.after, weights), lift)
        if comes_to_rest(whole, arm.tension_range):
            break
    return KnownTerm(arm, time_step, whole, points, weights)


def regress(lift: Lift, points: Collocation, targets: Array, weights: Array) -> Array:
    """Return the matrix K that minimises the weighted error of K Theta against the targets."""
    gram = np.zeros((lift.size, lift.size))
    moments = np.zeros((lift.size, targets.shape[1]))
    for rows in np.array_split(np.arange(len(targets)), len(targets) // 4000 + 1):
        root = np.sqrt(weights[rows])
        features = lift.many(points.states[rows], points.inputs[rows])[0] * root
        gram += features @ features.T
        moments += features @ (targets[rows] * root[:, None])
    # The dictionary repeats the constant and linear terms. They go to the linear part alone,
    # because that part must be stable by itself.
    assert isinstance(lift.dictionary, Monomials)
    linear = lift.projection.shape[1]
    nonlinear = [linear + i for i, term in enumerate(lift.dictionary.terms) if len(term) > 1]
    used = np.array([*range(linear), *nonlinear])
    scale = np.sqrt(np.diag(gram)[used]) + 1e-30
    normal = gram[np.ix_(used, used)] / np.outer(scale, scale)
    normal += np.diag(np.where(used < linear, 1e-3 * _RIDGE, _RIDGE))
    operator = np.zeros((targets.shape[1], lift.size))
    solution = scipy.linalg.cho_solve(
        scipy.linalg.cho_factor(normal), moments[used] / scale[:, None]
    )
    operator[:, used] = solution.T / scale
    return operator


def _terms() -> list[Term]:
    """Richer dictionaries, with fifth powers or the higher modes, lock into limit cycles."""
    stiffened = product(terms_up_to(BEND, 2), terms_up_to(RATE + MOMENT, 1))
    return [
        *terms_up_to(BEND + RATE + MOMENT, 3),
        *(bend + swing + TOTAL for bend, swing in stiffened),
        *((rate, SPEED) for rate in RATE),
    ]


def _design(arm: Arm, points: Collocation, time_step: float) -> tuple[Lift, Array]:
    """Return the lift, and a weight for each point that favours small swings about any shape."""
    rod = RodReadout(arm).rod
    size, tendons = rod.size, len(arm.tendons)
    frequencies, modes = rod.modes()
    c, rates, _, held = np.split(np.eye(2 * size + 2 * tendons), np.cumsum([size, size, tendons]))
    moment = arm.holes.T / arm.bending_stiffness * np.sqrt(arm.length)
    first = modes[:, :2].T
    total = np.abs(moment).max() * held.sum(axis=0)
    select = np.vstack([first @ c, first @ rates / frequencies[0], moment @ held, total])
    samples = np.hstack([points.states, points.inputs])
    raw = samples @ select.T
    covariance, mean = np.cov(raw.T), raw.mean(axis=0)
    # Drag needs a rate that is zero at rest, whatever the shape.
    covariance[np.ix_(RATE, BEND)] = covariance[np.ix_(BEND, RATE)] = mean[list(RATE)] = 0
    values, vectors = np.linalg.eigh(covariance)
    floored = (vectors * np.maximum(values, 1e-6 * values[-1])) @ vectors.T
    whiten = np.linalg.inv(np.linalg.cholesky(floored))
    white = (raw - mean) @ whiten.T
    extent = np.maximum(np.abs(white).max(axis=0), 1.0)
    extent[list(RATE)] = extent[list(RATE)].max()
    extent[list(TOTAL)] *= 2
    projection = whiten @ np.column_stack([select, -mean]) / extent[:, None]
    reach = float(np.linalg.norm(white / extent, axis=1).max())
    pull = (points.after - points.states) @ select[list(RATE), :-tendons].T
    energy = (raw[:, RATE] ** 2 + (pull / (frequencies[0] * time_step)) ** 2).sum(axis=1)
    leverage = (np.linalg.qr(samples - samples.mean(axis=0))[0] ** 2).mean(axis=1) * len(samples)
    weights = ((1 + energy / np.median(energy)) * (1 + leverage)) ** -1.0
    return Lift(projection, Monomials(SPEED + 1, _terms()), reach, RATE), weights
