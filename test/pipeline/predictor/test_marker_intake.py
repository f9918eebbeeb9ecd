"""What looks like a fault of the markers and is none, and the predictor's payload."""

from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, SECOND, STEP

from softbot_models.backbone import load_model
from softbot_models.backbone.estimation.load import Cause
from softbot_models.common import InputError
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.state import Mode
from softbot_models.rod import simulate

TIMES = np.arange(400) / 100
#: A rest, a slow pull on one tendon, and a rest again.
PULL = np.outer(5 + 5 * np.sin(np.pi / 2 * np.clip(TIMES - 1, 0, 1)) ** 2, [1, 0, 0])


def follow(predictor, tensions, markers, lead=0, first=0):
    states = []
    for index, (held, seen) in enumerate(zip(tensions, markers, strict=True), first):
        predictor.observe(SECOND + index * STEP + lead, seen.ravel().tolist())
        states.append(predictor.push(SECOND + index * STEP, held))
    return states


def messages(states):
    return [state.load.message for state in states if state.load.cause == Cause.MARKERS]


@pytest.mark.parametrize("decimals", [3, 4, 12])
def test_rounded_markers_of_an_arm_that_rests_and_moves_are_not_frozen(model, decimals):
    markers = model.predict(TIMES, PULL).round(decimals)
    states = follow(Predictor(model, PredictorSettings(marker_noise=3e-4)), PULL, markers)
    assert not messages(states) and {state.mode for state in states[5:]} == {Mode.CORRECTED}


def test_an_arm_at_rest_where_the_model_is_not_is_not_frozen(arm, model):
    held, places = np.tile([10.0, 0, 0], (200, 1)), model.capture.arc_lengths
    pose = simulate(replace(arm, payload=0.003), TIMES[:2], held[:2], places)[0]
    states = follow(Predictor(model), held, [pose] * 200)
    assert not messages(states) and states[-1].mode == Mode.CORRECTED


@pytest.mark.parametrize("frozen", [slice(None), slice(-1, None)])
def test_markers_that_froze_at_rest_are_found_once_the_inputs_move_the_arm(model, frozen):
    markers = model.predict(TIMES, PULL)
    true_tip = markers[200, -1].copy()
    markers[:, frozen] = markers[0, frozen]
    states = follow(Predictor(model), PULL, markers)
    assert not messages(states[:100])
    assert all("repeat" in state.load.message for state in states[200:])
    assert states[200].positions[-1] == pytest.approx(true_tip, abs=1e-3)


def test_a_driver_that_sends_each_frame_three_times_is_not_frozen(model, run):
    markers = np.repeat(run.markers[:300:3], 3, axis=0)
    states = follow(Predictor(model), run.inputs[:300], markers)
    assert not any("repeat" in text for text in messages(states))


@pytest.mark.parametrize("seconds", [0.3, 5, 3600])
def test_a_clock_that_is_ahead_by_any_amount_is_named(model, run, seconds):
    lead = round(seconds * SECOND)
    states = follow(Predictor(model), run.inputs[:60], run.markers[:60], lead)
    assert f"{seconds:.1f} s ahead" in states[30].load.message
    assert Mode.CORRECTED not in {state.mode for state in states}


def test_a_lead_that_the_model_was_fitted_with_is_no_fault(model, run):
    lagged = replace(model, capture=replace(model.capture, lag=0.4))
    states = follow(Predictor(lagged), run.inputs[:150], run.markers[:150], 40 * STEP)
    assert not messages(states) and states[-1].mode == Mode.CORRECTED


def test_markers_wait_for_tensions_that_were_held_up(model, run):
    prompt, predictor = (
        follow(Predictor(model), run.inputs[:200], run.markers[:200]),
        Predictor(model),
    )
    follow(predictor, run.inputs[:50], run.markers[:50])
    for index in range(50, 200):
        predictor.observe(SECOND + index * STEP, run.markers[index].ravel().tolist())
    states = [predictor.push(SECOND + index * STEP, run.inputs[index]) for index in range(50, 200)]
    assert states[-1].positions == pytest.approx(prompt[-1].positions, abs=1e-9)
    assert not messages(states) and not predictor.markers.refused


def test_another_count_is_evenly_spaced_even_if_its_first_message_is_short(model, run):
    predictor, five = Predictor(model), run.markers[:, 1::2]
    short = follow(predictor, run.inputs[:50], five[:50, :-1])
    whole = follow(predictor, run.inputs[50:100], five[50:100], first=50)
    assert Mode.CORRECTED not in {state.mode for state in short} and "NaN" in messages(short)[-1]
    assert not messages(whole) and whole[-1].mode == Mode.CORRECTED


def test_a_payload_outlasts_a_restart_and_another_count_of_markers(arm, model):
    held = np.tile([10.0, 0, 0], (100, 1))
    pose = simulate(replace(arm, payload=0.01), TIMES[:2], held[:2], arm.even_arc_lengths(4))[0]
    predictor = Predictor(model)
    unloaded = predictor.push(0, held[0])
    assert np.linalg.norm(unloaded.positions[-1] - pose[-1]) > 3e-3
    predictor.settings = predictor.settings.changed({"payload": 0.01})
    assert model.for_state(predictor.push(STEP, held[0]).state).payload == 0.01
    predictor.reset()
    states = follow(predictor, held, [pose] * 100)
    for state in states[0], states[-1]:
        assert state.positions[-1] == pytest.approx(pose[-1], abs=5e-4)
        assert model.for_state(state.state).payload == 0.01 and state.load.cause == Cause.NONE
    assert states[-1].mode == Mode.CORRECTED and predictor.health("").values["payload"] == 0.01


def test_a_model_that_cannot_take_a_payload_refuses_it():
    released = load_model(ROOT / "test/formats/model_1.npz")
    with pytest.raises(InputError, match="cannot take a payload"):
        Predictor(released, PredictorSettings(payload=0.01))
    predictor = Predictor(released)
    with pytest.raises(InputError, match="cannot take a payload"):
        predictor.settings = PredictorSettings(payload=0.01)
    assert predictor.settings.payload == 0
