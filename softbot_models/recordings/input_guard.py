"""The check of inputs as they arrive, by the limits of ``input_check``. Stamps are in ns."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from softbot_models.recordings.input_check import (
    ABSURD,
    BRIEF,
    BURST,
    LEAST_JUMP,
    RETURN,
    SUDDEN,
    TURN,
)

_WARY = 1_000_000_000  # ns for which a fault is remembered
_SLOWEST = 250_000_000  # ns between samples, beyond which a drive can do anything
_FAR = 0.25  # of an input's span: the least jump out of the range that needs no history
_WRAP = 0.8  # of an input's span: the least turn of an encoder
_HISTORY = 8  # samples
_HELD = 5  # equal samples that show a held value
_ROUNDING = 1e-12  # of an input's span
_LEAST_HISTORY = 3  # samples that show how large an input's steps are


class Verdict(NamedTuple):
    """What to do with one sample."""

    inputs: list[float]  # to use from its stamp on
    revised: list[float] | None = None  # what should have acted since the sample before
    doubt: str = ""  # why this sample is not believed


class InputGuard:
    """Holds a jump back for a sample, and doubts it until it proves a step, a spike or a wrap.

    A jump from an exactly held value to one in range is a script's step, and is believed at once.

    Args:
        limits: The least and the greatest usual value of each input, in the inputs' unit.
        encoders: Whether the inputs are motors' positions, which may wrap.
    """

    def __init__(self, limits: Sequence[Sequence[float]], encoders: bool = False) -> None:
        self.counts = dict.fromkeys(
            ("spikes", "wraps", "interleaved_zeros", "steps_held_back", "repeated_stamps"), 0
        )
        self._limits, self._encoders = limits, encoders
        self.restart()

    def restart(self) -> None:
        """Forget the samples so far, and keep the counts."""
        self._inputs = [_Input(least, most, self._encoders) for least, most in self._limits]
        self._used: list[float] = []
        self._nonzero: list[float] = []  # the last sample that was not all zeros
        self._zeros = 0  # samples since then that were not left out
        self._stamp = self._nonzero_at = 0
        self._zeros_until = -1

    def judge(self, stamp: int, values: list[float]) -> Verdict:
        """Return what to use for a sample of finite values, one for each input."""
        interval, self._stamp = stamp - self._stamp, stamp
        self.counts["repeated_stamps"] += bool(self._used) and not interval
        if interval > _SLOWEST:
            for each in self._inputs:
                each.forget()
        after_zeros, dropout = self._zeros > 0, False
        if any(values):
            self._note_zeros(stamp, values)
        elif stamp <= self._zeros_until and stamp - self._nonzero_at <= TURN * 1e9:
            self.counts["interleaved_zeros"] += 1
            self._zeros_until = stamp + _WARY
            doubt = "zeros come between the inputs, as from a second publisher, and are left out"
            return Verdict(self._used, None, doubt)
        else:
            self._zeros += 1
            dropout = not after_zeros
        used, acted, doubt, found = [], [], "", set()
        for index, (each, value) in enumerate(zip(self._inputs, values, strict=True)):
            each.add(stamp, value, dropout)
            used.append(each.used)
            acted.append(each.acted)
            if each.found:
                found.add(each.found)
            if each.doubt and not doubt:
                doubt = f"input {index + 1} {each.doubt}"
        for kind in found:
            self.counts["interleaved_zeros" if after_zeros and kind == "spikes" else kind] += 1
        revised = acted if self._used and acted != self._used else None
        self._used = used
        return Verdict(used, revised, doubt)

    def _note_zeros(self, stamp: int, values: list[float]) -> None:
        """Expect more zeros if the inputs come back from a brief visit to them."""
        before = self._nonzero
        if before and self._zeros and stamp - self._nonzero_at <= BRIEF * 1e9:
            moved = max(abs(a - b) for a, b in zip(values, before, strict=True))
            least = min(each.least_jump for each in self._inputs)
            scripted = not moved and self._zeros > 1
            if SUDDEN * moved < max(map(abs, before)) > SUDDEN * least / 2 and not scripted:
                self._zeros_until = stamp + _WARY
                for each in self._inputs:
                    each.forget_zeros()
        self._nonzero, self._nonzero_at, self._zeros = values, stamp, 0


class _Input:
    """One input's recent values, and the jump that is not yet decided."""

    def __init__(self, least: float, most: float, encoder: bool) -> None:
        self._least, self._most, self._span, self._encoder = least, most, most - least, encoder
        self.least_jump = LEAST_JUMP * self._span
        self.used = self.acted = 0.0  # from the last sample on, and from the one before
        self.doubt = self.found = ""  # of the last sample; the second is a key of the counts
        self._believed: deque[float] = deque(maxlen=_HISTORY)
        self._jump: list[float] = []  # the samples from the jump on
        self._jumped_at = 0
        self._far = False  # whether the jump leaves the range by a long way
        self._turns = 0.0  # added to undo wraps
        self._wary_until = self._disturbed_until = -1

    def forget(self) -> None:
        """Believe the next sample, whatever came before."""
        self._believed.clear()
        self._jump, self._turns = [], 0.0

    def forget_zeros(self) -> None:
        """Stop believing the zeros that the last samples held."""
        while len(self._believed) > 1 and not self._believed[-1]:
            self._believed.pop()

    def add(self, stamp: int, value: float, dropout: bool) -> None:
        """Judge a sample. With ``dropout``, all inputs have just become zero."""
        self.acted, self.doubt, self.found = self.used, "", ""
        if self._turns:
            last = self._believed[-1]
            if abs(value - last) < RETURN * abs(self._turns):
                self._turns = 0.0
            value += self._turns
        if self._jump:
            self._decide(stamp, value)
        else:
            self._take(stamp, value, dropout)
        if self._jump and (self._far or self._measured or stamp <= self._wary_until):
            self.doubt = (
                f"jumped from {self._believed[-1]:g} to {self._jump[0]:g} in one sample, as at a"
                " spike or an encoder's wrap"
            )
        elif self._turns:
            self.doubt = f"jumped by {-self._turns:.4g}, which is taken for a wrap and undone"
        elif stamp <= self._disturbed_until:
            self.doubt = "had a spike of several samples, a part of which has moved the model"

    def _take(self, stamp: int, value: float, dropout: bool = False) -> None:
        """Believe a value, unless its step is sudden beside the last ones or leaves the range."""
        believed, self.used = self._believed, value
        if believed and (step := abs(value - believed[-1])) > self.least_jump:
            self._far = step > _FAR * self._span and not self._least <= value <= self._most
            sudden = len(believed) >= _LEAST_HISTORY and step > self.least_jump + SUDDEN * max(
                abs(b - a) for a, b in pairwise(believed)
            )
            if self._far or sudden or dropout:
                self._jump, self._jumped_at = [value], stamp
                self.used = believed[-1] if self._far or self._measured else value
                return
        believed.append(value)

    def _decide(self, stamp: int, value: float) -> None:
        """Take a value that follows a jump."""
        jump, before = self._jump, self._believed[-1]
        size, age = jump[0] - before, (stamp - self._jumped_at) / 1e9
        absurd = self._far and self._is_absurd(jump[0])
        if (self._far or age <= BRIEF) and abs(value - before) < RETURN * abs(size):
            if not absurd and len(jump) > 1 + self._far:
                self._disturbed_until = stamp + _WARY
            if not (self._far or self._measured):
                self.doubt = f"had a spike of {jump[0]:g}, which is taken back"
            self._wary_until = stamp + _WARY
            self._jump, self.acted, self.found = [], before, "spikes"
            self._take(stamp, value)
            return
        measured = self._measured
        may_return = len(jump) < BURST
        wraps = self._encoder and self._far and measured and abs(size) > _WRAP * self._span
        moves_on = 0 < abs(value - jump[-1]) < abs(size) / SUDDEN
        if wraps and (moves_on or not may_return):
            turn = size - (before - self._believed[-2])
            self._jump, self._turns, self.found = [], self._turns - turn, "wraps"
            self._take(stamp, value - turn)
        elif may_return and (wraps or self._is_absurd(value)):
            jump.append(value)
            self.used = before
        elif may_return and age < BRIEF and (measured or value != jump[0]):
            if not self._far:  # a far value acts only from now on, so a spike of two leaves nothing
                self.acted = jump[-1]
            jump.append(value)
            self.used = value
        else:
            self.found = "steps_held_back" * (self._far or measured)
            self.acted = jump[-1]
            self._believed.extend(jump)
            self._jump = []
            self._take(stamp, value)

    @property
    def _measured(self) -> bool:
        """Whether the input has been moving or noisy. A script holds its values to rounding."""
        last = list(self._believed)[-_HELD:]
        return bool(last) and max(last) - min(last) > _ROUNDING * self._span

    def _is_absurd(self, value: float) -> bool:
        reach = ABSURD * self._span
        return not self._least - reach <= value <= self._most + reach
