from dataclasses import replace

import numpy as np
import pytest
from support import SECOND, STEP, smooth_tensions, tip_rms

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.state import Mode
from softbot_models.rod import simulate


@pytest.fixture(scope="module")
def other(arm):
    """A run of an arm that the shipped model does not quite describe."""
    times = np.arange(500) / 100
    tensions = smooth_tensions(times, seed=5)
    return tensions, simulate(replace(arm, payload=0.002), times, tensions, arm.even_arc_lengths(5))


def follow(model, tensions, markers, every=1, delay=0, **settings):
    predictor, states = Predictor(model, PredictorSettings(**settings)), []
    for index, held in enumerate(tensions):
        seen = index - delay
        if 0 <= seen < len(markers) and seen % every == 0:
            predictor.observe(SECOND + seen * STEP, markers[seen].ravel().tolist())
        states.append(predictor.push(SECOND + index * STEP, held))
    return predictor, states, np.array([state.positions for state in states])


@pytest.mark.parametrize(
    ("tensions", "cause"),
    [
        ([1, 2], "takes 3 inputs, got 2"),
        ([1, np.nan, 2], "not finite"),
        ([1e9, 0, 0], "far outside"),
    ],
)
def test_bad_tensions_are_dropped_counted_and_explained(model, tensions, cause):
    predictor = Predictor(model)
    assert predictor.push(SECOND, tensions) is None
    assert predictor.health("")[0] == Level.ERROR
    assert predictor.push(SECOND, [1, 2, 3]) is not None
    health = predictor.health("")
    assert health.level == Level.WARN and cause in health.message
    assert health.values["tension messages dropped"] == 1


def test_a_duplicate_is_answered_a_late_one_dropped_and_a_jump_or_gap_resets(model):
    predictor = Predictor(model)
    stamps = [5.0, 5.01, 5.01, 4.95, 5.02, 7.0, 1.0]
    states = [predictor.push(round(t * SECOND), [t, 0, 0]) for t in stamps]
    assert [state and state.reset_count for state in states] == [0, 0, 0, None, 0, 1, 2]
    assert np.abs(states[-1].velocities).max() < 1e-3 and states[-1].mode == Mode.SETTLING


def test_settling_ends_by_itself(model):
    assert follow(model, np.zeros((700, 3)), [])[1][-1].mode == Mode.FREE_RUNNING


@pytest.mark.parametrize(("every", "delay"), [(1, 0), (3, 0), (3, 4)])
def test_markers_correct_a_wrong_model_at_their_own_rate_and_delay(model, other, every, delay):
    tensions, markers = other
    _, states, corrected = follow(model, tensions, markers, every, delay)
    free = follow(model, tensions, [])[2]
    assert tip_rms(corrected[100:], markers[100:]) < tip_rms(free[100:], markers[100:]) / 5
    assert states[-1].mode == Mode.CORRECTED


def test_late_markers_end_in_the_state_that_prompt_ones_give(model, run):
    prompt, late = (
        follow(model, run.inputs[:200], run.markers[:150] + 2e-4, delay=d)[2] for d in (0, 7)
    )
    assert late[-1] == pytest.approx(prompt[-1], abs=5e-6)


def test_hidden_markers_and_glitches_are_ignored(model, run):
    markers = run.markers.copy()
    markers[100:200, 9], markers[200:250, 3], markers[260:270] = np.nan, 0.0, np.nan
    markers[300:303, 9] += 0.02
    markers[400] += 0.03
    predictor, _, corrected = follow(model, run.inputs, markers)
    assert np.abs(corrected[:, -1] - run.markers[:, -1]).max() < 5e-4
    assert predictor.health("").values["glitches ignored"] >= 4


def test_a_glitch_does_not_move_a_model_from_data_alone(data_model):
    times = np.arange(300) / 100
    inputs = smooth_tensions(times, seed=2, count=4)
    markers = data_model.predict(times, inputs)
    clean = follow(data_model, inputs, markers, every=2)[2]
    markers[200, 2] += (0.03, 0.0, 0.03)
    assert np.abs(follow(data_model, inputs, markers, every=2)[2] - clean).max() < 1e-3


@pytest.mark.parametrize("wrong", [lambda m: 1000 * m, lambda m: m + np.array([0, 0, 0.2])])
def test_markers_in_another_unit_or_frame_are_not_used_and_diagnostics_say_so(model, run, wrong):
    predictor, states, shapes = follow(model, run.inputs, wrong(run.markers))
    assert tip_rms(shapes, run.markers) < 0.5 and Mode.CORRECTED not in {s.mode for s in states}
    assert "frame and unit" in predictor.health("").message


def test_when_markers_stop_the_model_runs_free_and_says_so(model, run):
    predictor, states, _ = follow(model, run.inputs, run.markers[:300])
    assert states[299].mode == Mode.CORRECTED and states[-1].mode == Mode.FREE_RUNNING
    assert np.trace(states[299].tip_covariance) < 3e-4**2
    assert np.array_equal(states[-1].tip_covariance, model.tip_covariance)
    assert "markers have stopped" in predictor.health("").message


@pytest.mark.parametrize(("noise", "every"), [(2e-4, 3), (2e-4, 1), (1e-3, 3)])
def test_the_interval_covers_an_arm_and_markers_unlike_the_fits(model, other, noise, every):
    tensions, markers = other
    noisy = markers + np.random.default_rng(0).normal(0, noise, markers.shape)
    _, states, shapes = follow(model, tensions, noisy, every)
    deviations = np.sqrt([np.diag(state.tip_covariance) for state in states])
    covered = (np.abs(shapes[:, -1] - markers[:, -1]) < 1.96 * deviations)[100:].mean(axis=0)
    assert covered.min() > 0.88 and np.median(deviations) < 3 * noise


def test_a_message_with_a_marker_left_out_is_dropped(model, run):
    predictor = follow(model, run.inputs[:50], run.markers)[0]
    predictor.observe(SECOND + 50 * STEP, run.markers[50, 1:].ravel().tolist())
    assert "9 markers, not 10" in predictor.markers.reason
