"""Feeding the runs from inputs alone with the corrected steps that are final."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softbot_models.backbone.estimation.ageing.free_run import FreeRunCheck
from softbot_models.backbone.estimation.corrector import Corrector, Estimate
from softbot_models.backbone.estimation.kalman.belief import Measurement
from softbot_models.backbone.estimation.timeline import FinalStep
from softbot_models.backbone.estimation.touch.payload_runs import PayloadRuns
from softbot_models.backbone.sensors import Markers


@dataclass(eq=False)
class FreeRuns:
    """The runs that weigh a payload and, while nothing acts on the arm, the one that checks it.

    Args:
        corrector: Of the stream.
        check: Which outlasts a change of the stream's model.
    """

    corrector: Corrector
    check: FreeRunCheck

    def follow(self, step: FinalStep) -> None:
        """Take the next step of the stream."""
        corrector, check, (move, before, after, measurements) = self.corrector, self.check, step
        model, estimate = corrector.model, after.estimate
        if estimate is None or model.settled:
            if before.estimate:
                check.restart(model)
            return
        markers, load = _used_markers(estimate, measurements), estimate.watch.load
        self.payloads.follow(move, markers, load)
        if not load.all_clear or self.payloads.mass:
            check.restart(model)
            return
        check.follow(move, markers, corrector.marker_noise)
        reference = estimate.reference
        if not reference or before.cells or corrector.filter.is_led(estimate.belief, move.step):
            return
        # Neither markers nor load cells show the drift, so IMUs or orientations have to.
        if check.wants_sample(move.step) and (
            sample := corrector.cross_check.sample(reference, move.step)
        ):
            check.learn_zeros(move.step, reference.state, *sample)

    @cached_property
    def payloads(self) -> PayloadRuns:
        """The runs with different masses at the tip."""
        return PayloadRuns(self.corrector.model)


def _used_markers(estimate: Estimate, measurements: Sequence[Measurement]) -> Measurement | None:
    """Return a step's markers, if they were sound, with NaN for the outliers."""
    track = estimate.belief.tracks.get(Markers.name)
    if track is None or (outcome := track.outcome).used is None or outcome.fault:
        return None
    for each in measurements:
        if each.name == Markers.name and outcome.outliers:
            return each._replace(values=np.where(outcome.used, each.values, np.nan))
        if each.name == Markers.name:
            return each
    return None
