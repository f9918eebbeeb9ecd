"""What is published is the arm at its own stamp, whichever way inputs and markers are apart."""

from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, SECOND, STEP, tip_rms

from softbot_models.actuators import Actuator, Backlash, Chain, Servo
from softbot_models.backbone import Stream, load_model, save_model
from softbot_models.backbone.estimation.lag import marker_latency
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.io.parts import part_to_dict
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.recordings import Episode, read_recording


def with_capture(model, **changes):
    return replace(model, capture=replace(model.capture, **changes))


def published(model, inputs, markers, every, true=None):
    """Return the tip's RMS error in mm, and the least share that its 95 % interval covers."""
    predictor, states, rng = Predictor(model), [], np.random.default_rng(0)
    for index, (held, seen) in enumerate(zip(inputs, markers, strict=True)):
        if every and index % every == 0:
            noisy = seen + rng.normal(0, 2e-4, seen.shape)
            predictor.observe(SECOND + index * STEP, noisy.ravel().tolist())
        states.append(predictor.push(SECOND + index * STEP, held.tolist()))
    shapes = np.array([state.positions for state in states])
    markers = markers if true is None else true
    deviations = np.sqrt([np.diag(state.tip_covariance) for state in states])
    covered = np.abs(shapes[:, -1] - markers[:, -1]) < 1.96 * deviations
    return tip_rms(shapes, markers), covered.mean(axis=0).min()


@pytest.mark.parametrize(("every", "most"), [(0, 6), (3, 2)])
def test_load_cells_that_are_80_ms_late_are_made_up_for(model, run, every, most):
    late = with_capture(model, lag=-0.08)
    error, covered = published(late, run.inputs[:-8], run.markers[8:], every)
    assert error < most and covered > 0.9


@pytest.mark.parametrize("every", [0, 1])
def test_a_released_model_still_publishes_the_arm_as_late_as_its_markers(run, every):
    released = load_model(ROOT / "test/formats/model_2_rod.npz").for_markers(5)
    late = np.vstack([run.markers[[0] * 3], run.markers[:-3]])
    error = published(with_capture(released, lag=0.03), run.inputs, late, every)[0]
    assert error == pytest.approx(published(released, run.inputs, run.markers, every)[0], abs=0.2)


@pytest.mark.parametrize("every", [0, 1])
def test_a_new_model_publishes_the_present_arm_from_old_markers(model, run, every):
    late = np.vstack([run.markers[[0] * 3], run.markers[:-3]])
    new = with_capture(model, lag=0.03, lag_is_latency=True)
    assert published(new, run.inputs, late, every, run.markers)[0] < 0.6


@pytest.mark.parametrize("cameras", [False, True])
def test_a_saved_model_keeps_whose_lag_it_is(model, tmp_path, cameras):
    save_model(with_capture(model, lag=0.03, lag_is_latency=cameras), tmp_path / "model.npz")
    assert marker_latency(load_model(tmp_path / "model.npz"), 0.01) == 0.03 * cameras


def test_measured_inputs_do_not_delay_the_published_state_by_half_a_step(model):
    servo = part_to_dict(Chain((Servo(*[(0.0,) * 3] * 3), Backlash((0.0,) * 3))), Actuator)
    measured = replace(with_capture(model, lag=0.02, lag_is_latency=True), report={"servo": servo})
    times = np.arange(1000) / 1000
    inputs = 10 + 4 * np.outer(1 - np.cos(8 * times), [1, 0, -1])
    true = model.readout.shape(model.run(times, inputs)[0][::10]).positions
    assert (
        published(measured, inputs[::10], true, 0)[0]
        < 0.2 * published(model, inputs[::10], true, 0)[0]
    )


def test_sampled_inputs_are_interpolated_live_as_offline(model, run, tmp_path):
    save_model(with_capture(model, sampled_inputs=True), tmp_path / "model.npz")
    sampled = load_model(tmp_path / "model.npz")
    times, inputs = run.times[::5], run.inputs[::5]
    stream = Stream(sampled, 0, inputs[0])
    states = [stream.push(index * 5 * STEP, held) for index, held in enumerate(inputs)]
    assert np.array(states) == pytest.approx(sampled.run(times, inputs)[0], abs=1e-8)
    held, interpolated = (m.predict(times, inputs) for m in (model, sampled))
    assert tip_rms(interpolated, run.markers[::5]) < tip_rms(held, run.markers[::5]) / 4


@pytest.mark.slow
def test_a_fit_on_every_fifth_row_invents_no_lag_and_runs_at_the_full_rate(arm, shared):
    (train,), (test,) = (read_recording(shared / f"lab_arm/{n}.csv") for n in ("train", "test"))
    rows = slice(0, 2000, 5)
    slow = Episode.from_rows(train.times[rows], train.inputs[rows], train.markers[rows])
    fitted = fit_model([slow], arm)
    assert abs(fitted.capture.lag) < 1e-3
    assert all(published(fitted, test.inputs, test.markers, every)[0] < 2 for every in (0, 1))
    late = with_capture(fitted, lag=-0.08)
    for every in (0, 1):
        error, covered = published(late, test.inputs[:-8], test.markers[8:], every)
        assert error < 15 and covered > 0.9
