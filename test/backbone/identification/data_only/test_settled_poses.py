from dataclasses import replace

import numpy as np
import pytest
from support import SECOND, tip_rms

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.preparation import (
    looks_settled,
    prepare,
    prepare_settled,
)
from softbot_models.common import InputError
from softbot_models.recordings import Episode, ReadOptions, read_recording, write_bag, write_csv


def poses(count, seed=0, noise=0.0, interval=2.0):
    """Two markers of an arc that two inputs bend, in a frame of their own."""
    rng = np.random.default_rng(seed)
    inputs = rng.uniform(0, 10, (count, 2))
    bend = 0.5 * (inputs - 5)
    size, s = np.linalg.norm(bend, axis=1, keepdims=True), np.array([[0.2], [0.4]])
    angle = size[:, None] * s
    across = (1 - np.cos(angle)) * (bend / size**2)[:, None]
    markers = np.concatenate([across, np.sin(angle) / size[:, None]], axis=-1) + np.arange(3)
    markers += rng.normal(0, noise, markers.shape)
    return Episode.from_rows(interval * np.arange(count), inputs, markers)


def at_rest(model, episode):
    return model.predict(episode.times, episode.inputs, settled=True)


@pytest.mark.parametrize(("count", "most"), [(12, 15), (30, 3), (200, 2)])
def test_the_held_out_error_is_that_of_new_poses(count, most):
    model, fresh = fit_model([poses(count, noise=1e-3)], settled=True), poses(300, 1, 1e-3)
    error = tip_rms(at_rest(model, fresh), fresh.markers)
    assert error < most + 1
    assert error / 2.5 < 1e3 * model.held_out_error < 2.5 * error


def test_a_saved_model_comes_to_its_poses_and_stays_bounded(tmp_path):
    data = poses(30)
    for name in "ab":
        save_model(fit_model([data], settled=True, seed=3), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    model = load_model(tmp_path / "a")
    assert model.settled
    reached = model.markers(model.run(data.times, data.inputs, data.times + 1.9)[0])
    assert np.abs(reached - data.markers).max() < 1e-3
    states, in_range = model.run([0, 1, 2], [[5, 5], [50, -40], [50, -40]])
    assert np.abs(model.markers(states)).max() < 10 and not in_range[-1]


def test_hidden_markers_and_an_idle_input_do_no_harm():
    data = poses(60)
    markers = data.markers.copy()
    markers[::3, 0] = markers[1::5, 1] = np.nan
    data = replace(data, inputs=np.pad(data.inputs, ((0, 0), (0, 1))))
    model = fit_model([data.with_markers(markers)], settled=True)
    assert np.abs(at_rest(model, data) - data.markers).max() < 2e-3


def test_live_markers_correct_the_model():
    data = poses(14, noise=1e-3)
    model, inputs = fit_model([data], settled=True), data.inputs[0]
    seen = at_rest(model, data)[0] + model.held_out_error
    stream = CorrectedStream(model, 0, inputs)
    for stamp in range(SECOND // 50, SECOND, SECOND // 50):
        stream.observe(stamp, seen)
        state = stream.advance(stamp, inputs)
    assert np.abs(model.markers(state) - seen).max() < 0.1 * model.held_out_error


def test_poses_that_show_nothing_are_refused():
    data = poses(20)
    for episode, cause in [
        (poses(11), "seen in 11 poses, and a fit needs 12"),
        (replace(data, inputs=0 * data.inputs), "never change"),
        (data.with_markers(0 * data.markers + 1), "never moved"),
        (data.with_markers(poses(20, seed=5).markers), "belong together"),
    ]:
        with pytest.raises(InputError, match=cause):
            fit_model([episode], settled=True)


def test_a_row_gets_the_markers_last_seen_while_it_acted():
    markers = np.arange(1.0, 6)[:, None, None] * np.ones((1, 3))
    markers[2] = np.nan
    episode = Episode([0, 2, 4, 6], np.eye(4), [-1, 1, 1.9, 6.5, 7], markers)
    np.testing.assert_array_equal(episode.as_poses().markers[:, 0, 0], [2, np.nan, np.nan, 5])
    early = Episode([0, 2, 4], np.eye(3), [1.999, 3.999], markers[:2])
    np.testing.assert_array_equal(early.as_poses().markers[:, 0, 0], [np.nan, 1, 2])


@pytest.mark.parametrize("write", [write_csv, write_bag])
def test_a_pause_loses_no_pose(tmp_path, write):
    data = poses(20, interval=0.5)
    times = data.times + 5000 * (data.times > 3) + 6 * (data.times > 7)
    write([Episode.from_rows(times, data.inputs, data.markers)], tmp_path / "poses")
    (read,) = prepare_settled(read_recording(tmp_path / "poses", ReadOptions(settled=True)))
    np.testing.assert_allclose(read.inputs, data.inputs, atol=1e-5)
    np.testing.assert_allclose(read.markers, data.markers, atol=1e-5)


def test_the_flag_is_suggested_for_poses_and_not_for_motion(run):
    for episode in (poses(20), poses(100)):
        with pytest.raises(InputError, match="--settled"):
            prepare([episode])
    with pytest.warns(UserWarning, match="jump across their range.*--settled"):
        prepare([poses(100, interval=0.01)])
    noisy = replace(run, inputs=np.random.default_rng(0).random(run.inputs.shape))
    assert not looks_settled([run]) and not looks_settled([noisy])


def test_a_brief_swing_at_20_hz_is_no_glitch():
    times = np.arange(200) / 20
    markers = np.zeros((200, 1, 3))
    markers[:, 0, 0] = 0.05 * np.exp(-(((times - 5) / 0.16) ** 2))
    markers[40, 0, 1] = 0.03
    (cleaned,), count = prepare([Episode.from_rows(times, times[:, None], markers)])
    assert count == 1 and np.isnan(cleaned.markers[40]).all()
