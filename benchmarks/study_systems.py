"""The three systems of the PI-EDMDc studies. Each has a known and an unknown term."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from softbot_models.backbone.identification.excitation import excitation
from softbot_models.koopman import Monomials, Trajectory
from softbot_models.rod import Rod, Simulator, equilibrium, load_arm


class SlowManifold:
    """x1' = mu x1 and x2' = lambda (x2 - x1^2) are known; delta sin(u) in x2' is not."""

    name, time_step, run_steps = "slow manifold", 1e-3, 10_000
    dictionary, points = Monomials.up_to(2, 2), 1000
    sizes = (8, 16, 32, 64, 256, 1024, 4096)

    def known(self, states, inputs):
        return np.column_stack([-0.1 * states[:, 0], states[:, 0] ** 2 - states[:, 1]])

    def collocation(self, count, rng):
        return rng.uniform(-1, 1, (count, 2)), rng.normal(0, 0.1, (count, 1))

    def run(self, steps, rng):
        inputs = np.repeat(rng.normal(0, 0.1, steps // 3 + 1), 3)[:steps, None]
        # Linear in [x1, x2, x1^2, sin u], so each step is exact.
        rates = [[-0.1, 0, 0, 0], [0, -1, 1, 10], [0, 0, -0.2, 0], [0, 0, 0, 0]]
        states = _linear_run(rates, self.time_step, [0.3, 0.7, 0.09], np.sin(inputs))
        return Trajectory(states[:, :2], inputs)

    def outputs(self, states):
        return {"x2": states[:, 1:]}


class Heat:
    """u_t = u_xx on 16 points of (0, 2 pi) is known; delta sin(x), with delta the input, is not."""

    name, time_step, run_steps = "heat equation", 1e-2, 1000
    dictionary, points = Monomials.up_to(16, 1), 1000
    sizes = (8, 16, 32, 64, 256, 1024, 4096)
    _x = np.linspace(0, 2 * np.pi, 18)[1:-1]
    _laplacian = (np.eye(16, k=1) - 2 * np.eye(16) + np.eye(16, k=-1)) / _x[0] ** 2

    def known(self, states, inputs):
        return states @ self._laplacian

    def collocation(self, count, rng):
        return rng.uniform(-1, 1, (count, 16)), rng.normal(0, 1, (count, 1))

    def run(self, steps, rng):
        inputs = np.repeat(rng.normal(0, 1, steps // 10 + 1), 10)[:steps, None]
        waves = np.arange(1, 17)
        start = np.sin(np.outer(self._x, waves) / 2) @ (rng.normal(size=16) / waves)
        rates = np.pad(np.column_stack([self._laplacian, np.sin(self._x)]), ((0, 1), (0, 0)))
        return Trajectory(_linear_run(rates, self.time_step, start, inputs), inputs)

    def outputs(self, states):
        return {"temperature": states[:, :, None]}


class TendonArm:
    """The reference arm, rigid in twist, with three bending shapes in each plane.

    The passive backbone is known. Tendons, gravity and drag are not. The state is the six strains
    and their rates.
    """

    name = "three-tendon arm"
    dictionary, points = Monomials.up_to(12, 2), 4096
    sizes = (16, 64, 256, 1024, 4096)

    def __init__(self, time_step):
        self.time_step, self.run_steps = time_step, round(10 / time_step)
        self._arm = arm = replace(load_arm(), shear_modulus=1e13)
        self._rod = Rod(arm, shapes=3)
        self._passive = Rod(replace(arm, gravity=(0, 0, 0), drag=0), shapes=3)
        self._stations = self._rod.stations(arm.even_arc_lengths(10))

    def known(self, states, inputs):
        whole = np.hstack([*_untwisted(states, self._rod), 0 * inputs])
        terms = map(self._passive.terms, whole)
        accelerations = [np.linalg.solve(each.mass[:6, :6], each.force[:6]) for each in terms]
        return np.hstack([states[:, 6:], accelerations])

    def collocation(self, count, rng):
        """Return a box in the three modes, which covers where half a passive step can lead.

        Each point comes with its mirror images, so that the generator keeps the rod's symmetry.
        """
        frequencies, modes = self._rod.modes()
        sizes = rng.uniform(-1, 1, (2, count // 4, 6)) * np.repeat([0.7, 0.2, 0.07], 2)
        q, rates = sizes[0] @ modes[:6].T, 0.3 * frequencies * sizes[1] @ modes[:6].T
        mirrors = [np.tile(np.repeat([a, b], 3), 2) for a in (1, -1) for b in (1, -1)]
        return np.vstack([np.hstack([q, rates]) * m for m in mirrors]), rng.uniform(
            0, 35, (count, 3)
        )

    def run(self, steps, rng):
        """Return a stretch of an excitation script, from 2 s on."""
        lead = round(2 / self.time_step)
        script = excitation(self._arm, steps * self.time_step + 4, seed=rng.integers(2**31))
        times = self.time_step * np.arange(lead + steps)
        inputs = np.column_stack([np.interp(times, script.times, u) for u in script.inputs.T])
        simulator, states = Simulator(self._rod, inputs[0]), []
        for held in inputs:
            simulator.advance(held, self.time_step)
            states.append(np.append(simulator.q[:6], simulator.rates[:6]))
        return Trajectory(np.array(states[lead - 1 :]), inputs[lead:])

    def outputs(self, states):
        q, rates = _untwisted(states, self._rod)
        shape = self._stations.positions(q)
        velocity = (self._stations.positions(q + 1e-7 * rates) - shape)[:, -1] / 1e-7
        return {"shape": shape, "tip velocity": velocity}

    def at_rest(self, inputs):
        return np.pad(equilibrium(self._rod, inputs)[:, :6], ((0, 0), (0, 6)))


def _untwisted(states, rod):
    return [np.pad(half, ((0, 0), (0, rod.size - 6))) for half in np.hsplit(states, 2)]


def _linear_run(rates, time_step, start, inputs):
    step = scipy.linalg.expm(np.array(rates) * time_step)[: len(start)]
    states = [np.array(start)]
    for held in inputs:
        states.append(step @ np.append(states[-1], held))
    return np.array(states)
