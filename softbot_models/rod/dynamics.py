"""The rod at rest and in motion."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from softbot_models.actuators.uneven import UnevenRun
from softbot_models.common import Array, InputError
from softbot_models.rod.description import Arm
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.loads import Wrench
from softbot_models.rod.mechanics import Rod, check_batches
from softbot_models.values import array, function, instance, integer, listed, number, rows

_CHUNK = 200  # rows between two reports of progress
_SERVO_STEP = 0.01  # s, at most, for which a servo's output counts as constant


class Simulator:
    """Advances a rod, or a batch of them. Its ``q`` and ``rates`` are (..., n), and can be set.

    Args:
        rod: The rod.
        tensions: (..., inputs) in N; with a motor drive, the pulls in m, or the motors' inputs in
            their own unit. The rod starts at its frictionless rest under them.
        max_step: In s. By default a 25th of the first mode's period; with friction, half that.
        stages: Of the Radau IIA step, whose order is 2 stages - 1.
        tolerance: In rad. A step is iterated to it, and halved if that fails.
        start: (..., n), coordinates to start from instead.
    """

    def __init__(
        self,
        rod: Rod,
        tensions: Array,
        max_step: float | None = None,
        stages: int = 3,
        tolerance: float = 1e-6,
        start: Array | None = None,
    ) -> None:
        self.rod = instance("rod", rod, Rod)
        inputs = rod.check_tensions(tensions)
        stages = integer("stages", stages, least=1, most=20)
        if not (isinstance(tolerance, float) and tolerance == np.inf):  # one iteration a step
            tolerance = number("tolerance", tolerance, above=0)
        if max_step is not None:
            max_step = number("max_step", max_step, above=0)
        members = rod.members or [rod]
        self._integrators = [Integrator(each, max_step, stages, tolerance) for each in members]
        self.max_step = min(integrator.max_step for integrator in self._integrators)
        q = equilibrium(rod, inputs) if start is None else rows("start", start, rod.size)
        batch = check_batches("start", q, np.empty((*batch_of(rod, inputs), 0)))
        self.q = np.zeros((*batch, rod.size)) + q
        self.rates = np.zeros_like(self.q)
        inputs = np.broadcast_to(inputs, (*batch, rod.input_count))
        self._states, self._drives = {}, {}
        for index, integrator in each_member(batch, self._integrators):
            own, held = integrator.rod, inputs[index]
            self._states[index] = own.without_friction(self.q[index], own.steady_inputs(held))
            if own.actuator:
                self._drives[index] = UnevenRun.at_rest(own.actuator, held)

    @property
    def state(self) -> Array:
        """The whole state (..., layout.size), as ``rod.layout`` names its parts."""
        states = np.array(list(self._states.values())).reshape(*self.q.shape[:-1], -1)
        states[..., self.rod.layout.coordinates], states[..., self.rod.layout.rates] = (
            self.q,
            self.rates,
        )
        return states

    def push(self, wrenches: Sequence[Wrench]) -> None:
        """Let these wrenches act from now on, beside the rod's own. An empty list ends a push."""
        for integrator in self._integrators:
            integrator.push(listed("wrenches", wrenches, Wrench))

    def advance(self, tensions: Array, duration: float) -> None:
        """Hold inputs for a time. After an error the state is as before.

        Args:
            tensions: (..., inputs), as for the class.
            duration: In s.
        """
        duration = number("duration", duration, least=0)
        self.follow(self.rod.check_tensions(tensions)[None], np.array([duration]))

    def follow(self, inputs: Array, durations: Array) -> tuple[Array, Array]:
        """Hold each row of checked inputs (rows, ..., inputs) for its duration (rows,) in s.

        Return q (rows, ..., n) after each, and what the tendons then get (rows, ..., tendons).
        """
        batch, layout = self.q.shape[:-1], self.rod.layout
        if inputs.ndim > 2 and check_batches("tensions", inputs[0], self.q) != batch:
            raise InputError(
                f"the simulator needs tensions for a batch of {batch}, got {inputs.shape[1:]}"
            )
        inputs = np.broadcast_to(
            np.moveaxis(inputs, 0, -2), (*batch, len(inputs), inputs.shape[-1])
        )
        q, rates, states = np.empty((*batch, len(durations), self.rod.size)), 0.0 * self.q, {}
        acting, drives = np.empty((*q.shape[:-1], self.rod.tendon_count)), {}
        for index, integrator in each_member(batch, self._integrators):
            state = self._states[index].copy()
            state[layout.coordinates], state[layout.rates] = self.q[index], self.rates[index]
            integrator.max_step = self.max_step
            held, pieces, ends = inputs[index], durations, np.arange(len(durations))
            if index in self._drives:
                longest = min(self.max_step, _SERVO_STEP)
                drives[index], held, pieces, ends = self._drives[index].after(held, pieces, longest)
            run, acting[index] = integrator.run(state, held, pieces)[ends], held[ends]
            q[index], rates[index], states[index] = (
                run[:, layout.coordinates],
                run[-1, layout.rates],
                run[-1],
            )
        self.q, self.rates, self._states = q[..., -1, :].copy(), rates, states
        self._drives = drives
        return np.moveaxis(q, -2, 0), np.moveaxis(acting, -2, 0)


def stages_for(rod: Rod) -> int:
    """Return the Radau stages that are worth their cost. Slip makes any step first order."""
    return 2 if all(each.arm.friction for each in rod.members or [rod]) else 3


def simulate(
    arm: Arm | Rod,
    times: Array,
    tensions: Array,
    arc_lengths: Sequence[float] | Array,
    max_step: float | None = None,
    progress: Callable[[], object] | None = None,
    offsets: Array | None = None,
) -> Array:
    """Return positions (rows, points, 3) in m in the base frame, starting at rest.

    Args:
        arm: The arm, or its rod.
        times: (rows,) in s.
        tensions: (rows, inputs) in N; with a motor drive, the pulls in m, or the motors' inputs in
            their own unit. Row k acts from ``times[k]`` to ``times[k + 1]``.
        arc_lengths: (points,) in m.
        max_step: In s, as for ``Simulator``.
        progress: Called once for each row.
        offsets: (points, 3) from the backbone, in m in each cross-section's frame.
    """
    rod = arm if isinstance(arm, Rod) else Rod(instance("arm", arm, Arm))
    times, tensions = array("times", times, (None,)), array("tensions", tensions)
    if progress is not None:
        function("progress", progress)
    stations = rod.stations(arc_lengths)
    shape = len(stations.integral), 3
    offsets = np.zeros(shape) if offsets is None else array("offsets", offsets, shape)
    if times.shape != tensions.shape[:1] or not len(times):
        raise InputError(f"got {len(times)} times and tensions of the shape {tensions.shape}")
    durations = np.diff(times)
    if np.any(durations < 0):
        raise InputError("times must not go back")
    simulator = Simulator(rod, tensions[0], max_step, stages_for(rod))
    acting = simulator.state[None, ..., rod.layout.inputs]
    positions = [rod.points(stations, simulator.q[None], acting, offsets)]
    for first in range(0, len(durations), _CHUNK):
        part = slice(first, min(first + _CHUNK, len(durations)))
        q, acting = simulator.follow(tensions[part], durations[part])
        positions.append(rod.points(stations, q, acting, offsets))
        for _ in durations[part] if progress else ():
            progress()  # type: ignore[misc]
    return np.concatenate(positions)


def equilibrium(rod: Rod, tensions: Array, start: Array | None = None) -> Array:
    """Return the coordinates q (..., n) at rest, as they would be without friction.

    Where there are several equilibria, this is the one that a heavily damped rod creeps to.

    Args:
        rod: The rod.
        tensions: (..., inputs) in N; with a motor drive, the pulls in m, or the motors' inputs in
            their own unit. Backlash is left out too.
        start: (..., n), the coordinates to relax from; by default the unloaded shape.
    """
    inputs = instance("rod", rod, Rod).check_tensions(tensions)
    guesses = rod.rest_shape if start is None else rows("start", start, rod.size)
    q = np.zeros((*batch_of(rod, inputs), rod.size))
    q = np.zeros((*check_batches("start", guesses, q), rod.size)) + guesses
    inputs = np.broadcast_to(inputs, (*q.shape[:-1], rod.input_count))
    integrators = [Integrator(member, 1.0, 1) for member in rod.members or [rod]]
    for index, integrator in each_member(q.shape[:-1], integrators):
        held = integrator.rod.steady_inputs(inputs[index])
        q[index] = integrator.rest(held, q[index])[rod.layout.coordinates]
    return q


def batch_of(rod: Rod, inputs: Array) -> tuple[int, ...]:
    """Return the batch dimensions of inputs (..., tendons), with that of the rod's arms."""
    return np.broadcast_shapes(inputs.shape[:-1], (len(rod.members),) if rod.members else ())


def each_member(
    batch: tuple[int, ...], integrators: list[Integrator]
) -> Iterator[tuple[tuple[int, ...], Integrator]]:
    """Yield each index of a batch with the integrator of its arm."""
    for index in np.ndindex(batch):
        yield index, integrators[index[-1] % len(integrators) if index else 0]
