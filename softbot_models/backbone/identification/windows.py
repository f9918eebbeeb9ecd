"""Short runs of the rod beside the recording, each from a start of its own (multiple shooting)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from softbot_models.backbone.identification.descent import Quadratic
from softbot_models.backbone.identification.preparation import robust_weights, spread_over_motion
from softbot_models.backbone.identification.unknowns import Unknowns
from softbot_models.backbone.readout import SHAPES
from softbot_models.backbone.sampling import mean_inputs
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Rod, Simulator, equilibrium

STARTS = (
    6  # numbers that start a window: two modes' deflections and the first's rate, in two planes
)
_PROBE = 1e-5
_MAX_MARKERS = 12_000  # seen markers in all the windows


class _Window(NamedTuple):
    inputs: Array  # (steps, tendons)
    times: Array  # of the markers, from the window's start
    markers: Array


class Windows:
    """The values of this problem are the unknowns, then ``STARTS`` for each window."""

    def __init__(
        self,
        unknowns: Unknowns,
        values: Array,
        episodes: Sequence[Episode],
        step: float,
        steps: int,
        count: int,
    ) -> None:
        self._unknowns, self._step = unknowns, step
        arm = unknowns.arm(values)
        self._windows = _cut(episodes, unknowns.capture(values).lag, step, steps, count)
        self._inputs = np.stack([window.inputs for window in self._windows], axis=1)[:, :, None]
        rod = Rod(arm, shapes=SHAPES)
        self._rest = equilibrium(rod, self._inputs[0])
        rates, modes = rod.modes()
        swing = 0.2 / np.sqrt(arm.length) * modes[:, :4].T * np.array([[1], [1], [0.2], [0.2]])
        self._to_shape = np.vstack([swing, 0 * swing[:2]])
        self._to_rates = np.vstack([0 * swing, rates[0] * swing[:2]])
        self.size = unknowns.size + STARTS * len(self._windows)
        self.scale = 1e3 * arm.length  # of the robust loss; so large that it is least squares
        self.errors: list[Array] = []  # of the last evaluation
        self._runs = lru_cache(maxsize=8)(lambda key: self._simulate(np.frombuffer(key)))

    def evaluate(self, values: Array) -> Quadratic | None:
        """Return the markers' robust squared error near these values."""
        unknowns = self._unknowns
        try:
            with np.errstate(all="ignore"):
                positions, frames = self._runs(values.tobytes())
        except InputError:
            return None
        grid = self._step * np.arange(len(positions))
        shared = values[: unknowns.size]
        capture = unknowns.capture(shared)
        varied = [
            unknowns.capture(shared + probe)
            for probe in _PROBE * np.eye(unknowns.size)[unknowns.frame.start :]
        ]
        cost, gradient, curvature = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        self.errors = []
        for index, window in enumerate(self._windows):
            path = CubicSpline(grid, positions[:, index])
            turns = CubicSpline(grid, frames[:, index])
            at = np.clip(window.times - capture.lag, -2 * self._step, grid[-1] + 2 * self._step)
            points, rates, sections = path(at), path(at, 1)[:, 0], turns(at)
            seen = capture.to_capture_frame(points, sections[:, None])
            others = [
                c.to_capture_frame(points[:, 0] - (c.lag - capture.lag) * rates, sections)
                for c in varied
            ]
            count = unknowns.physical.stop
            columns = [seen[:, 1 : 1 + count], np.stack(others, axis=1), seen[:, 1 + count :]]
            slopes = (np.concatenate(columns, axis=1) - seen[:, :1]) / _PROBE
            errors = seen[:, 0] - window.markers
            weights, loss = robust_weights(errors, self.scale)
            root = np.sqrt(weights)[..., None]
            rows = (slopes * root[:, None]).swapaxes(0, 1).reshape(slopes.shape[1], -1)
            used = np.r_[: unknowns.size, unknowns.size + STARTS * index + np.arange(STARTS)]
            cost += loss
            gradient[used] += rows @ (np.nan_to_num(errors) * root).ravel()
            curvature[np.ix_(used, used)] += rows @ rows.T
            self.errors.append(errors)
        return Quadratic(cost, gradient, curvature)

    def _simulate(self, values: Array) -> tuple[Array, Array]:
        """Return positions (steps, windows, variants, markers, 3), and the first variant's frames.

        The variants are the values themselves, then with each physical one and each start moved.
        """
        unknowns, count = self._unknowns, self._unknowns.physical.stop
        probes = np.vstack([np.zeros(count + STARTS), _PROBE * np.eye(count + STARTS)])
        rod = Rod([unknowns.arm(values[:count] + probe[:count]) for probe in probes], shapes=SHAPES)
        starts = values[unknowns.size :].reshape(-1, 1, STARTS) + probes[:, count:]
        # One fixed iteration for each step keeps the run a smooth function of the values.
        shapes = [self._rest + starts @ self._to_shape]
        simulator = Simulator(rod, self._inputs[0], self._step, 2, np.inf, shapes[0])
        simulator.rates = starts @ self._to_rates
        for held in self._inputs:
            simulator.advance(held, self._step)
            shapes.append(simulator.q)
        if not np.abs(simulator.q).max() * np.sqrt(rod.length) < 100:
            raise InputError("the run diverged")
        stations = rod.stations(unknowns.capture(values).arc_lengths)
        positions = np.array([stations.positions(q) for q in shapes])
        return positions, stations.frames(np.array(shapes)[:, :, 0])


def _cut(
    episodes: Sequence[Episode], lag: float, step: float, steps: int, count: int
) -> list[_Window]:
    """Return up to ``count`` windows that do not overlap, where the arm moves most."""
    steps = max(3, min(steps, int(max(episode.duration for episode in episodes) / step)))
    length, windows = steps * step, []
    for episode, rows in zip(episodes, spread_over_motion(episodes, count), strict=True):
        times, covered = episode.times, -np.inf
        tiles = np.floor((times[rows] - times[0]) / length)
        if sum(each.duration for each in episodes) <= count * length:
            tiles = np.arange(np.ceil(episode.duration / length - 0.05))
        for tile in np.unique(tiles):
            start = max(times[0], min(times[0] + tile * length, times[-1] - length))
            first, covered = max(start, covered), min(start + length, times[-1])
            since = episode.marker_times - lag
            inside = np.flatnonzero((since >= first) & (since < covered))
            inside = inside[np.isfinite(episode.markers[inside, :, 0]).any(axis=1)]
            if len(inside) >= 3:
                inside = inside[
                    :: -(-len(inside) * episode.markers.shape[1] * count // _MAX_MARKERS)
                ]
                edges = start + step * np.arange(steps + 1)
                inputs = mean_inputs(times, episode.inputs, edges[:-1], edges[1:])
                windows.append(
                    _Window(inputs, episode.marker_times[inside] - start, episode.markers[inside])
                )
    if not windows:
        raise InputError("the markers are too sparse to follow the arm's swing; record them faster")
    return windows
