from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT, tip_rms

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.estimation.ageing.drift import with_drift
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification import refresh_model
from softbot_models.backbone.identification.refresh.parts import rebuilt, without_correction
from softbot_models.common import InputError
from softbot_models.parameters import with_values
from softbot_models.recordings import Episode, write_csv

TURN = Rotation.from_rotvec([2.0, -1.5, 1.0]).as_matrix()


def released(name):
    return ROOT / f"test/formats/model_{name}.npz"


def recorded(model, seed=0, zero=0.0, moved=True, noise=2e-4):
    """A run of a model whose first input acts higher by a share of its range."""
    rng, (low, high) = np.random.default_rng(seed), np.array(model.report["recorded_range"])
    if model.settled:
        times, shares = np.arange(30.0), rng.uniform(0.1, 0.9, (30, len(low)))
    else:
        times = np.arange(350) / 50
        waves = np.cos(times[:, None] * rng.permutation(np.linspace(2, 7, len(low))))
        shares = 0.5 - 0.35 * waves * np.minimum(times, 1)[:, None] ** 2
    inputs = low + (high - low) * shares
    acting = inputs + zero * (high - low) * np.eye(len(low))[0]
    markers = model.predict(times, acting, settled=model.settled)
    markers = markers @ TURN.T + [1.0, 2.0, -0.5] if moved else markers
    return Episode.from_rows(times, inputs, markers + rng.normal(0, noise, markers.shape))


def miss(model, episode):
    return tip_rms(
        model.predict(episode.times, episode.inputs, settled=model.settled), episode.markers
    )


@pytest.mark.parametrize("name", ["1_filter_bank", "1_linear", "2_play", "2_settled"])
def test_a_model_from_data_follows_a_zero_and_any_move_of_the_cameras(name, tmp_path):
    old = load_model(released(name))
    save_model(refresh_model(old, [recorded(old, zero=0.04)]), tmp_path / "new.npz")
    new, later = load_model(tmp_path / "new.npz"), recorded(old, 1, 0.04, noise=0)
    assert miss(new, later) < 0.5 and new.held_out_error >= 0.999 * old.held_out_error
    assert any("zero of input 1 has moved by -" in c for c in new.report["refresh"]["changes"])
    assert new.errors is not None and np.array_equal(new.input_range, old.input_range)


def test_a_second_refresh_adds_no_states_and_undoes_the_first():
    old = load_model(released("2_play"))
    once = refresh_model(old, [recorded(old, zero=0.04)])
    twice = refresh_model(once, [recorded(old, moved=False)])
    assert twice.system.state_size == once.system.state_size
    assert once.system.drifts and twice.system.drifts
    assert miss(twice, recorded(old, 1, moved=False, noise=0)) < 0.5


def test_the_last_layer_learns_what_no_zero_explains():
    old = load_model(released("2_play"))

    def stretched(episode):
        middle = recorded(old, noise=0).markers.mean(axis=0)
        return replace(episode, markers=middle + (episode.markers - middle) * [1.15, 0.9, 1.0])

    new = refresh_model(old, [stretched(recorded(old))])
    assert "learnt weights" in new.report["refresh"]["changes"][-1]
    assert miss(new, stretched(recorded(old, 1, noise=0))) < 1.0


@pytest.mark.slow
def test_the_command_names_a_softer_section_and_a_slipped_marker(softbot):
    save_model(old := with_drift(load_model(released("2_split"))), "old.npz")
    moduli = {key: getattr(old.arm.sections[0], key) for key in ("youngs_modulus", "shear_modulus")}
    softer = with_values(old.arm, {f"sections[0].{key}": 0.9 * v for key, v in moduli.items()})
    worn = rebuilt(without_correction(old), softer, None)
    offsets = old.capture.offsets.copy()
    offsets[1, 0] += 0.004
    worn = replace(worn, capture=replace(old.capture, offsets=offsets))
    run = recorded(worn)
    run.markers[100:130, -1], run.markers[::23, 0] = np.nan, 5.0
    write_csv([run], "run.csv")
    status, text, errors = softbot(
        "fit", "run.csv", "--from", "old.npz", "-o", "new.npz", "--calibrated-arm", "a.yaml"
    )
    assert status == 0, errors
    assert "section 1 is 10 % softer" in text and "marker 2 has moved by 4.0 mm" in text
    new, later = load_model("new.npz"), recorded(worn, 1, noise=0)
    assert miss(new, later) < 0.5 and new.arm.mass == old.arm.mass and new.thresholds
    times, _, states = corrected_states(new, later)
    assert tip_rms(new.markers(states), later.markers_at(times + new.capture.lag, np.inf)) < 1.0


@pytest.mark.slow
def test_poses_show_which_tendon_has_stretched():
    old = load_model(released("2_settled_rod"))
    new = refresh_model(old, [recorded(old, zero=-0.04)])
    growth = [
        a.pull_offset - b.pull_offset for a, b in zip(old.arm.tendons, new.arm.tendons, strict=True)
    ]
    assert growth[0] > 3 * np.abs(growth[1:]).max() and new.settled
    assert f"tendon 1 is {1e3 * growth[0]:.2f} mm longer" in new.report["refresh"]["changes"]


def test_a_model_that_cannot_be_bettered_is_kept():
    old = load_model(released("2_play"))
    new = refresh_model(old, [recorded(old, moved=False, noise=0)])
    assert miss(new, recorded(old, 1, moved=False, noise=0)) < 1e-6
    assert new.id == old.id and new.report["refresh"]["changes"] == []


def test_another_clock_is_removed_and_does_not_pass_for_a_slow_servo():
    old, times = load_model(released("2_play")), np.arange(750) / 50
    (low, high), rng = old.input_range, np.random.default_rng(0)
    inputs = np.column_stack(
        [
            np.interp(times, np.arange(0, 16, 0.8), rng.uniform(*ends, 20))
            for ends in zip(low, high, strict=True)
        ]
    )
    markers = old.predict(times, inputs) @ TURN.T
    run = Episode.from_rows(times, inputs, markers + rng.normal(0, 2e-4, markers.shape))
    with pytest.warns(UserWarning, match="stamped 2.00"):
        new = refresh_model(old, [replace(run, marker_times=times + 2)])
    assert tip_rms(new.predict(times, inputs), markers) < 1.0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: Episode.from_rows(e.times, e.inputs[:, :2], e.markers), "takes 3 inputs, got 2"),
        (lambda e: replace(e, markers=e.markers[:, 1:]), "has 3 markers, and the recording 2"),
        (lambda e: Episode.from_rows(e.times[:150], e.inputs[:150], e.markers[:150]), "needs 5 s"),
        (lambda e: replace(e, inputs=1000 * e.inputs + 1e5), "far outside"),
    ],
)
def test_a_run_that_is_not_the_models_is_refused(change, message):
    old = load_model(released("2_play"))
    with pytest.raises(InputError, match=message):
        refresh_model(old, [change(recorded(old))])


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("2_play", ["--arm", "arm.yaml"], "--arm does not go with --from"),
        ("2_play", ["--method", "linear"], "--method does not go with --from"),
        ("2_play", ["--arc-lengths", "0.1"], "--arc-lengths does not go with --from"),
        ("2_play", ["--no-learning"], "--no-learning does not go with --from"),
        ("2_play", ["--payload", "0.1"], "--payload does not go with --from"),
        ("2_play", ["--settled"], "without --settled"),
        ("2_settled", [], "set --settled"),
        ("2_play", ["--calibrated-arm", "arm.yaml"], "from data alone"),
        ("1_pi_edmdc", [], "format 1"),
    ],
)
def test_what_contradicts_the_old_model_is_refused(softbot, tmp_path, name, words, message):
    write_csv([recorded(load_model(released("2_play")))], "run.csv")
    status, _, errors = softbot("fit", "run.csv", "--from", released(name), "-o", "new.npz", *words)
    assert status == 2 and message in errors and not (tmp_path / "new.npz").exists()


def test_the_old_model_is_not_overwritten(softbot):
    save_model(old := load_model(released("2_play")), "old.npz")
    write_csv([recorded(old)], "run.csv")
    status, _, errors = softbot("fit", "run.csv", "--from", "old.npz", "-o", "old.npz")
    assert status == 2 and "would replace the input" in errors
