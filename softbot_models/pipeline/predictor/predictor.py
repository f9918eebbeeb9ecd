"""The decisions of backbone_predictor: what to drop, when to reset, and what to report."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np

from softbot_models.backbone import BackboneModel, CorrectedStream
from softbot_models.backbone.estimation.ageing.drift import in_words
from softbot_models.backbone.estimation.lag import stream_at_stamp
from softbot_models.backbone.estimation.load import NO_MARKERS, Cause, Load
from softbot_models.backbone.estimation.unseen import UnseenError
from softbot_models.backbone.readout.base import Shape
from softbot_models.backbone.sensors.blind_spots import blind_spots
from softbot_models.common import Array, InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.frames.base_frame import misnamed
from softbot_models.pipeline.frames.transforms import TransformBuffer, UnknownFrame
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.pace import MAX_POSE_GAP, Pace
from softbot_models.pipeline.predictor.input_intake import InputIntake
from softbot_models.pipeline.predictor.marker_frames import MarkerFrames
from softbot_models.pipeline.predictor.sensor_bank import SensorBank
from softbot_models.pipeline.predictor.sensor_loss import SensorLoss
from softbot_models.pipeline.predictor.settings import PredictorSettings
from softbot_models.pipeline.state import Mode, State
from softbot_models.recordings.episode import MAX_GAP
from softbot_models.recordings.samples import MARKERS, MAX_LATE
from softbot_models.recordings.streams import ORIENTATIONS

__all__ = ["Predictor", "PredictorSettings"]


class Predictor:
    """Turns stamped tensions into states, which the model's sensors correct. Stamps are in ns."""

    def __init__(self, model: BackboneModel, settings: PredictorSettings | None = None) -> None:
        self.model, self._settings = model, settings or PredictorSettings()
        self._loaded = model.with_payload(self._settings.payload or model.payload)
        self._inputs, self._bank = InputIntake(model), SensorBank(model)
        self.tensions, self.doubts = self._inputs.tally, self._inputs.doubts
        self.guard, self.markers = self._inputs.guard, self._bank.markers.tally
        self.intakes, self.sensors = self._bank.others, self._bank.use
        self._loss = SensorLoss(model, self._settings.off)
        self._unseen = UnseenError(model.capture, model.sensors)
        self.transforms = TransformBuffer()
        self.marker_frames = MarkerFrames(model, self.transforms)
        self.latest: State | None = None
        self._stream: CorrectedStream | None = None
        self._before_gap: CorrectedStream | None = None  # the next stream keeps its drift
        self._resets = 0
        self._stamp = 0  # of the last tensions that were used
        self._why_reset = ""
        self._pace, self._heard_at = Pace(model), -math.inf
        self._settling = round(model.settling_time * 1e9)

    @property
    def settings(self) -> PredictorSettings:
        """The parameters. Setting a payload that the model cannot take raises, and changes none."""
        return self._settings

    @settings.setter
    def settings(self, settings: PredictorSettings) -> None:
        if settings.payload != self._settings.payload:
            self._loaded = self.model.with_payload(settings.payload)
            if self._stream is not None:
                self._stream.carry(settings.payload)
        self._settings = settings
        self._loss.turn_off(settings.off)

    @property
    def reset_count(self) -> int:
        """How often the model has restarted, including a restart that waits for tensions."""
        return self._resets

    @property
    def max_gap(self) -> float:
        """The gap (s) that restarts the model. The parameter's default is too short for poses."""
        given = self.settings.max_gap
        return MAX_POSE_GAP if self.model.settled and given == MAX_GAP else given

    @property
    def frame_warning(self) -> str:
        """Why TF cannot place the states' frame, if it cannot."""
        return misnamed(self.model, self.marker_frames.states_frame(self._settings), "")

    def rehearse(self) -> None:
        """Correct a spare run, so that the first measurements find the compiled code loaded."""
        model, inputs = self._loaded, self._loaded.input_range[0]
        stream = CorrectedStream(model, 0, inputs)
        for step in range(1, 3) if model.errors else ():
            stamp = round(step * model.time_step * 1e9)
            stream.observe(stamp + round(model.capture.lag * 1e9), model.markers(stream.state))
            for sensor in model.sensors:
                values = sensor.predict(model.readout, stream.state)
                stream.measure(sensor.name, stamp + round(sensor.latency * 1e9), values)
            model.readout.shape(stream.push(stamp, inputs))

    def reset(self) -> None:
        """Start again from rest at the next tensions, without a touch, a fault or any drift."""
        self._before_gap = None
        self._loss.revert(NO_MARKERS)
        self._restart("it was asked to")

    def stamp_of(self, stamp: int, now: int) -> int:
        """Return the stamp that live tensions count at, or raise if time stands still."""
        return self._inputs.clock.stamp_of(stamp, now, time.monotonic(), self.settings.receive_time)

    def observe(self, stamp: int, values: Sequence[float], frame_id: str = "") -> Sequence[float]:
        """Take the markers x1, y1, z1, x2, ... for the next state to use.

        Returns them in the capture frame, or none if a transform from ``frame_id`` is missing.
        """
        settings, in_use = self._settings, MARKERS in self.sensors.in_use
        try:
            values = self.marker_frames.placed(
                stamp, values, frame_id, settings, self.latest, in_use
            )
        except UnknownFrame as problem:
            if MARKERS not in settings.off:
                self._bank.markers.refuse(str(problem))
            return ()
        if MARKERS not in settings.off and self._stream is not None:
            self._bank.markers.add(self._stream, stamp, values, settings.marker_scale)
        return values

    def measure(self, name: str, stamp: int, values: Sequence[float], frame_id: str = "") -> None:
        """Take what a sensor read, for the next state to use. What cannot be used is counted.

        Args:
            name: "load_cells", "orientations", "imu1", ..., or "markers" as for ``observe``.
            stamp: In ns on the sensor's clock.
            values: Each tendon's tension in N, or x, y, z, w of an IMU or of each marker's body.
                NaN where missing.
            frame_id: Of markers and orientations. Give a message's markers first.
        """
        if name == MARKERS:
            self.observe(stamp, values, frame_id)
        elif (intake := self.intakes.get(name)) is None:
            self.sensors.unknown[name] += 1
        elif self._stream is not None and name not in self._settings.off:
            try:
                if name == ORIENTATIONS:
                    values = self.marker_frames.turned(stamp, values, frame_id, self._settings)
            except UnknownFrame as problem:
                intake.refuse(problem)
            else:
                intake.add(self._stream, stamp, values)

    def read_out(self, states: Sequence[State]) -> list[State]:
        """Fill in the shapes of many results of ``push`` at once, with their unseen error."""
        if not states:
            return []
        shapes = self.model.readout.shape(np.array([state.state for state in states]))
        covariances = np.array([state.tip_covariance for state in states])
        covariances += self._unseen.covariance(shapes.positions, shapes.velocities)
        return [
            State(*s[:6], points, turns, rates, s.inputs, s.state, covariance, s.load)
            for s, covariance, points, turns, rates in zip(
                states, covariances, *shapes, strict=True
            )
        ]

    def push(self, stamp: int, tensions: Sequence[float], shaped: bool = True) -> State | None:
        """Return the state at ``stamp``, or None if the tensions were dropped.

        Without ``shaped``, its shape is left for ``read_out``.
        """
        model, settings, bank = self._loaded, self._settings, self._bank
        inputs = np.array(tensions, float)
        values = inputs.tolist()
        try:
            in_range = self._inputs.in_range(values)
            stream = self._stream_for(stamp) or stream_at_stamp(
                model, stamp, inputs, settings.marker_noise
            )
        except InputError as error:
            self.tensions.refuse(error)
            return None
        if self._before_gap:
            stream.inherit(self._before_gap)
            self._before_gap = None
        if bank.markers.was_misled():
            stream = self._without_markers(stream)
            self._loss.revert(bank.markers.before_repeats)
        used, revised, doubt = self._inputs.judged(stamp, values, stamp - self._stamp)
        if used != values:
            inputs = np.array(used)
        if revised is not None:
            self._revise(stream, np.array(revised))
        self._stream, self._stamp = stream, stamp
        if model.settled:
            self._pace.update(stamp)
        bank.catch_up(stream, stamp, settings)
        state = stream.advance(stamp, inputs)
        self.sensors.update(stream, settings.marker_timeout)
        corrected = bool(self.sensors.in_use)
        mode = _SETTLING if stamp - stream.start < self._settling else _FREE_RUNNING
        positions, orientations, velocities = model.readout.shape(state) if shaped else _NO_SHAPE
        covariance = stream.covariance(corrected)
        if shaped:
            covariance = covariance + self._unseen.covariance(positions, velocities)
        self.tensions.accepted += 1
        self._heard_at = time.monotonic()
        self.latest = State(
            stamp,
            self.marker_frames.states_frame(settings),
            model.id,
            self._resets,
            _CORRECTED if corrected else mode,
            in_range and not doubt and bool(stream.within_reach),
            positions,
            orientations,
            velocities,
            inputs,
            state,
            covariance,
            self._load(stream),
        )
        bank.markers.history.append(self.latest)
        return self.latest

    def health(self, why_silent: str) -> Health:
        """Return the diagnostics. ``why_silent`` is what the graph says about the publishers."""
        latest, complaint = self.latest, self.tensions.complaint()
        values = {
            "model id": self.model.id,
            "max gap": self.max_gap,
            **self._inputs.values(),
            **self._bank.values(),
            **self.transforms.tally.values(),
            "glitches ignored": self._stream.glitches if self._stream else 0,
            "payload": self._settings.payload,
            "resets": self._resets,
            "last reset because": self._why_reset,
        }
        silence = time.monotonic() - self._heard_at
        if latest is None or silence > self._pace.patience(max(1.0, self.settings.max_gap)):
            if complaint:
                return Health(Level.ERROR, "invalid", f"no valid tensions: {complaint}", values)
            since = "yet" if latest is None else f"for {silence:.0f} s"
            return Health(Level.STALE, why_silent, f"no tensions {since}: {why_silent}", values)
        values |= self._state_values(latest)
        mode, load, clock = str(values["mode"]), latest.load, self._inputs.clock
        warnings = {"dropped": complaint, "range": "" if latest.in_range else _OUT_OF_RANGE}
        warnings["inputs"] = self.doubts.complaint()
        warnings["clock"] = clock.warning
        warnings["frame"] = self.frame_warning
        statuses, in_use = self.sensor_statuses(), self.sensors.in_use
        unseen = blind_spots(self.model, in_use) if in_use else []
        values.update({f"sensor {name}": status for name, status in statuses.items()})
        values["blind spots"] = "; ".join(unseen)
        warnings |= self._bank.warnings(statuses, load, self._settings)
        if load.cause != Cause.NONE:
            warnings[f"load:{load.cause.name.lower()}"] = load.message
        warnings = {cause: text for cause, text in warnings.items() if text}
        notes = [mode, *warnings.values(), *[_UNSTAMPED] * clock.last_was_unstamped]
        notes += [_POSES] * self._pace.at_pose
        notes += filter(None, [self.marker_frames.note])
        if lacking := ", ".join(sorted(set(self.sensors.unknown) - self._settings.off)):
            notes.append(f"the model was fitted without {lacking}, and so ignores that")
        level = Level.WARN if warnings else Level.OK
        return Health(level, " ".join([mode, *warnings]), "; ".join(notes), values)

    def sensor_statuses(self) -> dict[str, str]:
        """Return "in use", "off", "silent", or "set aside: " and the reason, for each sensor."""
        return self._bank.statuses(self._stream, self._settings) if self._stream else {}

    def _state_values(self, state: State) -> dict[str, object]:
        """Return what the diagnostics say of the latest state."""
        drift = in_words(self.model, state.state[self.model.system.layout["drift"]])
        lag, load = self._stream and self._stream.check.lag.in_words(), state.load
        return {
            "mode": Mode(state.mode).name.lower().replace("_", " "),
            "in range": state.in_range,
            **{f"drift {number}": text for number, text in enumerate(drift, start=1)},
            **({"drive": lag} if lag else {}),
            "touched": load.touched,
            "load cause": load.cause.name.lower(),
            "force": math.hypot(*load.force),
            "least force": load.least_force,
        }

    def _revise(self, stream: CorrectedStream, acted: Array) -> None:
        """Put right the inputs that have acted since the last state."""
        stream.advance(self._stamp, acted)
        history = self._bank.markers.history
        history[-1] = history[-1]._replace(inputs=acted)

    def _restart(self, why: str) -> None:
        if self._stream is not None:
            self._stream = None
            self.guard.restart()
            self._bank.restart()
            self._loss.restart()
            self._resets += 1
            self._why_reset = why

    def _load(self, stream: CorrectedStream) -> Load:
        load, in_use = self._bank.load(stream, self._settings), self.sensors.in_use
        load = self._loss.reported(load, stream, in_use, self._settings.marker_timeout)
        if not (complaint := stream.check.complaint):
            return load
        others = "" if load.all_clear else load.message
        message = "; ".join(filter(None, (complaint, others)))
        return load._replace(cause=load.cause or Cause.UNKNOWN, message=message)

    def _without_markers(self, stream: CorrectedStream) -> CorrectedStream:
        """Return a stream that has run the recent tensions again, without any measurements."""
        first, noise = self._bank.markers.history[0], self._settings.marker_noise
        fresh = stream_at_stamp(self._loaded, first.stamp, first.inputs, noise)
        fresh.inherit(stream)
        for state in self._bank.markers.history:
            fresh.advance(state.stamp, state.inputs)
        fresh.glitches = stream.glitches
        return fresh

    def _stream_for(self, stamp: int) -> CorrectedStream | None:
        """Return the stream that goes on to ``stamp``, or None after a gap or a jump back."""
        if self._stream is not None:
            ahead = stamp - self._stamp
            if 0 <= ahead <= self._settings.max_gap * 1e9:
                return self._stream
            if -MAX_LATE <= ahead < 0:
                raise InputError(f"it came late: its stamp is {-ahead / 1e6:g} ms before the last")
            if ahead < 0:
                self._restart(f"time jumped back by {-ahead / 1e9:g} s")
                # If this is no rewind, the monitor still remembers a loss.
                self._loss = SensorLoss(self.model, self._settings.off)
            elif ahead > self.max_gap * 1e9:
                self._before_gap = self._stream
                self._restart(f"of a gap of {ahead / 1e9:g} s")
        return self._stream


_SETTLING, _FREE_RUNNING, _CORRECTED = Mode  # looking a member up takes long for a step
_NO_SHAPE = Shape(*[np.empty((0, 3))] * 3)
_OUT_OF_RANGE = (
    "outside the model's range, so the shape is an extrapolation, or an input is in doubt"
)
_POSES = "the samples come slowly, so each is taken for a pose at rest"
_UNSTAMPED = "the tensions are unstamped, so their receive time is used"
