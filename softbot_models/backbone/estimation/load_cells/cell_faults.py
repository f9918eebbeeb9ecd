"""Load cells that are silent, frozen or swapped, and tendons that have snapped."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.estimation.load import Load
from softbot_models.backbone.estimation.load_cells.tension_balance import Misfit
from softbot_models.common import Array


class CellHistory(NamedTuple):
    """What is remembered of the cells. Arrays have a value for each, and times are in s."""

    readings: Array  # N, the last ones
    expected: Array  # N, what the model predicted when each last changed
    unchanged: Array  # for how long each has not
    unheard: Array  # for how long each has been missing
    frozen: Array  # of bool
    squares: Array  # (cells, cells) in N^2: the recent mean of (reading i - prediction j)^2
    swapped: tuple[int, ...] = ()


class Fall(NamedTuple):
    """A cell that reads no tension where there should be some."""

    recent: Array | None = None  # (tendons,) in N: measured less predicted, a moment ago
    held: Array | None = None  # (tendons,) in N: measured, likewise
    tendon: int = -1
    lasted: float = 0.0  # s
    certain: bool = False  # whether no outside force explains it
    before: Array | None = None  # ``recent``, as it was when that became certain
    moved: bool = False  # whether other cells or sensors have seen the arm move by it
    dead: bool = False  # whether they have not, so that it is the cell's fault


@dataclass(frozen=True)
class CellFaults:
    """Tensions are in units of the noise, and times in s.

    Args:
        noise: In N RMS, by which the cells missed the model in the fit.
        slack: The tension under which a tendon counts as slack.
        stale: By which the prediction moves, before a reading that stays the same is left out.
        frozen: The same, before that cell is called frozen.
        patience: Until a frozen or missing cell is named, or a snap on an arm that may swing.
        swap_time: Over which the cells are compared with each other's tendons.
        swap_share: Of the squared miss, that a swap leaves at most.
        far: The RMS miss of a pair, from which a swap is looked for.
        taut: The tension from which a tendon is surely taut. Twice that, lost at once, is a snap.
        abrupt: In which a snapped tendon loses its tension. A push takes longer.
        deviations: By which a tendon must be longer than any shape of the rod allows.
        confirmed: For which that must last.
    """

    noise: float
    slack: float = 0.7
    stale: float = 0.5
    frozen: float = 3.0
    patience: float = 0.3
    swap_time: float = 0.3
    swap_share: float = 0.25
    far: float = 2.0
    taut: float = 3.0
    abrupt: float = 0.02
    deviations: float = 6.0
    confirmed: float = 0.06

    def screen(
        self,
        before: CellHistory | None,
        readings: Array,
        expected: Array,
        idle: Array,
        elapsed: float,
    ) -> tuple[CellHistory, Array, list[str]]:
        """Return the next history, which cells (of bool) to leave out, and what is wrong.

        Args:
            before: The history so far.
            readings: (cells,) in N as read; NaN where missing.
            expected: (cells,) in N, what the model says they read.
            idle: (cells,) of bool, those that read no tension. They may well stay the same.
            elapsed: Since the last readings.
        """
        missing, none = np.isnan(readings), np.zeros(len(readings))
        before = before or CellHistory(none + np.nan, expected, none, none, none > 0, np.diag(none))
        same = (readings == before.readings) & ~idle
        then, unchanged = (
            np.where(same, before.expected, expected),
            same * (before.unchanged + elapsed),
        )
        moved, unheard = np.abs(expected - then) / self.noise, missing * (before.unheard + elapsed)
        frozen = same & (before.frozen | ((moved > self.frozen) & (unchanged > self.patience)))
        aside = missing | frozen | (moved > self.stale)
        squares = (np.where(aside, expected, readings)[:, None] - expected) ** 2
        aside[list(self._swapped(squares, ()))] = True  # at once, so that it makes no touch
        squares = before.squares + min(elapsed / self.swap_time, 1.0) * (squares - before.squares)
        swapped = self._swapped(squares, before.swapped)
        faults = []
        if swapped:
            aside[list(swapped)] = True
            faults.append(f"load cells {swapped[0] + 1} and {swapped[1] + 1} are swapped")
        if aside.any():
            faults += (f"load cell {i + 1} is frozen" for i in np.flatnonzero(frozen))
            faults += (
                f"load cell {i + 1} is silent" for i in np.flatnonzero(unheard > self.patience)
            )
        history = CellHistory(readings, then, unchanged, unheard, frozen, squares, swapped)
        return history, aside, faults

    def fall(
        self,
        before: Fall,
        measured: Array,
        predicted: Array,
        misfit: Misfit,
        of_forces: Array,
        elapsed: float,
        touched_for: float = 0.0,
    ) -> Fall:
        """Follow a tendon that is slack against the model, until its cell reads a tension again.

        It has snapped if it lost its tension at once, and no other took that up. Or else it is too
        long for any force to explain, as when it snapped while it was slack. The swing of an arm
        that was touched does both for a moment, so the tendon must then stay slack.

        Args:
            before: The course so far.
            measured: (tendons,) in N; exactly 0 if slack, and NaN if not known.
            predicted: (tendons,) in N.
            misfit: Of those two.
            of_forces: (tendons, tendons) in m^2, the covariance that great forces would give it.
            elapsed: Since the last sample.
            touched_for: Since a touch began, until its aftermath is over; else 0.
        """
        left, tendon = np.nan_to_num(measured - predicted), before.tendon
        earlier = left if before.recent is None else before.recent
        now, share = np.nan_to_num(measured), -math.expm1(-elapsed / self.abrupt)
        was = now if before.held is None else before.held
        recent, held = earlier + share * (left - earlier), was + share * (now - was)
        taut = self.taut * self.noise
        if before.certain and not measured[tendon] > taut:
            return before._replace(recent=recent, held=held, lasted=before.lasted + elapsed)
        # The cell of a tendon that was never slack has a zero that may have drifted unseen.
        lost = (measured <= np.minimum(0.1 * predicted, taut)) & (predicted > taut)
        if not lost.any():
            return Fall(recent, held)
        # A snap slackens its neighbours too, but by less than it loses itself.
        tendon = int(np.where(lost, left, np.inf).argmin())
        lasted, change = elapsed + before.lasted * (tendon == before.tendon), left - earlier
        drop = min(-change[tendon], was[tendon])  # not where the model only takes up slack sooner
        sudden = drop > max(0.6 * predicted[tendon], 2 * taut)
        swinging = touched_for > 2 * self.confirmed  # a snap itself first looks like a touch
        if sudden and change.max() < drop / 2 and not swinging:
            return Fall(recent, held, tendon, lasted, True, earlier)
        inverse = np.linalg.inv(misfit.covariance + of_forces)[tendon]
        if inverse.dot(misfit.lengths) > -self.deviations * math.sqrt(inverse[tendon]):
            return Fall(recent, held)
        certain = lasted >= (self.patience if swinging else self.confirmed)
        return Fall(recent, held, tendon, lasted, certain, earlier)

    def witnessed(self, fall: Fall, shape: Load, predicted: Array) -> Fall:
        """Return a certain fall, held against the other cells and the ``shape`` sensors."""
        if fall.dead or fall.moved or fall.recent is None:
            return fall
        others = np.abs(np.delete(fall.recent - fall.before, fall.tendon)).max(initial=0.0)
        if fall.lasted <= 2 * self.confirmed and others > self.far * self.noise:
            return fall._replace(moved=True)
        taut = predicted[fall.tendon] > self.taut * self.noise
        dead = bool(shape.watched and not shape.touched and taut and fall.lasted > self.patience)
        return fall._replace(moved=shape.touched, dead=dead)

    def _swapped(self, squares: Array, before: tuple[int, ...]) -> tuple[int, ...]:
        own = squares.diagonal()
        if not before and own.sum() < 2 * (self.far * self.noise) ** 2:
            return ()
        gains = own + own[:, None] - squares - squares.T
        if before and gains[before] > -(self.noise**2):
            return before
        pair = tuple(sorted(divmod(int(gains.argmax()), len(own))))
        return pair if gains[pair] > (1 - self.swap_share) * own.sum() else ()
