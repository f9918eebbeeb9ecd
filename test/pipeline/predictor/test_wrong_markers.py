"""Each fault of the markers, from the start and in mid-run, as the nodes and a replay see it."""

import numpy as np
import pytest
from support import ROOT, SECOND, STEP

from softbot_models.backbone import load_model
from softbot_models.backbone.estimation.load import Cause
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.state import Mode, State
from softbot_models.recordings import ReadOptions
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample

QUARTER_TURN = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
#: What each makes of (the markers, those as it began), and words of its message.
FAULTS = {
    "frozen tip": (lambda now, first: np.vstack([now[:-1], first[-1:]]), "repeats its last"),
    "frozen body": (lambda now, first: np.vstack([now[:2], first[2:3], now[3:]]), "marker 3"),
    "all frozen": (lambda now, first: first, "all markers repeat"),
    "clock ahead": (lambda now, first: now, "0.8 s ahead"),
    "tip left out": (lambda now, first: now[:-1], "NaN"),
    "body left out": (lambda now, first: np.delete(now, 2, axis=0), "NaN"),
    "shifted": (lambda now, first: now + np.array([0.02, 0, 0]), ""),
    "turned": (lambda now, first: now @ QUARTER_TURN, ""),
    "swapped": (lambda now, first: now[[0, 1, 3, 2, 4]], ""),
}
LASTS = 180  # samples
SHIPPED, FORMAT_1 = "resource/reference_arm", "test/formats/model_1"


@pytest.fixture(scope="module", params=[SHIPPED, pytest.param(FORMAT_1, marks=pytest.mark.slow)])
def five(request):
    """The shipped model and one of format 1, as if it had been fitted on five markers."""
    return load_model(ROOT / f"{request.param}.npz").with_even_markers(5)


def samples(run, fault="", first=0, noise=1e-4):
    seen = run.markers[:, 1::2] + np.random.default_rng(0).normal(0, noise, (len(run.times), 5, 3))
    for index, (markers, tensions) in enumerate(zip(seen, run.inputs, strict=True)):
        stamp = now = SECOND + index * STEP
        if fault and first <= index < first + LASTS:
            markers = FAULTS[fault][0](markers, seen[first])
            stamp += 80 * STEP * (fault == "clock ahead")
        yield Sample(MARKERS, stamp, now, markers.ravel().tolist())
        yield Sample(TENSIONS, now, now, tensions.tolist())


def live(model, messages):
    """Return the states, the monitor's statuses and the predictor's diagnostics."""
    predictor, monitor, outputs = (
        Predictor(model),
        Monitor(model, MonitorSettings(start_at_rest=True)),
        [],
    )
    for topic, stamp, now, values, *_ in messages:
        if topic == MARKERS:
            predictor.observe(stamp, values)
        else:
            state = predictor.push(stamp, values)
            outputs.append((state, monitor.judge(stamp, state, now)[-1], predictor.health("")))
    return tuple(zip(*outputs, strict=True))


def replayed(model, messages):
    outputs = [output.message for output in Replay(model).run(messages)]
    states = [each for each in outputs if isinstance(each, State)]
    statuses = {each.stamp: each for each in outputs if not isinstance(each, State)}
    return states, [statuses[state.stamp] for state in states], ()


def tip_errors(states, run):
    return np.linalg.norm([s.positions[-1] for s in states] - run.markers[:, -1], axis=1)


@pytest.mark.parametrize(
    ("five", "through"),
    [(SHIPPED, live), (SHIPPED, replayed), pytest.param(FORMAT_1, live, marks=pytest.mark.slow)],
    indirect=["five"],
)
@pytest.mark.parametrize("first", [0, 150])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reported_within_a_second_and_ends_by_itself(five, run, fault, first, through):
    states, statuses, healths = through(five, samples(run, fault, first))
    during, errors = slice(first + 100, first + LASTS), tip_errors(states, run)
    assert errors[during].max() < 2e-3
    assert all(health.level > Level.OK for health in healths[during])
    if not (first and "left out" in fault):  # these are only dropped, as if they had stopped
        assert {state.load.cause for state in states[during]} == {Cause.MARKERS}
        assert all(FAULTS[fault][1] in state.load.message for state in states[during])
        assert all(status.level > Level.OK for status in statuses[during])
        assert not healths or states[during][0].load.message in healths[during][0].message
    assert {state.load.cause for state in states[:first]} <= {Cause.NONE}
    assert {(s.load.cause, s.mode) for s in states[-80:]} == {(Cause.NONE, Mode.CORRECTED)}
    assert errors[-80:].max() < 1e-3


@pytest.mark.parametrize(("count", "every"), [(5, 1), (5, 3), (2, 1)])
@pytest.mark.parametrize("first", range(100, 400, 50))
def test_a_start_in_mid_swing_is_no_moved_frame_and_no_touch(model, run, first, count, every):
    seen = np.random.default_rng(0).normal(run.markers[:, 10 // count - 1 :: 10 // count], 2e-4)
    predictor, states = Predictor(model.for_markers(count)), []
    for index in range(first, first + 150):
        if index % every == 0:
            predictor.observe(SECOND + index * STEP, seen[index].ravel().tolist())
        states.append(predictor.push(SECOND + index * STEP, run.inputs[index].tolist()))
    assert {(s.load.cause, s.mode) for s in states[25:]} == {(Cause.NONE, Mode.CORRECTED)}
    tips = [state.positions[-1] for state in states[40:]]
    assert tips == pytest.approx(run.markers[first + 40 : first + 150, -1], abs=2e-3)


@pytest.mark.parametrize(
    ("name", "words", "first", "last"),
    [
        ("frozen_body", "marker 5 repeats", 130, 195),
        ("capture_clock_ahead", "0.8 s ahead", 30, 295),
        ("short_from_start", "4 markers arrive", 5, 95),
    ],
)
@pytest.mark.parametrize("through", [live, replayed])
def test_a_labs_own_bags_show_these_faults(shared, five, name, words, first, last, through):
    messages = read_samples(shared / "lab_files" / name / "bag", ReadOptions())
    states = through(five, messages)[0]
    assert all(words in state.load.message for state in states[first:last])
    assert not any(words in state.load.message for state in states[last + 10 :])
