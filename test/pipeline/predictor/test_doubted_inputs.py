"""Spikes, steps and a second publisher, through the predictor and the monitor."""

import json
from itertools import pairwise

import numpy as np
import pytest
from support import SECOND, STEP, smooth_tensions

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.recordings.input_guard import InputGuard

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


def test_rounding_in_a_script_does_not_hold_its_step_back():
    guard, values = InputGuard([[0, 35]]), [0.3] * 9 + [0.1 + 0.2, 20.0]
    verdicts = [guard.judge(row * STEP, [value]) for row, value in enumerate(values)]
    assert verdicts[-1].inputs == [20.0] and not verdicts[-1].doubt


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


@pytest.mark.parametrize("value", [7, 15, 33])
def test_the_monitor_warns_on_the_first_sample_of_a_spike_within_the_range(model, value):
    inputs = CALM + np.random.default_rng(0).normal(0, 0.01, CALM.shape)
    inputs[40, 1] = value
    monitor = Monitor(model, MonitorSettings(start_at_rest=True))
    levels = [monitor.judge(s.stamp, s, s.stamp)[-1].level for s in follow(model, inputs)[1]]
    assert levels[39:42] == [Level.OK, Level.WARN, Level.OK]


def guarded(inputs, encoders=False):
    """Return the inputs that acted in the end, those used at once, the doubts and the counts."""
    guard = InputGuard([(0.0, 35.0)] * 3, encoders)
    verdicts = [guard.judge(STEP * row, values) for row, values in enumerate(inputs.tolist())]
    acted = [after.revised or each.inputs for each, after in pairwise([*verdicts, verdicts[-1]])]
    used, doubted = zip(*((each.inputs, bool(each.doubt)) for each in verdicts), strict=True)
    return np.array(acted), np.array(used), np.array(doubted), guard.counts


def drawn(seed):
    rng, times = np.random.default_rng(seed), np.arange(300)[:, None] / 100
    clean = 12 + 4 * np.sin(3 * times + rng.uniform(0, 6, 3)) + rng.normal(0, 0.02, (300, 3))
    return rng, clean, rng.integers(5, 150), rng.integers(3)


@pytest.mark.parametrize("encoders", [False, True])
def test_no_sample_of_a_spike_is_believed(encoders):
    for seed in range(200):
        rng, clean, row, index = drawn(seed)
        inputs, rows = clean.copy(), slice(row, row + rng.integers(1, 4))
        inputs[rows, index] += (size := rng.choice([-1, 1]) * 10 ** rng.uniform(0.5, 4))
        acted, used, doubted, _ = guarded(inputs, encoders)
        assert np.abs(used - clean)[row].max() < 0.3, seed
        assert doubted[rows].all() and not doubted[:row].any() and not doubted[-1], seed
        if np.abs(acted - clean).max() > 0.6:
            assert abs(size) < 100 and rows.stop > row + 1 and doubted[row : row + 100].all(), seed


def test_a_step_of_a_measured_input_is_at_most_one_sample_late():
    for seed in range(100):
        rng, inputs, row, index = drawn(seed)
        inputs[row:, index] += rng.uniform(-40, 80)
        _, used, doubted, _ = guarded(inputs)
        assert np.array_equal(used[row + 1 :], inputs[row + 1 :]), seed
        assert not doubted[row + 3 :].any(), seed


def test_an_encoders_wrap_is_undone_and_stays_in_doubt():
    for seed in range(100):
        rng, clean, _, index = drawn(seed)
        inputs, side = clean.copy(), rng.choice([-1, 1])
        wrapped = side * (clean[:, index] - 12) > max(side * (clean[:5, index] - 12)) + 0.5
        inputs[wrapped, index] -= side * 35 * 10 ** rng.uniform(0, 3)
        _, used, doubted, counts = guarded(inputs, encoders=True)
        assert np.abs(used - clean).max() < 0.5 and doubted[wrapped].all(), seed
        assert not doubted[~wrapped].any() and (counts["wraps"] or wrapped.sum() < 4), seed
