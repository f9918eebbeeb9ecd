"""Markers from a second file, on the clock of the first one's inputs."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.bags.bag import is_bag
from softbot_models.recordings.bags.mended_samples import mended_samples
from softbot_models.recordings.csv.text import EARLIEST_DATE
from softbot_models.recordings.episode import Episode, Series
from softbot_models.recordings.exports import export_markers, reader_for
from softbot_models.recordings.messages.fields import TensionMap
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.runs import Run, Runs, check_size, csv_runs
from softbot_models.recordings.samples import (
    BASE_FRAME,
    MARKERS,
    MAX_LATE,
    TENSIONS,
    Sample,
    first_stamp,
    last_stamp,
    marker_samples,
)
from softbot_models.recordings.streams import ORIENTATIONS

_ZONE_STEP = 900 * 10**9  # ns; time zones differ by quarters of an hour
_MAX_ZONES = 26 * 3600 * 10**9
_TOGETHER = "they are assumed to start together"


def without_markers(options: ReadOptions) -> ReadOptions:
    """Return how to read the inputs' file, which gives all but the markers and orientations."""
    columns = {ours: name for ours, name in options.columns.items() if ours[:1] not in "xyzq"}
    return replace(options, columns=columns, marker_topic="none", marker_names=(), marker_field="")


def markers_alone(options: ReadOptions) -> ReadOptions:
    """Return how to read the markers' file, which gives their orientations too."""
    others = ("u", "command", "tension", "imu")
    return replace(
        options,
        columns={ours: n for ours, n in options.columns.items() if not ours.startswith(others)},
        tensions=TensionMap(),
        need_tensions=False,
        tension_topic="",
        twist_topic="none",
        plate_topic="none",
        load_cell_topic="none",
        imu_topic="none",
        transforms=False,
    )


def with_markers(
    path: Path, episodes: Sequence[Episode], options: ReadOptions
) -> tuple[list[Episode], str]:
    """Return the episodes of ``path`` with every sample of the marker file, and the markers' frame.

    One run of markers serves all episodes. Several runs pair up with the episodes in their order.
    """
    runs, frame_id = _read(Path(options.marker_file), options)
    in_order = all(last_stamp(one) < first_stamp(later) for one, later in pairwise(episodes))
    if len(runs) == len(episodes):
        groups = [[episode] for episode in episodes]
    elif len(runs) == 1 and in_order:
        groups = [list(episodes)]
    else:
        raise InputError(
            f"{path} has {len(episodes)} runs and {options.marker_file} has {len(runs)}, so it is"
            " unclear which belong together; give one pair of files for each run"
        )
    joined: list[Episode] = []
    notes = []
    for group, run in zip(groups, runs, strict=True):
        start, note = _start(first_stamp(group[0]), last_stamp(group[-1]), run, options)
        unrelated = _TOGETHER in note
        joined += (replace(e, unrelated_clocks=unrelated) for e in _shared_out(group, run, start))
        notes.append(note)
    for note in filter(None, dict.fromkeys(notes)):
        warnings.warn(f"{path} and {options.marker_file}: {note}", stacklevel=3)
    return joined, frame_id


def among(
    samples: Iterator[Sample], episodes: Sequence[Episode], frame_id: str
) -> Iterator[Sample]:
    """Yield a bag's samples, and between them the markers that its episodes were given."""
    passes = deque((e, marker_samples(e, e.origin, frame_id)) for e in episodes)
    waiting, clock = None, 0
    for sample in samples:
        if sample.topic == TENSIONS and passes:
            episode, markers = passes[0]
            while (waiting := waiting or next(markers, None)) and waiting.stamp <= sample.stamp:
                clock = max(clock, waiting.stamp + sample.clock - sample.stamp)
                yield waiting._replace(clock=clock)
                waiting = None
            if sample.stamp >= last_stamp(episode):
                passes.popleft()
        clock = sample.clock
        yield sample


def _read(path: Path, options: ReadOptions) -> tuple[list[Run], str]:
    options, frame_id = markers_alone(options), BASE_FRAME
    if is_bag(path):
        runs, frame_id = _of_bag(path, options)
    else:
        check_size(path)
        if read := reader_for(path):
            origin, times, markers, turns = export_markers(path, read, options)
            runs = [Run(np.empty(0), np.empty((0, 0)), times, markers, "", origin, turns)]
        else:
            runs = list(csv_runs(path, options, inputs=False).finished())
    runs = [run for run in runs if run.markers.size]
    if not runs:
        flags = "--marker-topic" if is_bag(path) else "--marker-names or --columns"
        raise InputError(f"{path}: found no markers in it; name them with {flags}")
    return runs, frame_id


def _of_bag(path: Path, options: ReadOptions) -> tuple[list[Run], str]:
    runs, last, frame_id = Runs(path), None, ""
    for sample in mended_samples(path, options):
        if sample.topic == MARKERS and sample.values:
            if last is None or sample.stamp < last - MAX_LATE:
                runs.start(sample.stamp, "")
            last, frame_id = sample.stamp, sample.frame_id
            runs.add(MARKERS, last, sample.values)
        elif sample.topic == ORIENTATIONS and last is not None:
            runs.add(ORIENTATIONS, sample.stamp, sample.values)
    return list(runs.finished()), frame_id


def _start(first: int, last: int, run: Run, options: ReadOptions) -> tuple[int, str]:
    """Return when the markers start beside inputs from ``first`` to ``last`` (ns), and a note."""
    own = run.origin + round(float(run.marker_times[0]) * 1e9)
    length = round(float(run.marker_times[-1] - run.marker_times[0]) * 1e9)

    def overlaps(start: int) -> bool:
        return start <= last and start + length >= first

    if options.marker_delay is not None:
        start = first + round(options.marker_delay * 1e9)
        return start, "" if overlaps(start) else "with this --marker-delay they do not overlap"
    advice = "--marker-delay S gives the time from the first tensions to the first markers"
    if min(first, own) < EARLIEST_DATE:
        return first, f"they do not both have dates, so {_TOGETHER}; {advice}"
    if overlaps(own):
        return own, ""
    zones = round((own - first) / _ZONE_STEP) * _ZONE_STEP
    if abs(zones) <= _MAX_ZONES and overlaps(own - zones):
        text = f"their dates are assumed to be in time zones {abs(zones) / 3.6e12:g} h apart"
        return own - zones, f"{text}; {advice}"
    apart = f"their dates are {abs(own - first) / 1e9:.6g} s apart and they do not overlap"
    return first, f"{apart}, so {_TOGETHER}; {advice}"


def _shared_out(episodes: Sequence[Episode], run: Run, start: int) -> Iterator[Episode]:
    """Give each episode the markers up to the next one, and the first also those before it."""
    starts = [(first_stamp(episode) - start) / 1e9 - 1e-9 for episode in episodes[1:]]

    def parts(times: Array, values: Array) -> list[Series]:
        elapsed = times - run.marker_times[0]
        cuts = np.searchsorted(elapsed, starts)
        shares = zip(episodes, np.split(elapsed, cuts), np.split(values, cuts), strict=True)
        return [Series(np.round(t + (start - e.origin) / 1e9, 9), v) for e, t, v in shares]

    turns = parts(*run.measurements[ORIENTATIONS]) if ORIENTATIONS in run.measurements else []
    for index, (times, markers) in enumerate(parts(run.marker_times, run.markers)):
        measured = dict(episodes[index].measurements)
        if turns and len(turns[index].times):
            measured[ORIENTATIONS] = turns[index]
        yield replace(episodes[index], marker_times=times, markers=markers, measurements=measured)
