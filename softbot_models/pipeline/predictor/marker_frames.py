"""Bringing markers and their orientations into the capture frame of the fit. Stamps are in ns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.sensors.quaternions import product
from softbot_models.common import Array
from softbot_models.pipeline.frames.base_frame import is_base, shapes_frame
from softbot_models.pipeline.frames.own_frames import CAPTURE, frame_prefix
from softbot_models.pipeline.frames.poses import pose_of
from softbot_models.pipeline.frames.transforms import TransformBuffer, UnknownFrame
from softbot_models.pipeline.predictor.settings import PredictorSettings
from softbot_models.pipeline.state import State
from softbot_models.recordings.markers import hide_unseen
from softbot_models.recordings.samples import BASE_FRAME

_CLEARLY_NEARER = 0.5  # of the other reading's distance from the predicted markers
_LEAST_GAIN = 0.005  # m


class MarkerFrames:
    """Decides whether markers need a transform, and applies it.

    A model knows where the base was in its capture frame, but not that frame's name. Unless the
    parameter ``capture_frame`` gives it, markers whose frame is connected to the base have two
    readings: as they are, or through the base. The one that the fit suggests is taken, unless the
    other is clearly nearer to the predicted markers. That is asked only at the first markers, and
    while none correct the state. Orientations go the way that their markers went.
    """

    def __init__(self, model: BackboneModel, transforms: TransformBuffer) -> None:
        self.note = ""  # what was done with the last markers, if their frame left a choice
        self.namespace = ""  # the node's, with which the names of its own frames start
        self._model, self._transforms = model, transforms
        self._fitted_in_base = np.array_equal(model.capture.capture_from_base, np.eye(4))
        self._pair = ("", "")  # the markers' frame and the base's, for which the next two hold
        self._through_base: bool | None = None  # None until the two are connected
        self._compared = False
        self._disputed = ""  # a frame_id that the last markers showed not to be the capture frame

    def states_frame(self, settings: PredictorSettings) -> str:
        """Return the name of the frame that the states are in."""
        if self._model.mechanics:
            return settings.frame_id
        named = BASE_FRAME if settings.frame_id == self._disputed else settings.frame_id
        prefix = frame_prefix(settings.tf_prefix, self.namespace)
        return shapes_frame(self._model, named, settings.capture_frame, prefix)

    def awaits(self, stamp: int, frame_id: str, settings: PredictorSettings) -> bool:
        """Return whether markers should wait for a transform that is on its way."""
        if self._as_recorded(frame_id, settings):
            return False
        chosen = self._pair == (frame_id, settings.frame_id) and self._through_base is False
        if chosen and not settings.capture_frame:
            return False
        return self._transforms.awaits(self._target(settings), frame_id, stamp)

    def placed(
        self,
        stamp: int,
        values: Sequence[float],
        frame_id: str,
        settings: PredictorSettings,
        latest: State | None,
        in_use: bool,
    ) -> Sequence[float]:
        """Return markers in the capture frame, in their own unit, or raise ``UnknownFrame``.

        Args:
            stamp: The markers'.
            values: x1, y1, z1, x2, ..., whose unit is ``settings.marker_scale`` metres.
            frame_id: The frame that they are in.
            settings: The predictor's.
            latest: Its last state, if there is one.
            in_use: Whether markers have corrected that state.
        """
        self.note = self._disputed = ""
        if self._as_recorded(frame_id, settings):
            return values
        if not settings.capture_frame:
            settled = self._compared and in_use and self._pair == (frame_id, settings.frame_id)
            self._choose(stamp, values, frame_id, settings, None if settled else latest)
            if not self._through_base:
                self.note = (
                    f"markers in '{frame_id[:80]}' are taken to be in the capture frame of the fit"
                )
                if frame_id != BASE_FRAME:  # which is also what a file's markers are sent as
                    self._disputed = settings.frame_id
                return values
        moved = self._moved(stamp, values, frame_id, settings)
        target = self._target(settings)
        self.note = f"markers in '{frame_id[:80]}' are transformed to '{target[:80]}'"
        return moved.ravel().tolist()

    def turned(
        self, stamp: int, values: Sequence[float], frame_id: str, settings: PredictorSettings
    ) -> Sequence[float]:
        """Return orientations in the capture frame, or raise ``UnknownFrame``.

        The exact identity, which a driver sends for a point, becomes NaN.

        Args:
            stamp: That of their markers, which have been ``placed``.
            values: x, y, z, w of each body. Another length is left for the caller to refuse.
            frame_id: The frame that they are in.
            settings: The predictor's.
        """
        if len(values) % 4:
            return values
        bodies = np.array(values, float).reshape(-1, 4)
        bodies[~bodies[:, :3].any(axis=1) | np.isinf(bodies).any(axis=1)] = np.nan
        chosen = self._through_base and self._pair == (frame_id, settings.frame_id)
        if (settings.capture_frame or chosen) and not self._as_recorded(frame_id, settings):
            turn = pose_of(self._to_capture(stamp, frame_id, settings))[3:]
            bodies = product(np.array(turn), bodies)
        return bodies.ravel().tolist()

    def _as_recorded(self, frame_id: str, settings: PredictorSettings) -> bool:
        return is_base(frame_id, settings.capture_frame or settings.frame_id)

    def _target(self, settings: PredictorSettings) -> str:
        """The frame to look up: the capture frame, or the base, whose place in it the fit gives."""
        named = settings.capture_frame
        return named if named and not named.endswith(CAPTURE) else settings.frame_id

    def _to_capture(self, stamp: int, frame_id: str, settings: PredictorSettings) -> Array:
        target = self._target(settings)
        matrix = self._transforms.lookup(target, frame_id, stamp)
        if target != settings.capture_frame:
            matrix = self._model.capture.capture_from_base @ matrix
        return matrix

    def _moved(
        self, stamp: int, values: Sequence[float], frame_id: str, settings: PredictorSettings
    ) -> Array:
        matrix = self._to_capture(stamp, frame_id, settings)
        markers = _metres(values, settings) @ matrix[:3, :3].T + matrix[:3, 3]
        return markers / settings.marker_scale

    def _choose(
        self,
        stamp: int,
        values: Sequence[float],
        frame_id: str,
        settings: PredictorSettings,
        latest: State | None,
    ) -> None:
        if self._pair != (frame_id, settings.frame_id):
            self._pair = (frame_id, settings.frame_id)
            self._through_base, self._compared = None, False
        if self._through_base is None:
            if self._transforms.route(settings.frame_id, frame_id) is None:
                return
            named = self.states_frame(settings) == settings.frame_id
            self._through_base = self._fitted_in_base and named
        if latest is None:
            return
        try:
            moved = self._moved(stamp, values, frame_id, settings) * settings.marker_scale
        except UnknownFrame:
            return
        predicted = self._model.markers(latest.state)
        rows = slice(None) if len(moved) == len(predicted) else slice(-1, None)  # the tip alone
        readings = np.array([_metres(values, settings)[rows], moved[rows]])
        distances = np.linalg.norm(readings - predicted[rows], axis=-1)
        if (seen := np.isfinite(distances).all(axis=0)).any():
            means = distances[:, seen].mean(axis=1).tolist()
            if min(means) < min(_CLEARLY_NEARER * max(means), max(means) - _LEAST_GAIN):
                self._through_base = means[1] < means[0]
            self._compared = True


def _metres(values: Sequence[float], settings: PredictorSettings) -> Array:
    """A marker that is hidden at the origin must not be moved to a place that looks real."""
    return hide_unseen(np.reshape(values, (-1, 3)) * settings.marker_scale)
