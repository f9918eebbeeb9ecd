"""How far each tendon's zero has moved since the fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from softbot_models.backbone.dynamics.actuated import ActuatedDynamics, steady_tendon_inputs
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Markers
from softbot_models.common import Array

BOUND = 0.05  # of the range of a tendon's input, by which its zero may move
_PROBE = 0.01  # of that range


def with_drift(model: BackboneModel) -> BackboneModel:
    """Return the model with the block ``drift`` in its state. Without markers that stays zero."""
    system, errors = model.system, model.errors
    if errors is None or model.settled:
        return model
    if not isinstance(system, ActuatedDynamics):
        system = ActuatedDynamics(system, None, model.time_step, drifts=True)
    system = replace(system, drifts=True)
    inject = np.pad(errors.inject, ((0, system.state_size - len(errors.inject)), (0, 0)))
    return replace(model, system=system, errors=replace(errors, inject=inject))


def in_words(model: BackboneModel, zeros: Array) -> list[str]:
    """Return what a mechanic would say of each zero (tendons,), in the tendons' unit.

    A model that does not adapt has none.
    """
    arm, texts = model.mechanics and model.mechanics.arm, []
    if arm and arm.motor_driven and len(zeros):
        zeros = 1e3 * (arm.pulled(zeros) - arm.pulled(0 * zeros))
    for number, zero in enumerate(zeros.tolist(), start=1):
        size, more = abs(zero), "more" if zero > 0 else "less"
        if not arm:
            text = f"input {number} acts as if it were {size:.2g} {more}"
        elif arm.motor_driven:
            text = f"tendon {number} is {size:.2f} mm {'shorter' if zero > 0 else 'longer'}"
        else:
            text = f"tendon {number} pulls {size:.2f} N {more} for the same input"
        texts.append(f"{text} than at the fit")
    return texts


@dataclass(eq=False)
class ZeroEstimator:
    """Recursive least squares on a free run's residuals r = J (z - z_run) + e, for the zeros z.

    The model's own error e stays the same while the arm does. So a sample counts by how far the
    inputs have moved, and earlier ones are forgotten only as fast as new ones count.

    Args:
        model: One with the block ``drift``.
        spread: The prior's standard deviation, as a share of each input's range.
        memory: The number of full samples that are remembered.
        travel: The share of the range by which the inputs move for a full sample.
        at_rest: The weight of a sample without any move.
        alike: The number of full samples that share their error e.
        robust: RMS residuals, at which a sample's weight is halved.
    """

    model: BackboneModel
    spread: float = 0.015
    memory: float = 160.0
    travel: float = 0.1
    at_rest: float = 0.03
    alike: float = 8.0
    robust: float = 3.0

    def __post_init__(self) -> None:
        model = self.model
        spans = np.ptp((model.mechanics.arm if model.mechanics else model).input_range, axis=0)
        self._spans = np.where(spans > 0, spans, spans.max())
        #: (tendons,), the most by which each zero may move, in the tendons' unit.
        self.bounds = BOUND * self._spans
        #: (tendons,), the estimate, which may lie beyond the bounds.
        self.zeros = np.zeros(len(spans))
        self._normal, self._moment = np.zeros((len(spans),) * 2), np.zeros(len(spans))
        self._square = 0.0  # m^2, the recent mean of r'r
        self._inputs: Array | None = None

    def learn(
        self, model: BackboneModel, state: Array, residual: Array, of_shape: Array | None = None
    ) -> None:
        """Take one sample.

        Args:
            model: The form of the model that ran, with its payload and its markers.
            state: (n,) of the free run.
            residual: (markers, 3) in m, the measured markers less that state's; NaN if hidden.
            of_shape: (rows, coordinates), the Jacobian of a residual (rows,) of other sensors.
        """
        layout, seen = model.system.layout, np.isfinite(residual.ravel())
        inputs = steady_tendon_inputs(model.system, state[layout["actuator_inputs"]], state)
        jacobian = self._sensitivity(model, state, inputs, of_shape)[seen]
        left = residual.ravel()[seen]
        moved = 0.0 if self._inputs is None else np.abs((inputs - self._inputs) / self._spans).max()
        square, self._inputs = float(left.dot(left)), inputs
        usual = max(self._square or square, model.held_out_error**2, 1e-12)
        weight = min(self.at_rest + moved / self.travel, 1.0)
        weight /= 1 + square / (self.robust**2 * usual)
        self._square = usual + 0.05 * (min(square, self.robust**2 * usual) - usual)
        kept, shown = 1 - weight / self.memory, left + jacobian.dot(state[layout["drift"]])
        jacobian = jacobian * self.spread * self._spans
        self._normal = kept * self._normal + weight * jacobian.T.dot(jacobian)
        self._moment = kept * self._moment + weight * jacobian.T.dot(shown)
        prior = self.alike * self._square * np.eye(len(inputs))
        self.zeros = self.spread * self._spans * np.linalg.solve(self._normal + prior, self._moment)

    def _sensitivity(
        self, model: BackboneModel, state: Array, inputs: Array, of_shape: Array | None
    ) -> Array:
        """Return J (rows, tendons), by which the readings at rest move with the zeros."""
        assert isinstance(model.system, ActuatedDynamics)
        probes, mechanics, readout = _PROBE * self._spans, model.mechanics, model.readout
        markers = Markers(capture=model.capture, noise_std=1.0)
        changes = np.vstack([0 * probes, np.diag(probes)])
        if mechanics is None:
            rests = markers.predict(readout, model.system.core.rough_rest(inputs + changes))
            return (rests[1:] - rests[0]).T / probes
        rod, acting = mechanics.rod, state[readout.layout.inputs]
        poses = rod.layout.still(mechanics.strains(state), acting + 1e-3 * changes)
        here, *pulled = map(rod.terms, poses)
        forces = np.array([each.force - here.force for each in pulled]).T / (1e-3 * probes)
        bends = np.linalg.lstsq(here.stiffness, forces, rcond=None)[0]
        if of_shape is None:
            of_shape = markers.jacobian(readout, state)[:, readout.layout.coordinates]
        return of_shape.dot(bends)
