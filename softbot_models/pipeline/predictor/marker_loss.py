"""What the predictor reports when markers stay away. Stamps are in ns."""

from __future__ import annotations

from softbot_models.backbone import CorrectedStream
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.outside_load import LoadWatcher
from softbot_models.pipeline.state import LEAST_PAUSE, Sight

_OVERDUE = 2.5  # usual intervals between markers
_MEMORY = 0.1  # the weight of the latest interval in the usual one
_RECOVERY = round((LoadWatcher.warm_up + 0.1) * 1e9)  # after a loss, until a touch would show
_OFF = Load(message=Sight.OFF.value)
_LOST = Load(cause=Cause.MARKERS, message=Sight.LOST.value)


class MarkerLoss:
    """Follows the markers from their first correction on, also through restarts of the model.

    Their absence is no evidence, so the last touch or fault stands until they show it gone.
    """

    def __init__(self) -> None:
        self._expected = False  # whether markers have corrected the state
        self._lost = False
        self._standing: Load | None = None
        self._interval = 0.0  # the usual one between markers
        self.restart()

    def restart(self) -> None:
        """Give the markers time to reach a new stream."""
        self._newest: int | None = None  # the time of the last markers that watched the arm
        self._heard: int | None = None  # the stamp at which they came, or of the stream's start
        self._back_since: int | None = None  # the first markers' time, after a loss

    def revert(self, load: Load) -> None:
        """Let only this load's touch or fault stand, if it has one."""
        self._standing = load if load.touched else None

    def turned_off(self) -> Load:
        """Return the load of a state for which markers are not wanted."""
        self._expected = self._lost = False
        self.restart()
        return self._with_standing(_OFF, Sight.OFF)

    def reported(self, load: Load, stream: CorrectedStream, timeout: float) -> Load:
        """Return the load to publish.

        Args:
            load: What the markers last showed.
            stream: Has just advanced to the state.
            timeout: Seconds after which the markers count as lost.
        """
        sight = self._sight(stream, timeout)
        if load.touched:
            self._standing = load
        elif load.watched and sight is Sight.USUAL:
            self._standing = None
            return load
        if sight is Sight.LOST:
            load = load._replace(watched=False) if load.cause else _LOST
        elif sight is Sight.OVERDUE and load.all_clear:
            load = load._replace(message="")
        return self._with_standing(load, sight)

    def _with_standing(self, load: Load, sight: Sight) -> Load:
        if self._standing and not load.touched:
            fault = load.message if load.cause and load is not _LOST else ""
            text = "; ".join(filter(None, (self._standing.message, fault)))
            load = self._standing._replace(watched=False, message=text)
        if sight is Sight.USUAL or load is _OFF or load is _LOST:
            return load
        return load._replace(message=sight.added_to(load.message))

    def _sight(self, stream: CorrectedStream, timeout: float) -> Sight:
        self._expected = self._expected or stream.marker_age <= timeout
        if not self._expected:
            return Sight.USUAL
        stamp, newest = stream.stamp, stream.watched_at
        if newest is not None and (self._newest is None or newest > self._newest):
            if self._newest is not None and self._heard is not None and not self._lost:
                self._interval += _MEMORY * (stamp - self._heard - self._interval)
            self._newest, self._heard = newest, stamp
            self._back_since = newest if self._back_since is None else self._back_since
        elif self._heard is None:
            self._heard = stamp
        since = self._heard if self._newest is None else self._newest
        if stream.at_pose:
            self._lost = False
        elif stamp - since > timeout * 1e9:
            self._lost, self._back_since = True, None
        elif self._back_since is not None and since - self._back_since >= _RECOVERY:
            self._lost = False
        if self._lost:
            return Sight.LOST
        patience = max(LEAST_PAUSE, _OVERDUE * self._interval)
        return Sight.OVERDUE if stamp - self._heard >= patience else Sight.USUAL
