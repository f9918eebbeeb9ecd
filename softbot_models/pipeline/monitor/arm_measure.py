"""From a predictor's states to the arm as an impact would meet it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.dynamics.energy import ArmEnergy
from softbot_models.backbone.estimation.load import Cause
from softbot_models.backbone.model import MAX_PAYLOAD
from softbot_models.common import Array, InputError
from softbot_models.contact.forces import ArmMotion
from softbot_models.contact.swing import Swing
from softbot_models.pipeline.monitor.look_ahead import LookAhead
from softbot_models.pipeline.state import Mode, State
from softbot_models.pipeline.status import Reason


class Unusable(Exception):
    """A sample that cannot be judged."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Measure(NamedTuple):
    """The costly part of judging one state."""

    energy: ArmEnergy  # of the arm with the state's known payload
    free_energy: float  # J
    compliance: Array  # (3, 3) m/N, of the tip
    untouched: bool  # whether the free energy is that of an arm on which nothing acts
    swing: Swing | None


def _seems_untouched(state: State) -> bool:
    """Guess ``load.all_clear``, since a live state is measured before its load has joined it."""
    return state.mode == Mode.CORRECTED and not (state.load.touched or state.load.cause)


class ArmMeasure:
    """Checks the states of one model, and gives their masses, motion and stored energy."""

    def __init__(self, model: BackboneModel) -> None:
        self._model = model
        self.knows_energy = model.energy is not None
        self._ahead = LookAhead(model) if self.knows_energy else None  # for the last known payload
        self._points, self._payload = model.readout.point_count, model.readout.layout.payload

    def many(self, states: Sequence[State], trusted: bool) -> list[Measure | None]:
        """Measure states at once. Unless they are ``trusted``, a bad one leaves all unmeasured."""
        measures: list[Measure | None] = []
        try:
            for state in () if trusted else states:
                self._check(state)
            for _, run in groupby(states, lambda state: state.state[self._payload].tobytes()):
                rows = ((s.state, s.inputs, s.positions, _seems_untouched(s)) for s in run)
                vectors, inputs, positions, untouched = map(np.array, zip(*rows, strict=True))
                measures += self._measured(vectors, inputs, positions, untouched)
        except Unusable:
            return [None] * len(states)
        return measures

    def motion(self, state: State, measure: Measure | None, arm_mass: float) -> ArmMotion:
        """Return the arm at a state, or raise ``Unusable``.

        Args:
            state: To be checked, unless it has been measured.
            measure: From ``many``, or None.
            arm_mass: In kg, for a model that knows no mass; 0 if it is not given.
        """
        if measure is None:
            self._check(state)
        motion = state.positions, state.velocities
        if not self.knows_energy:
            if not arm_mass:
                text = "the model was fitted from data alone and knows no mass; set arm_mass"
                raise Unusable(Reason.NO_MASS, text)
            # Where the mass sits is not known, so all of it moves with the fastest marker.
            masses = np.zeros(self._points)
            masses[(state.velocities**2).sum(axis=1).argmax()] = arm_mass
            return ArmMotion(masses, *motion, 0.0, None, math.inf, math.inf)
        untouched = state.load.all_clear
        if measure is None or (self._model.system.has_friction and measure.untouched != untouched):
            row = state.state, state.inputs, state.positions, np.array(untouched)
            measure = self._measured(*(part[None] for part in row))[0]
        energy, free, compliance, _, swing = measure
        if math.isnan(free):
            text = "the model finds no rest from this state, so the stored energy is not known"
            raise Unusable(Reason.INVALID_INPUT, text)
        masses, load = energy.masses, state.load
        if load.cause == Cause.PAYLOAD and 0 < load.payload <= MAX_PAYLOAD:
            masses = np.append(masses[:-1], masses[-1] + load.payload)
        return ArmMotion(masses, *motion, free, compliance, energy.softest, energy.length, swing)

    def _measured(
        self, states: Array, inputs: Array, positions: Array, untouched: Array
    ) -> list[Measure]:
        """Measure rows of states that have the same known payload."""
        try:
            model = self._model.for_state(states[0])
            if self._ahead is None or self._ahead.model is not model:
                self._ahead = LookAhead(model)
        except InputError as error:
            raise Unusable(Reason.INVALID_INPUT, f"in the state, {error}") from None
        energy, (free, swings) = self._ahead.energy, self._ahead(states, inputs, untouched)
        parts = free, energy.compliance(positions), untouched.tolist(), swings
        return list(map(Measure, [energy] * len(free), *parts))

    def _check(self, state: State) -> None:
        model = self._model
        if state.model_id != model.id:
            text = f"the state is of model '{state.model_id[:40]}', and the monitor has {model.id}"
            raise Unusable(Reason.WRONG_MODEL, text + "; give both nodes the same model")
        for name, shape in (
            ("positions", (self._points, 3)),
            ("velocities", (self._points, 3)),
            ("inputs", (model.input_count,)),
            ("state", (model.system.state_size,)),
        ):
            values = getattr(state, name)
            if values.shape != shape:
                text = f"the state has {values.size} values of {name}, not {math.prod(shape)}"
                raise Unusable(Reason.INVALID_INPUT, text)
            if not np.vdot(values, values) < 1e40:
                raise Unusable(Reason.INVALID_INPUT, f"the state's field {name} is not finite")
