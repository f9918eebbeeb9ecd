"""The page of `softbot evaluate`, and the data that its figures hold."""

import re
from dataclasses import replace

import numpy as np
import pytest

from softbot_models.backbone.evaluation import evaluate
from softbot_models.cli import report_errors
from softbot_models.cli.report import choose_moments, shapes
from softbot_models.cli.report_errors import ErrorHistory, error_over_time, path
from softbot_models.recordings import Episode, write_csv

pytest.importorskip("matplotlib")


def predicted(model, rows, markers=3, name="", settled=False):
    """Return an episode at 100 Hz in which the model's error is 1 mm."""
    times = np.arange(rows) / 100
    inputs = 3 + 2 * np.sin(times[:, None] * [1, 2, 3][: model.input_count])
    points = model.for_markers(markers).predict(times, inputs, settled=settled)
    return replace(Episode.from_rows(times, inputs, points + np.array([1e-3, 0, 0])), name=name)


def drawn(axes, label):
    (curve,) = [each for each in axes.lines if each.get_label() == label]
    return curve.get_xydata()


@pytest.mark.slow
def test_a_long_recording_keeps_its_peak_and_names_the_part_that_is_drawn(model, monkeypatch):
    monkeypatch.setattr(report_errors, "MAX_POINTS", 300)
    monkeypatch.setitem(report_errors.WINDOW, False, 1.0)
    blind, first, second = (predicted(model, rows) for rows in (9, 201, 301))
    blind.markers[:] = np.nan
    second.markers[150, -1, 0] += 0.049
    result = evaluate(model, [blind, first, second])
    line = ErrorHistory(result.runs, settled=False)
    errors, window = error_over_time(line), path(line)
    peaks = drawn(errors.picture.axes[0], "largest in a bin")
    assert peaks[np.nanargmax(peaks[:, 1])] == pytest.approx([3.5, 50], abs=0.06)
    assert "All 502 samples" in errors.caption and result.unscored == 1
    assert re.search(r"Only part .* 3\.0\d to [34]\.\d\d s .* episode 3", window.caption)
    assert np.nanmax(drawn(window.picture.axes[0], "measured")[:, 1]) == pytest.approx(
        1e3 * second.markers[100:201, -1, 0].max()
    )
    assert choose_moments(line)[201 + 150] == "largest error"


def test_no_line_crosses_a_time_when_the_tip_was_hidden(model):
    episode = predicted(model, 200)
    episode.markers[::2] = np.nan  # rows of inputs alone
    episode.markers[80:120, -1] = np.nan
    line = ErrorHistory(evaluate(model, [episode]).runs, settled=False)
    figure = error_over_time(line)
    errors = drawn(figure.picture.axes[0], "the tip")[:, 1]
    assert np.flatnonzero(np.isnan(errors)).tolist() == [40] and "the 20 samples" in figure.caption
    assert np.delete(errors, 40) == pytest.approx(np.ones(80))
    assert "Only part" not in path(line).caption


def test_the_backbone_is_drawn_in_the_markers_frame(model):
    placement = np.array([[0, 0, 1, 1], [0, 1, 0, 2], [-1, 0, 0, 3], [0, 0, 0, 1.0]])
    moved = replace(model, capture=replace(model.capture, capture_from_base=placement))
    result = evaluate(moved, [predicted(moved, 20)])
    (run,) = result.runs
    assert run.backbone(7)[0] == pytest.approx([1, 2, 3])
    assert run.backbone(7)[-1] == pytest.approx(run.predicted[7, -1], abs=1e-6)
    assert shapes(ErrorHistory(result.runs, settled=False)).picture.axes[0].get_ylabel() == "x (mm)"


def test_a_model_of_data_alone_draws_no_backbone(data_model):
    times, inputs = np.arange(20) / 50, np.ones((20, 4))
    episode = Episode.from_rows(times, inputs, data_model.predict(times, inputs))
    figure = shapes(ErrorHistory(evaluate(data_model, [episode]).runs, settled=False))
    assert "no backbone" in figure.caption


def page_of(softbot, tmp_path, episodes, *flags):
    write_csv(episodes, tmp_path / "run.csv")
    status, _, err = softbot("evaluate", "run.csv", "--report", "page.html", *flags)
    assert (status, err) == (0, "")
    return re.sub(r"base64,[^']*", "", (tmp_path / "page.html").read_text())


@pytest.mark.slow
def test_many_episodes_are_listed_in_part_and_their_names_stay_text(softbot, model, tmp_path):
    episodes = [predicted(model, 5, name=f"<i>$\\{k}$") for k in range(22)]
    episodes[21].markers[2, -1] += 0.01
    page = page_of(softbot, tmp_path, episodes)
    assert "&lt;i&gt;$\\21$" in page and "<i>" not in page and "Only the 20 of 22" in page
    assert page.count("src=") == page.count("src='data:image/png") == 4


@pytest.mark.slow
def test_a_tip_that_was_never_seen_gives_way_to_the_next_marker(softbot, model, tmp_path):
    episode = predicted(model, 60)
    episode.markers[:, -1] = np.nan
    page = page_of(softbot, tmp_path, [episode])
    assert "never seen" in page and "Position of marker 2" in page and "nan" not in page


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--settled"]])
def test_one_sample_of_one_marker_makes_a_page(softbot, model, tmp_path, flags):
    page = page_of(softbot, tmp_path, [predicted(model, 1, markers=1)], *flags)
    assert "1.00 mm RMS" in page and page.count("<img") == 3
