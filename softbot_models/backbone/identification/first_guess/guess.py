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
# So where its best fit is this far off, another gravity must halve chi^2 to be proposed.
_CRUDE = 0.02
_CLOSE = 10.0  # another gravity within this of the best is a rival
_OTHER_DIRECTION = 30.0  # degrees between the gravities of rivals


class Guess(NamedTuple):
    """Where a calibration starts."""

    arm: Arm  # the drawing with its moduli scaled, and its gravity turned if the data asks
    capture: Capture  # with the frame, which is exactly the identity unless the data objects
    error: float  # m, a robust typical distance of the markers from the static shapes
    notes: tuple[str, ...]  # for the user: where the data departs from the description
    cost: float = 0.0  # chi^2 of the static shapes, with a price for another frame or gravity


def first_guesses(
    drawing: Arm, episodes: Sequence[Episode], capture: Capture, settled: bool
) -> list[Guess]:
    """Return the best guess under the drawing's gravity, then any under a gravity that rivals it.

    The error is infinite if the rod finds no rest under the inputs. The size of gravity stays the
    drawing's, so a drawing without gravity gets none.

    Args:
        drawing: The arm as described.
        episodes: From ``prepare``, or from ``prepare_settled``.
        capture: Gives the markers' arc lengths and offsets; its frame and lag are not used.
        settled: Whether each row is a pose at rest. The lag is then 0.
    """
    arm, (poses, lag) = StaticArm(drawing, capture), pick_poses(episodes, settled)
    return [_guess(drawing, capture, trial, lag, settled) for trial in _rival_trials(arm, poses)]


def plain_guess(
    drawing: Arm, episodes: Sequence[Episode], capture: Capture, settled: bool
) -> Guess:
    """Return a far quicker guess, which keeps the drawing's gravity. See ``first_guesses``."""
    arm, (poses, lag) = StaticArm(drawing, capture), pick_poses(episodes, settled)
    return _guess(drawing, capture, scan_stiffness(arm, poses, arm.gravity), lag, settled)


def _guess(drawing: Arm, capture: Capture, trial: Trial, lag: float, settled: bool) -> Guess:
    lag -= stated_lag(drawing) * (not settled)
    return Guess(
        adjusted(drawing, trial.stiffness, trial.gravity),
        replace(capture, capture_from_base=trial.frame, lag=lag),
        trial.error,
        tuple(_notes(drawing, trial)),
        trial.cost,
    )


def stated_lag(arm: Arm) -> float:
    """Return the time (s) by which an arm's motors trail slow inputs, on average."""
    return sum(motor.delay + motor.lag for motor in arm.motors) / arm.input_count


def _rival_trials(arm: StaticArm, poses: Poses) -> list[Trial]:
    """Return the simplest trial under the drawing's gravity, then up to two under others."""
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
    ranked = [(cost, t._replace(cost=cost)) for cost, t in sorted(ranked, key=lambda p: p[0])]
    kept = [next(trial for _, trial in ranked if np.array_equal(trial.gravity, arm.gravity))]
    least = np.cos(np.radians(_OTHER_DIRECTION)) * arm.gravity @ arm.gravity
    for cost, trial in ranked:
        distinct = all(trial.gravity @ other.gravity < least for other in kept)
        best = trial is ranked[0][1] and trial is not kept[0]
        if best or (distinct and cost < ranked[0][0] + _CLOSE):
            kept.append(trial)
    return kept[:3]


def _usual_mounting(gravity: Array) -> Array:
    """Return the nearest gravity of an arm that hangs, stands upright or is level."""
    along = abs(gravity[2]) > np.hypot(*gravity[:2])
    kept = np.where([not along, not along, along], gravity, 0.0)
    return kept * np.linalg.norm(gravity) / np.linalg.norm(kept)


def _notes(drawing: Arm, best: Trial) -> Iterator[str]:
    if not np.isfinite(best.error):
        yield "the described arm finds no rest under these inputs"
        return
    if not np.array_equal(best.gravity, drawing.gravity):
        yield (
            f"the data shows gravity as {in_words(best.gravity)} m/s^2 in the base frame, "
            f"where the arm file has {in_words(np.array(drawing.gravity))}"
        )
    if not np.array_equal(best.frame, np.eye(4)):
        turn = np.degrees(Rotation.from_matrix(best.frame[:3, :3]).as_rotvec())
        angle, shift = np.linalg.norm(turn), np.linalg.norm(best.frame[:3, 3])
        note = f"the capture frame is {angle:.0f} degrees and {1e3 * shift:.0f} mm from the base's"
        if angle > 20 and abs(turn[2]) > 0.98 * angle and shift < 0.05 * drawing.length:
            note += "; inputs that start at another tendon would look like this turn about z"
        yield note


def in_words(vector: Array) -> str:
    """Return a vector as an arm file has it, to one decimal."""
    return "[" + ", ".join(f"{value:g}" for value in vector.round(1) + 0.0) + "]"
