"""Gathering the rows of a CSV file, or the samples of a bag, into runs in memory."""

from __future__ import annotations

import math
import warnings
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.bags.mended_samples import mended_samples
from softbot_models.recordings.csv.reader import read_rows
from softbot_models.recordings.episode import COMMANDS, Episode, Series
from softbot_models.recordings.markers import hide_unseen
from softbot_models.recordings.options import MAX_VALUES, ReadOptions
from softbot_models.recordings.quaternions import recorded_turns
from softbot_models.recordings.samples import MARKERS, MAX_LATE, TENSIONS, Sample
from softbot_models.recordings.streams import LOAD_CELLS, sensor_streams

MAX_FILE_BYTES = 2_000_000_000
_MAX_SKEW = 2 * 10**9  # ns between the two streams' delays


def check_size(path: Path) -> None:
    """Refuse a file that is too large to be held in memory."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes; split it")


def csv_runs(path: Path, options: ReadOptions, inputs: bool = True) -> Runs:
    """Return a CSV file's runs. Without ``inputs``, read time and markers only."""
    runs = Runs(path)
    for row in read_rows(path, options, inputs):
        if row.first:
            runs.start(row.stamp, row.episode)
        if row.inputs or not inputs:
            runs.add(TENSIONS, row.stamp, row.inputs)
        runs.add(MARKERS, row.stamp, row.markers)
        if math.isfinite(sum(row.commands)) and row.commands:
            runs.add(COMMANDS, row.stamp, row.commands)
        for name, values in row.sensors.items():
            runs.add(name, row.stamp, values)
    return runs


def bag_episodes(path: Path, options: ReadOptions) -> list[Episode]:
    """As the predictor does, drop bad and late tensions, and start anew after a gap or a jump."""
    runs, last, delay, agreement = Runs(path), None, 0, 0
    width = 0  # of the latest tensions
    early: dict[str, Sample] = {}  # each sensor's latest, which may belong to the next run
    for sample in mended_samples(path, options):
        if sample.topic == TENSIONS:
            if not sample.values or not math.isfinite(sum(sample.values)):
                runs.left_out["tension messages that are empty or not finite"] += 1
            elif last is not None and -MAX_LATE <= sample.stamp - last < 0:
                runs.left_out["tension messages that came late"] += 1
            else:
                if last is None or sample.stamp < last:
                    runs.start(sample.stamp, "")
                    for each in early.values():
                        if each.stamp == sample.stamp and _fits(each, len(sample.values)):
                            runs.add(each.topic, each.stamp, each.values)
                last, delay = sample.stamp, sample.clock - sample.stamp
                runs.add(TENSIONS, last, sample.values)
                width = len(sample.values)
        elif sample.topic == COMMANDS and last is not None:
            if len(sample.values) != width or not math.isfinite(sum(sample.values)):
                runs.left_out["commands that are not one finite value for each input"] += 1
            else:  # a stamp on another clock than the tensions', or none, yields to the receipt
                received = sample.clock - delay
                stamped = sample.stamp and abs(sample.stamp - received) <= MAX_LATE
                runs.add(COMMANDS, sample.stamp if stamped else received, sample.values)
        elif sample.topic != COMMANDS and sample.values:
            early[sample.topic] = sample
            in_step = last is not None and abs(sample.clock - sample.stamp - delay) < _MAX_SKEW
            if sample.topic == MARKERS:
                agreement += 1 if in_step else -1
            if in_step and _fits(sample, width):
                runs.add(sample.topic, sample.stamp, sample.values)
            elif in_step:
                runs.left_out["samples of load cells that are not one for each input"] += 1
    if agreement < 0:
        warnings.warn(
            f"{path}: most markers are not on the tensions' clock; try --receive-time", stacklevel=3
        )
    episodes = runs.episodes()
    if not options.settled:
        episodes = [part for episode in episodes for part in episode.split_at_gaps()]
    if not episodes:
        raise InputError(f"{path}: no message holds finite tensions")
    return episodes


def _fits(sample: Sample, inputs: int) -> bool:
    return sample.topic != LOAD_CELLS or len(sample.values) == inputs


class Run(NamedTuple):
    """One run's inputs and markers, as ``Episode`` has them. Either may be missing."""

    times: Array
    inputs: Array
    marker_times: Array
    markers: Array
    name: str
    origin: int
    measurements: dict[str, Series]


class Runs:
    """Episodes that are still being read. Messages of an unusual length are left out at the end."""

    def __init__(self, path: Path) -> None:
        self.left_out: Counter[str] = Counter()
        self._path, self._values = path, 0
        self._lengths: dict[str, Counter[int]] = defaultdict(
            Counter, {topic: Counter() for topic in (TENSIONS, MARKERS, COMMANDS)}
        )
        self._runs: list[tuple[int, str, dict[tuple[str, int], array[float]]]] = []

    def start(self, origin: int, name: str) -> None:
        self._runs.append((origin, name, {}))

    def add(self, topic: str, stamp: int, values: Sequence[float]) -> None:
        origin, _, tables = self._runs[-1]
        table = tables.setdefault((topic, len(values)), array("d"))
        table.append((stamp - origin) / 1e9)
        table.extend(values)
        self._lengths[topic][len(values)] += 1
        self._values += 1 + len(values)
        if self._values > MAX_VALUES:
            raise InputError(f"{self._path} has over {MAX_VALUES:,} values, the limit; split it")

    def episodes(self) -> list[Episode]:
        return [
            Episode(*run[:-1], measurements=run.measurements)
            for run in self.finished()
            if len(run.times)
        ]

    def finished(self) -> Iterator[Run]:
        usual = {
            topic: max(seen, key=seen.__getitem__, default=0)
            for topic, seen in self._lengths.items()
        }
        for topic, seen in self._lengths.items():
            self.left_out[f"messages of {topic} with an unusual count"] += (
                seen.total() - seen[usual[topic]]
            )
        for what, count in (+self.left_out).items():
            warnings.warn(f"{self._path}: left out {count} {what}", stacklevel=4)
        for origin, name, tables in self._runs:
            rows = {key[0]: _rows(tables.get(key), 1 + key[1]) for key in usual.items()}
            inputs, markers, told = rows[TENSIONS], rows[MARKERS], rows[COMMANDS]
            points = hide_unseen(markers[:, 1:].reshape(len(markers), usual[MARKERS] // 3, 3))
            times, marker_times = inputs[:, 0].copy(), markers[:, 0].copy()
            measured = {COMMANDS: Series(told[:, 0], told[:, 1:])} if len(told) else {}
            for stream in sensor_streams(rows):
                values = rows[stream][:, 1:]
                values = values if stream == LOAD_CELLS else recorded_turns(values)
                if (known := np.isfinite(values).any(axis=1)).any():
                    measured[stream] = Series(rows[stream][known, 0], values[known])
            yield Run(times, inputs[:, 1:].copy(), marker_times, points, name, origin, measured)


def _rows(table: array[float] | None, width: int) -> Array:
    """Return the rows in the order of their first column, the time."""
    rows = np.array(table or []).reshape(-1, width)
    return rows[np.argsort(rows[:, 0], kind="stable")]
