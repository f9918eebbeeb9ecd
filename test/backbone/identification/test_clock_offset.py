"""Markers that are on another clock than the inputs."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support import smooth_tensions

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.calibration.rivals import rough_model
from softbot_models.backbone.identification.clock_offset import (
    Synchronisation,
    exact_offset,
    rough_offset,
    shifted,
    warn_of_offsets,
)
from softbot_models.backbone.identification.preparation import marker_noise, prepare
from softbot_models.recordings import Episode, ReadOptions, read_recording, write_csv


def recorded(model, seed, seconds=12):
    times = np.arange(100 * seconds) / 100
    tensions = smooth_tensions(times, seed=seed)
    markers = model.for_markers(3).predict(times, tensions)
    return Episode.from_rows(times, tensions, np.random.default_rng(0).normal(markers, 2e-4))


@pytest.mark.parametrize("offset", [0.8, -3.013, 1.7e9])
def test_an_offset_is_found_roughly_and_then_with_a_model_exactly(model, offset):
    episode = shifted(recorded(model, 1), -offset)
    rough = rough_offset(episode)
    assert rough == pytest.approx(offset, abs=0.1)
    exact = exact_offset(model.for_markers(3), shifted(episode, rough + 0.07))
    assert rough + 0.07 + exact == pytest.approx(offset, abs=5e-4)
    with pytest.warns(UserWarning, match="ahead of" if offset > 0 else "3.0 s behind"):
        warn_of_offsets([episode])


def test_a_lag_is_no_offset_unless_the_clocks_are_unrelated(model):
    late = shifted(recorded(model, 1), -0.3)
    assert rough_offset(late) is None
    assert rough_offset(late, unrelated=True) == pytest.approx(0.3, abs=0.1)


def test_markers_of_another_run_or_of_a_still_arm_have_no_offset(model):
    one, other = recorded(model, 1, 30), recorded(model, 2, 30)
    noise = np.random.default_rng(0).normal(1, 2e-4, one.markers.shape)
    assert rough_offset(one.with_markers(noise)) is None
    assert rough_offset(one.with_markers(np.ones_like(noise))) is None
    assert rough_offset(replace(other, inputs=0 * other.inputs)) is None


def test_two_files_without_dates_have_unrelated_clocks(model, tmp_path):
    write_csv([recorded(model, 1, 1)], path := tmp_path / "run.csv")
    with pytest.warns(UserWarning, match="assumed to start together"):
        assert read_recording(path, ReadOptions(marker_file=path))[0].unrelated_clocks
    given = ReadOptions(marker_file=path, marker_delay=0)
    assert not read_recording(path, given)[0].unrelated_clocks


def test_empty_rows_between_slow_markers_are_no_samples(model):
    markers = (episode := recorded(model, 1)).markers.copy()
    markers[1::2], markers[500:600] = np.nan, np.nan
    (prepared,), _ = prepare([episode.with_markers(markers)])
    assert np.isnan(prepared.markers[:, 0, 0]).sum() == 102
    assert marker_noise([prepared]) == pytest.approx(2e-4, rel=0.2)


@pytest.mark.slow
def test_a_fit_removes_each_recordings_offset_and_keeps_no_lag(model, arm):
    episodes = [shifted(recorded(model, seed, 6), -ahead) for seed, ahead in ((1, 0.8), (2, -3.02))]
    with pytest.warns(UserWarning, match="clock's offset"):
        fitted = fit_model(episodes, arm, method="rod", learn=False)
    assert fitted.report["clock_offsets"] == pytest.approx([0.8, -3.02], abs=1e-3)
    assert fitted.capture.lag == 0 and fitted.held_out_error < 5e-4


@pytest.mark.parametrize("period", [4, 10])
@pytest.mark.parametrize("leaned", [slice(200), slice(-200, None)], ids=["start", "end"])
def test_a_periodic_sweep_stays_on_its_clock_though_one_end_is_disturbed(period, leaned):
    times = np.arange(1000) / 50
    phases = 2 * np.pi * (times[:, None] / period + np.arange(3) / 3)
    tips = 0.1 * np.sin(phases[:, None] + 0.1)
    tips[leaned] += 0.08
    assert rough_offset(Episode.from_rows(times, 9 + 5 * np.sin(phases), tips)) is None


@pytest.mark.slow
@pytest.mark.parametrize("late", [False, True])
def test_an_offset_stays_only_if_it_beats_the_stated_clock(model, arm, monkeypatch, late):
    """The motion is slow, so that a linear map finds the markers' stated clock plausible too."""
    offset, times = np.random.default_rng(0).uniform(0.9, 1.3), np.arange(500) / 50
    tensions = smooth_tensions(times / 6 + 1)
    episode = Episode.from_rows(times, tensions, model.for_markers(3).predict(times, tensions))
    monkeypatch.setattr(f"{Synchronisation.__module__}.rough_offset", lambda *_: offset)
    clocks = Synchronisation([shifted(episode, -offset * late)])
    dropped = clocks.contest(partial(rough_model, arm, Capture.ideal(arm.even_arc_lengths(3))))
    assert dropped != late
    assert clocks.episodes[0].marker_times == pytest.approx(times)
