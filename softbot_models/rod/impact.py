"""The arm driven into a plate: the force over time, with every bounce.

A contact can last a ten-thousandth of the run, and a Radau step damps what it does not resolve.
So each step is kept short enough that the depth of every point near the plate is nearly linear.
"""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.compiling import bound
from softbot_models.rod.elements import Plate
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.kernels import stepping
from softbot_models.rod.mechanics import Rod
from softbot_models.rod.refinement import carried_over
from softbot_models.values import array, instance, integer, number

_LEAST_PEAK = 0.2  # N; a lower peak is resolved no more finely than this one
_NEWTON_FORCE = 2e-3  # N of the plate's force that a step's iteration may leave open
_STAGES = 2
_CLEAR = 1e-12  # m
_FIRST_STEP, _LEAST_STEP = 1e-4, 1e-11  # s
_MAX_TRIES = 100_000


class ImpactRun(NamedTuple):
    """What the plate feels."""

    times: Array  # (samples,) in s from the start, unevenly spaced
    forces: Array  # (samples,) in N along the plate's normal
    peak: float  # in N
    first_contact: float  # in s; NaN if the arm never touches the plate
    complete: bool  # false if ``cpu_limit`` ended the run


def simulate_impact(
    rod: Rod,
    state: Array,
    plate: Plate,
    inputs: Array | None = None,
    *,
    carrier_speed: float = 0.0,
    drive_force: float = 0.0,
    duration: float = 0.4,
    shapes: int | None = None,
    tolerance: float = 0.04,
    cpu_limit: float = math.inf,
    move_back: bool = False,
) -> ImpactRun:
    """Run the arm on from a state, with its inputs held and a plate in its way.

    Args:
        rod: The rod of one arm, with its wrenches and its learnt force.
        state: (rod.layout.size,), clear of the plate.
        plate: In the base frame at the start.
        inputs: (tendons,) in the drive's unit; by default the state's.
        carrier_speed: Of the plate's ``carrier_mass`` towards the plate, in m/s.
        drive_force: In N. With up to this force the carrier tries to keep its speed.
        duration: In s.
        shapes: Bending shapes in each plane and element, since an impact bends the rod more
            sharply than tendons do. By default 10 for one element, and 8 for several.
        tolerance: The share of the peak by which a step's force may depart from its tangent.
        cpu_limit: In s of this thread's CPU time, after which the run stops where it is.
        move_back: Move a plate that the arm is inside back until it touches, instead of refusing.
    """
    if instance("rod", rod, Rod).members or rod.load or rod.plate:
        raise InputError("an impact needs the rod of one arm, without a load or a plate of its own")
    coarse = array("state", state, (rod.layout.size,))
    inputs = coarse[rod.layout.inputs] if inputs is None else inputs
    held = array("inputs", inputs, (rod.tendon_count,))
    mass = check_plate(instance("plate", plate, Plate)).carrier_mass
    speed = number("carrier_speed", carrier_speed)
    drive = number("drive_force", drive_force, least=0)
    if (speed or drive) and not mass:
        raise InputError("carrier_speed and drive_force need the plate's carrier_mass")
    duration = number("duration", duration, above=0)
    tolerance = number("tolerance", tolerance, above=0, most=0.5)
    if shapes is None:
        shapes = max(rod.shapes, 10 if len(rod.mesh.breaks) == 2 else 8)
    fine, state = refine(rod, coarse, integer("shapes", shapes, least=rod.shapes), plate)
    if mass:
        state[fine.layout.rates][-1] = speed
    # The coarse rod gives the rate, since the plate would stiffen a straight rod that is inside it.
    longest = min(0.125 if rod.arm.friction else 0.25, math.sqrt(tolerance) / 2) / rod.lowest_rate
    stepper = _Stepper(fine, plate, held, longest)
    if (depth := stepper.depths(state)[0].max()) > 0:
        if not move_back:
            raise InputError(f"the arm starts {1e3 * depth:.3g} mm inside the plate")
        plate = replace(plate, offset=plate.offset - depth - _CLEAR)
        stepper = _Stepper(refine(rod, coarse, fine.shapes, plate)[0], plate, held, longest)
    return _run(stepper, state, drive, duration, tolerance, cpu_limit)


def refine(rod: Rod, state: Array, shapes: int, plate: Plate) -> tuple[Rod, Array]:
    """Return the rod with more shapes and a plate, and the same state in its layout.

    Args:
        rod: The coarse rod.
        state: (rod.layout.size,).
        shapes: Of the fine rod, at least ``rod.shapes``. The new ones start at zero.
        plate: Its carrier starts at rest.
    """
    return carried_over(rod, state, Rod(rod.arm, rod.wrenches, shapes, plate=plate))


def check_plate(plate: Plate) -> Plate:
    """Return the plate, or say which of its values is wrong."""
    number("the plate's offset", plate.offset)
    number("the plate's stiffness", plate.stiffness, above=0, most=1e9)
    number("the plate's carrier_mass", plate.carrier_mass, least=0)
    integer("the plate's contacts", plate.contacts, least=1, most=1000)
    return plate


class _Stepper(Integrator):
    """Takes single steps of a rod with a plate, and reads the plate's spring."""

    def __init__(self, rod: Rod, plate: Plate, held: Array, longest: float) -> None:
        super().__init__(
            rod, longest, _STAGES, min(1e-6, _NEWTON_FORCE / plate.stiffness / rod.length)
        )
        self.plate, self._row, self._ends = plate, np.ones((1, 2)), np.zeros((2, rod.layout.size))
        tables = self._tables, self._work[_STAGES], self._moving
        # With room for one step, the kernel returns after the first part of a step that it halves.
        self._one = self._tape(1, _STAGES)
        given = self._one, held[None, None], self._row, self._ends[None]
        self._advance = bound(stepping.run, (*tables, *given), ())
        self._observe = rod.stations(rod.arm.even_arc_lengths(plate.contacts)).observer(1)
        self._own = np.r_[: rod.mesh.size, rod.size : rod.size + rod.mesh.size]
        self._inward = np.zeros((2, 13))
        self._inward[0, :3] = self._inward[1, 7:10] = np.negative(plate.normal)

    def step(self, state: Array, duration: float) -> tuple[Array, float]:
        """Try one step (s). Return the state after the share of it that converged; 0 for none."""
        self._ends[0], self._row[0, 0], self._one.ends[0] = state, duration, 0.0
        self._advance()
        return self._ends[1].copy(), float(self._one.ends[0])

    def depths(self, state: Array) -> tuple[Array, Array]:
        """Return how deep each contact point is in the plate (m), and how fast it sinks (m/s)."""
        depths, speeds = self._inward.dot(self._observe(state[self._own]).T)
        if not self.plate.carrier_mass:
            return depths + self.plate.offset, speeds
        travel, speed = state[self.rod.size - 1], state[2 * self.rod.size - 1]
        return depths + (self.plate.offset + travel), speeds + speed


def _run(
    stepper: _Stepper,
    state: Array,
    drive: float,
    duration: float,
    tolerance: float,
    cpu_limit: float,
) -> ImpactRun:
    """Step through the impact, and keep the time and the force after each accepted step."""
    rod, stiffness, longest = stepper.rod, stepper.plate.stiffness, stepper.max_step
    depths, speeds = stepper.depths(state)
    carrier = rod.layout.rates.stop - 1
    cruise, times, forces, scale, step = state[carrier], [0.0], [0.0], _LEAST_PEAK, _FIRST_STEP
    first_contact, ceiling, deadline = math.nan, longest, time.thread_time() + cpu_limit
    for _ in range(_MAX_TRIES):
        if times[-1] >= duration - _LEAST_STEP or time.thread_time() > deadline:
            complete = bool(times[-1] >= duration - _LEAST_STEP)
            return ImpactRun(
                np.array(times), np.array(forces), max(forces), first_contact, complete
            )
        # A point that is still clear may only just reach the plate.
        slack = tolerance * scale / stiffness
        closing = ((depths < 0) * speeds / (slack - np.minimum(depths, 0))).max()
        step = min(step, 1 / max(closing, 1 / ceiling), duration - times[-1])
        if drive:
            needed = float(stepper.plate.spring(depths + step / 2 * speeds))
            needed += stepper.plate.carrier_mass * (cruise - state[carrier]) / step
            stepper.force[-1] = min(max(needed, 0.0), drive)
        after, share = stepper.step(state, step)
        if not share:
            if (step := step / 256) < _LEAST_STEP:
                raise InputError("the impact does not converge; check the units of state and plate")
            continue
        step *= share
        # A step that fails costs many that converge, so its length is only slowly tried again.
        ceiling = step if share < 1 else min(1.05 * ceiling, longest)
        new_depths, new_speeds = stepper.depths(after)
        sunk, gaps = new_depths - depths, np.maximum(-np.maximum(depths, new_depths), 0)
        bends = np.maximum(np.abs(sunk - step * speeds), np.abs(sunk - step * new_speeds))
        error = float((bends / (slack + math.sqrt(tolerance) * gaps)).max())
        if error <= 1.5 or step < _LEAST_STEP:
            if math.isnan(first_contact) and (inside := new_depths > 0).any():
                first_contact = times[-1] + step * float((-depths[inside] / sunk[inside]).min())
            state, depths, speeds = after, new_depths, new_speeds
            times.append(times[-1] + step)
            forces.append(float(stepper.plate.spring(depths)))
            scale = max(scale, forces[-1])
        step *= min(max(0.9 / math.sqrt(error + 1e-9), 0.1), 3.0)
    raise InputError(
        f"the impact is not resolved in {_MAX_TRIES:,} steps, which reach {times[-1]:.3g} s; "
        "shorten the duration, or check the arm's damping and the plate's stiffness"
    )
