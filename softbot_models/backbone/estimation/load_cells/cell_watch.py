"""Watching an arm through the load cells of its tendons."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.kalman.belief import (
    Measurement,
    Track,
    Transition,
    UpdateResult,
)
from softbot_models.backbone.estimation.kalman.ekf import Ekf
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.load_cells.cell_faults import CellFaults, CellHistory, Fall
from softbot_models.backbone.estimation.load_cells.cell_zeros import CellZeros
from softbot_models.backbone.estimation.load_cells.tension_balance import (
    Balance,
    Misfit,
    TensionBalance,
)
from softbot_models.backbone.estimation.touch.causes import CauseFinder, Evidence
from softbot_models.backbone.estimation.touch.drive_timing import drive_lag
from softbot_models.backbone.estimation.touch.leniency import Agitation, Leniency
from softbot_models.backbone.estimation.touch.moves import (
    SMOOTHING,
    Sizes,
    lasting_and_onset,
    norm,
    smoothed_after,
)
from softbot_models.backbone.estimation.touch.touch_course import Touch, TouchCourse
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import LoadCells
from softbot_models.common import Array

_CAUTIOUS = Thresholds(12.0, 8.0, 6.0)  # standard deviations
_STARTING = Load(message="the load cells have only just begun, so a touch would not be seen yet")
_NO_FORCE = np.zeros(3)
_KEPT = 64  # steps, whose results are kept with the watch and the tensions that they came from


class CellWatch(NamedTuple):
    """What is carried from step to step. It is never changed, so it can be rewound."""

    reference: Array  # the state of a run from inputs alone
    zeros: Ekf  # see ``CellZeros``
    track: Track
    load: Load = _STARTING
    balance: Balance | None = None
    renewed: int = 0  # the step of that balance
    history: CellHistory | None = None
    fall: Fall = Fall()
    agitation: Agitation = Agitation()
    smoothed: Array | None = None  # (3, tendons): the signal, over each of three times
    sizes: Sizes = Sizes()
    started_moving: bool = False
    touch: Touch = Touch()
    touched_for: float = 0.0  # s since it began, until its aftermath is over
    evidence: Evidence | None = None
    forces: Array | None = None  # (3 x load points,) in N, in a touch and its aftermath


@dataclass(eq=False)
class CellWatcher:
    """Finds drift, a touch and faults from load cells, beside the filter and not in it.

    Tendons that motors hold leave the rod free to bend into an S, and a tenth of a newton in a cell
    is worth millimetres of that. The model's tensions are no better, so as a measurement of the
    shape the cells would do harm. They are compared with a run from inputs alone instead, and
    give forces only once those stand out. The signal is the part of ``TensionBalance``'s y that
    forces can give, in its standard deviations. Times are in s.

    Args:
        model: One with a rod that is driven by position.
        cells: Its load cells.
        warm_up: Before a touch is looked for.
        transient: For which the run may swing otherwise than the arm after a start in motion.
        resting: The inputs' range a second, from which it is such a start.
        swinging: The same, of the signal's change from one sample to the next.
        interval: In which the balance is renewed, and the zeros learn.
        adapting: In which tendons take on their estimated zeros: the run's, and the stream's. The
            first estimates rest on few poses, and would move the shape wrongly.
        timing: By which measured motors may be off the model's; and the share of a drive's lag that
            is added where only commands are known.
        prior: The standard deviations of y that forces are expected to give.
        shown: The least share of a push's signal that shows: in the onset, and smoothed.
        inexact: The share of y that the linear balance gets wrong.
    """

    model: BackboneModel
    cells: LoadCells
    warm_up: float = 0.3
    transient: float = 1.7
    resting: float = 0.1
    swinging: float = 2.0
    interval: float = 0.1
    adapting: tuple[float, float] = (0.5, 5.0)
    timing: tuple[float, float] = (0.005, 0.1)
    prior: float = 30.0
    shown: tuple[float, float] = (0.5, 0.6)
    inexact: float = 0.05

    def __post_init__(self) -> None:
        model, cells = self.model, self.cells
        assert model.errors and model.mechanics
        physics = ForcePort(model.system, model.readout, model.errors).physics
        assert physics
        self._physics, self._step, self._layout = physics, model.time_step, model.readout.layout
        self._drift, self._arm = model.system.layout["drift"], physics.rod.arm
        self._noise = noise = float(np.mean(cells.noise_std / cells.gains))
        places = model.mechanics.unknown_loads(0)[2]
        self._rows = slice(self._layout.forces.stop - 3 * len(places), self._layout.forces.stop)
        timing = self.timing[0] + self.timing[1] * drive_lag(model)
        self._balance = TensionBalance(physics, places, noise, timing)
        self._zeros, self._faults = CellZeros(self._arm, noise), CellFaults(noise)
        learnt = (model.thresholds and model.thresholds.others.get(cells.name)) or _CAUTIOUS
        factor = 1 + 3 * model.payload / self._arm.mass
        limits = (
            factor * (each or math.inf) for each in (learnt.sudden, learnt.lasting, learnt.onset)
        )
        self._course, self._causes = TouchCourse(self._step, Sizes(*limits)), CauseFinder(physics)
        self._leniency = Leniency(model, learnt.pace or math.inf, math.inf)
        count = len(cells.gains)
        self._scales = self._arm.pulled(np.ones(count)) - self._arm.pulled(np.zeros(count))
        self._taken: list[tuple[object, object, CellWatch] | None] = [None] * _KEPT

    def step(
        self, watch: CellWatch | None, move: Transition, tensions: Measurement | None, shape: Load
    ) -> CellWatch:
        """Return the watch after a step.

        Args:
            watch: Before it; None at the start.
            move: The step of the stream's model.
            tensions: The cells' last measurement in that step, if there is one.
            shape: The verdict of the sensors that the filter uses.
        """
        slot = move.step % len(self._taken)
        known = self._taken[slot]
        if watch and known and known[0] is watch and known[1] is tensions:
            return known[2]  # the step is redone for another sensor
        after = self._next(watch or self._start(move), move, tensions, shape)
        # The other sensors' verdict counts only once a tension has fallen.
        self._taken[slot] = None if after.fall.certain else (watch, tensions, after)
        return after

    def apply(self, watch: CellWatch, state: Array, with_drift: bool) -> None:
        """Give a state the forces of a touch in place, and if so asked the drift that is sure.

        The forces come from statics, so they hold the arm's swing already. The state's own swing
        under them is damped, or it would count twice.
        """
        if watch.forces is not None:
            state[self._rows], rates = watch.forces, state[self._layout.rates]
            share = min(self._step / SMOOTHING[1], 1.0)
            rates += share * (watch.reference[self._layout.rates] - rates)
        if with_drift:
            drift = state[self._drift]
            if len(drift):
                shared = self._zeros.shared_part(watch.zeros) / self._scales
                drift += min(self._step / self.adapting[1], 1.0) * (shared - drift)

    def _next(
        self, watch: CellWatch, move: Transition, tensions: Measurement | None, shape: Load
    ) -> CellWatch:
        before = watch.reference.copy()
        before[self._layout.payload] = move.before[self._layout.payload]
        if len(drift := before[self._drift]):
            wanted = watch.zeros.mean[: len(drift)] / self._scales
            drift += min(self._step / self.adapting[0], 1.0) * (wanted - drift)
        after = self.model.system.step(before, move.inputs)[0]
        watch = watch._replace(reference=after)
        if tensions is None or np.isnan(tensions.values).all():
            if (
                watch.forces is not None
                and (move.step - watch.track.outcome.step) * self._step > self.warm_up
            ):
                return watch._replace(forces=(1 - self._step / SMOOTHING[0]) * watch.forces)
            return watch
        fraction, _, readings = tensions[:3]
        state = before + fraction * (after - before)
        return self._measured(watch, move.step, state, readings, shape)

    def _start(self, move: Transition) -> CellWatch:
        state = move.before.copy()
        state[self._layout.forces] = 0.0
        track = Track(UpdateResult(move.step - 1), move.step)
        return CellWatch(state, self._zeros.start(self._shortened(state)), track)

    def _shortened(self, state: Array) -> Array:
        """Return by how much (m) the tendons of a state have drifted."""
        drift = state[self._drift]
        return drift * self._scales if len(drift) else 0 * self._scales

    def _measured(
        self, watch: CellWatch, step: int, state: Array, readings: Array, shape: Load
    ) -> CellWatch:
        cells, noise, count = self.cells, self._noise, len(readings)
        elapsed = min((step - watch.track.outcome.step) * self._step, self.interval)
        q, inputs = self._physics.strains(state), state[self._layout.inputs]
        due = watch.balance is None or (step - watch.renewed) * self._step >= self.interval
        balance = watch.balance if watch.balance and not due else self._balance.near(q, inputs)
        agitation = self._leniency.after(watch.agitation, state, elapsed, due)
        predicted = self.model.readout.base_tensions(state)
        slack = np.maximum(-self._physics.rod.tensions(q, inputs), 0) / self._arm.tendon_stiffnesses
        zeros = cells.zeros + cells.gains * watch.zeros.mean[count:]
        tensions = (readings - zeros) / cells.gains
        # A zero that has drifted must not make a slack tendon look taut.
        unsure = self._faults.slack * noise + 2 * np.sqrt(watch.zeros.covariance.diagonal()[count:])
        idle = tensions < np.where(
            predicted > 0, unsure, np.maximum(unsure, self._faults.taut * noise)
        )
        history, aside, faults = self._faults.screen(
            watch.history, readings, cells.gains * predicted + zeros, idle, elapsed
        )
        if watch.fall.dead and idle[dead := watch.fall.tendon]:
            aside[dead] = True
            faults.append(f"load cell {dead + 1} reads no tension while the arm moves as it should")
        measured = np.where(aside, np.nan, np.where(idle, 0.0, tensions))
        slack += self._shortened(state) - watch.zeros.mean[:count]
        speeds = np.array(agitation.rates) * self._scales
        own = self._balance.misfit(balance, measured, predicted, slack, speeds)
        misfit = Misfit(
            np.where(own.taut, own.lengths, np.minimum(own.lengths, 0.0)),
            own.covariance + self._zeros.doubt(watch.zeros, balance, own.taut),
            own.taut,
        )
        unit = (self.prior * noise) ** 2 * np.vdot(balance.of_tensions, balance.of_tensions)
        spread = 0.01 * unit / np.vdot(balance.of_forces, balance.of_forces)
        of_forces = spread * balance.of_forces.dot(balance.of_forces.T)
        fall = self._faults.fall(
            watch.fall, measured, predicted, misfit, 100 * of_forces, elapsed, watch.touched_for
        )
        fall = self._faults.witnessed(fall, shape, predicted) if fall.certain else fall
        fault = f"{'; '.join(faults)}; set aside, so check the wiring" if faults else ""
        faulty = (watch.track.faulty or step) if fault else None
        if faulty == step:  # what seemed to be a touch was this
            watch = watch._replace(touch=Touch(), smoothed=None, forces=None)
        outcome = UpdateResult(step, ~aside, (), fault)
        now = watch._replace(
            track=watch.track._replace(outcome=outcome, accepted=step, faulty=faulty),
            balance=balance,
            renewed=step if due else watch.renewed,
            history=history,
            fall=fall,
            agitation=agitation,
        )
        now = self._judged(now, state, misfit, of_forces, spread, elapsed)
        if due and not (now.touch.peak or now.touch.rising or fall.tendon >= 0):
            loose = slack * self._arm.tendon_stiffnesses > self.prior * noise / 3
            readings = np.where(loose & ~aside & (np.abs(tensions) < 3 * noise), tensions, np.nan)
            now = now._replace(
                zeros=self._zeros.after(now.zeros, balance, own, readings, self.interval)
            )
        return now

    def _judged(
        self,
        watch: CellWatch,
        state: Array,
        misfit: Misfit,
        of_forces: Array,
        spread: float,
        elapsed: float,
    ) -> CellWatch:
        """Hold the signal against the thresholds, and say what acts on the arm."""
        assert watch.balance is not None
        step, touch = watch.track.outcome.step, watch.touch
        variances, axes = np.linalg.eigh(misfit.covariance)
        whiten = (axes / np.sqrt(variances)).dot(axes.T)
        explained = of_forces.dot(np.linalg.solve(of_forces + misfit.covariance, misfit.lengths))
        signal, age = whiten.dot(explained), (step - watch.track.started) * self._step
        if age < self.warm_up:
            swings = watch.smoothed is not None and norm(signal - watch.smoothed[1]) > self.swinging
            moving = watch.started_moving or swings or watch.agitation.pace > self.resting
            return watch._replace(
                smoothed=np.array([0 * signal, signal, signal]), started_moving=moving
            )
        smoothed = smoothed_after(watch.smoothed, signal, elapsed, touch.stands)
        sizes = Sizes(norm(signal), *lasting_and_onset(smoothed), 0.0, watch.agitation.pace)
        if sizes.lasting > 3 * sizes.sudden and touch.stands:
            smoothed[0] *= 0.5  # the touch is over, so forget it
        leniency = self._leniency.factor(watch.agitation, 1.0)
        limits = self._course.limits(touch, watch.started_moving and age < self.transient)
        excess = max(size / limit for size, limit in zip(sizes, limits, strict=False)) / leniency
        least = watch.load.least_force
        if watch.renewed == step or not watch.load.watched:
            across = np.linalg.svd(whiten.dot(watch.balance.of_forces[:, -3:]), compute_uv=False)
            least = min(limits[2] / self.shown[0], limits[1] / self.shown[1]) * leniency
            least /= across[:2].min() + 1e-300
        load = Load(True, force=_NO_FORCE, message="the load cells agree with the model")
        evidence, forces = None, None
        if excess > 1 or touch.peak:
            carried = watch.load.cause == Cause.PAYLOAD
            touch = self._course.after(touch, step, elapsed, excess, sizes.lasting, carried)
            forces = np.zeros(self._rows.stop - self._rows.start)
            if touch.stands:
                forces, weight = self._forces(watch.balance, misfit, 100 * spread)
                load, evidence = watch.load, watch.evidence
            if touch.last_detection == step:
                load, evidence = self._explained(watch, state, forces, weight, elapsed)
        return watch._replace(
            load=load._replace(least_force=least),
            smoothed=smoothed,
            sizes=sizes,
            touch=touch,
            touched_for=watch.touched_for + elapsed if touch.peak else 0.0,
            evidence=evidence,
            forces=forces if touch.peak else None,
        )

    def _forces(self, balance: Balance, misfit: Misfit, spread: float) -> tuple[Array, Array]:
        """Return the least forces that give y, and the inverse of its covariance."""
        of_forces, lengths = balance.of_forces, misfit.lengths
        covariance = misfit.covariance + (self.inexact * norm(lengths)) ** 2 * np.eye(len(lengths))
        prior = spread * of_forces.dot(of_forces.T)
        # A slack tendon only bounds the force, so it counts only where the others break that bound.
        loose = np.diag(~misfit.taut * prior.trace() * 100)
        fitted = prior.dot(np.linalg.solve(prior + covariance + loose, lengths))
        covariance = covariance + loose * (fitted < lengths)
        forces = spread * np.linalg.solve(prior + covariance, lengths).dot(of_forces)
        return forces, np.linalg.inv(covariance)

    def _explained(
        self, watch: CellWatch, state: Array, forces: Array, weight: Array, elapsed: float
    ) -> tuple[Load, Evidence]:
        balance = watch.balance
        assert balance is not None
        load, evidence = self._causes.explain(
            self._physics.strains(state),
            state[self._layout.rates],
            balance.signs.dot(forces),
            balance.of_signs.T.dot(weight).dot(balance.of_signs),
            0.0,
            watch.evidence,
            elapsed,
            "the load cells",
        )
        moved = norm(balance.tip_moves.dot(forces))
        return load._replace(watched=True, touched=True, disagreement=moved), evidence


def joined(shape: Load, watch: CellWatch, markers: bool) -> Load:
    """Return the one verdict of the filter's sensors and the load cells.

    Args:
        shape: That of the filter's sensors.
        watch: The cells'.
        markers: Whether markers are among the former. They then judge a touch alone: they see the
            arm itself, where the cells see it through the tendons' friction.
    """
    own, fall, led = watch.load, watch.fall, markers and shape.watched
    if fall.certain and not fall.dead and (fall.moved or not led):
        text = f"tendon {fall.tendon + 1} has no tension: it has snapped, or its load cell failed"
        miss = max(each for each in (own.disagreement, shape.disagreement, 0.0) if each >= 0)
        snapped = Load(True, True, Cause.TENDON, fall.tendon, disagreement=miss, message=text)
        return snapped._replace(least_force=float(np.fmin(own.least_force, shape.least_force)))
    load = shape
    if own.watched and not led:
        load = shape if shape.touched and not own.touched else own
        load = load._replace(least_force=float(np.fmin(own.least_force, shape.least_force)))
        if shape.cause and not load.cause:
            load = load._replace(cause=shape.cause, message=shape.message)
    elif not (shape.watched or shape.cause):
        load = own
    fault = watch.track.outcome.fault
    return load._replace(cause=Cause.MARKERS, message=fault) if fault and not load.cause else load
