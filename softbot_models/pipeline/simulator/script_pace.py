"""A script for `softbot excite` that raises no alarm of the default monitor."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.excitation import excitation, full_rate
from softbot_models.common import InputError
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

MONITOR = MonitorSettings()
#: In N. The rest of the limit is for an arm that differs from its drawing.
ALLOWED_BOUND = 0.75 * MONITOR.force_limit
_WITHOUT_FRICTION = 0.6 * MONITOR.force_limit  # N; every arm has some, and few drawings give it
_AIM = 0.95  # of either, so that the next try seldom just misses
_TIME_STEP = 0.01  # s
_SHAPES = 3
_TRIES = 8
_LEAST_FACTOR = 0.3  # from one try to the next


def peak_bound(arm: Arm, script: Episode) -> float:
    """Return the default monitor's greatest bound (N) for a script on a simulated arm.

    It is sqrt(2 k (kinetic + free energy)), and infinite if the simulation fails.

    Args:
        arm: The drawing.
        script: Inputs in the arm's unit, one row for each 10 ms.
    """
    capture = Capture.ideal(arm.even_arc_lengths(1))
    model = rod_model(arm, capture, arm.input_range, np.eye(3), {}, _TIME_STEP, _SHAPES)
    states, in_range = model.run(script.times, script.inputs)
    assert model.energy is not None
    kinetic = 0.5 * (model.readout.shape(states).velocities ** 2).sum(axis=-1) @ model.energy.masses
    energy = float((kinetic + model.energy.free_energy(states, script.inputs)).max())
    if not in_range.all() or math.isnan(energy):
        return math.inf
    return math.sqrt(2 * MONITOR.latch_stiffness * energy)


def paced_script(
    arm: Arm, duration: float, pretension: float | None, amplitude: float | None, seed: int
) -> tuple[Episode, float]:
    """Return an ``excitation`` that stays under ``ALLOWED_BOUND``, and its bound in N.

    Without friction the bound is nearly proportional to the rate limit, which slows the wide moves
    and leaves the small, quick ones that ring the arm. What friction adds grows with the tensions
    too, so there the amplitude is cut as well.

    Args:
        arm: The drawing.
        duration: In s.
        pretension: In N; None for the default.
        amplitude: In the inputs' unit; None for as much of the default as the bound allows.
        seed: Of the random moves.
    """
    rate, share = full_rate(arm), 1.0
    for _ in range(_TRIES):
        script = excitation(arm, duration, pretension, amplitude, rate, seed, share)
        if (bound := peak_bound(replace(arm, friction=0.0), script)) > _WITHOUT_FRICTION:
            rate *= max(_AIM * _WITHOUT_FRICTION / bound, _LEAST_FACTOR)
        elif arm.friction and (bound := peak_bound(arm, script)) > ALLOWED_BOUND:
            factor = max(_AIM * ALLOWED_BOUND / bound, _LEAST_FACTOR)
            rate, share = factor * rate, factor * share
        else:
            return script, bound
    raise InputError(
        f"no script was found that keeps this arm under the monitor's {MONITOR.force_limit:g} N:"
        " it may buckle, or lack damping. Give a smaller --amplitude, or your own --rate-limit"
    )
