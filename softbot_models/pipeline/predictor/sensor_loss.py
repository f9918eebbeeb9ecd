"""What the predictor reports when the sensors stay away. Stamps are in ns."""

from __future__ import annotations

from collections.abc import Collection

from softbot_models.backbone import BackboneModel, CorrectedStream
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.touch.outside_load import LoadWatcher
from softbot_models.pipeline.state import LEAST_PAUSE, Sight
from softbot_models.recordings.samples import MARKERS

_OVERDUE = 2.5  # usual intervals between measurements
_MEMORY = 0.1  # the weight of the latest interval in the usual one
_RECOVERY = round((LoadWatcher.warm_up + 0.1) * 1e9)  # after a loss, until a touch would show
_USUAL = Sight.USUAL  # looking a member up takes long for a step


class SensorLoss:
    """Follows the sensors from their first correction on, also through restarts of the model.

    They are lost when none that can show a touch is left. Their absence is no evidence, so the last
    touch or fault stands until they show it gone.

    Args:
        model: The predictor's.
        off: The names of the sensors that are turned off from the start.
    """

    def __init__(self, model: BackboneModel, off: frozenset[str]) -> None:
        self._model, self._off = model, off
        self._names = {MARKERS, *(sensor.name for sensor in model.sensors)}
        self._expected: set[str] = set()  # those that have corrected the state, and are still on
        self._given_up: frozenset[str] = frozenset()  # those that were turned off since the start
        self._lost = False
        self._standing: Load | None = None
        self._interval = 0.0  # the usual one between markers
        self.restart()

    def restart(self) -> None:
        """Give the sensors time to reach a new stream."""
        self._newest: int | None = None  # the time of the last measurement that watched the arm
        self._heard: int | None = None  # the stamp at which it came, or of the stream's start
        self._back_since: int | None = None  # the first one's time, after a loss

    def revert(self, load: Load) -> None:
        """Let only this load's touch or fault stand, if it has one."""
        self._standing = load if load.touched else None

    def turn_off(self, off: frozenset[str]) -> None:
        """Take the names of all the sensors that are turned off from now on."""
        self._given_up = (self._given_up | (off - self._off)) & off & self._names
        self._off = off
        self._expected -= off

    def reported(
        self, load: Load, stream: CorrectedStream, in_use: Collection[str], timeout: float
    ) -> Load:
        """Return the load to publish.

        Args:
            load: What the sensors last showed.
            stream: Has just advanced to the state.
            in_use: The sensors that have corrected it.
            timeout: Seconds after which they count as lost.
        """
        if in_use:
            self._expected.update(in_use)
            self._expected -= self._off
        sight = self._sight(stream, timeout) if self._expected else self._without_sensors()
        if sight is _USUAL and not (self._standing or load.touched):
            return load
        if sight is Sight.OFF:
            load = Load(message="")
        elif load.touched:
            self._standing = load
        elif load.watched and sight is _USUAL:
            self._standing = None
            return load
        if sight is Sight.LOST and load.cause:
            load = load._replace(watched=False)
        elif sight is Sight.LOST:
            lost = ", ".join(sorted(self._expected.difference(in_use)))
            text = f"nothing usable comes from {lost}" if lost and self._model.sensors else ""
            load = Load(cause=Cause.MARKERS, message=text)
        elif sight is Sight.OVERDUE and load.all_clear:
            load = load._replace(message="")
        return self._with_standing(load, sight)

    def _without_sensors(self) -> Sight:
        """OFF makes the other nodes forget a loss, so only the user's own choice may give it.

        A predictor that has started anew with some sensors on cannot know whether they were lost.
        """
        self._lost = False
        self.restart()
        return Sight.OFF if self._given_up or self._names <= self._off else _USUAL

    def _with_standing(self, load: Load, sight: Sight) -> Load:
        if self._standing and not load.touched:
            fault = load.message if load.cause else ""
            text = "; ".join(filter(None, (self._standing.message, fault)))
            load = self._standing._replace(watched=False, message=text)
        if sight is _USUAL:
            return load
        return load._replace(message=sight.added_to(load.message, self._model))

    def _sight(self, stream: CorrectedStream, timeout: float) -> Sight:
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
        return Sight.OVERDUE if stamp - self._heard >= patience else _USUAL
