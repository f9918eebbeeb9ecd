"""Spikes, steps and a second publisher, through the predictor and the monitor."""

import json

import numpy as np
import pytest
from support import SECOND, STEP, smooth_tensions

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor

STAMPS = SECOND + STEP * np.arange(80)
CALM = np.tile([30.0, 5.0, 5.0], (80, 1))


def follow(model, inputs, stamps=STAMPS):
    predictor = Predictor(model)
    states = [predictor.push(int(stamp), row) for stamp, row in zip(stamps, inputs, strict=True)]
    return predictor, states


def unchecked(model, inputs):
    return model.run((STAMPS - SECOND) / SECOND, inputs)[0]


@pytest.mark.parametrize("value", [-150, 15, 33, 196, 1303])
def test_a_spike_leaves_no_trace_and_is_not_ok(model, value):
    inputs = CALM.copy()
    inputs[40, 1] = value
    predictor, states = follow(model, inputs)
    assert states[-1].state == pytest.approx(unchecked(model, CALM)[-1], abs=1e-9)
    (doubted,) = [state for state in states if not state.in_range]
    monitor = Monitor(model, MonitorSettings(start_at_rest=True))
    assert monitor.judge(doubted.stamp, doubted, doubted.stamp)[-1].level == Level.WARN
    health = predictor.health("")
    assert health.values["input spikes"] == 1 and "input 2" in health.message


@pytest.mark.parametrize(("value", "late"), [(0, 0), (25, 0), (40, 1)])
def test_a_step_gives_the_states_that_it_would_unchecked(model, value, late):
    inputs = CALM.copy()
    inputs[40:, 1] = value
    predictor, states = follow(model, inputs)
    assert np.array([s.state for s in states]) == pytest.approx(unchecked(model, inputs), abs=1e-7)
    assert states[40 + late].inputs[1] == value and predictor.doubts.refused == late


@pytest.mark.parametrize("zeros", [1, 3])
def test_zeros_of_a_second_publisher_are_left_out(model, zeros):
    clean = 5 + smooth_tensions(np.arange(80) / 100, seed=1) / 2
    inputs = np.zeros((80, 1 + zeros, 3))
    inputs[:, 0] = clean
    stamps = (STAMPS[:, None] + 2_000_000 * np.arange(1 + zeros)).ravel()
    predictor, states = follow(model, inputs.reshape(-1, 3), stamps)
    used = np.array([state.inputs for state in states]).reshape(inputs.shape)
    assert (used[1:] == clean[1:, None]).all()
    assert predictor.guard.counts["interleaved_zeros"] >= 79 * zeros
    assert not states[-1].in_range and "second publisher" in predictor.health("").message


def test_a_replay_counts_a_spike_and_stays_on_the_markers(shared, softbot):
    status, out, _ = softbot("replay", shared / "input_faults/spike_replay/run.csv", "--json")
    report = json.loads(out)
    assert status == 0 and report["input_faults"]["spikes"] == 1
    assert report["published_error"]["tip_max"] < 0.002 and report["levels"]["WARN"] == 1
