"""Whether the predictor's states may lack motion from before a restart. Stamps are in ns."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.estimation.unseen import UnseenError
from softbot_models.backbone.sensors import LoadCells
from softbot_models.pipeline.pace import MAX_POSE_GAP
from softbot_models.pipeline.state import Mode, State
from softbot_models.recordings.episode import MAX_GAP
from softbot_models.recordings.samples import MAX_LATE

#: The topic on which the predictor gives the ``reset_count`` that each ``~/reset`` leads to.
REQUESTED_RESET = "requested_reset"

_REPEATED = 3  # restarts in a row
_CALM = 2_000_000_000  # ns without a restart that end such a row
_LONGEST_STEP = 100_000_000  # ns that one state adds to the calm: a leap of the stamps is none
_PIN_TIME = 1_000_000_000  # ns of unbroken correction; one measurement lasts marker_timeout
_PIN_PAUSE = 250_000_000  # ns without a correction that break it
_FRESH_VARIANCE = 9.0  # times the least since the restart, up to which a tip was just corrected
_MOVING = 1e-4  # (m/s)^2, summed over the points

_TWO_CLOCKS = "two publishers of tensions may have clocks that differ, or a clock keeps being set"
_SLOW_INPUT = "the tensions may pause for longer than max_gap, or be stamped in another unit"
_TWO_PREDICTORS = "two predictors may be publishing backbone_state, or one keeps being restarted"
_FIRST_START = "or started for the first time, and start_at_rest is not set"
_SWING_CUT = "the tensions paused in mid-swing, and the next were taken for a pose at rest"


class _Restart(NamedTuple):
    what: str  # that the states showed
    likely_cause: str  # if it keeps happening


class _Pinning:
    """Follows the sensors' correction after a restart.

    The mode alone says only that one sample was used lately, which gives no velocity. The filter's
    covariance takes the restart for a true rest, so its size proves nothing either. But it drops
    with each one that is used and grows between them, which shows whether they keep coming.

    Load cells give the mode too, but correct no velocity. With them alone the covariance stands
    still, except that a touch widens it.
    """

    def __init__(self, model: BackboneModel) -> None:
        self._unseen, self._points = (
            UnseenError(model.capture, model.sensors),
            (model.readout.point_count, 3),
        )
        self._has_cells = any(isinstance(sensor, LoadCells) for sensor in model.sensors)
        self._least = self._last = math.inf
        self._since: int | None = None
        self._corrected_at = 0

    def update(self, state: State) -> bool:
        """Take the next state, and return whether sensors have pinned its motion."""
        shapes = state.tip_covariance.shape, state.positions.shape, state.velocities.shape
        if state.mode != Mode.CORRECTED or shapes != ((3, 3), self._points, self._points):
            self._since = None
            return False
        unseen = self._unseen.covariance(state.positions, state.velocities)
        variance = float((state.tip_covariance - unseen).trace())
        last, self._last = self._last, variance
        if self._has_cells and (state.load.touched or math.isclose(variance, last, rel_tol=1e-9)):
            return False
        self._least = min(self._least, variance)
        if not variance <= _FRESH_VARIANCE * self._least:
            return False
        if self._since is None or state.stamp - self._corrected_at > _PIN_PAUSE:
            self._since = state.stamp
        self._corrected_at = state.stamp
        return state.stamp - self._since >= _PIN_TIME


class Restarts:
    """Sees restarts in a stream of states, also where some states are lost.

    The predictor always restarts from rest. That is taken as true on request, when simulated time
    is rewound, and with ``start_at_rest`` at its first start. After any other start the arm may
    have been moving.
    """

    def __init__(self, model: BackboneModel, start_at_rest: bool) -> None:
        self._model, self._start_at_rest = model, start_at_rest
        self.count = 0  # of the restarts that were not from a known rest
        self._settling = round(model.settling_time * 1e9)
        self._previous: State | None = None
        self._run_start = 0  # the first stamp seen of the present run
        self._step = 0  # between the last two stamps
        self._restart = _Restart("", "")
        self._pinning: _Pinning | None = None  # None while the motion is known
        self._row: deque[_Restart] = deque(maxlen=_REPEATED)
        self._calm = 0
        self._requested: set[int] = set()
        self._max_gap = MAX_POSE_GAP if model.settled else MAX_GAP
        self._swing_cut_at: int | None = None  # the last stamp of a swing that a pose replaced

    @property
    def unknown_motion(self) -> str:
        """Why the last state may lack motion, or nothing if it does not."""
        if self._pinning:
            return f"the predictor restarted ({self._restart.what})"
        return "" if self._swing_cut_at is None else _SWING_CUT

    @property
    def repeated(self) -> str:
        """A sentence with the likely cause if the predictor keeps restarting, or nothing."""
        if len(self._row) < _REPEATED:
            return ""
        # Two clocks far apart also make gaps, and two predictors make all the other signs.
        causes = {restart.likely_cause for restart in self._row}
        cause = next(c for c in (_TWO_PREDICTORS, _TWO_CLOCKS, _SLOW_INPUT) if c in causes)
        return f"the predictor keeps restarting ({self._restart.what}): {cause}"

    def values(self) -> dict[str, object]:
        """Return the counts for diagnostics."""
        return {"restarts seen": self.count, "last restart": self._restart.what}

    def requested(self, reset_count: int) -> None:
        """Take the run with this count for one that ``~/reset`` began, before or after it has."""
        self._requested.add(reset_count)

    def update(self, state: State, rewound: bool, timeout: float) -> bool:
        """Take the next state. ``rewound`` says that simulated time has just jumped back.

        ``timeout`` is the time (s) that may pass between states while their rate is not known.
        Returns whether the state starts from a known rest, on request or after a rewind.
        """
        previous, self._previous = self._previous, state
        step = state.stamp - previous.stamp if previous else 0
        hole = step > max(self._max_gap * 1e9, 3 * self._step or timeout * 1e9)
        restart = self._restart_before(state, previous, step, hole)
        self._step = step if step > 0 else self._step
        if previous is None or restart:
            self._run_start = state.stamp
        else:
            self._calm += min(step, _LONGEST_STEP)
            if self._calm >= _CALM:
                self._row.clear()
        if (
            previous
            and self._model.takes_as_pose(step / 1e9)
            and _speed_squared(previous) > _MOVING
        ):
            self._swing_cut_at = previous.stamp
        if not 0 <= state.stamp - (self._swing_cut_at or 0) < self._settling:
            self._swing_cut_at = None
        count = state.reset_count
        if at_rest := count in self._requested or (rewound and step < -MAX_LATE):
            self._pinning = self._swing_cut_at = None
            self._row.clear()
        elif restart:
            self.count += 1
            self._restart, self._pinning, self._calm = restart, _Pinning(self._model), 0
            self._row.append(restart)
        if restart and restart.likely_cause == _TWO_PREDICTORS:
            self._requested.clear()  # they were asked of the process before
        elif self._requested:
            self._requested = {later for later in self._requested if later > count}
        if self._pinning and (self._faded(state) or self._pinning.update(state)):
            self._pinning = None
        return at_rest

    def _jumped_to_rest(self, state: State, previous: State) -> bool:
        """Return whether a moving arm is suddenly at the model's rest, which no swing does."""
        model, moving = self._model, _speed_squared(previous)
        if model.takes_as_pose((state.stamp - previous.stamp) / 1e9):
            return False
        if not (moving > _MOVING and _speed_squared(state) < 0.01 * moving):
            return False
        if (state.state.size, state.inputs.size) != (model.system.state_size, model.input_count):
            return False
        with np.errstate(all="ignore"):
            after = model.system.step(state.state, state.inputs)[0]
            return bool(np.allclose(after, state.state, rtol=1e-8, atol=1e-8))

    def _faded(self, state: State) -> bool:
        return state.mode == Mode.FREE_RUNNING or state.stamp - self._run_start >= self._settling

    def _restart_before(
        self, state: State, previous: State | None, step: int, hole: bool
    ) -> _Restart | None:
        if previous is None:
            if state.mode == Mode.FREE_RUNNING or (self._start_at_rest and not state.reset_count):
                return None
            what = "before the monitor heard it" if state.reset_count else _FIRST_START
            return _Restart(what, _SLOW_INPUT)
        if state.reset_count > previous.reset_count:
            if step < 0:
                return _Restart(f"its stamps jumped back by {-step / 1e9:.3g} s", _TWO_CLOCKS)
            if state.reset_count > previous.reset_count + 1:
                return _Restart("several times between two states", _TWO_CLOCKS)
            return _Restart(f"after {step / 1e9:.3g} s without tensions", _SLOW_INPUT)
        if state.reset_count < previous.reset_count or step < 0:
            return _Restart("its states come from another process", _TWO_PREDICTORS)
        # A new process counts from 0 again, as the old one may still have done.
        if state.mode == Mode.SETTLING and (
            previous.mode == Mode.FREE_RUNNING
            or state.stamp - self._run_start >= self._settling
            or self._jumped_to_rest(state, previous)
        ):
            return _Restart("its states come from another process", _TWO_PREDICTORS)
        if hole and not state.reset_count and state.mode != Mode.FREE_RUNNING:
            return _Restart(f"or its states were lost for {step / 1e9:.3g} s", _TWO_PREDICTORS)
        return None


def _speed_squared(state: State) -> float:
    return float(np.vdot(state.velocities, state.velocities))
