"""The way of the inputs to the estimator: their range, their clock and the doubts about them."""

from __future__ import annotations

from operator import le

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.pipeline.health import Tally
from softbot_models.pipeline.predictor.clocks import InputClock
from softbot_models.recordings.input_guard import InputGuard, Verdict


class InputIntake:
    """Checks each sample of the inputs, and counts those that are dropped or doubted.

    Args:
        model: The predictor's. Inputs are in its unit, and stamps in ns.
    """

    def __init__(self, model: BackboneModel) -> None:
        self._model, self._limits = model, model.input_limits().tolist()
        self.tally = Tally("tension messages")
        self.doubts = Tally("input samples", "doubted")
        self.guard = InputGuard(model.input_limits().T.tolist(), model.motor_driven)
        self.clock = InputClock()

    def in_range(self, values: list[float]) -> bool:
        """Return whether inputs are in the model's range, or raise if they cannot be used."""
        least, most = self._limits
        if len(values) == len(least) and all(map(le, least + values, values + most)):
            return True
        self._model.check_inputs(np.array(values))
        return False

    def judged(self, stamp: int, values: list[float], interval: int) -> Verdict:
        """Return the guard's verdict on usable inputs, ``interval`` ns after the last ones."""
        if self._model.settled and self._model.takes_as_pose(interval / 1e9):
            self.guard.restart()  # poses may jump
        verdict = self.guard.judge(stamp, values)
        if verdict.doubt:
            self.doubts.refuse(verdict.doubt)
        else:
            self.doubts.accepted += 1
        return verdict

    def values(self) -> dict[str, object]:
        """Return the counts, for diagnostics."""
        return {
            **self.tally.values(),
            **self.doubts.values(),
            **{f"input {kind.replace('_', ' ')}": n for kind, n in self.guard.counts.items()},
            "unstamped tension messages": self.clock.unstamped,
        }
