"""The check of inputs as they arrive, by the limits of ``input_check``. Stamps are in ns."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from softbot_models.recordings.input_check import BRIEF, LEAST_JUMP, RETURN, SUDDEN, TURN

_WARY = 1_000_000_000  # ns after a fault in which every jump is in doubt
_SLOWEST = 250_000_000  # ns between samples, beyond which a drive can do anything
_FAR = 0.25  # of an input's span: the least jump that is held back
_HISTORY = 8  # samples


class Verdict(NamedTuple):
    """What to do with one sample."""

    inputs: list[float]  # to use from its stamp on
    revised: list[float] | None = None  # what should have acted since the sample before
    doubt: str = ""  # why this sample or the one before is not believed


class _Jump(NamedTuple):
    stamp: int
    values: list[float]
    indices: list[int]  # of the inputs that jumped
    held: bool  # whether the values before it were used instead


class InputGuard:
    """Judges each jump by the sample after it.

    A jump that leaves the range is held back for one sample, and caught up if it lasts. Any other
    is used at once, and taken back if the input returns.

    Args:
        limits: The least and the greatest usual value of each input, in the inputs' unit.
    """

    def __init__(self, limits: Sequence[Sequence[float]]) -> None:
        self.counts = dict.fromkeys(
            ("spikes", "interleaved_zeros", "steps_held_back", "repeated_stamps"), 0
        )
        self._limits = limits
        self._least_jumps = [LEAST_JUMP * (most - least) for least, most in limits]
        self.restart()

    def restart(self) -> None:
        """Forget the samples so far, and keep the counts."""
        self._believed: deque[list[float]] = deque(maxlen=_HISTORY)
        self._jump: _Jump | None = None
        self._stamp = self._nonzero_at = 0
        self._wary_until = self._zeros_until = -1

    def judge(self, stamp: int, values: list[float]) -> Verdict:
        """Return what to use for a sample of finite values, one for each input."""
        believed, interval, self._stamp = self._believed, stamp - self._stamp, stamp
        self.counts["repeated_stamps"] += bool(believed) and not interval
        if interval > _SLOWEST:
            believed.clear()
            self._jump = None
        if any(values):
            self._note_zeros(stamp, values)
        elif stamp <= self._zeros_until and stamp - self._nonzero_at <= TURN * 1e9 and believed:
            self.counts["interleaved_zeros"] += 1
            self._zeros_until = stamp + _WARY
            doubt = "zeros come between the inputs, as from a second publisher, and are left out"
            return Verdict(believed[-1], None, doubt)
        revised, doubt = self._settle(stamp, values) if self._jump else (None, "")
        jumped = self._jumped(values) if believed else []
        if not jumped:
            believed.append(values)
            return Verdict(values, revised, doubt)
        last = believed[-1]
        held = [i for i in jumped if self._leaves_range(i, values[i])]
        self._jump = _Jump(stamp, values, jumped, bool(held))
        if not held:
            if stamp <= self._wary_until:
                doubt = doubt or f"input {jumped[0] + 1} jumped again soon after a spike"
            return Verdict(values, revised, doubt)
        index = held[0]
        doubt = (
            f"input {index + 1} jumped from {last[index]:g} to {values[index]:g} in one sample,"
            " as at a spike or an encoder's wrap"
        )
        return Verdict(
            [last[i] if i in jumped else v for i, v in enumerate(values)], revised, doubt
        )

    def _note_zeros(self, stamp: int, values: list[float]) -> None:
        """Expect more zeros if the inputs come back from a brief visit to them."""
        rows = [*self._believed, *([self._jump.values] if self._jump else [])]
        if rows and not any(rows[-1]) and stamp - self._nonzero_at <= BRIEF * 1e9:
            before = next((row for row in reversed(rows) if any(row)), rows[-1])
            moved = max(abs(a - b) for a, b in zip(values, before, strict=True))
            size = max(map(abs, before))
            scripted = not moved and len(rows) > 1 and not any(rows[-2])
            if SUDDEN * moved < size > SUDDEN * min(self._least_jumps) / 2 and not scripted:
                self._zeros_until = stamp + _WARY
                while not any(self._believed[-1]):
                    self._believed.pop()
        self._nonzero_at = stamp

    def _leaves_range(self, index: int, value: float) -> bool:
        least, most = self._limits[index]
        far = abs(value - self._believed[-1][index]) > _FAR * (most - least)
        return far and not least <= value <= most

    def _jumped(self, values: list[float]) -> list[int]:
        """Return the inputs whose step is sudden beside their last ones."""
        rows, last, found = self._believed, self._believed[-1], []
        for index, least in enumerate(self._least_jumps):
            step = abs(values[index] - last[index])
            if step > least:
                steps = (abs(rows[k][index] - rows[k - 1][index]) for k in range(1, len(rows)))
                sudden = len(rows) == _HISTORY and step > SUDDEN * max(steps) + least
                if sudden or self._leaves_range(index, values[index]):
                    found.append(index)
        return found or ([*range(len(values))] if any(last) and not any(values) else [])

    def _settle(self, stamp: int, values: list[float]) -> tuple[list[float] | None, str]:
        """Decide on the last jump. Return what should have acted since, and any doubt."""
        jump, before = self._jump, self._believed[-1]
        assert jump is not None
        self._jump = None
        brief = jump.held or stamp - jump.stamp <= BRIEF * 1e9
        spikes = [
            i
            for i in jump.indices
            if brief
            and abs(jump.values[i] - before[i]) > self._least_jumps[i]
            and abs(values[i] - before[i]) < RETURN * abs(jump.values[i] - before[i])
        ]
        true = [before[i] if i in spikes else value for i, value in enumerate(jump.values)]
        self._believed.append(true)
        if not spikes:
            self.counts["steps_held_back"] += jump.held
            return true if jump.held else None, ""
        self.counts["spikes" if any(jump.values) else "interleaved_zeros"] += 1
        self._wary_until = stamp + _WARY
        doubt = (
            f"input {spikes[0] + 1} had a spike of {jump.values[spikes[0]]:g}, which is left out"
        )
        return true, "" if jump.held else doubt
