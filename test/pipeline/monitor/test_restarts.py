"""The monitor after the predictor has restarted."""

import itertools

import numpy as np
import pytest
from support import SECOND, STEP

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.state import Mode
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.samples import TENSIONS, TWIST, Sample

PULL = [10, 0, 0]
RESTARTED = (Level.WARN, Reason.RESTARTED, 0)
FINE = (Level.OK, Reason.NONE, 1)


def verdict(status):
    return status.level, status.reason, status.forces.speed_scale


def phases(statuses):
    return [key for key, _ in itertools.groupby(map(verdict, statuses))]


class Bench:
    def __init__(self, model, predictor=None, **settings):
        self.model, self.stamp = model, 10 * SECOND
        self.predictor = Predictor(model, PredictorSettings(**predictor or {}))
        self.monitor = Monitor(model, MonitorSettings(start_at_rest=True, **settings))

    def step(self, advance=STEP, tensions=PULL, lost=False, rewound=False):
        self.stamp += advance
        state = self.predictor.push(self.stamp, tensions)
        return lost or self.monitor.judge(self.stamp, state, self.stamp, rewound=rewound)[-1]

    def run(self, seconds, **more):
        return [self.step(10 * STEP, **more) for _ in range(round(10 * seconds))]


@pytest.mark.parametrize("lost", [0, 3])
@pytest.mark.parametrize("before", [0.1, 1, 5])
@pytest.mark.parametrize("kind", ["gap", "process", "back"])
def test_a_restart_warns_until_the_motion_has_faded(model, kind, before, lost):
    bench = Bench(model)
    assert phases(bench.run(before)) == [FINE]
    bench.stamp += -SECOND if kind == "back" else SECOND
    if kind == "process":
        bench.predictor = Predictor(model)
    for _ in range(lost):
        bench.step(lost=True)
    statuses = bench.run(5)
    assert phases(statuses) == [RESTARTED, FINE]
    warned = sum(status.level == Level.WARN for status in statuses)
    assert warned / 10 == pytest.approx(model.settling_time, abs=0.15)


def test_a_gap_that_only_the_predictor_minds_is_no_reset(model):
    bench = Bench(model, {"max_gap": 0.02})
    bench.step()
    status = bench.step(3 * STEP)
    assert verdict(status) == RESTARTED and "after 0.03 s without tensions" in status.message


@pytest.mark.parametrize("before", [0.3, 5])
def test_a_process_that_takes_over_without_a_pause_is_a_restart(model, before):
    bench = Bench(model, force_limit=1e5)
    bench.step(tensions=[0, 0, 0])
    bench.run(before)
    bench.predictor = Predictor(model)
    assert verdict(bench.step()) == RESTARTED


def test_lost_states_hiccups_and_a_slow_rate_are_no_restart(model):
    bench = Bench(model)
    statuses = [bench.step(), bench.step(), bench.step(40 * STEP), *bench.run(5)]
    bench.run(1, lost=True)
    assert phases([*statuses, bench.step()]) == [FINE]
    slow = Bench(model, {"max_gap": 2}, timeout=2)
    assert phases(slow.step(SECOND) for _ in range(8)) == [FINE]


def test_an_error_stays_an_error_after_a_restart(model):
    bench = Bench(model)
    bench.step()
    bench.step(SECOND)
    status = bench.step(tensions=[25, 0, 0])
    assert verdict(status) == (Level.ERROR, Reason.OVER_LIMIT, 0) and "restarted" in status.message


def test_a_monitor_that_starts_late_warns_while_a_restarted_predictor_settles(model):
    bench = Bench(model)
    bench.step()
    bench.step(SECOND)
    for wait, expected in [(1, RESTARTED), (4, FINE)]:
        bench.run(wait, lost=True)
        bench.monitor = Monitor(model)
        assert verdict(bench.step()) == expected


def test_a_requested_reset_is_a_rest_once_and_in_either_order(model):
    bench = Bench(model)
    bench.step()
    bench.predictor.reset()
    bench.monitor.restarts.requested(1)
    assert verdict(bench.step(SECOND)) == FINE
    assert verdict(bench.step(SECOND)) == RESTARTED
    bench.predictor.reset()
    assert verdict(bench.step()) == RESTARTED
    bench.monitor.restarts.requested(3)
    assert verdict(bench.step()) == FINE


def test_a_request_does_not_pass_to_the_next_process(model):
    bench = Bench(model)
    bench.run(1)
    bench.monitor.restarts.requested(1)
    bench.predictor, bench.stamp = Predictor(model), bench.stamp + SECOND
    bench.step()
    assert verdict(bench.step(SECOND)) == RESTARTED


@pytest.mark.parametrize("apart", [0.3, 2.0])
def test_two_clocks_are_stale_until_one_has_stopped(model, apart):
    bench, offset = Bench(model), round(apart * SECOND)
    statuses = [bench.step(STEP + offset * (-1) ** index) for index in range(100)]
    assert Level.OK not in {status.level for status in statuses[1:]}
    assert phases(statuses[5:]) == [(Level.STALE, Reason.RESTARTING, 0)]
    assert "clocks" in bench.monitor.health("").message
    assert phases(bench.run(5)) == [(Level.STALE, Reason.RESTARTING, 0), RESTARTED, FINE]


def test_slow_tensions_and_two_predictors_are_named(model):
    bench = Bench(model)
    assert "max_gap" in [bench.step(SECOND) for _ in range(4)][-1].message
    bench = Bench(model)
    bench.run(5)
    for predictor in [Predictor(model), bench.predictor] * 3:
        bench.predictor = predictor
        status = bench.step()
    assert status.level == Level.STALE and "two predictors" in status.message


@pytest.mark.parametrize(
    ("frames", "marker_timeout", "pinned"),
    [(range(200), 0.5, True), (range(0, 200, 3), 0.5, True), ([4], 0.5, False), ([4], 4, False)],
)
def test_markers_end_the_warning_only_once_they_give_the_motion(
    model, frames, marker_timeout, pinned
):
    true, rng = Bench(model), np.random.default_rng(0)
    bench = Bench(model, {"marker_timeout": marker_timeout}, force_limit=1e4)
    bench.step(tensions=[0, 0, 0])
    true.step(tensions=[0, 0, 0])
    true.run(0.6)
    bench.stamp, modes = true.stamp, set()
    for index in range(200):
        expected = true.step().forces.bound_force
        if index in frames:
            seen = model.markers(true.predictor.latest.state).ravel()
            bench.predictor.observe(true.stamp, (seen + rng.normal(0, 1e-4, seen.shape)).tolist())
        status = bench.step()
        modes.add(bench.predictor.latest.mode)
        if verdict(status) != RESTARTED:
            assert status.forces.bound_force == pytest.approx(expected, rel=0.1)
    assert Mode.CORRECTED in modes and verdict(status) == (FINE if pinned else RESTARTED)


def test_a_model_from_data_alone_warns_too(data_model):
    bench = Bench(data_model, arm_mass=0.05)
    assert verdict(bench.step(tensions=[9] * 4)) == FINE
    assert verdict(bench.step(SECOND, [9] * 4)) == RESTARTED


def replayed(model, samples, **monitor):
    outputs = Replay(model, monitor=monitor).run(samples)
    return phases(each.message for each in outputs if isinstance(each.message, Status))


def test_offline_a_jump_back_is_a_rest_only_if_the_clock_jumps_too(model):
    stamps = [SECOND + index * STEP for index in range(40)] * 4
    assert replayed(model, [Sample(TENSIONS, stamp, stamp, PULL) for stamp in stamps]) == [FINE]
    onward = [Sample(TENSIONS, s, SECOND + i * STEP, PULL) for i, s in enumerate(stamps[:60])]
    assert replayed(model, onward) == [FINE, RESTARTED]


def test_the_carrier_alone_does_not_depend_on_the_predictor(model):
    samples = []
    for index in range(50):
        stamp = SECOND + index * 10 * STEP
        samples.append(Sample(TWIST, stamp, stamp, [0.0] * 6))
        samples += [Sample(TENSIONS, stamp, stamp, PULL)] * (index % 10 == 0)
    assert replayed(model, samples, include_arm=False, carrier_mass=9) == [FINE]
