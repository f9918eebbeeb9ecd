"""Finding a capture frame that has moved since a model was fitted, and the model for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.registration import best_frame, moved
from softbot_models.backbone.identification.sensors.choice import with_placed_sensors
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.recordings.markers import check_length_unit

_ROUNDS = 15  # of reweighting
_LEAD_IN = np.array([-0.8, -0.5, -0.3, -0.2, -0.1])  # s before a recording, of its unknown inputs
_START = 3.0  # s of a recording, on which those inputs are fitted
_MOST_STARTS = 3  # the longest episodes, for which they are
_LEAST_SHARE = 0.7  # of each marker's samples, that the move must explain
_LEAST_POINTS = 3


class Alignment(NamedTuple):
    """The result of ``find_move``."""

    move: Array  # (4, 4) from the model's capture frame to the recording's, in m
    error_before: float  # m RMS, of the markers that the move explains
    error_after: float
    points: int  # positions of markers that were seen
    outliers: int  # those of them that the move does not explain


def find_move(
    model: BackboneModel, episodes: Sequence[Episode], settled: bool = False
) -> Alignment:
    """Return the rigid move (R, t) that minimises sum rho(|y - R p - t|), for a robust rho.

    y are the recorded markers, and p the model's from inputs alone. Raises an InputError if the
    data does not fix the move, or if no move explains it.

    Args:
        model: A model that was right before the move.
        episodes: Recordings with markers in m, from after the move.
        settled: Take each row for a pose at rest under its own inputs.
    """
    parts = list(episodes) if settled else [p for e in episodes for p in e.split_at_gaps()]
    parts = sorted((p for p in parts if np.isfinite(p.markers).any()), key=lambda p: -p.duration)
    if not parts:
        raise InputError("the recording has no markers to align with")
    if len({part.markers.shape[1] for part in parts}) > 1:
        raise InputError("the recording's runs differ in their numbers of markers")
    measured = np.vstack([part.markers for part in parts])
    check_length_unit(measured, model.readout.length)
    model = model.for_markers(measured.shape[1])
    runs = [model.predict(p.times, p.inputs, p.marker_times, settled) for p in parts]
    seen = np.isfinite(measured[..., 0])
    tolerance = marker_tolerance(model, np.vstack(runs))
    check_spread(np.vstack(runs)[seen], tolerance)
    for index, part in enumerate([] if settled else parts[:_MOST_STARTS]):
        runs[index] = _run_in_motion(model, part, runs[index], tolerance)
    predicted = np.vstack(runs)
    move = best_frame(predicted, measured, _ROUNDS)
    misses = np.linalg.norm(moved(move, predicted) - measured, axis=-1)
    explained = misses <= 2 * tolerance
    shares = explained.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    worst = int(np.where(seen.any(axis=0), shares, 1.0).argmin())
    if shares[worst] < _LEAST_SHARE:
        raise InputError(
            f"no move of the capture frame explains these markers: after the best one, marker"
            f" {worst + 1} is over {2e3 * tolerance:.1f} mm off in {1 - shares[worst]:.0%} of the"
            " samples. Check the markers' order, handedness and clock, and that nothing touched"
            " the arm; if the arm has changed, use `softbot fit --from`"
        )
    check_spread(predicted[explained], tolerance)
    before = np.linalg.norm(predicted - measured, axis=-1)
    errors = (float(np.sqrt(np.mean(each[explained] ** 2))) for each in (before, misses))
    return Alignment(
        move, next(errors), next(errors), int(seen.sum()), int((seen ^ explained).sum())
    )


def marker_tolerance(model: BackboneModel, markers: Array) -> float:
    """Return the distance (m) by which a right model may miss a marker."""
    size = model.readout.length or float(np.linalg.norm(np.ptp(markers.reshape(-1, 3), axis=0)))
    noise = model.errors.marker_noise if model.errors else 0.0
    return max(1.5 * model.held_out_error, 3 * noise, 0.005 * size)


def check_spread(points: Array, tolerance: float) -> None:
    """Refuse points (points, 3) so near a line that a turn about it would not show."""
    enough = len(points) >= _LEAST_POINTS
    across = np.sqrt(abs(np.linalg.eigvalsh(np.cov(points.T))[:2].sum())) if enough else 0.0
    if across < 2 * tolerance:
        raise InputError(
            f"this data does not fix the capture frame: the markers stay within {1e3 * across:.1f}"
            " mm RMS of one line, so a turn about it would not show. Record a few seconds in which"
            " the arm bends in two directions"
        )


def _run_in_motion(model: BackboneModel, part: Episode, run: Array, tolerance: float) -> Array:
    """Return the model's markers for an episode that need not start at rest.

    The inputs just before it are unknowns, fitted together with the move. ``run`` (samples,
    markers, 3) starts at rest, and is returned if it is good enough.
    """
    early = part.marker_times <= part.times[0] + _START
    seen = np.isfinite(part.markers[early, :, 0])
    measured = part.markers[early][seen]
    if len(measured) < 10 * _LEAD_IN.size * model.input_count / 3:
        return run
    least, most = model.input_range
    times = np.append(part.times[0] + _LEAD_IN, part.times)

    def predict(changes: Array, rows: Array | slice) -> Array:
        before = part.inputs[0] + (most - least) * changes.reshape(len(_LEAD_IN), -1)
        inputs = np.vstack([before, part.inputs])
        return model.predict(times, inputs, part.marker_times[rows])

    def errors(changes: Array) -> Array:
        points = predict(changes, early)[seen]
        return (moved(best_frame(points, measured), points) - measured)[:, None]

    changes, problem = np.zeros(_LEAD_IN.size * model.input_count), Problem.differenced(errors, 1.0)
    for _ in range(2):
        misses = np.linalg.norm(errors(changes), axis=-1)
        if np.quantile(misses, 0.8) < tolerance / 2:
            break
        noise = Noise(max(2 * float(np.median(misses)), 1e-9), tolerance)
        fit = Fit(problem, changes, np.ones(len(changes), bool), np.ones(len(changes)), [noise])
        changes = fit.minimised(5, -2, 2).values
    return predict(changes, slice(None)) if changes.any() else run


def in_moved_frame(model: BackboneModel, move: Array) -> BackboneModel:
    """Return the model whose markers are this one's, moved rigidly.

    A model with an arm keeps its id, since its states and its shapes in the base frame are the
    same. One from data alone has only the capture frame, so its states move, and its id changes.

    Args:
        model: Any model.
        move: (4, 4) from its capture frame to the new one, in m.
    """
    rotation, errors = move[:3, :3], model.errors
    turn = np.kron(np.eye(model.marker_count), rotation)
    if errors is not None:
        jumps = turn @ errors.jump_covariance @ turn.T
        errors = replace(errors, jump=errors.jump @ turn.T, jump_covariance=jumps)
    if model.mechanics is not None:
        capture = replace(model.capture, capture_from_base=move @ model.capture.capture_from_base)
        return with_placed_sensors(replace(model, capture=capture, errors=errors)).with_id(model.id)
    layout, size = model.readout.layout, model.system.state_size
    matrix, shift = np.eye(size), np.zeros(size)
    matrix[layout.coordinates, layout.coordinates] = matrix[layout.rates, layout.rates] = turn
    shift[layout.coordinates] = np.tile(move[:3, 3], model.marker_count)
    return replace(
        model,
        system=model.system.transformed(matrix, shift),
        tip_covariance=rotation @ model.tip_covariance @ rotation.T,
        errors=errors and replace(errors, inject=matrix @ errors.inject),
    )
