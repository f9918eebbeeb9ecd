"""A first guess of the capture frame, the lag, the stiffness and gravity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess.poses import Poses, pick_poses
from softbot_models.backbone.identification.first_guess.static_arm import StaticArm, Trial, adjusted
from softbot_models.backbone.identification.first_guess.static_fit import (
    StaticFit,
    scan_gravity,
    scan_stiffness,
)
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.rod import Arm

# By how much chi^2 must fall for a departure from the description.
_OTHER_FRAME = 20.0
_USUAL_MOUNTING = 12.0  # hanging, upright or level
_ANY_MOUNTING = 20.0
# Of the length. What the static model lacks, such as friction, can look like gravity turned over.
# So where its best fit is this far off, another gravity than the arm file's must also halve chi^2.
_CRUDE = 0.02
_CLOSE = 10.0  # a rival within this is reported
_OTHER_DIRECTION = 30.0  # degrees between the gravities of rivals


class Guess(NamedTuple):
    """Where a calibration starts."""

    arm: Arm  # the drawing with its moduli scaled, and its gravity turned if the data asks
    capture: Capture  # with the frame, which is exactly the identity unless the data objects
    error: float  # m, a robust typical distance of the markers from the static shapes
    notes: tuple[str, ...]  # for the user: where the data departs from the description


def first_guess(
    drawing: Arm, episodes: Sequence[Episode], capture: Capture, settled: bool
) -> Guess:
    """Return the arm and the capture whose static shapes lie nearest to the markers.

    The error is infinite if the rod finds no rest under the inputs; ``find_slip`` may tell why.
    The size of gravity stays the drawing's, so a drawing without gravity gets none.

    Args:
        drawing: The arm as described.
        episodes: From ``prepare``, or from ``prepare_settled``.
        capture: Gives the markers' arc lengths and offsets; its frame and lag are not used.
        settled: Whether each row is a pose at rest. The lag is then 0.
    """
    arm, (poses, lag) = StaticArm(drawing, capture), pick_poses(episodes, settled)
    best, *rivals = ranked_trials(arm, poses)
    notes = tuple(_notes(drawing, best, rivals))
    if (greatest := np.abs(poses.inputs).max(initial=0.0)) > arm.max_input:
        limit = "pull_range" if drawing.motor_driven else "max_tension"
        notes += (f"the inputs reach a size of {greatest:.3g}, far beyond the arm file's {limit}",)
    return Guess(
        adjusted(drawing, best.stiffness, best.gravity),
        replace(
            capture, capture_from_base=best.frame, lag=lag - stated_lag(drawing) * (not settled)
        ),
        best.error,
        notes,
    )


def stated_lag(arm: Arm) -> float:
    """Return the time (s) by which an arm's motors trail slow inputs, on average."""
    return sum(motor.delay + motor.lag for motor in arm.motors) / arm.input_count


def ranked_trials(arm: StaticArm, poses: Poses) -> list[Trial]:
    """Return the trial that explains the poses most simply, then any that do nearly as well."""
    drawn = scan_stiffness(arm, poses, arm.gravity)
    turns = arm.gravity.any() and not any(arm.drawing.is_fixed(f"gravity[{i}]") for i in range(3))
    scanned = scan_gravity(arm, poses, drawn) if turns else drawn
    if not scanned.error < arm.drawing.length:
        return [scanned]
    fit = StaticFit(arm, poses, scanned)
    distrust = 1 + min(fit.noise / (_CRUDE * arm.drawing.length), 1.0)
    ranked: list[tuple[float, Trial]] = []
    for free_frame in (False, True):
        starts = [t if free_frame else t._replace(frame=np.eye(4)) for t in (drawn, fit.freest)]
        fits = [(*fit.refine(starts[0], free_frame), 0.0)]
        if turns:
            turned, cost = fit.refine_gravity(starts[1], free_frame)
            usual = turned._replace(gravity=_usual_mounting(turned.gravity))
            fits.append((turned, distrust * cost, _ANY_MOUNTING))
            usual, cost = fit.refine(usual, free_frame)
            fits.append((usual, distrust * cost, _USUAL_MOUNTING))
        ranked += [(cost + price + _OTHER_FRAME * free_frame, t) for t, cost, price in fits]
    ranked.sort(key=lambda pair: pair[0])
    close = [trial for cost, trial in ranked if cost < ranked[0][0] + _CLOSE]
    # A force that the description lacks can look like gravity, so a doubt goes to the drawing.
    return sorted(close, key=lambda trial: not np.array_equal(trial.gravity, arm.gravity))


def _usual_mounting(gravity: Array) -> Array:
    """Return the nearest gravity of an arm that hangs, stands upright or is level."""
    along = abs(gravity[2]) > np.hypot(*gravity[:2])
    kept = np.where([not along, not along, along], gravity, 0.0)
    return kept * np.linalg.norm(gravity) / np.linalg.norm(kept)


def _notes(drawing: Arm, best: Trial, rivals: Sequence[Trial]) -> Iterator[str]:
    if not np.isfinite(best.error):
        yield "the described arm finds no rest under these inputs"
        return
    if not np.array_equal(best.gravity, drawing.gravity):
        yield (
            f"the data shows gravity as {_listed(best.gravity)} m/s^2 in the base frame, "
            f"where the arm file has {_listed(np.array(drawing.gravity))}"
        )
    least = np.cos(np.radians(_OTHER_DIRECTION)) * best.gravity @ best.gravity
    if others := [rival for rival in rivals if rival.gravity @ best.gravity < least]:
        yield (
            f"the data fits a gravity of {_listed(others[0].gravity)} m/s^2 nearly as well as "
            f"{_listed(best.gravity)}; check how the arm is mounted"
        )
    if not np.array_equal(best.frame, np.eye(4)):
        turn = np.degrees(Rotation.from_matrix(best.frame[:3, :3]).as_rotvec())
        angle, shift = np.linalg.norm(turn), np.linalg.norm(best.frame[:3, 3])
        note = f"the capture frame is {angle:.0f} degrees and {1e3 * shift:.0f} mm from the base's"
        if angle > 20 and abs(turn[2]) > 0.98 * angle and shift < 0.05 * drawing.length:
            note += "; inputs that start at another tendon would look like this turn about z"
        yield note


def _listed(vector: Array) -> str:
    return "[" + ", ".join(f"{value:g}" for value in vector.round(1) + 0.0) + "]"
