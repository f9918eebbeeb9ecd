"""Finding the inputs under which a model's tip rests nearest to a target."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from softbot_models.common import Array, InputError

if TYPE_CHECKING:
    from softbot_models.backbone.dynamics.base import Dynamics
    from softbot_models.backbone.readout.base import Readout

#: Lambda in |p - p*|^2 + lambda^2 |u|^2 with u scaled to its range, as a share of the tip's range.
EFFORT_WEIGHT = 3e-4
_PROBE = 1e-6
_GUESSES = 128
_FRICTION_STEPS = 60
_FRICTION_DAMPING = 0.01  # of the greatest gain, so that no step goes where the tip hardly answers
NEAR_ENOUGH = 1e-5  # m


def found_rest(system: Dynamics, inputs: Array) -> Array:
    """Return the frictionless rest under inputs (inputs,), or raise if there is none."""
    state = system.rest(inputs[None])[0]
    if system.failed(state):
        raise InputError(f"the model finds no rest under the inputs {inputs.tolist()}")
    return state


def tendon_load(system: Dynamics, readout: Readout, state: Array) -> float:
    """Return the greatest tension over its ``max_tension``; 0 if the input limits bound it."""
    if not (system.mechanics and system.mechanics.arm.motor_driven):
        return 0.0
    return float((readout.tensions(state) / system.mechanics.arm.max_tensions).max())


def tip_jacobian(readout: Readout, state: Array) -> Array:
    """Return d(tip)/d(state): (3, state)."""
    leading, probes = slice(readout.size), _PROBE * np.eye(readout.size)
    ahead, behind = readout.tip(state[leading] + np.array([probes, -probes]))
    jacobian = np.zeros((3, len(state)))
    jacobian[:, leading] = (ahead - behind).T / (2 * _PROBE)
    return jacobian


def nearest_inputs(
    system: Dynamics,
    readout: Readout,
    goal: Array,
    low: Array,
    high: Array,
    near: Array | None = None,
) -> Array:
    """Minimise |tip - goal|^2 + lambda^2 |(u - near) / (high - low)|^2 over low <= u <= high.

    Gauss-Newton starts from the best of some random inputs, and from ``near``, which is ``low`` if
    it is not given. Each step meets the bounds exactly, and is halved until it helps.
    """
    span = high - low
    home = 0 * span if near is None else np.clip((near - low) / np.maximum(span, 1e-12), 0, 1)
    guesses = np.clip(np.random.default_rng(0).uniform(-0.3, 1.1, (_GUESSES, len(low))), 0, 1)
    guessed = system.rough_rest(low + guesses * span)
    tips = readout.tip(guessed)
    weight = EFFORT_WEIGHT * (np.ptp(tips, axis=0).max() + 1e-9)
    rests: dict[bytes, Array] = {}

    def rest(shares: Array) -> Array:
        if shares.tobytes() not in rests:
            rests[shares.tobytes()] = system.rest((low + shares * span)[None])[0]
        return rests[shares.tobytes()]

    def residual(shares: Array) -> Array:
        miss = np.where(system.failed(rest(shares)), np.inf, readout.tip(rest(shares)) - goal)
        return np.concatenate([miss, weight * (shares - home)])

    def descend(shares: Array) -> Array:
        for _ in range(40):
            here, state = residual(shares), rest(shares)
            if system.failed(state):
                break
            gain = tip_jacobian(readout, state) @ system.rest_jacobian(state, low + shares * span)
            jacobian = np.vstack([gain * span, weight * np.eye(len(low))])
            best = _least_squares_shares(jacobian / weight, (jacobian @ shares - here) / weight)
            step, cost = np.clip(best, 0, 1) - shares, np.linalg.norm(here)
            while np.abs(step).max() > 1e-5 and np.linalg.norm(residual(shares + step)) > cost:
                step /= 2
            shares = shares + step
            if np.abs(step).max() <= 1e-5:
                break
        return shares

    misses = np.where(system.failed(guessed), np.inf, np.linalg.norm(tips - goal, axis=1))
    starts = [guesses[misses.argmin()], *([] if near is None else [home])]
    shares = min(map(descend, starts), key=lambda each: float(np.linalg.norm(residual(each))))
    return np.clip(low + shares * span, low, high)


def against_friction(
    system: Dynamics, readout: Readout, goal: Array, limits: Array, start: Array, inputs: Array
) -> tuple[Array, Array]:
    """Return inputs near the given ones that ``settle`` the tip nearest a goal, and that rest.

    A stuck tendon has no gradient, so each step is a damped Gauss-Newton step with the frictionless
    gain. It is lengthened while friction swallows it, and shortened where it overshoots.

    Args:
        system: Dynamics with friction.
        readout: Of their states.
        goal: (3,) in m in the base frame.
        limits: (2, inputs), the least and the greatest inputs.
        start: The state from which the inputs change slowly and evenly.
        inputs: (inputs,) that would reach the goal without friction.
    """
    start = start.copy()
    start[readout.layout.forces] = 0.0  # they fade on the way
    low, span = limits[0], np.maximum(limits[1] - limits[0], 1e-12)
    state = system.settle(start, inputs[None])[0]
    if system.failed(state):
        raise InputError(f"from this state the model finds no rest under {inputs.tolist()}")
    miss, most_load, length = (
        goal - readout.tip(state),
        max(tendon_load(system, readout, state), 1.0),
        1.0,
    )
    smooth = found_rest(system, inputs)
    gain = tip_jacobian(readout, smooth) @ system.rest_jacobian(smooth, inputs) * span
    damping = _FRICTION_DAMPING * np.linalg.norm(gain, 2) + 1e-12
    matrix = np.vstack([gain / damping, np.eye(len(low))])
    for _ in range(_FRICTION_STEPS):
        distance, shares = np.linalg.norm(miss), (inputs - low) / span
        if distance < NEAR_ENOUGH or length < 1e-2:
            break
        wanted = matrix @ shares + np.pad(length * miss / damping, (0, len(low)))
        shares = _least_squares_shares(matrix, wanted)
        tried = np.clip(low + shares * span, *limits)
        reached = system.settle(start, tried[None])[0]
        left = goal - readout.tip(reached)
        refused = system.failed(reached) or tendon_load(system, readout, reached) > most_load
        if refused or np.linalg.norm(left) > distance + NEAR_ENOUGH / 10:
            length /= 3
        else:
            length = min(2 * length, 100.0) if left @ miss > 0.6 * distance**2 else 1.0
            inputs, state, miss = tried, reached, left
    return inputs, state


def _least_squares_shares(matrix: Array, wanted: Array) -> Array:
    """Minimise |matrix x - wanted| over 0 <= x <= 1."""
    from scipy.optimize import lsq_linear  # 14 MB, which only the planner needs

    return lsq_linear(matrix, wanted, (0, 1), "bvls").x
