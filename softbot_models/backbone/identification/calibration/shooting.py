"""The markers' errors in runs of the rod, and their Jacobian (multiple shooting)."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.calibration.learnt_force import LearntForce
from softbot_models.backbone.identification.calibration.resolution import Resolution
from softbot_models.backbone.identification.calibration.stretches import Stretch
from softbot_models.backbone.identification.calibration.unknowns import Unknowns
from softbot_models.common import Array
from softbot_models.rod import Rod
from softbot_models.rod.integrator import Integrator, Recording

STARTS = 6  # values for a stretch: two modes' deflections and the first's rate, in two planes
STAGES = 2
_SWING = 0.2  # rad, the spread of a start in the first mode
_PROBE = 1e-5
_THREADS = min(4, os.cpu_count() or 1)


class Shooting:
    """Its values are the unknowns, the learnt force's weights, and then each stretch's start.

    Args:
        unknowns: Give the arm and the capture system.
        force: Gives the learnt force.
        stretches: What to simulate.
        resolution: Of the rod.
        settled: Whether the stretches are poses at rest.
    """

    def __init__(
        self,
        unknowns: Unknowns,
        force: LearntForce,
        stretches: Sequence[Stretch],
        resolution: Resolution,
        settled: bool,
    ) -> None:
        self._unknowns, self._force, self.stretches = unknowns, force, stretches
        self._step, self._substeps = None if settled else resolution.step, resolution.substeps
        self._rod = rod = Rod(unknowns.drawing, shapes=resolution.shapes)
        self._stations = rod.stations(unknowns.capture(np.zeros(unknowns.size)).arc_lengths)
        swing = _SWING / np.sqrt(rod.length) * rod.modes()[1][:, :4].T * [[1], [1], [0.2], [0.2]]
        self._starts = np.zeros((STARTS if self._step else 0, 2 * rod.size))
        if self._step:
            self._starts[:4, rod.layout.coordinates] = swing
            self._starts[4:, rod.layout.rates] = rod.lowest_rate * swing[:2]
        #: The number of values that all the stretches share, and of all values.
        self.shared = unknowns.size + force.size
        self.size = self.shared + len(self._starts) * len(stretches)
        self._kept: tuple[bytes, list[tuple[Recording, Recording]]] = b"", []

    def errors(self, values: Array) -> Array:
        """Return the markers' errors (samples, markers, 3) in m; NaN for hidden ones."""
        runs = [run.states for _, run in self._recorded(values)]
        measured = np.concatenate([stretch.markers for stretch in self.stretches])
        return self._markers(self._varied(values), runs, self._unknowns.capture(values)) - measured

    def jacobian(self, values: Array, free: Array) -> Array:
        """Return d(errors)/d(values[free]): (samples, markers, 3, free values)."""
        unknowns, tapes = self._unknowns, self._recorded(values)
        rod, capture = self._varied(values), unknowns.capture(values)
        runs = self._replayed(rod, values, tapes)
        here, count = self._markers(rod, runs, capture), len(self._starts)

        def derivative(moved: Array | int) -> Array:
            varied = values.copy()
            varied[moved] += _PROBE
            if np.max(moved) < unknowns.size and not unknowns.physical[moved]:
                return (self._markers(rod, runs, unknowns.capture(varied)) - here) / _PROBE
            other = self._varied(varied)
            moved_runs = self._replayed(other, varied, tapes)
            return (self._markers(other, moved_runs, capture) - here) / _PROBE

        # A start moves only its own stretch, so one replay serves the same start of them all.
        shared = np.flatnonzero(free[: self.shared])
        starts = np.arange(self.shared, self.size).reshape(len(self.stretches), count).T
        with ThreadPoolExecutor(_THREADS) as pool:
            columns = np.stack(list(pool.map(derivative, [*shared, *starts])), axis=-1)
        owners = np.repeat(range(len(self.stretches)), [len(s.times) for s in self.stretches])
        own = [
            columns[..., len(shared) :] * (owners == index)[:, None, None, None]
            for index in range(len(self.stretches))
        ]
        return np.concatenate([columns[..., : len(shared)], *own], axis=-1)

    def _varied(self, values: Array) -> Rod:
        learnt = self._force.matrix(values[self._unknowns.size : self.shared])
        return self._rod.varied(self._unknowns.arm(values), learnt)

    def _integrator(self, rod: Rod) -> Integrator:
        return Integrator(rod, (self._step or 1.0) / self._substeps, STAGES, 1e-5)

    def _started(self, rest: Array, values: Array, index: int) -> Array:
        own = values[self.shared + index * len(self._starts) :][: len(self._starts)]
        return rest + np.pad(own @ self._starts, (0, len(rest) - self._starts.shape[1]))

    def _recorded(self, values: Array) -> list[tuple[Recording, Recording]]:
        """Return each stretch's rest and run. The last answer is kept."""

        def record(index: int) -> tuple[Recording, Recording]:
            integrator, stretch = self._integrator(rod), self.stretches[index]
            rest = integrator.record_rest(stretch.inputs[0])
            start = self._started(rest.states[-1], values, index)
            return rest, integrator.record(start, stretch.inputs, self._step)

        if self._kept[0] != values.tobytes():
            self._kept, rod = (b"", []), self._varied(values)
            with ThreadPoolExecutor(_THREADS) as pool:
                self._kept = values.tobytes(), list(pool.map(record, range(len(self.stretches))))
        return self._kept[1]

    def _replayed(
        self, rod: Rod, values: Array, tapes: list[tuple[Recording, Recording]]
    ) -> list[Array]:
        integrator, runs = self._integrator(rod), []
        for index, (stretch, (rest, run)) in enumerate(zip(self.stretches, tapes, strict=True)):
            still = integrator.replay(rest, rest.states[0], stretch.inputs[:1])[-1]
            runs.append(integrator.replay(run, self._started(still, values, index), stretch.inputs))
        return runs

    def _markers(self, rod: Rod, runs: Sequence[Array], capture: Capture) -> Array:
        pairs = zip(runs, self.stretches, strict=True)
        samples = [self._sampled(run, stretch.times, capture.lag) for run, stretch in pairs]
        q, inputs = map(np.vstack, zip(*samples, strict=True))
        return capture.to_capture_frame(rod.points(self._stations, q, inputs, capture.offsets))

    def _sampled(self, states: Array, times: Array, lag: float) -> tuple[Array, Array]:
        """Return coordinates, by cubic Hermite interpolation, and inputs at the markers' times."""
        layout = self._rod.layout
        q, rates, inputs = (
            states[:, part] for part in (layout.coordinates, layout.rates, layout.inputs)
        )
        if not self._step:
            return q[times + 1], inputs[times + 1]
        places = np.clip((times - lag) / self._step, -1.0, len(q))
        k = np.clip(places.astype(int), 0, len(q) - 2)
        t = (places - k)[:, None]
        slopes = self._step * t * (1 - t) * ((1 - t) * rates[k] - t * rates[k + 1])
        between = q[k] + t * t * (3 - 2 * t) * (q[k + 1] - q[k]) + slopes
        return between, inputs[k] + t * (inputs[k + 1] - inputs[k])
