"""The model as the controller sees it: outputs over a horizon, and their response to a step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.dynamics.actuated import steady_gain, steady_tendon_inputs
from softbot_models.common import Array
from softbot_models.control.drive_model import (
    part_behind,
    through_part_behind,
    with_stated_servo,
    without_part_behind,
)
from softbot_models.control.errors import ControlError
from softbot_models.control.strides import Strides
from softbot_models.rod import Arm

LEVER = 0.05  # of the arm's length: the miss that counts as much as a radian of direction
_IN_LINE = 0.08  # two holes nearer than this to a line bend the arm in one plane
_LEAST_STEPS = 6  # in half a period of the arm's swing, for a prediction to take double steps
_PROBE = 0.02  # of an input's range
_SHORTEST, _LONGEST = 0.1, 1.0  # s, of a rise time


def can_turn_tip(model: BackboneModel) -> bool:
    """Return whether the arm can change its tip's direction apart from its position."""
    return model.mechanics is not None and len(set(model.mechanics.arm.tendon_ends.tolist())) > 1


def inputs_are_tensions(model: BackboneModel) -> bool:
    """Return whether each input is known to be a tendon's tension, once an actuator has settled."""
    low, high = model.input_range
    corners = low + np.tri(len(low) + 1, len(low), -1) * (high - low)
    steady = steady_tendon_inputs(model.system, corners)
    return bool(model.mechanics) and not model.motor_driven and np.array_equal(steady, corners)


def _steering(arm: Arm, gain: Array) -> Array:
    """Return the projection (inputs, inputs) that takes co-contraction out of their change.

    ``gain`` (tendons, inputs) is that of the tendons' inputs to the model's.
    """
    angles, ends = np.radians([tendon.angle_deg for tendon in arm.tendons]), arm.tendon_ends
    holes = [tendon.offset for tendon in arm.tendons] * np.array([np.cos(angles), np.sin(angles)])
    if arm.motor_driven:
        holes *= arm.tendon_stiffnesses * [tendon.pull_scale for tendon in arm.tendons]
    moments = np.vstack([holes * (ends == end) for end in np.unique(ends)]).dot(gain)
    return np.linalg.pinv(moments, _IN_LINE).dot(moments)


class Plant:
    """Its outputs are the tip in m and, if asked for, its tangent times a lever.

    The tendons' tensions in N follow them, if the model knows those and they are not its inputs.
    They are negative for a slack tendon.

    Args:
        model: With the payload that the arm carries.
        steps: Of the model in one control period.
        with_direction: Whether the tangent is an output.
        lag: In s, in place of that of a servo behind the model's inputs; 0 for the model's.
        delay: In s, likewise.
    """

    def __init__(
        self,
        model: BackboneModel,
        steps: int,
        with_direction: bool,
        lag: float = 0.0,
        delay: float = 0.0,
    ) -> None:
        self.model, self.period = model, steps * model.time_step
        quick = model.mechanics.for_prediction(steps) if model.mechanics else None
        system = with_stated_servo(model, lag, delay)
        self._system = system = system.with_core(quick[0]) if quick else system
        self._steps = quick[1] if quick else steps
        self.behind = part_behind(system)  # of the drive; it is in ``rollout``, and not in probes
        smooth = system.with_core(system.mechanics.frictionless) if system.mechanics else system
        smooth = without_part_behind(smooth)
        long = model.energy and model.energy.half_period >= _LEAST_STEPS * 2 * model.time_step
        stride = 2 if long and self._steps == steps and steps % 2 == 0 else 1
        self._run, self._probe = (Strides(each, stride) for each in (system, smooth))
        self._rows = self._steps // stride  # of a run, in a period
        self.tracked = 3 + 3 * with_direction
        self.has_tensions = bool(model.mechanics) and not inputs_are_tensions(model)
        self.spans = np.ptp(model.input_limits(), axis=0)
        self._steering, self.probes = np.eye(model.input_count), _PROBE * self.spans
        if model.mechanics:
            arm, gain = model.mechanics.arm, steady_gain(model.system, model.input_range.mean(0))
            self._steering = _steering(arm, gain)
            if arm.motor_driven:  # towards a pull, since a slack tendon does nothing
                pulls = np.dot([tendon.pull_scale for tendon in arm.tendons], gain)
                self.probes *= np.where(pulls < 0, -1, 1)

    def rollout(self, state: Array, inputs: Array) -> Array:
        """Return the states (periods + 1, n) from this one on, under inputs (periods, inputs)."""
        states = self._run(state, self._held(inputs))[:: self._rows]
        if not np.abs(states).max() < 1e12:
            raise ControlError("the model's prediction diverges")
        return states

    def outputs(self, states: Array, tensions: bool = True) -> Array:
        """Return the outputs (..., outputs) of states (..., n); or only the tracked ones."""
        readout = self.model.readout
        parts = [readout.tip(states)]
        if self.tracked > 3:
            frames = readout.frames(states, readout.arc_lengths[-1:])
            parts.append(LEVER * readout.arc_lengths[-1] * frames[..., 0, :, 2])
        if self.has_tensions and tensions:
            parts.append(readout.tensions(states))
        return np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]

    def step_response(self, state: Array, inputs: Array, periods: int) -> Array:
        """Return d(outputs)/d(inputs) (periods, outputs, inputs), for a step at the start."""
        return self.response_of(list(self.probed(state, inputs, periods)))

    def probed(self, state: Array, inputs: Array, periods: int) -> Iterator[Array]:
        """Yield the states (periods, n) under held inputs, and then after a step of each in turn.

        They leave friction and backlash out, which would show no gain for a small step. They also
        leave out the servo ``behind`` the inputs, so they show the arm alone for any kind of input.
        """
        inputs = through_part_behind(self._system, state, inputs, self.model.time_step)
        state = np.delete(state, self._system.layout.tensions)
        for varied in inputs + np.vstack([0 * inputs, np.diag(self.probes)]):
            held = np.tile(varied, (periods * self._steps, 1))
            yield self._probe(state, held)[self._rows :: self._rows]

    def response_of(self, runs: list[Array]) -> Array:
        """Return the step response that the runs of ``probed`` show.

        Co-contraction gets no effect on the tip, or the tensions would soar for a slight gain.
        """
        outputs = self.outputs(np.array(runs))
        response = np.moveaxis(outputs[1:] - outputs[0], 0, -1) / self.probes
        response[:, : self.tracked] = response[:, : self.tracked].dot(self._steering)
        return response

    def rise_time(self, state: Array, inputs: Array) -> float:
        """Return the time (s) in which the tip first comes near its greatest response to a step."""
        response = self.step_response(state, inputs, max(round(_LONGEST / self.period), 1))
        sizes = np.linalg.norm(response[:, :3] * self.spans, axis=(1, 2))
        return max(self.period * (1 + int(np.argmax(sizes >= 0.9 * sizes.max()))), _SHORTEST)

    def _held(self, inputs: Array) -> Array:
        return inputs if self._steps == 1 else np.repeat(inputs, self._steps, axis=0)
