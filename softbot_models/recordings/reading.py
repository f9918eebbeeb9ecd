"""A recording in any format: as samples one at a time, or as episodes in memory."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path

from softbot_models.files import PathLike, as_path
from softbot_models.recordings import marker_file
from softbot_models.recordings.bags.bag import is_bag
from softbot_models.recordings.bags.samples import bag_samples
from softbot_models.recordings.episode import Episode
from softbot_models.recordings.exports import export_episode, reader_for
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.runs import bag_episodes, check_size, csv_runs
from softbot_models.recordings.samples import Sample, csv_samples, episode_samples
from softbot_models.values import instance


def read_samples(path: PathLike, options: ReadOptions | None = None) -> Iterator[Sample]:
    """Yield a recording's messages in the order in which they were recorded.

    A bag or a plain CSV file takes constant memory. Other formats, and two files, are read whole.
    """
    path, options = as_path(path), options or ReadOptions()
    if options.marker_file and options.with_markers:
        return _samples_of_two(path, options)
    if options.marker_file:
        options = marker_file.without_markers(options)
    if is_bag(path):
        return bag_samples(path, options)
    return (
        episode_samples(_episodes(path, options))
        if reader_for(path)
        else csv_samples(path, options)
    )


def read_recording(path: PathLike, options: ReadOptions | None = None) -> list[Episode]:
    """Return the episodes of a bag, or of a CSV, TSV, C3D or MAT file."""
    path = as_path(path)
    options = ReadOptions() if options is None else instance("options", options, ReadOptions)
    if not options.marker_file:
        return _episodes(path, options)
    episodes = _episodes(path, marker_file.without_markers(options))
    return (
        marker_file.with_markers(path, episodes, options)[0] if options.with_markers else episodes
    )


def _episodes(path: Path, options: ReadOptions) -> list[Episode]:
    if is_bag(path):
        return bag_episodes(path, options)
    check_size(path)
    if read := reader_for(path):
        return [export_episode(path, read, options)]
    return csv_runs(path, options).episodes()


def _samples_of_two(path: Path, options: ReadOptions) -> Iterator[Sample]:
    inputs_only = marker_file.without_markers(options)
    with warnings.catch_warnings():
        if is_bag(path):
            warnings.simplefilter("ignore")  # reading its samples gives the same ones
        episodes = _episodes(path, inputs_only)
    episodes, frame_id = marker_file.with_markers(path, episodes, options)
    if not is_bag(path):
        return episode_samples(episodes, frame_id)
    samples = bag_samples(path, marker_file.without_markers(options))
    return marker_file.among(samples, episodes, frame_id)
