"""Held inputs at any rate, on a model's even grid of steps."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array


def mean_inputs(times: Array, inputs: Array, starts: Array, ends: Array) -> Array:
    """Return the mean over each interval of inputs that hold from one time to the next.

    The first row also holds before the first time, and the last after the last.
    """
    impulses = np.cumsum(inputs[:-1] * np.diff(times)[:, None], axis=0)
    impulses = np.vstack([np.zeros(inputs.shape[1]), impulses])
    first = np.maximum(np.searchsorted(times, starts, side="right") - 1, 0)
    last = np.maximum(np.searchsorted(times, ends, side="left") - 1, first)
    total = impulses[last] + inputs[last] * (ends - times[last])[:, None]
    total -= impulses[first] + inputs[first] * (starts - times[first])[:, None]
    mean = total / np.maximum(ends - starts, 1e-300)[:, None]
    return np.where((first == last)[:, None], inputs[first], mean)


def grid_inputs(times: Array, inputs: Array, step: float, steps: int) -> Array:
    """Return the mean inputs of ``steps`` steps from the first time on."""
    edges = times[0] + step * np.arange(steps + 1)
    return mean_inputs(times, inputs, edges[:-1], edges[1:])


def interpolated_inputs(times: Array, inputs: Array, step: float) -> tuple[Array, Array]:
    """Return samples of a smooth signal as held inputs, with a row added at each step between them.

    Holding a sample for the interval T delays the signal by T / 2. After this, the delay is that of
    one step, at whatever lower rate the samples came.
    """
    grid = times[0] + step * np.arange(int((times[-1] - times[0]) / step + 1e-7) + 1)
    after = np.minimum(np.searchsorted(times, grid - 1e-7 * step), len(times) - 1)
    grid = grid[times[after] - grid > 1e-7 * step]
    added = np.column_stack([np.interp(grid, times, column) for column in inputs.T])
    order = np.argsort(np.append(times, grid), kind="stable")
    return np.append(times, grid)[order], np.vstack([inputs, added])[order]


def pose_rows(times: Array, at: Array) -> Array:
    """Return the row of settled inputs that markers seen at the times ``at`` (s) belong to.

    It is the last row before them, or the next if that follows within a tenth of the interval,
    since two topics are never stamped quite together.
    """
    if np.array_equal(times, at):  # also where rows share a time
        return np.arange(len(times))
    starts = times[1:] - 0.1 * np.diff(times)
    return np.searchsorted(starts, at, side="right")
