from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT, smooth_tensions, tip_rms

from softbot_models.backbone import load_model
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.alignment import find_move, in_moved_frame
from softbot_models.recordings import Episode, write_csv

MOVE = np.eye(4)
MOVE[:3, :3], MOVE[:3, 3] = Rotation.from_rotvec([0.3, -0.2, 1.5]).as_matrix(), (0.02, -1.0, 0.3)


def moved(markers):
    return markers @ MOVE[:3, :3].T + MOVE[:3, 3]


def recorded(run, rows, change=moved):
    markers = change(run.markers[rows, 1::2])
    markers = markers + np.random.default_rng(0).normal(0, 2e-4, markers.shape)
    return Episode.from_rows(run.times[rows], run.inputs[rows], markers)


@pytest.mark.parametrize("first", [0, 250])
def test_a_moved_frame_is_found_despite_glitches_gaps_and_a_start_in_motion(
    softbot, model, run, first
):
    episode = recorded(run, slice(first, first + 300))
    episode.markers[50:120, 4] = np.nan
    episode.markers[::17, 2] += 0.04
    episode.markers[200, 1] = 50.0
    write_csv([episode], "moved.csv")
    status, text, _ = softbot("align", "moved.csv", "-o", "aligned.npz")
    assert status == 0 and "mm RMS before" in text and "keeps the id" in text
    aligned = load_model("aligned.npz")
    predicted = aligned.with_even_markers(10).predict(run.times, run.inputs)
    assert tip_rms(predicted, moved(run.markers)) < 0.5 and aligned.id == model.id


def test_a_second_move_adds_to_the_first(model, run):
    once = in_moved_frame(model, MOVE)
    twice = in_moved_frame(once, find_move(once, [recorded(run, slice(300), np.array)]).move)
    assert twice.capture.capture_from_base == pytest.approx(np.eye(4), abs=2e-3)


def test_settled_poses_fix_the_frame(softbot, model):
    times, inputs = np.arange(6.0), np.random.default_rng(0).uniform(0, 25, (6, 3))
    markers = model.predict(times, inputs, settled=True)
    write_csv([Episode.from_rows(times, inputs, moved(markers))], "poses.csv")
    assert softbot("align", "poses.csv", "--settled", "-o", "aligned.npz")[0] == 0
    assert load_model("aligned.npz").capture.capture_from_base == pytest.approx(MOVE, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m[:, [0, 1, 3, 2, 4]], "no move of the capture frame explains"),
        (lambda m: m * (1, -1, 1), "no move of the capture frame explains"),
        (lambda m: np.vstack([m[:150], moved(m[150:])]), "no move of the capture frame explains"),
        (lambda m: 1000 * m, "--length-unit mm"),
        (lambda m: np.nan * m, "no markers"),
    ],
)
def test_what_no_move_explains_is_refused(softbot, tmp_path, run, change, cause):
    write_csv([recorded(run, slice(300), change)], "wrong.csv")
    model = ROOT / "test/formats/model_1.npz"
    status, _, error = softbot("align", "wrong.csv", "--model", model, "-o", "aligned.npz")
    assert status == 2 and cause in error and not (tmp_path / "aligned.npz").exists()


def test_a_straight_arm_does_not_fix_the_frame(softbot, model):
    times, inputs = np.arange(100) / 100, np.zeros((100, 3))
    write_csv([Episode.from_rows(times, inputs, moved(model.predict(times, inputs)))], "rest.csv")
    status, _, error = softbot("align", "rest.csv", "-o", "aligned.npz")
    assert status == 2 and "does not fix the capture frame" in error


def test_a_model_from_data_alone_moves_into_the_new_frame_under_a_new_id(data_model):
    times = np.arange(200) / 50
    inputs = smooth_tensions(times, seed=2, count=4)
    markers = data_model.predict(times, inputs)
    episode = Episode.from_rows(times, inputs, moved(markers))
    aligned = in_moved_frame(data_model, find_move(data_model, [episode]).move)
    assert aligned.id != data_model.id
    assert aligned.predict(times, inputs) == pytest.approx(moved(markers), abs=1e-7)
    off = markers + 1e-3 * np.sin(times)[:, None, None]
    old, new = (
        each.markers(corrected_states(each, replace(episode, markers=seen))[2])
        for each, seen in ((data_model, off), (aligned, moved(off)))
    )
    assert new == pytest.approx(moved(old), abs=1e-4)


@pytest.mark.parametrize("name", ["model_1_bilinear", "model_1_filter_bank", "model_1_linear"])
def test_released_models_from_data_alone_move_exactly(name):
    model = load_model(ROOT / f"test/formats/{name}.npz")
    times = np.arange(50) * model.time_step
    inputs = np.linspace(model.input_range.mean(axis=0), model.input_range[1], 50)
    expected = moved(model.predict(times, inputs))
    assert in_moved_frame(model, MOVE).predict(times, inputs) == pytest.approx(expected, abs=1e-7)
