"""The last test of a fit: a run of the finished model on the recordings' own inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.identification.known_payload import payload_of
from softbot_models.backbone.identification.preparation import rms
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode

_MAX_STEPS = 30_000  # of all runs together
_CLEARLY_WORSE = 1.5  # times the linear map's error
_SMALL = 0.15  # of the markers' motion: a model within this is of use, however good the map is
_TELLING = 0.7  # of the markers' motion: a map within this shows that the clocks agree
_PARTS = 10  # of the samples, of which the worst is named


class FinalRun(NamedTuple):
    """A model's errors on recordings, beside those of a static linear map."""

    places: Array  # (samples, 2): the episode's index, and the time in s from its start
    inputs: Array  # (samples, inputs)
    markers: Array  # (samples, markers, 3) in m, NaN where hidden
    errors: Array  # (samples, markers, 3) in m

    @classmethod
    def of(cls, model: BackboneModel, episodes: Sequence[Episode]) -> FinalRun | None:
        """Run a model from rest at each episode's start and after each gap, for a bounded time.

        Returns None if no marker is seen while the inputs last.
        """
        parts, share = [], _MAX_STEPS * model.time_step / sum(e.duration or 1.0 for e in episodes)
        for index, whole in enumerate(episodes):
            loaded = model.with_payload(payload_of(whole))
            for episode in [whole] if model.settled else whole.split_at_gaps():
                times, at = episode.times, episode.marker_times
                end = times[-1] if model.settled else times[0] + min(share, 1.0) * np.ptp(times)
                visible = np.isfinite(episode.markers).any(axis=(1, 2))
                if (kept := (at >= times[0]) & (at <= end) & visible).any():
                    at, rows = at[kept], slice(np.searchsorted(times, end) + 2)
                    run = loaded.predict(times[rows], episode.inputs[rows], at, model.settled)
                    held = np.searchsorted(times, at - model.capture.lag, "right") - 1
                    places = np.column_stack([np.full(len(at), index), at - whole.times[0]])
                    seen = episode.markers[kept]
                    parts.append((places, episode.inputs[np.maximum(held, 0)], seen, run - seen))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        return cls(*columns) if columns else None

    @property
    def error(self) -> float:
        """The model's RMS error (m) over all markers."""
        return rms(self.errors)

    @property
    def linear_error(self) -> float:
        """The RMS error (m) that an affine map of the inputs would have on new samples."""
        return _left_by(self.inputs, self.markers)

    @property
    def motion(self) -> float:
        """The markers' RMS distance (m) from their mean places."""
        return _left_by(self.inputs[:, :0], self.markers)

    def check(self, advice: str) -> None:
        """Raise an InputError that says where the error lies, if the linear map is far better."""
        linear = self.linear_error
        if self.error <= max(_CLEARLY_WORSE * linear, _SMALL * self.motion):
            return
        squares = np.nansum(self.errors**2, axis=-1)
        by_input = [_left_by(column[:, None], self.errors) for column in self.inputs.T]
        parts = np.array_split(np.arange(len(squares)), min(_PARTS, len(squares)))
        worst = max(parts, key=lambda rows: squares[rows].mean())
        episode, time = self.places[worst[len(worst) // 2]]
        marker = squares.sum(axis=0).argmax()
        raise InputError(
            f"run on the recording, the model misses the markers by {1e3 * self.error:.3g} mm RMS,"
            f" and a static linear map of the inputs by {1e3 * linear:.3g} mm. The error follows"
            f" input {np.argmin(by_input) + 1} most closely, and is greatest at marker {marker + 1}"
            f" ({1e3 * rms(self.errors[:, marker]):.3g} mm) and around {time:.3g} s into episode"
            f" {episode + 1:.0f}. {advice}"
        )


def check_run(model: BackboneModel, episodes: Sequence[Episode]) -> dict[str, float]:
    """Refuse a model that a static linear map clearly beats. Return both errors (m), if any."""
    if (run := FinalRun.of(model, episodes)) is None:
        return {}
    run.check(
        "Check that input's zero and unit, its tendon's angle_deg and offset in the arm file, and"
        " that marker's arc length"
        if model.mechanics
        else "Look at the recording there, or try another --method, or --arm"
    )
    return {"error": run.error, "linear_error": run.linear_error}


def check_stated_clock(model: BackboneModel, episodes: Sequence[Episode]) -> dict[str, float]:
    """Do as ``check_run``, for a model whose fit has removed an offset of these episodes' clocks.

    A true offset spoils the linear map too. If the map explains the markers as they are stamped and
    the model does not, the offset is in doubt, and the model may be a mirror image of the arm.
    """
    if (run := FinalRun.of(model, episodes)) is None:
        return {}
    if run.linear_error < _TELLING * run.motion and not any(e.unrelated_clocks for e in episodes):
        run.check(
            "The model fits only with the markers shifted in time, and a motion that repeats cannot"
            " tell such a shift from a turned or mirrored arm. Record a script of softbot excite,"
            " or put both on one clock with --receive-time or --marker-delay"
        )
    return {"error": run.error, "linear_error": run.linear_error}


def _left_by(inputs: Array, paths: Array) -> float:
    """Return the RMS (m) that an affine map of inputs leaves of paths (samples, markers, 3).

    The sum of squares is divided by its degrees of freedom, so few samples do not flatter the map.
    """
    terms = np.column_stack([inputs - inputs.mean(axis=0), np.ones(len(inputs))])
    squares, freedom = 0.0, 0
    for path in paths.swapaxes(0, 1):
        if (seen := np.isfinite(path[:, 0])).any():
            weights, _, rank, _ = np.linalg.lstsq(terms[seen], path[seen], rcond=None)
            squares += np.square(terms[seen] @ weights - path[seen]).sum()
            freedom += seen.sum() - rank
    return float(np.sqrt(squares / max(freedom, 1)))
