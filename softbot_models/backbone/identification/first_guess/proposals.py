"""The rivals of what the user stated that static shapes make worth a short calibration."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess.levels import (
    fitted_levels,
    starts_of_all,
    starts_of_one,
)
from softbot_models.backbone.identification.first_guess.orders import likely_orders
from softbot_models.backbone.identification.first_guess.poses import (
    Poses,
    marker_spread,
    pick_poses,
)
from softbot_models.backbone.identification.first_guess.reading import LENGTH_UNITS, Reading
from softbot_models.backbone.identification.first_guess.static_arm import StaticArm, Trial
from softbot_models.backbone.identification.first_guess.static_fit import scan_stiffness
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, with_motors
from softbot_models.rod.plausibility import doubt_about_angles

_SCREENED = 30  # poses
_FINALISTS = 3
_MAX_ORDERS = 8
_MAX_INPUTS = 3  # that each have a slip of their own
_REFINED = 4  # of the slips of one input, which are fitted after a first look
_BETTER = 0.8  # of the error as stated, which a slip must beat
_CLOSE = 1.5  # times a better score, within which a rival is close
_CRUDE = 0.15  # of the markers' spread: static shapes that are this far off rule nothing out
_HOPELESS = 0.6  # of that spread
_NEGATIVE = 0.05  # of its range, by which noise may take a tension below 0


class Proposal(NamedTuple):
    """A description and a reading of the recordings, of which one has a slip undone."""

    drawing: Arm
    reading: Reading
    cause: str  # the slip in words; empty for gains and zeros, which a calibration fits first
    error: float  # of the static shapes, over the markers' spread
    score: float  # that error, raised for each further thing that it asks one to believe


def propose_reversed(
    drawing: Arm, episodes: Sequence[Episode], capture: Capture, settled: bool
) -> Arm | None:
    """Return the arm whose motors all turn the other way, or None if that is no close rival.

    Letting a tendon out bends the arm as pulling the opposite one does, until one is slack. So a
    wrong sign hides behind a half turn of the frame, or behind angles noted to match the motion.

    Args:
        drawing: The arm as described.
        episodes: From ``prepare``, or from ``prepare_settled``.
        capture: Gives the markers' arc lengths and offsets.
        settled: Whether each row is a pose at rest.
    """
    count = len(drawing.tendons)
    keys = (f"tendons[{i}].{key}" for i in range(count) for key in ("angle_deg", "pull_scale"))
    if not drawing.motor_driven or drawing.input_count != count or any(map(drawing.is_fixed, keys)):
        return None
    poses, base = (
        pick_poses(episodes, settled)[0],
        drawing if drawing.plain else with_motors(drawing),
    )
    flipped = [replace(t, pull_scale=-t.pull_scale) for t in base.tendons]
    opposite = [replace(t, angle_deg=(t.angle_deg + 180) % 360) for t in flipped]
    stated, *rivals = (
        _proposal(StaticArm(arm, capture), poses, Reading(), price=price)._replace(drawing=arm)
        for arm, price in (
            (drawing, 1.0),
            (replace(base, tendons=tuple(flipped)), 1.0),
            (replace(base, tendons=tuple(opposite)), 1.05),
        )
    )
    best = min(rivals, key=lambda rival: rival.score)
    close = best.error < _CLOSE * stated.error or stated.error > _CRUDE
    return best.drawing if close and best.error < _HOPELESS else None


def propose_slips(
    drawings: Sequence[Arm],
    episodes: Sequence[Episode],
    capture: Capture,
    settled: bool,
    error: float,
) -> list[Proposal]:
    """Return the few slips under which static shapes fit best, the likeliest first.

    They are the order, sign, scale and zero of the inputs, the order, unit and handedness of the
    markers, and angles in radians.

    Args:
        drawings: The arm as described, and any rival description that has beaten it.
        episodes: From ``prepare``, or from ``prepare_settled``.
        capture: Gives the markers' arc lengths and offsets.
        settled: Whether each row is a pose at rest.
        error: Of the static shapes without a slip, in m; infinite if they are ruled out.
    """
    poses, found = pick_poses(episodes, settled)[0].fewer(_SCREENED), []
    for drawing in drawings:
        arm = StaticArm(drawing, capture)
        kinds = [
            _of_angles(drawing, capture, poses),
            _of_order(arm, poses),
            *_of_markers(arm, poses),
            *([_of_levels(arm, poses, starts)] for starts in starts_of_all(arm, poses)),
            *([each] for each in _of_single_inputs(arm, poses)),
        ]
        for kind in kinds:
            best = sorted(kind, key=lambda each: each.score)[:1]
            found += [
                each._replace(drawing=drawing) if each.drawing is arm.drawing else each
                for each in best
            ]
    limit = min(_BETTER * error / marker_spread(poses.markers), _HOPELESS)
    found = sorted((each for each in found if each.error < limit), key=lambda each: each.score)
    return [each for each in found[:_FINALISTS] if each.score < _CLOSE * found[0].score]


def _proposal(
    arm: StaticArm, poses: Poses, reading: Reading, cause: str = "", price: float = 1.0
) -> Proposal:
    """Return a reading's proposal. The price is a factor on its score."""
    poses, drawing = reading.of(poses), arm.drawing
    if not drawing.motor_driven and np.any(poses.inputs < -_NEGATIVE * drawing.input_range[1]):
        return Proposal(drawing, reading, cause, np.inf, np.inf)
    trial = scan_stiffness(arm, poses, arm.gravity)
    error = trial.error / marker_spread(poses.markers)
    price *= 1.1 ** len((*reading.gains, *reading.zeros)) * _departures(trial)
    return Proposal(drawing, reading, cause, error, price * error)


def _departures(trial: Trial) -> float:
    """Return the factor on a score for a turned frame, and for a stiffness far from the drawing."""
    turned = Rotation.from_matrix(trial.frame[:3, :3]).magnitude() > np.radians(25)
    return 1.3**turned * max(trial.stiffness, 1 / trial.stiffness, 1.5) / 1.5


def _of_levels(arm: StaticArm, poses: Poses, starts: Iterable[Reading]) -> Proposal:
    """Return the proposal of fitted gains and zeros, from the best of some starts."""
    start = min(starts, key=lambda each: _first_look(arm, poses, each))
    if not _first_look(arm, poses, start) < arm.drawing.length:
        return Proposal(arm.drawing, start, "", np.inf, np.inf)
    return _proposal(arm, poses, fitted_levels(arm, poses, start))


def _first_look(arm: StaticArm, poses: Poses, reading: Reading) -> float:
    return arm.trial(reading.of(poses), 1.0, arm.gravity).error


def _of_single_inputs(arm: StaticArm, poses: Poses) -> Iterator[Proposal]:
    """Yield the best slips of one input, and then of further ones for as long as each helps."""
    known = _proposal(arm, poses, Reading())
    for count in range(_MAX_INPUTS):
        slips = starts_of_one(arm, poses, known.reading)
        looks = [min(((_first_look(arm, poses, r), r) for r in own), key=_error) for own in slips]
        starts = [start for _, start in sorted(looks, key=_error)[:_REFINED]]
        fits = sorted((_of_levels(arm, poses, [s]) for s in starts), key=lambda each: each.score)
        if not fits or (count and not fits[0].error < _BETTER * known.error):
            return
        yield from fits[: 1 if count else 2]
        known = fits[0]


def _error(look: tuple[float, Reading]) -> float:
    return look[0]


def _of_angles(drawing: Arm, capture: Capture, poses: Poses) -> Iterator[Proposal]:
    if doubt_about_angles(drawing):
        tendons = [replace(t, angle_deg=np.degrees(t.angle_deg)) for t in drawing.tendons]
        meant = replace(drawing, tendons=tuple(tendons))
        angles = ", ".join(f"{tendon.angle_deg:.4g}" for tendon in tendons)
        cause = f"the arm file has radians in angle_deg: write {angles}"
        yield _proposal(StaticArm(meant, capture), poses, Reading(), cause)._replace(drawing=meant)


def _of_order(arm: StaticArm, poses: Poses) -> Iterator[Proposal]:
    if np.abs(poses.inputs).max() > arm.max_input:
        return
    for order in likely_orders(arm, poses)[:_MAX_ORDERS]:
        if list(order) != sorted(order):
            cause = (
                "the inputs are not in the order of the arm file's tendons: "
                f"give them in the order {_counted(order)}, "
                f"as with --tendon-order {' '.join(map(str, order))}"
            )
            yield _proposal(arm, poses, Reading(order=list(order)), cause)


def _of_markers(arm: StaticArm, poses: Poses) -> Iterator[list[Proposal]]:
    """Yield the proposals for the markers' unit, for their handedness and for their order."""
    units = {f"are in {name}, not m": factor for name, factor in LENGTH_UNITS.items()}
    for name, factor in LENGTH_UNITS.items():
        units[f"are {1 / factor:g} times too small: they are in m, not {name}"] = 1 / factor
    yield [
        _proposal(arm, poses, Reading(marker_gain=factor), f"the markers {fault}")
        for fault, factor in units.items()
    ]
    # A mirror fits a symmetric arm as well as two swapped tendons do, and is the rarer slip.
    cause = "the markers' frame is left-handed: turn the sign of their"
    yield [
        _proposal(arm, poses, Reading(marker_gain=signs), f"{cause} {axis}", 1.05)
        for axis, signs in zip("xyz", 1 - 2 * np.eye(3), strict=True)
    ]
    cause = "the markers do not run from base to tip: give them in the order"
    yield [
        _proposal(arm, poses, Reading(marker_order=order), f"{cause} {_counted(order)}")
        for order in _marker_orders(poses)
    ]


def _marker_orders(poses: Poses) -> list[list[int]]:
    """Return the order by distance moved, that with neighbours swapped, and the reverse order."""
    given = list(range(poses.markers.shape[1]))
    seen = [index for index in given if np.isfinite(poses.markers[:, index, 0]).any()]
    moving = iter(sorted(seen, key=lambda i: marker_spread(poses.markers[:, [i]])))
    by_motion = [next(moving) if index in seen else index for index in given]
    orders = [by_motion, given[::-1]]
    for i, j in pairwise(given):
        orders.append([*by_motion[:i], by_motion[j], by_motion[i], *by_motion[j + 1 :]])
    return [order for order in orders if order != given]


def _counted(order: Sequence[int]) -> str:
    return ", ".join(str(index + 1) for index in order)
