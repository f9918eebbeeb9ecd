import json
import zipfile

import numpy as np
import pytest
from support import ROOT, SECOND, free_run_error, smooth_tensions

from softbot_models.backbone import Stream, load_model, save_model
from softbot_models.backbone.identification.checks.stability import rough_inputs
from softbot_models.backbone.identification.koopman_terms.split_trials import (
    comes_to_rest,
    trial_inputs,
)
from softbot_models.common import InputError
from softbot_models.recordings import read_recording
from softbot_models.rod.rotations import rotation


def test_the_shipped_model_follows_the_simulator(model, run):
    assert free_run_error(model, run) < 0.5


def test_the_shipped_model_follows_an_independent_solver(model, shared):
    assert free_run_error(model, read_recording(shared / "reference_arm/run.csv")[0]) < 0.3


def test_a_held_signal_gives_the_same_tips_at_any_rate(model):
    held = smooth_tensions(np.arange(150) / 50)
    tips = []
    for repeats in (1, 2, 5, 7, 20):
        stream = Stream(model, SECOND, held[0])
        stamps = SECOND + np.arange(150 * repeats) * SECOND // (50 * repeats)
        states = [stream.push(int(stamp), held[i // repeats]) for i, stamp in enumerate(stamps)]
        tips.append(model.readout.tip(np.array(states[::repeats])))
    assert np.ptp(tips, axis=0).max() < 1e-9


def test_a_stream_and_a_run_agree_at_uneven_stamps(model):
    stamps = np.cumsum(np.random.default_rng(0).integers(1, 25_000_000, 300))
    tensions = smooth_tensions(stamps / 1e9)
    stream = Stream(model, int(stamps[0]), tensions[0])
    states = [stream.push(int(stamp), held) for stamp, held in zip(stamps, tensions, strict=True)]
    assert np.array(states) == pytest.approx(model.run(stamps / 1e9, tensions)[0], abs=1e-7)


def test_the_shape_is_a_backbone_with_its_own_velocities_and_tangents(model, run):
    at = 3.0 + np.array([-1e-3, 0, 1e-3])
    before, now, after = (model.readout.shape(s) for s in model.run(run.times, run.inputs, at)[0])
    chords = np.diff(now.positions, axis=0)
    assert np.linalg.norm(chords, axis=1).sum() == pytest.approx(0.5, abs=1e-4)
    assert (after.positions - before.positions) / 2e-3 == pytest.approx(now.velocities, abs=0.02)
    axis, w = now.orientations[-1, :3], now.orientations[-1, 3]
    tangent = rotation(axis / np.linalg.norm(axis) * 2 * np.arccos(w))[:, 2]
    assert tangent == pytest.approx(chords[-1] / 0.025, abs=0.03)


@pytest.mark.parametrize("name", ["model", "data_model"])
@pytest.mark.slow
def test_steps_sweeps_and_double_tensions_do_not_diverge(request, name):
    fitted = request.getfixturevalue(name)
    inputs = rough_inputs(
        fitted.input_range, round(450 / fitted.time_step), 8, np.random.default_rng(0)
    )
    state, farthest = fitted.system.rest(inputs[0]), 0.0
    centre = fitted.readout.tip(state).mean(axis=0)
    for part in np.array_split(inputs, 100):
        states = fitted.system.rollout(state, part)[0]
        state = states[-1]
        farthest = max(farthest, np.abs(fitted.readout.tip(states) - centre).max())
        assert np.abs(states).max() < 1e4
    assert farthest < 2.0


def test_the_shipped_model_comes_to_rest(model):
    inputs = trial_inputs(model.system, model.input_range, np.random.default_rng(5))
    assert comes_to_rest(model.system, np.vstack([2 * inputs, 0 * inputs]))


def test_outside_its_range_a_model_stays_finite_and_says_so(model):
    tensions = np.repeat([[-0.5, 0, 36], [500, 0, 0]], 100, axis=0)
    states, in_range = model.run(np.arange(200) / 100, tensions)
    assert np.isfinite(model.markers(states)).all()
    assert in_range[:100].all() and not in_range[100:].any()


@pytest.mark.parametrize("name", ["model", "data_model"])
def test_a_saved_model_comes_back_whole(request, tmp_path, name):
    save_model(request.getfixturevalue(name), tmp_path / "a.npz")
    loaded = load_model(tmp_path / "a.npz")
    save_model(loaded, tmp_path / "b.npz")
    assert loaded.id == request.getfixturevalue(name).id
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_a_model_of_format_1_still_predicts_what_it_did():
    kept = load_model(ROOT / "test/formats/model_1.npz")
    (recorded,) = read_recording(ROOT / "test/formats/model_1.csv")
    assert free_run_error(kept, recorded) < 1e-4


def test_a_cut_foreign_or_newer_model_file_is_refused(model, tmp_path):
    path = tmp_path / "model.npz"
    save_model(model, path)
    arrays = dict(np.load(path))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short"):
        load_model(path)
    np.savez(path, weights=np.zeros(3))
    with pytest.raises(InputError, match="did not write it"):
        load_model(path)
    header = {**json.loads(arrays["header"].tobytes()), "format_version": 4}
    np.savez(path, **{**arrays, "header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(InputError, match="newer"):
        load_model(path)


def test_a_pickle_in_a_model_file_is_never_loaded(model, tmp_path):
    save_model(model, tmp_path / "model.npz")
    with (
        zipfile.ZipFile(tmp_path / "model.npz", "a") as archive,
        archive.open("more.npy", "w") as member,
    ):
        np.save(member, np.array([{}], dtype=object), allow_pickle=True)
    with pytest.raises(InputError, match="allow_pickle"):
        load_model(tmp_path / "model.npz")
