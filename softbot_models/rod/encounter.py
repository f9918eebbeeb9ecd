"""The arm meets a plate, however far away: a free approach, and then an impact of bounded work."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array
from softbot_models.rod.elements import Plate
from softbot_models.rod.impact import simulate_impact
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.mechanics import Rod

HORIZON = 2.0  # s for which the arm is followed while it does not reach the plate
CPU_LIMIT = 0.75  # s for the impact, which with the approach leaves the answer within a second
_CLEAR = 1e-9  # m between the arm and a plate that just touches it
_ROWS = 10  # of the approach, in one call
_MAX_ROWS = 400


class Encounter(NamedTuple):
    """The result of ``simulate_impact``."""

    times: Array  # (samples,) in s from the start, unevenly spaced
    forces: Array  # (samples,) in N along the plate's normal
    peak_force: float  # in N
    first_contact: float  # in s; NaN if the arm does not reach the plate
    distance: float  # in m from the backbone to the given plate at the start; negative inside it
    complete: bool  # false if the limit on work ended the run early
    notes: tuple[str, ...]  # what a user should know of this answer


def encounter(
    rod: Rod,
    state: Array,
    inputs: Array,
    plate: Plate,
    touching: bool,
    speed: float,
    drive_force: float,
    duration: float,
) -> Encounter:
    """Run the arm on with its inputs held, until ``duration`` (s) after it has met the plate.

    Args:
        rod: Of one arm.
        state: (rod.layout.size,).
        inputs: (tendons,) in the drive's unit.
        plate: In the base frame at the start. If the backbone is inside, it is moved back.
        touching: Move the plate along its normal until it just touches the arm.
        speed: Of the plate's carrier towards the plate, in m/s. It keeps that until the contact.
        drive_force: In N, with which the carrier tries to keep its speed.
        duration: In s.
    """
    approach, notes = _Approach(rod, inputs, plate, speed), []
    distance = float(approach.gaps(state, 0.0)[0].min())
    if distance < -1e-6 and not touching:
        notes.append(
            f"the backbone starts {-1e3 * distance:.3g} mm inside the plate, which was moved back"
            " until it just touches"
        )
    if touching or distance < _CLEAR:
        approach.offset += distance - _CLEAR
    start, state, lead = approach.until_contact(state)
    times, forces, contact, complete = np.array([0.0, start]), np.zeros(2), math.nan, True
    if lead is not None:
        run = simulate_impact(
            rod,
            state,
            replace(plate, offset=approach.offset + speed * start),
            inputs,
            carrier_speed=speed,
            drive_force=drive_force,
            duration=lead + duration,
            cpu_limit=CPU_LIMIT,
            move_back=True,
        )
        times, forces = start + run.times, run.forces
        if start:
            times, forces = np.append(0.0, times), np.append(0.0, forces)
        contact, complete = float(start + run.first_contact), run.complete
        if not complete:
            notes.append(
                f"the limit on work ended the run at {times[-1]:.3g} s; a later peak may be higher"
            )
    if math.isnan(contact):
        notes.append(f"the arm does not strike the plate within {times[-1]:.3g} s")
    peak = float(forces.max())
    return Encounter(times, forces, peak, contact, distance, complete, tuple(notes))


class _Approach:
    """The free motion, in long steps of the coarse rod."""

    def __init__(self, rod: Rod, inputs: Array, plate: Plate, speed: float) -> None:
        self._rod, self._speed, self._normal = rod, speed, np.array(plate.normal)
        self._held, self.offset = np.tile(inputs, (_ROWS, 1)), plate.offset
        self._stations = rod.stations(rod.arm.even_arc_lengths(plate.contacts))

    def gaps(self, states: Array, times: Array | float) -> tuple[Array, Array]:
        """Return the contact points' distances (m) from the plate, and their rates (m/s)."""
        layout = self._rod.layout
        points, _, velocities = self._stations.shape(
            states[..., layout.coordinates], states[..., layout.rates]
        )
        level = self.offset + self._speed * np.expand_dims(times, -1)
        return points @ self._normal - level, velocities @ self._normal - self._speed

    def until_contact(self, state: Array) -> tuple[float, Array, float | None]:
        """Return the last time (s) and state before a contact, and at most how long before (s).

        The last is None if there is no contact. After the horizon, a carrier that still closes in
        takes the arm to the plate as it is then.
        """
        integrator, time = Integrator(self._rod, stages=2), 0.0
        step = min(integrator.max_step, 0.01)
        for _ in range(min(math.ceil(HORIZON / step - 1e-9), _MAX_ROWS) // _ROWS):
            states = np.vstack([state, integrator.run(state, self._held, step)])
            times = time + step * np.arange(_ROWS + 1)
            gaps, rates = self.gaps(states, times)
            middle = (gaps[:-1] + gaps[1:]) / 2 + step / 8 * (rates[:-1] - rates[1:])  # Hermite's
            early = np.minimum(middle, gaps[:-1] + step / 4 * rates[:-1])
            if (reached := np.minimum(early, gaps[1:]).min(axis=1) < 0).any():
                return float(times[reached.argmax()]), states[reached.argmax()], step
            time, state = float(times[-1]), states[-1]
        if self._speed <= 0:
            return time, state, None
        return time + float(gaps[-1].min()) / self._speed, state, 0.0
