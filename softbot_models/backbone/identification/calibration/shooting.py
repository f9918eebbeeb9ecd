"""The sensors' errors in runs of the rod, and their Jacobians (multiple shooting)."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models import differences
from softbot_models.actuators import Actuator
from softbot_models.backbone.identification.calibration.hardware import without_idle_elements
from softbot_models.backbone.identification.calibration.learnt_force import LearntForce
from softbot_models.backbone.identification.calibration.stretches import Stretch, sensor_errors
from softbot_models.backbone.identification.calibration.unknowns import Setup, Unknowns, whole_drive
from softbot_models.backbone.readout.strain import StrainReadout
from softbot_models.common import Array, InputError
from softbot_models.rod import Arm, Rod, arm_actuator, plain_arm
from softbot_models.rod.integrator import Integrator, Recording

_TIME_STEPS = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002)
_STEP_ANGLE = 0.32  # rad of the first mode in one step
_SHAPES = (3, 4, 5, 6, 8)
_CLOSE = 5e-4  # of the length
_STARTS = 6  # values for a stretch: two modes' deflections and the first's rate, in two planes
_STAGES = 2
_SWING = 0.2  # rad, the spread of a start in the first mode
_SCALE = 10.0  # standard deviations, of which a finite difference takes its share
_MEMORY = 1500  # steps before a stretch, which give the state of creep and hysteresis at its start
_DRIVING = {"actuator", "drift", "gain", "zero"}  # the parts of a setup that change the inputs
_THREADS = min(4, os.cpu_count() or 1)


class Resolution(NamedTuple):
    """Of the rod's simulation."""

    shapes: int
    step: float  # s
    substeps: int = 1


def time_step_for(arm: Arm) -> float:
    """Return a round step (s) of about a 25th of the first mode's period."""
    rate = Rod(arm, shapes=4).lowest_rate
    for step in _TIME_STEPS:
        if rate * step <= _STEP_ANGLE:
            return step
    raise InputError(f"the arm's first mode, {rate / 2 / np.pi:.0f} Hz, is too fast for a soft arm")


def shapes_for(arm: Arm, inputs: Array) -> int:
    """Return the fewest shapes that give the tip at rest under rows of inputs, nearly as 8 do."""

    def tips(shapes: int) -> Array:
        rod = Rod(arm, shapes=shapes)
        integrator, tip = Integrator(rod), rod.stations([arm.length])
        rests = np.array([integrator.rest(row) for row in inputs[:: len(inputs) // 12 + 1]])
        return tip.positions(rests[:, rod.layout.coordinates])[:, 0]

    exact = tips(_SHAPES[-1])
    for shapes in _SHAPES[len(Rod(arm, shapes=3).mesh.breaks) == 2 : -2]:
        if np.median(np.linalg.norm(tips(shapes) - exact, axis=1)) < _CLOSE * arm.length:
            return shapes
    return _SHAPES[-2]


class Shooting:
    """Its values are the unknowns, and then each stretch's start.

    Args:
        unknowns: Give the arm, its actuator and its sensors.
        force: Gives the learnt force.
        stretches: What to simulate.
        resolution: Of the rod.
        settled: Whether the stretches are poses at rest.
        drawing: The arm as it was described, before ``with_room_for_faults``.

    Attributes:
        unknowns: As given, and so are ``stretches`` and ``settled``.
    """

    def __init__(
        self,
        unknowns: Unknowns,
        force: LearntForce,
        stretches: Sequence[Stretch],
        resolution: Resolution,
        settled: bool,
        drawing: Arm | None = None,
    ) -> None:
        self._drawing = drawing or unknowns.drawing
        self.unknowns, self._force, self.stretches = unknowns, force, stretches
        self.settled = settled
        self._step, self._substeps = None if settled else resolution.step, resolution.substeps
        self._rod = rod = Rod(plain_arm(self._drawing), shapes=resolution.shapes)
        self._readout = StrainReadout(rod, rod.layout)
        swing = _SWING / np.sqrt(rod.length) * rod.modes()[1][:, :4].T * [[1], [1], [0.2], [0.2]]
        self._starts = np.zeros((0 if settled else _STARTS, 2 * rod.size))
        if not settled:
            self._starts[:4, rod.layout.coordinates] = swing
            self._starts[4:, rod.layout.rates] = rod.lowest_rate * swing[:2]
        #: The number of values.
        self.size = unknowns.size + len(self._starts) * len(stretches)
        self._memories: list[Array] = []
        self._kept_errors: dict[bytes, list[Array]] = {}
        self._kept_tapes: tuple[bytes, list[tuple[Recording, Recording]]] = b"", []
        self._kept_jacobians: tuple[bytes, list[Array]] = b"", []

    def remember(self, values: Array) -> None:
        """Start each stretch's force elements as a run through the time before it leaves them.

        Creep outlasts a stretch's lead by far. These states then stay, whatever the values.
        """
        setup = self._setup(values)
        rods, driven = self._varied(setup), self._histories(setup)
        self._memories, history, reached, state = [], None, 0, np.empty(0)
        for stretch, rod in zip(self.stretches, rods, strict=True):
            first, kept = stretch.rows.start, np.zeros(rod.layout.size)
            blocks = [rod.layout[name] for name in rod.elements]
            if self._step and first and any(block.stop > block.start for block in blocks):
                inputs, integrator = driven[id(stretch.history)], self._integrator(rod)
                if stretch.history is not history or not 0 < first - reached <= _MEMORY:
                    history, reached = stretch.history, max(first - _MEMORY, 0)
                    state = integrator.rest(inputs[reached])
                state, reached = integrator.run(state, inputs[reached:first], self._step)[-1], first
                for block in blocks:
                    kept[block] = state[block]
            self._memories.append(kept)

    def errors(self, values: Array) -> list[Array]:
        """Return each sensor's errors, as ``sensor_errors`` does. All answers are kept."""
        if (key := values.tobytes()) not in self._kept_errors:
            setup, tapes = self._setup(values), self._recorded(values, self._substeps)
            runs = [run.states for _, run in tapes]
            self._kept_errors[key] = self._errors(setup, self._varied(setup)[0], runs)
        return self._kept_errors[key]

    def jacobians(self, values: Array, free: Array) -> list[Array]:
        """Return each sensor's d(errors)/d(values[free]). The starts are always free.

        They come from whole steps with one Newton iteration each, which is near enough for a
        descent. The last answer is kept.
        """
        if self._kept_jacobians[0] != (key := values.tobytes() + free.tobytes()):
            self._kept_jacobians = key, self._differenced(values, free)
        return self._kept_jacobians[1]

    def _differenced(self, values: Array, free: Array) -> list[Array]:
        own, count, tapes = self.unknowns.size, len(self.stretches), self._recorded(values)
        setup = self._setup(values)
        rods, inputs, motors = self._varied(setup), self._inputs(setup), arm_actuator(setup.arm)
        rod, runs = rods[0], self._replayed(rods, inputs, values, tapes)
        unmoved = self._errors(setup, rod, runs)
        shapes = [errors.shape for errors in unmoved]
        own_of = [self.unknowns.among("markers")]  # the values that only one sensor depends on
        own_of += [self.unknowns.among(f"sensors[{i}]") for i in range(len(setup.sensors))]
        # A start moves only its own stretch, so one replay serves the same start of them all.
        starts = np.tile(np.eye(len(self._starts)), count)
        moves = np.vstack([np.eye(self.size)[:own][free[:own]], np.pad(starts, ((0, 0), (own, 0)))])

        def errors(move: Array) -> Array:
            other, parts = self._setup(values + move), self.unknowns.parts[move[:own] != 0]
            for index, values_of in enumerate(own_of):
                if move[:own][values_of].any():
                    moved = self._errors(other, rod, runs, slice(index, index + 1))
                    return np.concatenate([*unmoved[:index], *moved, *unmoved[index + 1 :]], None)
            redriven = _DRIVING & {*parts} or arm_actuator(other.arm) != motors
            if other.arm == setup.arm and not (move[own:].any() or redriven or "learnt" in parts):
                return np.concatenate(self._errors(other, rod, runs), axis=None)
            varied = self._varied(other)
            driven = self._inputs(other) if redriven else inputs
            replayed = self._replayed(varied, driven, values + move, tapes)
            return np.concatenate(self._errors(other, varied[0], replayed), axis=None)

        with ThreadPoolExecutor(_THREADS) as pool:
            flat = differences.jacobian(
                lambda points: np.array(list(pool.map(errors, points @ moves))),
                np.zeros(len(moves)),
                _SCALE,
            )
        jacobians, ends = [], np.cumsum(np.prod(shapes, axis=1))
        for index, (shape, rows) in enumerate(zip(shapes, np.split(flat, ends[:-1]), strict=True)):
            shared, starts = np.split(rows.reshape(*shape, len(moves)), [free[:own].sum()], axis=-1)
            owners = np.repeat(range(count), [len(s.measured[index].times) for s in self.stretches])
            each = (starts * (owners == owner)[:, None, None, None] for owner in range(count))
            jacobians.append(np.concatenate([shared, *each], axis=-1))
        return jacobians

    def _setup(self, values: Array) -> Setup:
        return self.unknowns.setup(values[: self.unknowns.size])

    def _varied(self, setup: Setup) -> list[Rod]:
        """Return each stretch's rod, which carries that stretch's payload."""
        arm = plain_arm(without_idle_elements(setup.arm, self._drawing))
        learnt = self._force.matrix(setup.learnt)
        rods = {
            mass: self._rod.varied(
                replace(arm, payload=arm.payload + mass) if mass else arm, learnt
            )
            for mass in {stretch.payload for stretch in self.stretches}
        }
        return [rods[stretch.payload] for stretch in self.stretches]

    def _histories(self, setup: Setup) -> dict[int, Array]:
        """Return the tendons' inputs throughout each episode, by the id of its history."""
        drive, driven = whole_drive(setup.actuator, setup.arm), {}
        for key, stretch in {id(each.history): each for each in self.stretches}.items():
            ages = stretch.age - (self._step or 0.0) * np.arange(len(stretch.history))
            driven[key] = tendon_inputs(drive, setup.drifted(stretch.history, ages), self._step)
        return driven

    def _inputs(self, setup: Setup) -> list[Array]:
        """Return the tendons' inputs in each stretch."""
        driven = self._histories(setup)
        return [driven[id(stretch.history)][stretch.rows] for stretch in self.stretches]

    def _integrator(self, rod: Rod, substeps: int = 1) -> Integrator:
        return Integrator(rod, (self._step or 1.0) / substeps, _STAGES, 1e-5)

    def _started(self, rest: Array, values: Array, index: int) -> Array:
        own = values[self.unknowns.size + index * len(self._starts) :][: len(self._starts)]
        rest = rest + self._memories[index] if self._memories else rest
        return rest + np.pad(own @ self._starts, (0, len(rest) - self._starts.shape[1]))

    def _recorded(self, values: Array, substeps: int = 1) -> list[tuple[Recording, Recording]]:
        """Return each stretch's rest and run. The last answer is kept."""

        def record(index: int, rod: Rod, inputs: Array) -> tuple[Recording, Recording]:
            integrator = self._integrator(rod, substeps)
            rest = integrator.record_rest(inputs[0])
            start = self._started(rest.states[-1], values, index)
            return rest, integrator.record(start, inputs, self._step)

        if self._kept_tapes[0] != (key := values.tobytes() + bytes(substeps)):
            self._kept_tapes, setup = (b"", []), self._setup(values)
            rods, inputs = self._varied(setup), self._inputs(setup)
            with ThreadPoolExecutor(_THREADS) as pool:
                tapes = list(pool.map(record, range(len(inputs)), rods, inputs))
            self._kept_tapes = key, tapes
        return self._kept_tapes[1]

    def _replayed(
        self,
        rods: list[Rod],
        inputs: list[Array],
        values: Array,
        tapes: list[tuple[Recording, Recording]],
    ) -> list[Array]:
        integrators, runs = {id(rod): self._integrator(rod) for rod in {*rods}}, []
        for index, (rows, (rest, run)) in enumerate(zip(inputs, tapes, strict=True)):
            integrator = integrators[id(rods[index])]
            still = integrator.replay(rest, rest.states[0], rows[:1])[-1]
            start = self._started(still, values, index)
            runs.append(integrator.replay(run, start, rows, 1 if self._step else 2))
        return runs

    def _errors(
        self, setup: Setup, rod: Rod, runs: Sequence[Array], which: slice = slice(None)
    ) -> list[Array]:
        # All the rods share one mesh. Finding the stations anew would take a tenth of a fit.
        readout = copy.copy(self._readout)
        readout.rod, readout.arm, readout.layout = rod, rod.arm, rod.layout
        sensors = self.unknowns.sensors(setup)[which]
        seen = [stretch._replace(measured=stretch.measured[which]) for stretch in self.stretches]
        errors = sensor_errors(sensors, readout, seen, runs, self._step)
        self._readout = readout  # with the stations that the sensors asked for
        return errors


def tendon_inputs(actuator: Actuator | None, inputs: Array, step: float | None) -> Array:
    """Return what the tendons get for rows of inputs that each last a step (s); None for poses."""
    if actuator is None:
        return inputs
    if step:
        return actuator.response(inputs, step)
    return actuator.settle(actuator.rest(inputs[0], 1.0)[0], inputs, 1.0)[1]
