"""Zeros that drift after the fit: what is learnt, what is not, and what is reported."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import ROOT, SECOND, STEP, smooth_tensions

from softbot_models.backbone import load_model, planning, save_model
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.ageing import drift
from softbot_models.backbone.estimation.ageing.drift import in_words, with_drift
from softbot_models.backbone.estimation.ageing.free_run import FreeRunCheck
from softbot_models.backbone.estimation.kalman.belief import Measurement, Transition
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.planner import Planner, PlannerSettings
from softbot_models.pipeline.predictor.predictor import Predictor

TIMES = np.arange(1600) / 100
ZEROS = np.array([0.1, -0.1, 0.0])  # N


@cache
def drifting(deaf=False):
    """The shipped model with drift; if ``deaf``, it takes nothing for a touch."""
    model = load_model()
    return with_drift(replace(model, thresholds=Thresholds(1e9, 1e9)) if deaf else model)


def fed(model, zeros, steps=TIMES.size):
    """Return a predictor that has watched an arm with these zeros, and the states."""
    inputs = 3.0 + 0.6 * smooth_tensions(TIMES, seed=3, count=model.input_count)
    markers = model.predict(TIMES, inputs + zeros)
    markers += np.random.default_rng(0).normal(0, 1e-4, markers.shape)
    predictor, states = Predictor(model), []
    for index in range(steps):
        predictor.observe(SECOND + index * STEP, markers[index].ravel().tolist())
        states.append(predictor.push(SECOND + index * STEP, inputs[index].tolist()))
    return predictor, states


def drift_of(model, state):
    return state.state[model.system.layout["drift"]]


def test_a_drift_is_learnt_shown_and_kept_without_markers_until_a_reset():
    model = drifting(deaf=True)
    predictor, states = fed(model, ZEROS)
    last, learnt = states[-1], drift_of(model, states[-1])
    assert learnt - learnt.mean() == pytest.approx(ZEROS, abs=0.015)
    health = predictor.health("")
    assert health.level == Level.OK and last.model_id == model.id
    assert health.values["drift 2"].startswith(f"tendon 2 pulls {-learnt[1]:.2f} N less")
    for index in range(1, 100):
        state = predictor.push(last.stamp + 10 * index * STEP, last.inputs.tolist())
    after_gap = predictor.push(state.stamp + 60 * SECOND, last.inputs.tolist())
    assert after_gap.reset_count == 1
    assert drift_of(model, after_gap) == pytest.approx(learnt, abs=0.01)
    predictor.reset()
    assert not drift_of(model, predictor.push(after_gap.stamp + STEP, last.inputs.tolist())).any()


def test_the_zeros_stand_still_while_a_load_acts():
    model = drifting()
    _, states = fed(model, np.outer(TIMES > 4, [2.0, 0, 0]), steps=1000)
    assert all(state.load.touched for state in states[430:])
    assert np.array_equal(drift_of(model, states[-1]), drift_of(model, states[430]))
    assert np.abs(drift_of(model, states[-1])).max() < 0.02


def test_a_drift_past_the_bounds_is_never_ok_and_names_the_remedy(monkeypatch):
    model = drifting(deaf=True)
    monkeypatch.setattr(drift, "BOUND", 0.03 / np.ptp(model.input_range))
    predictor, states = fed(model, ZEROS, steps=800)
    assert 0.02 < np.abs(drift_of(model, states[-1])).max() <= 0.03
    health, last = predictor.health(""), states[-1]
    assert health.level == Level.WARN and "more than the model adapts to" in health.message
    status = Monitor(model, MonitorSettings()).judge(last.stamp, last, last.stamp)[-1]
    assert status.level != Level.OK and "softbot fit RUN --from MODEL" in status.message
    assert not any(state.load.all_clear for state in states[500:])


def test_a_model_without_drift_is_judged_too():
    model = replace(load_model(), thresholds=Thresholds(1e9, 1e9))
    predictor, _ = fed(model, [3.0, -3.0, 0.0], steps=500)
    assert "from inputs alone the tip is" in predictor.health("").message


def complaints(shifts):
    """Whether the check complains after each step, if markers are off by shares of its limit."""
    model = load_model()
    inputs = model.input_range.mean(axis=0)
    state, check, found = planning.rest_state(model, inputs), FreeRunCheck(model), []
    for index, shift in enumerate(shifts):
        # The corrected state is at the markers, and the free run goes back to the rest.
        moved = state + shift * 0.025 * model.readout.length * tip_push(model, state)
        markers = Measurement(1.0, "markers", model.markers(moved).ravel())
        check.follow(Transition(index, inputs, moved, moved), markers, 1e-4)
        found.append(bool(check.complaint))
    return np.array(found)


def tip_push(model, state):
    """A change of the state that moves the tip by about 1 m."""
    change = planning.tip_jacobian(model.readout, state)[1]
    return change / change.dot(change)


def test_a_far_model_is_found_soon_and_stays_so_until_it_is_clearly_back():
    found = complaints(np.repeat([0.0, 1.3, 0.8, 0.3], [100, 200, 400, 300]))
    assert found[200:700].all() and not found[-1]
    assert not complaints(np.repeat([0.0, 0.8], [100, 400])).any()


def test_a_model_from_data_alone_adapts(data_model):
    model, zeros = replace(data_model, thresholds=Thresholds(1e9, 1e9)), [0.4, -0.4, 0.0, 0.0]
    learnt = drift_of(model, fed(model, zeros)[1][-1])
    assert learnt[0] - learnt[1] == pytest.approx(0.8, abs=0.25)
    assert in_words(model, learnt)[1].startswith("input 2 acts as if")


@pytest.mark.parametrize("name", [None, ROOT / "test/formats/model_2_rod_motor.npz"])
def test_inputs_for_a_target_allow_for_the_states_zeros(name):
    model = with_drift(load_model(name))
    low, high = model.input_range
    state = planning.rest_state(model, (low + high) / 2)
    state[model.system.layout["drift"]][0] = -0.04 * (high - low)[0]

    def tip_under(inputs):
        return model.readout.tip(model.system.settle(state, inputs[None])[0])

    target = tip_under(low + np.linspace(0.4, 0.6, len(low)) * (high - low))
    solution = planning.solve_tensions(model, target, state=state)
    assert tip_under(solution.tensions) == pytest.approx(target, abs=1e-4)
    assert solution.tip == pytest.approx(target, abs=1e-4)

    planner = Planner(model, PlannerSettings(timeout=60))
    planner.update(Predictor(model).push(SECOND, (low + high) / 2)._replace(state=state))
    served, note = planner.solve(SECOND, target, [], [])
    assert not note and tip_under(served.tensions) == pytest.approx(target, abs=1e-4)


def test_drift_is_saved_and_leaves_a_free_run_as_it_was(tmp_path):
    save_model(drifting(), tmp_path / "model.npz")
    loaded, inputs = load_model(tmp_path / "model.npz"), smooth_tensions(TIMES[:50], seed=1)
    assert loaded.id == drifting().id and loaded.system.drifts
    assert loaded.predict(TIMES[:50], inputs) == pytest.approx(
        load_model().predict(TIMES[:50], inputs), abs=1e-12
    )


@pytest.mark.parametrize("name", ["model_1", "model_2_rod_motor", "model_2_play"])
def test_a_model_that_does_not_adapt_has_diagnostics_without_drift(name):
    model = load_model(ROOT / f"test/formats/{name}.npz")
    predictor = Predictor(model)
    predictor.push(SECOND, model.input_range.mean(axis=0).tolist())
    values = predictor.health("").values
    assert "mode" in values and not any(key.startswith("drift") for key in values)
