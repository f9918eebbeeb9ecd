"""What changes in how an arm is seen: the capture frame, the markers' places and their latency."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone.identification.alignment import in_moved_frame
from softbot_models.backbone.identification.free_run import FreeRun
from softbot_models.backbone.identification.refresh.parts import described_arm, with_slipped_markers
from softbot_models.backbone.identification.registration import best_frame, moved
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array

_FRAME = 0.2  # rad, and of the size: so wide around the first guess that any move is as likely
_OFFSET = 0.02  # of the size
_LAG = 0.03  # s
_ROUNDS = 10


class View:
    """The values are a turn and a shift, each marker's offset, and the lag, over their priors.

    The turn and the shift follow the rigid move that fits best, so their zero is that move. The
    others' zero is the old model.

    Args:
        model: The old one.
        predicted: (samples, markers, 3) in m, its markers in a free run.
        measured: The same as recorded, NaN where hidden.
    """

    def __init__(self, model: BackboneModel, predicted: Array, measured: Array) -> None:
        self._capture, count = model.capture, model.marker_count
        self._first = best_frame(predicted, measured, _ROUNDS)
        self._centre = np.nanmean(moved(self._first, predicted), axis=(0, 1))
        size = model.readout.length or float(np.linalg.norm(np.ptp(predicted, axis=(0, 1))))
        self._units = np.repeat([_FRAME, _FRAME * size, _OFFSET * size, _LAG], [3, 3, 3 * count, 1])
        markers = [f"markers[{index}].offset" for index in range(count)]
        #: For each value, the name of the group that changes as a whole or not at all.
        self.groups = np.repeat(["frame", *markers, "lag"], [6, *[3] * count, 1])
        pinned = list(filter(described_arm(model).is_fixed, markers)) if model.mechanics else []
        #: Which values (size,) may change.
        self.free = ~np.isin(self.groups, pinned + ["lag"] * model.settled)
        #: The least values (size,). Markers do not come to lead the inputs.
        self.lower_bounds = np.append(
            np.full(len(self._units) - 1, -np.inf), -max(model.capture.lag, 0.0) / _LAG
        )
        back = np.linalg.inv(self._first)
        turn = Rotation.from_matrix(back[:3, :3]).as_rotvec()
        #: The values (size,) of the old model.
        self.unchanged = np.zeros(len(self._units))
        self.unchanged[:6] = np.append(turn, moved(back, self._centre) - self._centre)
        self.unchanged /= self._units

    def markers(self, run: FreeRun, values: Array) -> Array:
        """Return a run's markers (samples, markers, 3) in m, as seen with values (size,)."""
        move, offsets, lag = self._parts(values)
        states = run.sampled(self._capture.lag + lag)[0]
        return moved(move, run.model.readout.slipped_markers(states, self._capture, offsets))

    def applied(self, model: BackboneModel, values: Array) -> BackboneModel:
        """Return a model ``without_correction`` whose own markers are those of ``markers``."""
        move, offsets, lag = self._parts(values)
        model = in_moved_frame(with_slipped_markers(model, offsets), move)
        capture = replace(model.capture, lag=model.capture.lag + lag, lag_is_latency=True)
        return replace(model, capture=capture)

    def in_words(self, values: Array) -> list[str]:
        """Return a sentence for each change that values (size,) make."""
        move, offsets, lag = self._parts(values)
        turn = np.degrees(Rotation.from_matrix(move[:3, :3]).magnitude())
        shift = np.linalg.norm(self._centre - moved(np.linalg.inv(move), self._centre))
        frame = f"in the capture frame, the arm has turned by {turn:.1f} deg and moved by"
        slips = enumerate(np.round(1e3 * np.linalg.norm(offsets, axis=1), 1), start=1)
        return [
            *[f"{frame} {1e3 * shift:.1f} mm"] * bool(turn or shift),
            *(
                f"marker {index} has moved by {slip:.1f} mm on the arm"
                for index, slip in slips
                if slip
            ),
            *[f"the markers' latency has changed by {1e3 * lag:+.0f} ms"] * bool(round(1e3 * lag)),
        ]

    def _parts(self, values: Array) -> tuple[Array, Array, float]:
        """Return the move (4, 4), and the changes of the offsets (markers, 3) and of the lag."""
        sizes, move = values * self._units, np.eye(4)
        if not np.array_equal(values[:6], self.unchanged[:6]):
            move[:3, :3] = Rotation.from_rotvec(sizes[:3]).as_matrix()
            move[:3, 3] = self._centre + sizes[3:6] - move[:3, :3] @ self._centre
            move = move @ self._first
        return move, sizes[6:-1].reshape(-1, 3), float(sizes[-1])
