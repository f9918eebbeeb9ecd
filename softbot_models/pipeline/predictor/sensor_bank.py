"""All the predictor's sensors: their intakes, which are in use, and what to say of a wrong one."""

from __future__ import annotations

from softbot_models.backbone import BackboneModel, CorrectedStream
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.pipeline.predictor.marker_intake import MarkerIntake
from softbot_models.pipeline.predictor.sensor_intake import SensorIntake
from softbot_models.pipeline.predictor.sensor_use import SILENT, SensorUse
from softbot_models.pipeline.predictor.settings import PredictorSettings
from softbot_models.recordings.samples import MARKERS

_NO_MARKERS = (
    "the markers have stopped, are hidden, or fit no shape of the arm in this frame and unit"
)
_OTHERS_AGREE = "a sensor is set aside, and the others agree with the model"


class SensorBank:
    """Joins the faults that show in the sensors' messages with those that the estimator finds.

    Args:
        model: The predictor's, without a payload. Stamps are in ns.
    """

    def __init__(self, model: BackboneModel) -> None:
        self.markers, self.use = MarkerIntake(model), SensorUse(model)
        self.others = {sensor.name: SensorIntake(sensor) for sensor in model.sensors}
        self._passed_over = ""  # a sensor's fault that the last load left out, as others watch

    def restart(self) -> None:
        """Forget the messages so far, as the stream starts anew."""
        self.markers.restart()
        for intake in self.others.values():
            intake.restart()

    def catch_up(self, stream: CorrectedStream, stamp: int, settings: PredictorSettings) -> None:
        """Hand a stream the messages that have waited for the stamp that it will advance to."""
        self.markers.catch_up(stream, stamp, settings.marker_scale)
        for intake in self.others.values():
            intake.catch_up(stream, stamp)

    def load(self, stream: CorrectedStream, settings: PredictorSettings) -> Load:
        """Return the stream's load, with a sensor's fault only if no sound one stands in."""
        load, faults, self._passed_over = stream.load, self._faults(settings), ""
        if not (faults or (load.cause and load.cause == Cause.MARKERS)):
            return load
        if not self.use.stand_in(stream, faults):
            return _with_fault(load, "; ".join(faults.values())) if faults else load
        if load.cause == Cause.MARKERS and load.watched and not load.touched:
            self._passed_over = load.message
            return load._replace(cause=Cause.NONE, message=_OTHERS_AGREE)
        return load

    def statuses(self, stream: CorrectedStream, settings: PredictorSettings) -> dict[str, str]:
        """Return "in use", "off", "silent", or "set aside: " and the reason, for each sensor."""
        return self.use.statuses(stream, settings.off, self._faults(settings))

    def warnings(
        self, statuses: dict[str, str], load: Load, settings: PredictorSettings
    ) -> dict[str, str]:
        """Name each sensor that has failed, unless the published load's own message does."""
        failed = self.use.warnings(statuses) if self.others else {}
        told = load.message if load.cause else None
        warnings = {
            name: text for name, text in failed.items() if not (told and text.endswith(told))
        }
        if self._passed_over not in "; ".join(warnings.values()):
            warnings["sensors"] = self._passed_over
        if MARKERS not in self.use.in_use and MARKERS not in settings.off:
            stopped = _NO_MARKERS * bool(self.markers.tally.accepted)
            if statuses.get(MARKERS, SILENT) == SILENT or MARKERS not in warnings:
                warnings[MARKERS] = self.markers.tally.complaint() or stopped
        return warnings

    def values(self) -> dict[str, object]:
        """Return the counts of messages, for diagnostics."""
        tallies = self.markers.tally, *(intake.tally for intake in self.others.values())
        return {key: value for tally in tallies for key, value in tally.values().items()}

    def _faults(self, settings: PredictorSettings) -> dict[str, str]:
        """Return what is wrong with the messages of each sensor that is on, where anything is."""
        timeout, off = settings.marker_timeout, settings.off
        faults = {MARKERS: fault} if (fault := self.markers.fault(timeout)) else {}
        for name, intake in self.others.items():
            if name not in self.use.in_use and (fault := intake.fault(timeout)):
                faults[name] = fault
        return faults and {name: fault for name, fault in faults.items() if name not in off}


def _with_fault(load: Load, fault: str) -> Load:
    if load.cause in (Cause.NONE, Cause.UNKNOWN, Cause.MARKERS):
        return load._replace(cause=Cause.MARKERS, message=fault)
    return load._replace(message=f"{load.message}; {fault}")
