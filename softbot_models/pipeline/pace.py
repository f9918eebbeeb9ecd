"""How long the next state may take. Stamps are in ns."""

from __future__ import annotations

from softbot_models.backbone import BackboneModel

#: Seconds between two settled poses up to which a model goes on without a restart.
MAX_POSE_GAP = 60.0
_USUAL_POSE_GAP = 10.0  # s that the next pose may take, even if the last came sooner
_STREAMING = 2_000_000_000  # ns of quick states, after which they are no longer taken for poses


class Pace:
    """Tells a settled model's slow poses from a stream, which keeps its short timeouts."""

    def __init__(self, model: BackboneModel) -> None:
        self._model = model
        self._last: int | None = None
        self._quick_since = 0
        self._interval = 0.0  # s, the last slow one
        self.at_pose = False  # whether the last state came slowly, and so is a pose at rest

    def update(self, stamp: int) -> None:
        """Take the stamp of the next state."""
        interval = 0.0 if self._last is None else (stamp - self._last) / 1e9
        self.at_pose = bool(self._model.takes_as_pose(interval))
        if self.at_pose or self._last is None or interval < 0:
            self._quick_since, self._interval = stamp, interval
        self._last = stamp

    def patience(self, timeout: float) -> float:
        """Return the seconds to wait for the next state, where a stream gets ``timeout``."""
        if not self._model.settled or (self._last or 0) - self._quick_since >= _STREAMING:
            return timeout
        return max(timeout, _USUAL_POSE_GAP, min(3 * self._interval, MAX_POSE_GAP))
