"""The check of a whole recording's inputs: what no drive can do is mended, or named.

``input_guard`` applies the same limits to a stream, in which the next sample is not yet known.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter, percentile_filter

from softbot_models.common import Array
from softbot_models.recordings.episode import Episode, Series

SUDDEN = 8.0  # a jump is this many times the steps around it
LEAST_JUMP = 0.02  # of an input's span
RETURN = 0.25  # of a jump: an input that comes back this near has returned
BRIEF = 0.055  # s in which no drive jumps away and back
BURST = 3  # samples that a spike may last
ABSURD = 2.0  # spans beyond all other values, where no drive gets
TURN = 0.11  # s for which a second publisher may have the topic to itself
_SLOWEST = 0.35  # s; an input that is held for longer cannot be told from its neighbours
_LEAST_ROWS = 20
_MAX_LISTED = 5


def checked_inputs(episodes: Sequence[Episode], settled: bool = False) -> list[Episode]:
    """Return the episodes without the faults that are certain, and warn of each kind found.

    Args:
        episodes: Recordings. One without a fault is returned as it is.
        settled: Whether each row is a pose at rest. Those may jump, so none is changed, and only
            a value far from all others is named.
    """
    checked = []
    for number, episode in enumerate(episodes, start=1):
        notes: list[str] = []
        if len(episode.times) >= _LEAST_ROWS and episode.inputs.size:
            if not settled:
                episode = _without_second_publisher(episode, notes)
            episode = _without_spikes(episode, settled, notes)
            if not settled:
                episode = _with_own_stamps(_unwrapped(episode, notes), notes)
                _name_alternation(episode, notes)
        checked.append(episode)
        for note in notes:
            warnings.warn(f"episode {number}: " * (len(episodes) > 1) + note, stacklevel=3)
    return checked


def _runs(mask: Array) -> tuple[Array, Array]:
    """Return the first row of each run of true values, and the row after its last."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _usual_steps(values: Array) -> Array:
    """Return the size of the steps around each of one input's values, whatever a few jumps do."""
    steps = percentile_filter(np.abs(np.diff(values)), 70, 31, mode="mirror")
    return np.append(steps, steps[-1])


def _at(times: Array) -> str:
    more = f" and {len(times) - _MAX_LISTED} more" * (len(times) > _MAX_LISTED)
    return "at " + ", ".join(f"{time:.6g}" for time in times[:_MAX_LISTED]) + " s" + more


def _without_second_publisher(episode: Episode, notes: list[str]) -> Episode:
    """Leave out one fixed row that keeps interrupting a stream, which then goes on where it was."""
    times, inputs = episode.times, episode.inputs
    rows, counts = np.unique(inputs, axis=0, return_counts=True)
    for row in (np.zeros(inputs.shape[1]), rows[counts.argmax()]):
        same = (inputs == row).all(axis=1)
        starts, ends = _runs(same)
        short = (ends - starts == 1) | (times[ends - 1] - times[starts] <= TURN)
        inner = short & (starts > 0) & (ends < len(times))
        if inner.sum() < 5:
            continue
        first, after = starts[inner], ends[inner]
        jumps = np.abs(inputs[first - 1] - row).max(axis=1)
        moves = np.abs(inputs[after] - inputs[first - 1]).max(axis=1)
        returns = (moves < RETURN * jumps) & (jumps > LEAST_JUMP * np.ptp(inputs))
        turn = min(np.median(after - first), np.median(first[1:] - after[:-1]))
        # Of two fixed rows, only zeros are known to be the wrong one.
        at_rest = row.any() and not _is_smooth(inputs[~same], float(np.median(jumps)))
        if returns.mean() < 0.7 or turn > 2 or at_rest or np.median(np.diff(times)) > TURN:
            continue
        same[same] = np.repeat(short, ends - starts)
        what = f"({', '.join(f'{value:g}' for value in row)})" if row.any() else "zeros"
        notes.append(
            f"left out {same.sum()} of {len(times)} rows of inputs: they are all {what}, between"
            " rows that go on without them, as from a second publisher on the topic"
        )
        return replace(episode, times=times[~same], inputs=inputs[~same])
    return episode


def _is_smooth(inputs: Array, jump: float) -> bool:
    """Whether rows move, by steps that are far smaller than a jump."""
    return bool(0 < SUDDEN * np.median(np.abs(np.diff(inputs, axis=0)).max(axis=1)) < jump)


def _without_spikes(episode: Episode, settled: bool, notes: list[str]) -> Episode:
    """Put a straight line in place of up to three samples that jump away and back."""
    times, inputs = episode.times, episode.inputs.copy()
    medians = median_filter(inputs, (2 * BURST + 1, 1), mode="mirror")
    reach = ABSURD * max(np.ptp(medians), np.abs(medians).max()) or np.inf
    absurd = (inputs > medians.max() + reach) | (inputs < medians.min() - reach)
    for index, (values, median) in enumerate(zip(inputs.T, medians.T, strict=True)):
        usual, off = _usual_steps(values), np.abs(values - median)
        least = LEAST_JUMP * max(np.ptp(median), RETURN * np.ptp(medians), reach / 20)
        mostly_held = np.mean(np.diff(values) == 0) > 0.8
        wrong, doubted = np.zeros((2, len(times)), bool)
        for start, end in zip(
            *_runs((off > SUDDEN * usual + least) | absurd[:, index]), strict=True
        ):
            lasts = times[min(end, len(times) - 1)] - times[min(start, len(times) - 2)]
            around = np.append(values[max(start - 2, 0) : start], values[end : end + 2])
            scripted = end - start > 1 and mostly_held and not np.ptp(around)
            if absurd[start:end, index].any():
                (doubted if settled or scripted or lasts > _SLOWEST else wrong)[start:end] = True
            elif not settled and lasts <= BRIEF and len(around) == 4:
                allowed = RETURN * off[start:end].min() + (end - start) * usual[start]
                stairs = end - start > 1 and np.array_equal(around[::2], around[1::2])
                wrong[start:end] = np.ptp(around) < allowed and not stairs
        if doubted.any():
            notes.append(
                f"input {index + 1} is far from all other values in {doubted.sum()} rows,"
                f" {_at(times[doubted])}. They were kept; if they are spikes, delete those rows"
            )
        if wrong.any():
            notes.append(
                f"input {index + 1} has spikes in {wrong.sum()} samples, {_at(times[wrong])}, as"
                f" far as {values[wrong][off[wrong].argmax()]:g}; they were replaced by a line"
                " between their neighbours"
            )
            values[wrong] = np.interp(np.flatnonzero(wrong), np.flatnonzero(~wrong), values[~wrong])
    return episode if np.array_equal(inputs, episode.inputs) else replace(episode, inputs=inputs)


def _unwrapped(episode: Episode, notes: list[str]) -> Episode:
    """Undo jumps from one end of an input's values to the other, through which it moves on."""
    inputs = episode.inputs.copy()
    for index, values in enumerate(inputs.T):
        steps, span = np.diff(values), np.ptp(values)
        jumps = np.abs(steps) > span / 2
        if not 0 < jumps.mean() < 0.2 or np.diff(episode.times)[jumps].max() > _SLOWEST:
            continue
        rows, signs = np.flatnonzero(jumps), np.sign(steps[jumps])
        steps[jumps] = np.interp(rows, np.flatnonzero(~jumps), steps[~jumps])
        sizes = np.abs(np.diff(values) - steps)[jumps]
        period, fastest = float(np.median(sizes)), np.percentile(np.abs(steps), 99)
        if SUDDEN * fastest > period or np.abs(sizes - span).max() > 3 * fastest + 1e-3 * span:
            continue
        turns = np.append(0, np.cumsum(np.where(jumps, -np.sign(np.diff(values)), 0)))
        whole = values + period * turns
        # A step is between two levels; a wrap has travel on both of its sides.
        noise = 10 * np.median(np.abs(np.diff(steps))) + 1e-9 * span
        travel = [np.ptp(whole[turns == turn]) for turn in np.unique(turns)]
        moving = [
            min(np.ptp(whole[max(row - 10, 0) : row + 1]), np.ptp(whole[row + 1 : row + 12])) > 0
            for row in rows
        ]
        both_ways = np.ptp(signs) > 0
        if np.mean(moving) < 0.5 or max(travel) < noise + LEAST_JUMP * span:
            continue
        if not both_ways and min(travel) < noise:
            continue
        found = (
            f"input {index + 1} jumps {len(rows)} times by {period:.4g},"
            f" {_at(episode.times[rows + 1])}, as an encoder does that wraps"
        )
        if not both_ways and np.ptp(whole) > period:
            notes.append(f"{found}. A sawtooth looks the same, so the jumps were kept")
            continue
        others = np.delete(inputs, index, axis=1)
        centre = np.median(others if others.size else values)
        choices = np.unique(turns)
        kept = choices[np.abs(whole.mean() - period * choices - centre).argmin()]
        values += period * (turns - kept)
        notes.append(f"{found}; the wraps were undone")
    return episode if np.array_equal(inputs, episode.inputs) else replace(episode, inputs=inputs)


def _with_own_stamps(episode: Episode, notes: list[str]) -> Episode:
    """Spread rows that share a stamp, in the inputs and in all that was recorded with them."""
    markers = episode.markers.reshape(len(episode.markers), 3 * episode.markers.shape[1])
    times = _spread(episode.times, episode.inputs)
    if times is None:
        return episode

    def along(stamps: Array, values: Array) -> Array:
        own = times if np.array_equal(stamps, episode.times) else _spread(stamps, values)
        return stamps if own is None else own

    notes.append(
        f"{np.sum(np.diff(episode.times) == 0)} of {len(times)} rows share their time with the row"
        " before, although the inputs move on; they were spread evenly. Record time with more"
        " digits, and stamp each sample"
    )
    measured = {
        name: Series(along(*each), each.values) for name, each in episode.measurements.items()
    }
    marker_times = along(episode.marker_times, markers)
    return replace(episode, times=times, marker_times=marker_times, measurements=measured)


def _spread(times: Array, values: Array) -> Array | None:
    """Return a time for each row, or None unless values move within a stamp as between two."""
    shared = np.diff(times) == 0
    firsts = np.flatnonzero(~shared) + 1
    if len(firsts) < 5 or shared.sum() < max(5, 0.02 * len(times)):
        return None
    steps = np.nan_to_num(np.abs(np.diff(values, axis=0)))
    within, between = steps[shared].mean(axis=0), steps[~shared].mean(axis=0)
    alike = (within < 3 * between) & (between < 3 * within)
    if alike.sum() <= 0.5 * np.count_nonzero(within + between):
        return None
    rows = np.arange(len(times))
    period, start = np.polyfit(firsts, times[firsts], 1)
    if np.abs(start + period * firsts - times[firsts]).max() <= period:
        return start + period * rows
    # The rate varies, or the recording pauses.
    stamps, begins, sizes = np.unique(times, return_index=True, return_counts=True)
    ticks = np.diff(stamps, append=np.inf)
    ticks = np.where(ticks > 3 * np.median(ticks), np.median(ticks), ticks)
    return times + (rows - np.repeat(begins, sizes)) * np.repeat(ticks / sizes, sizes)


def _name_alternation(episode: Episode, notes: list[str]) -> None:
    """Name inputs that keep jumping away and back, where neither side is known to be wrong."""
    if np.median(np.diff(episode.times)) > BRIEF:
        return
    for index, values in enumerate(episode.inputs.T):
        steps, across = np.abs(np.diff(values)), np.abs(values[2:] - values[:-2])
        jumps = np.minimum(steps[1:], steps[:-1])
        back = (jumps > SUDDEN * across) & (jumps > RETURN * np.ptp(episode.inputs))
        if back.mean() > 0.2:
            notes.append(
                f"input {index + 1} jumps away and back in {back.sum()} of {len(values)} rows, as"
                " if two publishers took turns. The rows were kept; record one publisher alone"
            )
