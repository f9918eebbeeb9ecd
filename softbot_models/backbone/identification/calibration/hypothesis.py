"""Whether a drawing can explain the recordings at all, and if not, why."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess import Guess, find_slip, first_guess
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, with_motors

_CLEARLY_BETTER = 0.85
_MARGIN = 0.05  # of an input's range, by which noise and overshoot may leave it
_FAR = 2.0  # ranges beyond the limits, where no arm goes
_MIRROR_KEYS = ("angle_deg", "pull_scale")
_MIRRORED = (
    "the tendons go slack where the arm file has them pull: a positive input lets a tendon out, and"
    " each lies opposite its angle_deg. The model has pull_scale -1 and the opposite angles"
)
_MOTOR_ZERO = (
    "Markers cannot show a zero that keeps all tendons taut. Note each input with the arm straight"
    " and its tendon just taut, and give the negatives as --tension-offset. If the zeros are"
    " right, widen the range in the arm file"
)
_CELL_ZERO = (
    "Markers cannot tell a load cell's zero from a bent backbone. Note each input with its tendon"
    " slack, and give the negatives as --tension-offset"
)


class Hypothesis:
    """That the recordings are of the described arm.

    Args:
        drawing: The arm as it was described.
        episodes: Prepared recordings.
        capture: Gives the markers' arc lengths and offsets.
        settled: Whether their rows are poses at rest.
        adjust: Whether the description may be changed.

    Attributes:
        drawing: The description, or its mirror image.
        guess: Where a calibration starts.
    """

    def __init__(
        self,
        drawing: Arm,
        episodes: Sequence[Episode],
        capture: Capture,
        settled: bool,
        adjust: bool,
    ) -> None:
        self._data = episodes, capture, settled
        self.drawing, self.guess = drawing, Guess(drawing, capture, np.inf, ())
        self._check_inputs()
        self.guess = first_guess(self.drawing, *self._data)
        paths = (f"tendons[{i}].{key}" for i in range(len(drawing.tendons)) for key in _MIRROR_KEYS)
        own_motors = drawing.motor_driven and drawing.input_count == len(drawing.tendons)
        if adjust and own_motors and not any(map(drawing.is_fixed, paths)):
            self._try_mirrored()
        if not np.isfinite(self.guess.error):
            self.refuse("the described arm finds no rest under these inputs; check their unit")
        if not adjust:
            if self.guess.arm.gravity != drawing.gravity:
                warnings.warn(self.guess.notes[0], stacklevel=2)
            self.guess = self.guess._replace(arm=self.drawing, notes=())

    def refuse(self, symptom: str) -> NoReturn:
        """Raise an InputError, with the slip that caused the symptom if it is a usual one."""
        self.check_slips(symptom)
        raise InputError(symptom)

    def check_slips(self, symptom: str) -> None:
        """Raise an InputError if a usual slip explains a symptom."""
        if slip := find_slip(self.drawing, *self._data, self.guess):
            raise InputError(f"{slip}. As it is, {symptom}")

    def _check_inputs(self) -> None:
        """Refuse inputs whose zero or unit the arm file rules out. Its limits stay as they are."""
        arm, inputs = self.drawing, np.vstack([episode.inputs for episode in self._data[0]])
        if inputs.shape[1] != arm.input_count:
            raise InputError(
                f"the recordings have {inputs.shape[1]} inputs, "
                f"and the arm {arm.input_count} {'tendons' if arm.plain else 'motors'}"
            )
        least, most = np.percentile(inputs, (0.5, 99.5), axis=0)
        low, high = arm.input_range
        span = high - low

        def listed(which: Array) -> str:
            return "; ".join(
                f"input {i + 1} runs from {least[i]:.3g} to {most[i]:.3g}, and the arm file allows"
                f" {low[i]:.3g} to {high[i]:.3g} {arm.input_unit}"
                for i in np.flatnonzero(which)
            )

        beyond = np.maximum(most - high, (low - least) * arm.motor_driven) / span
        travel, displaced = (most - least) / span, _displaced(arm, least, most)
        if np.any(wide := (np.maximum(beyond, (low - least) / span) > _FAR) & (travel > _FAR)):
            self.refuse(f"{listed(wide)}. Convert them with --tension-scale, or fit without --arm")
        if displaced.any():
            symptom = f"{listed(displaced)}. {_MOTOR_ZERO if arm.motor_driven else _CELL_ZERO}"
            negated = not arm.motor_driven and np.any(displaced & (most < _MARGIN * span))
            if negated or travel.max() > 1 + 2 * _MARGIN:  # more than a shift is amiss
                self.check_slips(symptom)
            raise InputError(symptom)
        if np.any(beyond > _MARGIN):
            warnings.warn(
                f"{listed(beyond > _MARGIN)}. The model keeps the arm file's limits: if the inputs'"
                " zeros are right and the arm may go that far, widen them there",
                stacklevel=2,
            )

    def _try_mirrored(self) -> None:
        """Letting a tendon out bends the arm as pulling the opposite one does, until one is slack.

        So a wrong sign hides behind angles that were noted to match the motion.
        """
        arm = self.drawing if self.drawing.plain else with_motors(self.drawing)
        tendons = [
            replace(t, angle_deg=(t.angle_deg + 180) % 360, pull_scale=-t.pull_scale)
            for t in arm.tendons
        ]
        mirrored = replace(arm, tendons=tuple(tendons))
        guess = first_guess(mirrored, *self._data)
        if guess.error < _CLEARLY_BETTER * self.guess.error:
            if np.trace(guess.capture.capture_from_base[:3, :3]) < 0:  # turned by over 120 degrees
                self.check_slips("the tendons go slack where the arm file has them pull")
            self.drawing, self.guess = mirrored, guess._replace(notes=(_MIRRORED, *guess.notes))


def _displaced(arm: Arm, least: Array, most: Array) -> Array:
    """Return which inputs (inputs,) lie where only a wrong zero puts them, given their extremes."""
    low, high = arm.input_range
    span = high - low
    if not arm.motor_driven:
        return (least < low - _MARGIN * span) | (least > high)
    if not (all(t.pull_range for t in arm.tendons) or any(m.range for m in arm.motors)):
        least = most = (least + most) / 2  # the default range is no limit of the hardware
    # In any order and with either sign, since the fit tells those slips by itself.
    reach = max(high.max(), -low.min()) + 2 * _MARGIN * span
    return np.maximum(most, -least) > reach
