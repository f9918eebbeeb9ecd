"""Inverse statics with a PI loop, on the model and the corrected state that the MPC gets."""

from types import SimpleNamespace

import numpy as np
from control_support import PERIOD

from softbot_models.backbone import planning
from softbot_models.backbone.planning.inverse_statics import tip_jacobian
from softbot_models.control.drive_model import without_part_behind

PRETENSION = 1.0  # N


def inverse_statics(model, points):
    """Return the inputs at rest for each point, and the inverse of the static gain there."""
    system = without_part_behind(model.system.with_core(model.mechanics.frictionless))
    motors = model.arm.motor_driven
    inputs = planning.solve_tensions(model, points[0], None if motors else PRETENSION).tensions
    inputs = inputs + motors * 2 * PRETENSION / model.arm.tendon_stiffnesses
    state, found = system.rest(inputs[None])[0], []
    for index, point in enumerate(points):
        if index and np.array_equal(point, points[index - 1]):
            found.append(found[-1])
            continue
        gain = tip_jacobian(model.readout, state) @ system.rest_jacobian(state, inputs)
        inverse = np.linalg.pinv(gain, 0.02)
        for _ in range(3):
            inputs = inputs + inverse @ (point - model.readout.tip(state))
            inputs += 0.0 if motors else PRETENSION - inputs.min()
            state = system.settle(state, inputs[None])[0]
        found.append((inputs, inverse))
    return found


class PiLoop:
    """u = statics(r(t + lead)) + G^-1 (kp e + ki int e), for a point r of each period."""

    def __init__(self, model, points, statics, kp, ki, lead):
        self.model, self.points, self.statics = model, points, statics
        self.kp, self.ki, self.lead = kp, ki, lead
        self.index, self.integral = 0, np.zeros(model.input_count)
        self.progress = SimpleNamespace(reference=points[0])

    def command(self, _, state, __):
        last = len(self.points) - 1
        self.progress.reference = self.points[min(self.index, last)]
        inputs, inverse = self.statics[min(self.index + self.lead, last)]
        error = inverse @ (self.progress.reference - self.model.readout.tip(state))
        self.index, self.integral = self.index + 1, self.integral + PERIOD * error
        inputs = inputs + self.kp * error + self.ki * self.integral
        if not self.model.arm.motor_driven:
            inputs = inputs + PRETENSION - inputs.min()
        return np.clip(inputs, *self.model.input_range)


def tuned(score, leads=(0, 1, 2, 4, 6)):
    """Return the least score(kp, ki, lead) of a search along each in turn, and its gains."""
    choices = (-0.4, -0.2, 0.0, 0.2, 0.5), (0.0, 0.5, 1.5, 3.0, 6.0), leads
    best, scores = (0.0, 0.5, leads[1]), {}
    for axis in (2, 1, 0, 1):
        for value in choices[axis]:
            gains = (*best[:axis], value, *best[axis + 1 :])
            if gains not in scores:
                scores[gains] = score(*gains)
        best = min(scores, key=scores.get)
    return scores[best], best
