import json
from dataclasses import replace

import numpy as np
import pytest
from support import beginning, brief_training, free_run_error, smooth_tensions, spring_at

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.evaluation import evaluate
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.preparation import prepare
from softbot_models.common import InputError
from softbot_models.files import shipped
from softbot_models.recordings import Episode, write_csv
from softbot_models.rod import Rod, load_arm, simulate
from softbot_models.rod.rotations import rotation

TURN, SHIFT, LAG = rotation(np.array([0.4, -1.9, 0.8])), np.array([1.0, -0.5, 2.0]), 0.043
PLACES = [0.12, 0.27, 0.38, 0.5]


def messy(rod, script, rng):
    """What a capture system in another frame, on a late clock, makes of a run."""
    times = np.sort(
        np.append(script.times, rng.uniform(0, script.duration, len(script.times) // 2))
    )
    held = script.inputs[np.searchsorted(script.times, times, side="right") - 1]
    seen = ~np.isin(times, script.times)
    markers = simulate(rod, times, held, PLACES)[seen] @ TURN.T + SHIFT
    markers += rng.normal(0, 2e-4, markers.shape)
    markers[rng.random(markers.shape[:2]) < 0.01] += 0.03
    markers[rng.random(markers.shape[:2]) < 0.05] = np.nan
    return Episode(script.times, script.inputs, times[seen] + LAG, markers)


@pytest.mark.slow
def test_a_messy_recording_of_another_arm_gives_its_frame_lag_and_motion(arm):
    true = replace(arm, youngs_modulus=0.8 * arm.youngs_modulus, payload=0.003, damping=8e-4)
    rng = np.random.default_rng(0)
    episodes = [messy(Rod(true), excitation(arm, 5, seed=seed), rng) for seed in (1, 2)]
    fitted = fit_model(episodes, arm, PLACES)
    assert fitted.capture.lag == pytest.approx(LAG, abs=1e-3)
    # Only the prior tells a turn of the frame about gravity from a turn of all the holes.
    assert fitted.capture.capture_from_base[:3] == pytest.approx(
        np.column_stack([TURN, SHIFT]), abs=6e-3
    )
    assert fitted.arm.payload / fitted.arm.mass == pytest.approx(true.payload / true.mass, rel=0.1)
    assert fitted.report["glitches"] > 0
    test = excitation(arm, 6, seed=3)
    markers = simulate(true, test.times, test.inputs, PLACES) @ TURN.T + SHIFT
    assert free_run_error(fitted, Episode(test.times, test.inputs, test.times + LAG, markers)) < 1.5


@pytest.mark.slow
def test_the_learnt_term_finds_a_spring_that_the_description_lacks(arm):
    rod = Rod(arm, load=spring_at(Rod(arm), 0.25, np.array([0.0, 6.0, 0.0]), 0.05))
    places, rng = arm.even_arc_lengths(5), np.random.default_rng(0)
    train, test = (excitation(arm, seconds, seed=seconds) for seconds in (4, 6))
    train, test = (e.with_markers(simulate(rod, e.times, e.inputs, places)) for e in (train, test))
    train = train.with_markers(train.markers + rng.normal(0, 2e-4, train.markers.shape))
    errors = [free_run_error(fit_model([train], arm, learn=learn), test) for learn in (True, False)]
    assert errors[0] < errors[1] / 2


@pytest.mark.slow
def test_256_samples_of_the_lab_arm_give_a_millimetre_model(softbot, shared, tmp_path):
    lines = (shared / "lab_arm/train.csv").read_text().splitlines()
    (tmp_path / "short.csv").write_text("\n".join(lines[:257]))
    drawing = shipped("config/reference_arm.yaml")
    status, out, _ = softbot(
        "fit", "short.csv", "-o", "m.npz", "--arm", drawing, "--calibrated-arm", "a.yaml"
    )
    assert status == 0
    assert all(word in out for word in ("lag", "capture frame", "calibrated", "range covered"))
    assert load_arm("a.yaml") == load_model("m.npz").arm
    out = softbot("evaluate", shared / "lab_arm/test.csv", "--model", "m.npz", "--json")[1]
    assert json.loads(out)["tip_rms"] < 1e-3


def test_the_measured_trunk_is_predicted_from_data_alone(trunk_model, shared):
    test = beginning(shared / "trunk/test.csv", 2500)
    summary = evaluate(load_model(trunk_model), [test]).summary
    assert summary["tip_rms"] < 8e-3
    assert summary["short_horizons"]["model"] < 3.2e-3


def test_a_fit_from_data_alone_beats_the_static_baseline(model, data_model):
    times = np.arange(400) / 50
    inputs = smooth_tensions(times + 30, seed=2, count=4)
    inputs[:50] = inputs[0] + (inputs[:50] - inputs[0]) * np.linspace(0, 1, 50)[:, None]
    markers = model.with_even_markers(3).predict(times, inputs[:, :3]) + np.array([1.0, 2.0, 3.0])
    summary = evaluate(data_model, [Episode.from_rows(times, inputs, markers)]).summary
    assert summary["tip_rms"] < min(summary["baselines"].values())
    assert summary["short_horizons"]["model"] < summary["tip_rms"]


@pytest.mark.filterwarnings("ignore:the held-out error")
@pytest.mark.parametrize("method", ["filter-bank", "linear", "bilinear"])
@pytest.mark.slow
@brief_training()
def test_a_fit_repeats_exactly_for_a_seed(model, tmp_path, method):
    times = np.arange(700) / 50
    inputs = smooth_tensions(times, seed=4) / 2
    episode = Episode.from_rows(times, inputs, model.with_even_markers(2).predict(times, inputs))
    for name in "ab":
        save_model(fit_model([episode], method=method, seed=5), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert free_run_error(load_model(tmp_path / "a"), episode) < 15


def test_glitches_are_hidden_and_good_samples_kept(run):
    markers = run.markers.copy()
    markers[[100, 300, 301], 9] += 0.03
    (cleaned,), count = prepare([run.with_markers(markers)])
    assert count == 3 and np.isnan(cleaned.markers[[100, 300, 301], 9]).all()


@pytest.mark.slow
@brief_training()
def test_data_that_shows_nothing_is_refused_with_what_to_record(softbot, run, tmp_path):
    noise = np.random.default_rng(0).normal(0, 2e-4, run.markers.shape)
    unrelated = 0.05 * np.sin(7.3 * run.times**1.5)[:, None, None] * np.ones(run.markers.shape[1:])
    for episode, cause in [
        (run.with_markers(run.markers[0] + noise), "never moved"),
        (replace(run, inputs=0 * run.inputs), "never change"),
        (run.with_markers(run.markers[0] + unrelated), "diverges"),
    ]:
        write_csv([episode], tmp_path / "data.csv")
        status, _, err = softbot("fit", "data.csv", "-o", "model.npz")
        assert status == 2 and cause in err and "softbot excite" in err
        assert not (tmp_path / "model.npz").exists()


def test_wrong_units_and_arc_lengths_are_named(arm, run):
    with pytest.raises(InputError, match="--length-unit mm"):
        fit_model([run.with_markers(1000 * run.markers)], arm)
    with pytest.raises(InputError, match="3 arc lengths for the recording's 10"):
        fit_model([run], arm, [0.1, 0.2, 0.3])
    with pytest.raises(InputError, match="--tension-scale"):
        fit_model([replace(run, inputs=100 * run.inputs)], arm)


@pytest.mark.parametrize(("duration", "rate"), [(3, 70), (20, 4), (60, 500)])
def test_an_excitation_keeps_to_its_limits_and_ramps(arm, duration, rate):
    script = excitation(arm, duration, pretension=2, amplitude=20, rate_limit=rate)
    assert script.duration == duration
    assert not script.inputs[[0, -1]].any()
    assert np.abs(np.diff(script.inputs, axis=0)).max() <= rate / 100 * (1 + 1e-9)
    middle = script.inputs[100:-100]
    assert middle.min() >= 2 and middle.max() <= 22 and np.ptp(middle, axis=0).min() > 1
