"""The rod in motion, by Radau IIA collocation.

Material damping makes the high modes stiff, and twist carries no inertia of its own. Radau IIA
is L-stable and handles both. Its stages are evaluated as one batch, so the fifth order costs
little more than the first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from softbot_models.common import Array, InputError
from softbot_models.rod.description import Arm
from softbot_models.rod.mechanics import Rod, check_batches
from softbot_models.rod.statics import equilibrium
from softbot_models.values import array, function, instance, integer, number, rows

_MAX_ITERATIONS = 8
_MAX_HALVINGS = 8


@cache
def _tableau(stages: int) -> tuple[Array, Array]:
    times = (legendre.legroots([0] * (stages - 1) + [-1, 1]) + 1) / 2
    powers = np.arange(1, stages + 1)
    basis = times[:, None] ** (powers - 1)
    return times, (basis * times[:, None] / powers) @ np.linalg.inv(basis)


class Simulator:
    """Advances a rod, or a batch of them, from rest under the first tensions or from ``start``.

    Each step is iterated until the backbone's angles change by less than ``tolerance`` (rad), and
    halved if they do not. ``max_step`` (s) defaults to a 25th of the first mode's period.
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
        tensions = rod.check_tensions(tensions)
        stages = integer("stages", stages, least=1, most=20)
        if not (isinstance(tolerance, float) and tolerance == np.inf):  # one iteration a step
            tolerance = number("tolerance", tolerance, above=0)
        self.q = equilibrium(rod, tensions) if start is None else rows("start", start, rod.size)
        self.rates = np.zeros_like(self.q)
        if max_step is None:
            max_step = 0.25 / float(rod.modes()[0][..., 0].max())
        self.max_step = number("max_step", max_step, above=0)
        self._tolerance = tolerance / np.sqrt(rod.length)
        self._times, self._weights = _tableau(stages)
        self._accelerations = np.zeros((stages, *self.q.shape))

    def advance(self, tensions: Array, duration: float) -> None:
        """Hold the tensions (N) for ``duration`` seconds. After an error the state is as before."""
        tensions, duration = (
            self.rod.check_tensions(tensions),
            number("duration", duration, least=0),
        )
        batch = self.q.shape[:-1]
        if tensions.ndim > 1 and check_batches("tensions", tensions, self.q) != batch:
            raise InputError(
                f"the simulator needs tensions for a batch of {batch}, got {tensions.shape}"
            )
        if duration == 0:
            return
        steps = max(1, int(np.ceil(duration / self.max_step - 1e-6)))
        before = self.q, self.rates, self._accelerations
        try:
            with np.errstate(all="ignore"):
                for _ in range(steps):
                    self._step(tensions, duration / steps, _MAX_HALVINGS)
        except InputError:
            self.q, self.rates, self._accelerations = before
            raise

    def _step(self, tensions: Array, step: float, halvings: int) -> None:
        if self._try_step(tensions, step):
            return
        if not halvings:
            raise InputError(
                "the simulation does not converge under tensions of up to "
                f"{np.abs(tensions).max(initial=0):g} N, even in steps of {step:.1e} s; check the "
                "units of the tensions and of the arm's description"
            )
        for _ in range(2):
            self._step(tensions, step / 2, halvings - 1)

    def _try_step(self, tensions: Array, step: float) -> bool:
        rod, size, stages = self.rod, self.rod.size, len(self._times)
        to_rates = step * self._weights
        to_positions = to_rates @ to_rates
        coasting = self.q + np.multiply.outer(step * self._times, self.rates)
        stiffness = rod.stiffness(tensions)
        restoring = rod.damping * self.rates + stiffness * coasting
        batch = self.q.shape[:-1]
        # The linear system couples stages and coordinates: (..., stage, n, stage, n).
        implicit = np.zeros((*batch, stages, size, stages, size))
        np.einsum("...injn->...nij", implicit)[...] = (
            rod.damping[..., None, None] * to_rates + stiffness[..., None, None] * to_positions
        )
        accelerations = self._accelerations
        q = coasting + _mix(to_positions, accelerations)
        for _ in range(_MAX_ITERATIONS):
            mass, force = rod.terms(q, self.rates + _mix(to_rates, accelerations), tensions)
            matrix = implicit.copy()
            np.einsum("...inim->i...nm", matrix)[...] += mass
            right = np.einsum("i...n->...in", force - restoring).reshape(*batch, -1, 1)
            try:
                solution = np.linalg.solve(matrix.reshape(*batch, stages * size, -1), right)
            except np.linalg.LinAlgError:
                return False
            accelerations = np.einsum("...in->i...n", solution.reshape(*batch, stages, size))
            q, previous = coasting + _mix(to_positions, accelerations), q
            if np.abs(q - previous).max() < self._tolerance:
                self.q, self.rates = q[-1], self.rates + _mix(to_rates, accelerations)[-1]
                self._accelerations = accelerations
                return True
        return False


def _mix(weights: Array, stages: Array) -> Array:
    return (weights @ stages.reshape(len(stages), -1)).reshape(stages.shape)


def simulate(
    arm: Arm | Rod,
    times: Array,
    tensions: Array,
    arc_lengths: Sequence[float] | Array,
    max_step: float | None = None,
    progress: Callable[[], object] | None = None,
) -> Array:
    """Return positions (rows, points, 3) in the base frame, starting at rest.

    Row k of ``tensions`` acts from ``times[k]`` to ``times[k + 1]``. ``progress`` is called for
    each row.
    """
    rod = arm if isinstance(arm, Rod) else Rod(instance("arm", arm, Arm))
    times, tensions = array("times", times, (None,)), array("tensions", tensions)
    if progress is not None:
        function("progress", progress)
    stations = rod.stations(arc_lengths)
    if times.shape != tensions.shape[:1] or not len(times):
        raise InputError(f"got {len(times)} times and tensions of the shape {tensions.shape}")
    if np.any(np.diff(times) < 0):
        raise InputError("times must not go back")
    simulator = Simulator(rod, tensions[0], max_step)
    positions = [stations.positions(simulator.q)]
    for held, duration in zip(tensions, np.diff(times), strict=False):
        simulator.advance(held, duration)
        positions.append(stations.positions(simulator.q))
        if progress:
            progress()
    return np.array(positions)
