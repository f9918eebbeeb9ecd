"""Which explanation of the recordings a calibration starts from, or why there is none."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration.rivals import Rival
from softbot_models.backbone.identification.first_guess import first_guesses, plain_guess
from softbot_models.backbone.identification.first_guess.guess import in_words
from softbot_models.backbone.identification.first_guess.proposals import (
    propose_reversed,
    propose_slips,
)
from softbot_models.backbone.identification.first_guess.reading import AS_GIVEN, Reading
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array, InputError
from softbot_models.parameters import with_values
from softbot_models.recordings import Episode
from softbot_models.rod import Arm
from softbot_models.rod.plausibility import doubt_about_angles

# Of the misfit of what the user stated, below which a rival wins.
_ADOPTED = 0.85  # another gravity or the motors' other sense, with which the fit goes on
_REFUSED = 0.6  # a slip, which ends the fit
_AS_GOOD = 1.15  # times the best misfit
_EXPLAINS = 0.4  # the misfit from which a rival explains nothing
_GOOD = 0.1  # a misfit
_EVIDENCE = 10.0  # of the static shapes' chi-square
_UNLIKELY = 3.0  # standard deviations of the prior
_PRELOAD = (0.25, 0.5)  # of max_tension in the slackest tendon: for a warning, and for a refusal
_MARGIN = 0.05  # of an input's range, by which noise and overshoot may leave it
_NOISE = 0.01  # of that range: a tension further below 0 hints at a load cell's zero
_EXTREMES = (0.5, 99.5)  # percentiles that stand for an input's least and greatest value
_FAR = 2.0  # ranges beyond the limits, where no arm goes
_REVERSED = (
    "the inputs have the wrong sign for the arm file: a positive one lets a tendon out{}. The model"
    " has pull_scale -1{}"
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


class Slip(NamedTuple):
    """A mistake in the recordings or the arm file that a fit has found."""

    cause: str  # in words, with its remedy
    zero: bool  # whether it is only the zero of some inputs


class Hypothesis:
    """That the recordings are of the described arm, as against its rivals.

    Static shapes propose the rivals, and a short calibration of each decides.

    Args:
        drawing: The arm as it was described.
        episodes: Prepared recordings.
        capture: Gives the markers' arc lengths and offsets.
        settled: Whether their rows are poses at rest.
        adjust: Whether the description may be changed.

    Attributes:
        drawing: The description, with its motors reversed if that won.
        guess: Where a calibration starts.
        departs: Whether a rival has won over the description.
        settled: As given.
    """

    def __init__(
        self,
        drawing: Arm,
        episodes: Sequence[Episode],
        capture: Capture,
        settled: bool,
        adjust: bool,
    ) -> None:
        self._episodes, self._capture, self.settled = episodes, capture, settled
        self._stated = self.drawing = drawing
        self._leader: Rival | None = None
        self._check_inputs()
        # Both senses get the same kind of start, so negated inputs only swap the two rivals.
        if adjust and (other := propose_reversed(drawing, episodes, capture, settled)):
            reverse = self._rival(other).misfit < _ADOPTED * self._rival(drawing).misfit
            self.drawing = other if reverse else drawing
        guesses = first_guesses(self.drawing, episodes, capture, settled)
        stated, *others = [Rival(self.drawing, guess, episodes, settled) for guess in guesses]
        alike = [each for each in others if each.misfit < _ADOPTED * stated.misfit]
        clear = [each for each in others if _gravity_wins(each, stated)]
        leader = min(clear, key=lambda each: each.misfit, default=stated)
        if leader is not stated and not adjust:
            warnings.warn(leader.guess.notes[0], stacklevel=2)
            leader = stated
        self._leader, self.guess = leader, leader.guess
        self.departs = leader is not stated or self.drawing is not drawing
        if not np.isfinite(self.guess.error):
            self.refuse("the described arm finds no rest under these inputs; check their unit")
        if doubt_about_angles(drawing):
            self.check_slips("the tendons cannot bend the arm the ways that it bends")
        if self.drawing is not drawing:
            self._note_reversal()
        if not adjust:
            self.guess = self.guess._replace(arm=drawing, notes=())
        elif alike and not clear:
            gravity = in_words(np.array(alike[0].guess.arm.gravity))
            note = (
                f"a gravity of {gravity} m/s^2 fits somewhat better; check how the arm is mounted"
            )
            self.guess = self.guess._replace(notes=(*self.guess.notes, note))

    def refuse(self, symptom: str) -> NoReturn:
        """Raise an InputError, with the slip that caused the symptom if it is a usual one."""
        self.check_slips(symptom)
        raise InputError(symptom)

    def check_slips(self, symptom: str, calibrated: float = np.inf) -> None:
        """Raise an InputError if a usual slip explains the recordings far better.

        Args:
            symptom: What is amiss without the slip.
            calibrated: The ``misfit`` of the full calibration, which a slip must reach too.
        """
        if slip := self._best_slip(calibrated):
            advice = f". {_MOTOR_ZERO if self.drawing.motor_driven else _CELL_ZERO}" * slip.zero
            raise InputError(f"{slip.cause}. As it is, {symptom}{advice}")

    def _rival(self, drawing: Arm, reading: Reading = AS_GIVEN) -> Rival:
        episodes = [reading.of(episode) for episode in self._episodes]
        guess = plain_guess(drawing, episodes, self._capture, self.settled)
        return Rival(drawing, guess, episodes, self.settled, reading)

    def _best_slip(self, calibrated: float) -> Slip | None:
        """Return the slip that beats the leader, with any that fit as well; None if none does."""
        leader, winners = self._leader, []
        drawings = [self._stated, *[self.drawing] * (self.drawing != self._stated)]
        crude = leader.guess.error if leader else np.inf
        for each in propose_slips(drawings, self._episodes, self._capture, self.settled, crude):
            inputs = np.vstack([each.reading.of(episode).inputs for episode in self._episodes])
            if _displaced(each.drawing, *np.percentile(inputs, _EXTREMES, axis=0)).any():
                continue
            rival = self._rival(each.drawing, each.reading)
            if rival.misfit > min(_EXPLAINS, _AS_GOOD * calibrated):
                continue
            if not leader or self._beats(rival, leader, calibrated):
                cause = each.cause or rival.reading.in_words(each.drawing)
                winners.append((rival.misfit, Slip(cause, each.reading.only_zeros)))
        least = min((misfit for misfit, _ in winners), default=0.0)
        slips = [slip for misfit, slip in winners if misfit <= _AS_GOOD * least]
        if not slips:
            return None
        return Slip("; or else ".join(dict.fromkeys(slip.cause for slip in slips)), slips[0].zero)

    def _beats(self, slip: Rival, leader: Rival, calibrated: float) -> bool:
        """Return whether a slip fits far better, or as well with a far likelier arm."""
        if slip.misfit < min(_REFUSED * leader.misfit, calibrated):
            return True
        # A calibration finds a motor's zero, and a rough drawing has all pulleys wrong alike.
        found = slip.reading.only_zeros and self.drawing.motor_driven
        if found or any(len(group) > 1 for group in slip.reading.gains):
            return False
        return (
            slip.misfit < _AS_GOOD * leader.misfit
            and slip.guess.error < _REFUSED * leader.guess.error
            and leader.departure > max(_UNLIKELY, 2 * slip.departure)
        )

    def _note_reversal(self) -> None:
        limits, note = reversed_limits(self._stated, self.drawing, self._episodes)
        self.drawing, guessed = (with_values(arm, limits) for arm in (self.drawing, self.guess.arm))
        self.guess = self.guess._replace(arm=guessed, notes=(note, *self.guess.notes))

    def _check_inputs(self) -> None:
        if fault := input_fault(self.drawing, self._episodes):
            if not fault.zero:
                self.refuse(fault.cause)
            # Whatever the stated reading could fit, the arm file rules it out.
            slip = self._best_slip(np.inf)
            raise InputError(
                f"{slip.cause}. As it is, {fault.cause}" if slip and not slip.zero else fault.cause
            )


def input_fault(arm: Arm, episodes: Sequence[Episode]) -> Slip | None:
    """Return a zero or a unit of the inputs that the arm file rules out. Warn of lesser ones."""
    inputs = np.vstack([episode.inputs for episode in episodes])
    if inputs.shape[1] != arm.input_count:
        raise InputError(
            f"the recordings have {inputs.shape[1]} inputs, "
            f"and the arm {arm.input_count} {'tendons' if arm.plain else 'motors'}"
        )
    least, most = np.percentile(inputs, _EXTREMES, axis=0)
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
        advice = "Convert them with --tension-scale, or fit without --arm"
        return Slip(f"{listed(wide)}. {advice}", False)
    if displaced.any():
        advice = _MOTOR_ZERO if arm.motor_driven else _CELL_ZERO
        return Slip(f"{listed(displaced)}. {advice}", True)
    if not arm.motor_driven and np.any(negative := least < low - _NOISE * span):
        warnings.warn(f"{listed(negative)}. {_CELL_ZERO}", stacklevel=2)
    if np.any(beyond > _MARGIN):
        warnings.warn(
            f"{listed(beyond > _MARGIN)}. The model keeps the arm file's limits: if the inputs'"
            " zeros are right and the arm may go that far, widen them there",
            stacklevel=2,
        )
    return None


def reversed_limits(
    stated: Arm, turned: Arm, episodes: Sequence[Episode]
) -> tuple[dict[str, Any], str]:
    """Return limits by path that keep reversed motors from pulling further, and a note of it.

    Args:
        stated: The arm as it was described.
        turned: The same, with its motors reversed.
        episodes: Their inputs stay within the limits.
    """
    inputs = np.vstack([episode.inputs for episode in episodes])
    (low, high), (least, most) = stated.input_range, np.percentile(inputs, (0, 100), 0)
    excess = np.maximum(most - high, low - least), np.maximum(most + low, -high - least)
    if np.any(excess[0] > np.maximum(excess[1], 0.0) + _MARGIN * (high - low)):
        raise InputError(
            "the inputs have the wrong sign (pulling a tendon in must be positive), and so"
            " leave the arm file's range: multiply them by -1"
        )
    ranges = np.clip([np.minimum(-high, least), np.maximum(-low, most)], low, high).T
    key = "tendons[{}].pull_range" if turned.plain else "motors[{}].range"
    limits = {key.format(i): tuple(ends) for i, ends in enumerate(ranges) if ends[0] < ends[1]}
    opposite = turned.tendons[0].angle_deg != stated.tendons[0].angle_deg
    words = (", and each lies opposite its angle_deg", " and the opposite angles")
    return limits, _REVERSED.format(*(part * opposite for part in words))


def check_preload(model: BackboneModel, episodes: Sequence[Episode]) -> None:
    """Ask for the motors' zeros if a calibrated rod has every tendon under a high tension.

    A zero that all motors share moves no marker, and a planner would let that tension out.

    Args:
        model: Of the rod alone.
        episodes: With the tendons' inputs.
    """
    if not (model.mechanics and model.motor_driven):
        return
    inputs = np.vstack([episode.inputs for episode in episodes])
    rests = model.system.rest(inputs[:: len(inputs) // 40 + 1])
    shares = model.readout.tensions(rests) / model.mechanics.arm.max_tensions
    share = np.median(shares.min(axis=1))
    symptom = (
        f"with these inputs even the slackest tendon usually has {100 * share:.0f} % of its"
        f" max_tension. {_MOTOR_ZERO.replace('the range', 'max_tension')}"
    )
    if share > _PRELOAD[1]:
        raise InputError(symptom)
    if share > _PRELOAD[0]:
        warnings.warn(symptom, stacklevel=2)


def _gravity_wins(rival: Rival, stated: Rival) -> bool:
    """What the rod lacks can look like gravity, so a poorer fit must win by more."""
    margin = _ADOPTED - rival.misfit / _EXPLAINS
    # A tilted frame or a bent backbone can stand in for a sag. The priors break such a tie.
    tied = rival.misfit < min(_AS_GOOD * stated.misfit, _GOOD)
    simpler = rival.guess.cost + _EVIDENCE < stated.guess.cost
    return rival.misfit < margin * stated.misfit or (tied and simpler)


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
