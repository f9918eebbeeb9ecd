"""Which of a model's sensors correct the state, and why the others do not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from softbot_models.backbone import BackboneModel, CorrectedStream
from softbot_models.backbone.estimation.sensor_faults.sensor_status import Use
from softbot_models.pipeline.predictor.settings import CAMERAS
from softbot_models.recordings.samples import MARKERS

IN_USE, SILENT, OFF = Use.IN_USE.value, Use.SILENT.value, "off"
_IN_PART, _SET_ASIDE = f"{IN_USE}, but ", f"{Use.SET_ASIDE.value}: "


class SensorUse:
    """Follows each sensor from state to state, also through restarts of the model."""

    def __init__(self, model: BackboneModel) -> None:
        self.names = (MARKERS, *(sensor.name for sensor in model.sensors))
        self.in_use: list[str] = []  # those that have corrected the last state
        self.states: Counter[str] = Counter()  # how many each has corrected
        self.last_fault: dict[str, str] = {}  # of each, where the model has several
        self.unknown: Counter[str] = Counter()  # messages of sensors that the model lacks

    def update(self, stream: CorrectedStream, timeout: float) -> None:
        """Take the next state. A sensor counts for ``timeout`` seconds after it was last used."""
        self.in_use = []
        for name in self.names:
            if stream.age(name) <= timeout:
                self.in_use.append(name)
                self.states[name] += 1
        for name, status in stream.sensors.items() if len(self.names) > 1 else ():
            if status.reason:
                self.last_fault[name] = status.reason

    def stand_in(self, stream: CorrectedStream, faults: Collection[str]) -> bool:
        """Return whether sound sensors are in use beside one that is wrong.

        Orientations do not stand in for their markers, since one driver sends both.

        Args:
            stream: The predictor's.
            faults: The sensors whose messages are wrong before the filter sees them.
        """
        statuses = stream.sensors.items()
        wrong = {*faults, *(n for n, s in statuses if s.reason and s.use is not Use.SILENT)}
        if not wrong:  # a fault that has only just begun is not yet put down to a sensor
            return len(self.in_use) > 1 and not CAMERAS.issuperset(self.in_use)
        return bool(set(self.in_use).difference(wrong, CAMERAS if MARKERS in wrong else ()))

    def statuses(
        self, stream: CorrectedStream, off: Collection[str], faults: Mapping[str, str]
    ) -> dict[str, str]:
        """Return "in use", "off", "silent", or "set aside: " and the reason, for each sensor.

        Args:
            stream: The predictor's.
            off: The sensors that a parameter turns off.
            faults: What is wrong with the messages of some sensors, before the filter sees them.
        """
        statuses = {}
        for name, (use, _, reason) in stream.sensors.items():
            fault = faults.get(name) or ("" if use is Use.SILENT else reason)
            if name in off:
                statuses[name] = OFF
            elif name in self.in_use and use is not Use.SET_ASIDE:
                statuses[name] = _IN_PART + fault if fault else IN_USE
            else:
                statuses[name] = _SET_ASIDE + fault if fault else SILENT
        return statuses

    def warnings(self, statuses: Mapping[str, str]) -> dict[str, str]:
        """Return a sentence for each sensor that has failed. One that never spoke has not."""
        return {
            name: f"{name}: {status}" if status == SILENT else _reason(status)
            for name, status in statuses.items()
            if status not in (IN_USE, OFF) and (status != SILENT or self.states[name])
        }


def _reason(status: str) -> str:
    return status.removeprefix(_SET_ASIDE).removeprefix(_IN_PART)
