"""The model's error near one state, as the filter needs it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_PROBE = 1e-6
_LIFETIMES = (4, 12)  # steps
_FAR = 0.3  # rad of bending, after which a gain may push the wrong way


class Linearization(NamedTuple):
    """Jacobians with respect to the error e."""

    step: int  # at which they were taken
    lifetime: int  # steps for which they hold, at the present speed
    transition: Array  # A in e[k+1] = A e[k]
    markers: Array  # of the markers at the end of the step
    marker_rates: Array  # of their velocities
    tip: Array


def linearized(
    model: BackboneModel, errors: ErrorModel, step: int, state: Array, inputs: Array
) -> Linearization:
    """Return the Jacobians at a state and its inputs, by finite differences."""
    readout = model.readout
    size, layout = readout.size, readout.layout
    probes = state[:size] + _PROBE * np.eye(size + 1, size, -1)
    seen = np.hstack([model.markers(probes).reshape(size + 1, -1), readout.tip(probes)])
    jacobian = (seen[1:] - seen[0]).T / _PROBE
    points = jacobian.dot(errors.inject[:size])
    rates = jacobian[:-3, layout.coordinates].dot(errors.inject[layout.rates])
    transition = model.mechanics.error_transition(state, inputs) if model.mechanics else None
    if transition is None:
        transition = errors.transition
    speed = np.linalg.norm(state[layout.rates]) * (readout.length or 0.0) ** 0.5 * model.time_step
    lifetime = int(max(_FAR / max(speed, _FAR / _LIFETIMES[1]) + 1e-9, _LIFETIMES[0]))
    return Linearization(step, lifetime, transition, points[:-3], rates, points[-3:])
