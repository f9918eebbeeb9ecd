"""A model of settled poses, fed one pose every few seconds."""

from dataclasses import replace

import numpy as np
import pytest
from support import SECOND, STEP

from softbot_models.backbone import Stream, load_model, save_model
from softbot_models.backbone.evaluation import evaluate
from softbot_models.backbone.sampling import pose_rows
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.planner import Planner, PlannerSettings
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings import Episode
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample

TIMES = np.array([1.0, 3, 4, 12, 14.5, 15, 21])
STAMPS = [round(time * SECOND) for time in TIMES]
INPUTS = np.random.default_rng(0).uniform(0, 30, (len(TIMES), 3))


@pytest.fixture(scope="module")
def settled(model):
    return replace(model, capture=replace(model.capture, lag=0.0), settled=True)


def test_the_flag_is_saved_and_part_of_the_id(settled, tmp_path):
    save_model(settled, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert loaded.settled and loaded.id == settled.id != replace(settled, settled=False).id


def test_any_model_predicts_and_scores_a_few_poses(model):
    poses = model.markers(model.system.rest(INPUTS))
    assert model.predict(0 * TIMES, INPUTS, settled=True) == pytest.approx(poses)
    episode = Episode.from_rows(TIMES, INPUTS, poses + np.array([0, 0.002, 0]))
    summary = evaluate(model, [episode], settled=True).summary
    assert summary["tip_rms"] == pytest.approx(0.002) and summary["samples"] == len(TIMES)
    assert summary["episodes"] == 1 and not summary["by_horizon"]["horizons"]
    with pytest.raises(InputError, match="one or more rows"):
        model.settle(INPUTS[0])


def test_markers_belong_to_the_row_before_them_or_just_after():
    assert pose_rows(TIMES, np.array([0, 1, 2.7, 2.99, 3.01, 99])).tolist() == [0, 0, 0, 1, 1, 6]


def test_a_run_equals_a_stream_where_poses_and_motion_alternate(settled):
    times = np.concatenate([start + 0.013 * np.arange(4 * start % 7 + 1) for start in (1, 3, 7, 9)])
    inputs = np.random.default_rng(1).uniform(0, 30, (len(times), 3))
    stream = Stream(settled, SECOND, inputs[0])
    states = [stream.push(round(t * SECOND), u) for t, u in zip(times, inputs, strict=True)]
    assert settled.run(times, inputs)[0] == pytest.approx(np.array(states), abs=1e-6)


def test_each_pose_is_published_at_rest_without_a_restart_or_an_alarm(settled):
    predictor, monitor = Predictor(settled), Monitor(settled, MonitorSettings(start_at_rest=True))
    planner = Planner(settled, PlannerSettings())
    for stamp, inputs in zip(STAMPS, INPUTS, strict=True):
        state = predictor.push(stamp, inputs)
        assert state.state == pytest.approx(settled.system.rest(inputs[None])[0], abs=1e-8)
        assert [status.level for status in monitor.judge(stamp, state, stamp)] == [Level.OK]
        planner.update(state)
        assert planner.present(stamp + 5 * SECOND) is state
    assert predictor.reset_count == monitor.restarts.count == 0
    assert "the motion between settled poses" in monitor.status.message
    assert "pose at rest" in predictor.health("").message
    assert monitor.watchdog == 18 and not monitor.expire(STAMPS[-1] + 17 * SECOND)
    assert monitor.expire(STAMPS[-1] + 19 * SECOND)[0].reason == Reason.OLD_INPUT


def test_a_long_gap_or_a_max_gap_that_was_set_still_restarts(settled):
    for settings, gap in ((PredictorSettings(), 61), (PredictorSettings(max_gap=2), 3)):
        predictor = Predictor(settled, settings)
        predictor.push(SECOND, INPUTS[0])
        assert predictor.push((1 + gap) * SECOND, INPUTS[1]).reset_count == 1


def test_a_stream_or_a_carrier_keeps_the_short_timeouts(settled):
    assert Monitor(settled, MonitorSettings(carrier_mass=1)).timeout == 0.5
    predictor, monitor = Predictor(settled), Monitor(settled, MonitorSettings(start_at_rest=True))
    for index in range(220):
        stamp = SECOND + index * STEP
        monitor.judge(stamp, predictor.push(stamp, INPUTS[int(index > 200)]), stamp)
    assert (monitor.timeout, monitor.watchdog) == (0.5, 1.0)
    stamp += SECOND  # a pause in mid-swing is no rest
    stale, status = monitor.judge(stamp, predictor.push(stamp, INPUTS[1]), stamp)
    assert (stale.level, status.reason) == (Level.STALE, Reason.RESTARTED)
    assert status.forces.speed_scale == 0
    stamp += 5 * SECOND
    assert monitor.judge(stamp, predictor.push(stamp, INPUTS[1]), stamp)[-1].level == Level.OK


@pytest.mark.parametrize("delay", [0, -3_000_000, 3_000_000])
def test_a_replay_scores_every_pose(settled, delay):
    markers = settled.predict(TIMES, INPUTS, settled=True) + np.array([0.001, 0, 0])
    samples = [Sample(TENSIONS, t, t, u.tolist()) for t, u in zip(STAMPS, INPUTS, strict=True)]
    samples += [
        Sample(MARKERS, t + delay, t + delay, seen.ravel().tolist())
        for t, seen in zip(STAMPS, markers, strict=True)
    ]
    replay = Replay(settled, {"use_markers": False})
    outputs = [out.message for out in replay.run(sorted(samples, key=lambda sample: sample.stamp))]
    assert {out.level for out in outputs if isinstance(out, Status)} == {Level.OK}
    summary = replay.tip_error.summary()
    assert summary["samples"] == len(TIMES) - (delay > 0)  # a replay ends with its last tensions
    assert summary["tip_max"] == pytest.approx(0.001)
    assert replay.tip_error.published_summary()["tip_max"] == pytest.approx(0.001)
