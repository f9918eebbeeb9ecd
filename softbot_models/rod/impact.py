"""The arm driven into a plate: the force over time, with every bounce.

A contact can last a ten-thousandth of the run, and a Radau step damps what it does not resolve.
So each step is kept short enough that the depth of every point near the plate is nearly linear.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.kernels.plate import EXPONENT
from softbot_models.rod.loads import Plate
from softbot_models.rod.mechanics import Rod
from softbot_models.values import array, instance, integer, number

_LEAST_PEAK = 0.2  # N; a lower peak is resolved no more finely than this one
_NEWTON_FORCE = 2e-3  # N of the plate's force that a step's iteration may leave open
_STAGES = 2
_FIRST_STEP, _LEAST_STEP = 1e-4, 1e-11  # s
_MAX_TRIES = 100_000


class ImpactRun(NamedTuple):
    """What the plate feels."""

    times: Array  # (samples,) in s from the start, unevenly spaced
    forces: Array  # (samples,) in N along the plate's normal
    peak: float  # in N
    first_contact: float  # in s; NaN if the arm never touches the plate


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
    """
    if instance("rod", rod, Rod).members or rod.load or rod.plate:
        raise InputError("an impact needs the rod of one arm, without a load or a plate of its own")
    state = array("state", state, (rod.layout.size,))
    inputs = state[rod.layout.inputs] if inputs is None else inputs
    held = array("inputs", inputs, (rod.tendon_count,))[None]
    mass = _check(instance("plate", plate, Plate)).carrier_mass
    speed = number("carrier_speed", carrier_speed)
    drive = number("drive_force", drive_force, least=0)
    if (speed or drive) and not mass:
        raise InputError("carrier_speed and drive_force need the plate's carrier_mass")
    duration = number("duration", duration, above=0)
    tolerance = number("tolerance", tolerance, above=0, most=0.5)
    if shapes is None:
        shapes = max(rod.shapes, 10 if len(rod.mesh.breaks) == 2 else 8)
    fine, state = refine(rod, state, integer("shapes", shapes, least=rod.shapes), plate)
    if mass:
        state[fine.layout.rates][-1] = speed
    return _run(_Gauge(fine, plate), state, held, drive, duration, tolerance)


def refine(rod: Rod, state: Array, shapes: int, plate: Plate) -> tuple[Rod, Array]:
    """Return the rod with more shapes and a plate, and the same state in its layout.

    Args:
        rod: The coarse rod.
        state: (rod.layout.size,).
        shapes: Of the fine rod, at least ``rod.shapes``. The new ones start at zero.
        plate: Its carrier starts at rest.
    """
    fine = Rod(rod.arm, rod.wrenches, shapes, plate=plate)
    twist = rod.mesh.degree[rod.mesh.axis == 2].max()
    shared = np.flatnonzero(
        fine.mesh.degree <= np.where(fine.mesh.axis == 2, twist, rod.shapes - 1)
    )
    columns = np.r_[shared, fine.size + shared, 2 * fine.size + np.arange(rod.tendon_count)]
    if rod.learnt is not None:
        learnt = np.zeros_like(fine.body.linear)
        learnt[np.ix_(shared, np.append(columns, -1))] = rod.learnt
        fine = fine.varied(rod.arm, learnt)
    refined = np.zeros(fine.layout.size)
    refined[columns] = state[: len(columns)]
    for tendon in range(rod.tendon_count if rod.arm.friction else 0):
        old, new = rod.routing.owners == tendon, fine.routing.owners == tendon
        refined[fine.layout.tensions][new] = np.interp(
            _span_middles(fine)[: new.sum()],
            _span_middles(rod)[: old.sum()],
            state[rod.layout.tensions][old],
        )
    return fine, refined


def _span_middles(rod: Rod) -> Array:
    lengths = rod.tendons.spans[:, 0]
    return np.cumsum(lengths) - lengths / 2


def _check(plate: Plate) -> Plate:
    number("the plate's offset", plate.offset)
    number("the plate's stiffness", plate.stiffness, above=0, most=1e9)
    number("the plate's carrier_mass", plate.carrier_mass, least=0)
    integer("the plate's contacts", plate.contacts, least=1, most=1000)
    return plate


class _Gauge:
    """Reads the plate's spring from a state of the rod."""

    def __init__(self, rod: Rod, plate: Plate) -> None:
        self.rod, self.plate, self._inward = rod, plate, -np.array(plate.normal)
        self._stations = rod.stations(rod.arm.even_arc_lengths(plate.contacts))

    def depths(self, state: Array) -> tuple[Array, Array]:
        """Return how deep each contact point is in the plate (m), and how fast it sinks (m/s)."""
        q, rates, size = state[self.rod.layout.q], state[self.rod.layout.rates], self.rod.mesh.size
        positions, _, velocities = self._stations.shape(q[:size], rates[:size])
        travel, speed = (q[-1], rates[-1]) if self.plate.carrier_mass else (0.0, 0.0)
        depths = positions @ self._inward + (self.plate.offset + travel)
        return depths, velocities @ self._inward + speed

    def force(self, depths: Array) -> float:
        """Return the spring's force in N, as the kernel has it."""
        deepest = depths.max()
        if deepest <= 0:
            return 0.0
        shares = (np.maximum(depths, 0) / deepest) ** EXPONENT
        return float(self.plate.stiffness * deepest * shares.sum() ** (1 / EXPONENT))


def _run(
    gauge: _Gauge, state: Array, held: Array, drive: float, duration: float, tolerance: float
) -> ImpactRun:
    """Step through the impact, and keep the time and the force after each accepted step."""
    rod, stiffness = gauge.rod, gauge.plate.stiffness
    integrator = Integrator(rod, None, _STAGES, min(1e-6, _NEWTON_FORCE / stiffness / rod.length))
    longest = min(integrator.max_step, math.sqrt(tolerance) / 2 / rod.lowest_rate)
    depths, speeds = gauge.depths(state)
    if depths.max() > 0:
        raise InputError(f"the arm starts {1e3 * depths.max():.3g} mm inside the plate")
    carrier = rod.layout.rates.stop - 1
    cruise, times, forces, scale, step = state[carrier], [0.0], [0.0], _LEAST_PEAK, _FIRST_STEP
    first_contact = math.nan
    for _ in range(_MAX_TRIES):
        if times[-1] >= duration - _LEAST_STEP:
            return ImpactRun(np.array(times), np.array(forces), max(forces), first_contact)
        # A point that is still clear may only just reach the plate.
        slack = tolerance * scale / stiffness
        closing = np.where(depths < 0, speeds / (slack - np.minimum(depths, 0)), 0.0).max()
        step = min(step, 1 / max(closing, 1 / longest), duration - times[-1])
        if drive:
            needed = gauge.force(depths + step / 2 * speeds)
            needed += gauge.plate.carrier_mass * (cruise - state[carrier]) / step
            integrator.force[-1] = min(max(needed, 0.0), drive)
        try:
            after = integrator.run(state, held, step)[0]
        except InputError:
            if (step := step / 256) < _LEAST_STEP:
                raise
            continue
        new_depths, new_speeds = gauge.depths(after)
        sunk, gaps = new_depths - depths, np.maximum(-np.maximum(depths, new_depths), 0)
        bends = np.maximum(np.abs(sunk - step * speeds), np.abs(sunk - step * new_speeds))
        error = (bends / (slack + math.sqrt(tolerance) * gaps)).max()
        if error <= 1.5 or step < _LEAST_STEP:
            if math.isnan(first_contact) and (inside := new_depths > 0).any():
                first_contact = times[-1] + step * float((-depths[inside] / sunk[inside]).min())
            state, depths, speeds = after, new_depths, new_speeds
            times.append(times[-1] + step)
            forces.append(gauge.force(depths))
            scale = max(scale, forces[-1])
        step *= min(max(0.9 / math.sqrt(error + 1e-9), 0.1), 3.0)
    raise InputError(
        f"the impact is not resolved in {_MAX_TRIES:,} steps, which reach {times[-1]:.3g} s; "
        "shorten the duration, or check the arm's damping and the plate's stiffness"
    )
