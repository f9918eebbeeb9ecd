"""Whether a drawing can explain the recordings at all, and if not, why."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess import Guess, find_slip, first_guess
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, with_motors

_CLEARLY_BETTER = 0.85
_MIRROR_KEYS = ("angle_deg", "pull_scale")
_MIRRORED = (
    "the tendons go slack where the arm file has them pull: a positive input lets a tendon out, and"
    " each lies opposite its angle_deg. The model has pull_scale -1 and the opposite angles"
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
        drawing: The description, with limits that cover the recorded inputs.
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
        self._cover_inputs()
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

    def _cover_inputs(self) -> None:
        arm, inputs = self.drawing, np.vstack([episode.inputs for episode in self._data[0]])
        if inputs.shape[1] != arm.input_count:
            raise InputError(
                f"the recordings have {inputs.shape[1]} inputs, "
                f"and the arm {arm.input_count} {'tendons' if arm.plain else 'motors'}"
            )
        least, most = np.percentile(inputs, (0.5, 99.5), axis=0)
        low, high = arm.input_range
        span, motors = high - low, arm.motor_driven
        if np.any(most > high + 2 * span) or np.any(least < low - (2 if motors else 0.25) * span):
            what, unit = "pulls" if motors else "tensions", arm.input_unit
            self.refuse(
                f"the inputs run from {least.min():g} to {most.max():g}, and the arm's {what} from"
                f" {low.min():g} to {high.max():g} {unit}. Convert them with --tension-scale, or"
                " fit without --arm"
            )
        if np.all(most <= high + 0.05 * span) and (
            not motors or np.all(least >= low - 0.05 * span)
        ):
            return
        low, high = np.minimum(least, low), np.maximum(most, high)
        ranges = zip(arm.tendons, low[arm.tendon_motors], high[arm.tendon_motors], strict=True)
        if not arm.plain:
            arm = with_motors(arm)
            wider = zip(arm.motors, low, high, strict=True)
            arm = replace(arm, motors=tuple(replace(m, range=(a, b)) for m, a, b in wider))
        if motors and not arm.plain:
            tendons = list(arm.tendons)
            change = f"inputs span {least.min():.3g} to {most.max():.3g}, so range was widened"
        elif motors:
            tendons = [replace(tendon, pull_range=(a, b)) for tendon, a, b in ranges]
            change = (
                f"pulls span {least.min():.3g} to {most.max():.3g} m, so pull_range was widened"
            )
        else:
            tendons = [replace(tendon, max_tension=limit) for tendon, _, limit in ranges]
            change = f"tensions reach {most.max():.3g} N, so the arm's max_tension was raised"
        warnings.warn(change, stacklevel=2)
        self.drawing = replace(arm, tendons=tuple(tendons))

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
