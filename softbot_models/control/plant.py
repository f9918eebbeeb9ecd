"""The model as the controller sees it: outputs over a horizon, and their response to a step."""

from __future__ import annotations

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.rod_states import RodStates
from softbot_models.common import Array
from softbot_models.control.errors import ControlError

LEVER = 0.05  # of the arm's length: the miss that counts as much as a radian of direction
_PROBE = 0.02  # of an input's range
_SHORTEST, _LONGEST = 0.1, 1.0  # s, of a rise time


def can_turn_tip(model: BackboneModel) -> bool:
    """Return whether the arm can change its tip's direction apart from its position."""
    return model.arm is not None and len(set(model.arm.tendon_ends.tolist())) > 1


class Plant:
    """Its outputs are the tip in m and, if asked for, its tangent times a lever.

    A motor drive's tensions in N follow them. They are negative for a slack tendon.

    Args:
        model: With the payload that the arm carries.
        steps: Of the model in one control period.
        with_direction: Whether the tangent is an output.
    """

    def __init__(self, model: BackboneModel, steps: int, with_direction: bool) -> None:
        self.model, self.period = model, steps * model.time_step
        self._steps, self.tracked = steps, 3 + 3 * with_direction
        self.motor_driven = bool(model.arm and model.arm.motor_driven)
        self.spans = np.ptp(model.input_limits(), axis=0)
        self._probes = _PROBE * self.spans
        if model.arm and self.motor_driven:  # towards a pull, since a slack tendon does nothing
            self._probes *= np.sign([tendon.pull_scale for tendon in model.arm.tendons])

    def rollout(self, state: Array, inputs: Array) -> Array:
        """Return the states (periods + 1, n) from this one on, under inputs (periods, inputs)."""
        system = self.model.system
        states = system.rollout(state, self._held(inputs))[0][:: self._steps]
        if system.failed(states[1:]).any() and not np.isfinite(states).all():
            raise ControlError("the model's prediction diverges")
        return states

    def outputs(self, states: Array) -> Array:
        """Return the outputs (..., outputs) of states (..., n)."""
        model, readout = self.model, self.model.readout
        parts = [readout.tip(states)]
        if self.tracked > 3:
            frames = readout.frames(states, readout.arc_lengths[-1:])
            parts.append(LEVER * readout.length * frames[..., 0, :, 2])
        if self.motor_driven:
            arm, layout = model.arm, readout.layout
            stretches = arm.pulled(states[..., layout.inputs])
            stretches += model.system.rod.extensions(states[..., layout.coordinates])
            parts.append(stretches * arm.tendon_stiffnesses)
        return np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]

    def step_response(self, state: Array, inputs: Array, periods: int) -> Array:
        """Return d(outputs)/d(inputs) (periods, outputs, inputs), for a step at the start.

        It leaves friction out, since a tendon that sticks has no gain until it slips.
        """
        system = self.model.system
        if isinstance(system, RodStates):
            system, state = system.frictionless, np.delete(state, system.layout.tensions)
        varied = inputs + np.vstack([0 * inputs, np.diag(self._probes)])
        held = np.broadcast_to(varied, (periods * self._steps, *varied.shape))
        outputs = self.outputs(system.rollout(state, held)[0][self._steps :: self._steps])
        return (outputs[:, 1:] - outputs[:, :1]).swapaxes(1, 2) / self._probes

    def rise_time(self, state: Array, inputs: Array) -> float:
        """Return the time (s) in which the tip first comes near its greatest response to a step."""
        response = self.step_response(state, inputs, max(round(_LONGEST / self.period), 1))
        sizes = np.linalg.norm(response[:, :3] * self.spans, axis=(1, 2))
        return max(self.period * (1 + int(np.argmax(sizes >= 0.9 * sizes.max()))), _SHORTEST)

    def _held(self, inputs: Array) -> Array:
        return inputs if self._steps == 1 else np.repeat(inputs, self._steps, axis=0)
