import math

import numpy as np
import pytest
from supervisor_support import Rig
from support import SECOND, STEP

from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.contact.forces import Forces
from softbot_models.contact.spring import peak
from softbot_models.control import ControlError
from softbot_models.pipeline.controller import goal_keeper, supervisor
from softbot_models.pipeline.controller.goal_keeper import Goal
from softbot_models.pipeline.controller.interlock import EnergyLimit
from softbot_models.pipeline.status import Reason

NEAR, FAR = np.array([-0.02, 0.02, 0.4985]), np.array([-0.031, 0.08, 0.4902])
START = [4.0, 4.0, 4.0]
RATE = 40.0  # N/s


@pytest.fixture
def rig(model, monkeypatch):
    """Enabled under the inputs START. The timer repeats held inputs at every step."""
    monkeypatch.setattr(supervisor, "_REPEAT", 0)
    made = Rig(model, max_input_rate=RATE)
    made.arm.command(START)
    made.run(3)
    made.supervisor.enable(True)
    return made


def verdict(level, reason, scale=0.5):
    return lambda s: s._replace(
        level=level, reason=reason, forces=s.forces._replace(speed_scale=scale)
    )


def test_it_sends_nothing_until_enabled_and_forgets_earlier_targets(model):
    rig = Rig(model)
    rig.arm.command(START)
    (refused,) = rig.send(NEAR)
    assert not refused.success and "not enabled" in refused.message
    assert not len(rig.run(5)) and "disabled" in rig.health.message
    rig.supervisor.enable(True)
    assert rig.run(5).tolist() == [START] * 5
    outcomes = rig.send(FAR)
    last = rig.run(10)[-1]
    rig.supervisor.enable(False)
    assert "disabled" in outcomes[0].message and not len(rig.run(5))
    rig.supervisor.enable(True)
    assert (rig.run(5) == last).all()


def test_it_never_starts_from_old_inputs_and_does_not_follow_measured_ones_down(rig):
    rig.supervisor.enable(False)
    rig.run(40, state=lambda _: None)
    with pytest.raises(InputError, match=r"backbone_state is 0\.4 s old"):
        rig.supervisor.enable(True)
    assert not len(rig.run(3, state=lambda s: s._replace(inputs=0.9 * s.inputs)))
    rig.supervisor.enable(True)
    commands = rig.run(10, state=lambda s: s._replace(inputs=0.9 * s.inputs))
    assert commands.tolist() == [START] * 10


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"status": verdict(Level.ERROR, Reason.OVER_LIMIT)}, "ERROR"),
        ({"status": verdict(Level.STALE, Reason.NONE)}, "STALE"),
        ({"status": verdict(Level.WARN, Reason.TOUCH)}, "WARN"),
        ({"status": verdict(Level.WARN, Reason.NO_LOAD)}, "WARN"),
        ({"status": verdict(Level.OK, Reason.NONE, math.nan)}, "speed scale is nan"),
        ({"status": lambda _: None}, "contact_status is"),
        ({"state": lambda _: None}, "backbone_state is"),
        ({"state": lambda s: s._replace(model_id="other")}, "model 'other'"),
        ({"state": lambda s: s._replace(state=s.state * math.nan)}, "not finite"),
        ({"state": lambda s: s._replace(inputs=s.inputs[:2])}, "2 values of inputs"),
        ({"state": lambda s: s._replace(stamp=s.stamp + SECOND // 2)}, "ahead of the clock"),
        ({"state": lambda s: s._replace(reset_count=1)}, "restarted"),
    ],
)
def test_it_holds_and_resumes_without_a_jump(rig, fault, words):
    rig.send(FAR)
    before = np.vstack([rig.run(10), rig.run(30, **fault).reshape(-1, 3)])
    held = rig.run(10, **fault)
    assert len(held) == 10 and (held == before[-1]).all() and held.min() > 0.999
    assert rig.health.level > Level.OK and rig.health.message.startswith("holding")
    assert words in rig.health.message
    after = np.vstack([held, rig.run(110)])
    assert np.abs(np.diff(after, axis=0)).max() <= RATE / 100 + 1e-9
    assert np.ptp(after, axis=0).max() > 1 and not rig.health.values["holding"]


def test_a_late_state_gets_no_new_command_unless_the_delay_is_stated(rig):
    rig.send(FAR)
    last, state = rig.run(10)[-1], rig.supervisor.interlock.state

    def late(steps):
        stamp = state.stamp + steps * STEP
        return rig.supervisor.on_state(state._replace(stamp=stamp), stamp + 5 * STEP)

    assert (late(1) == last).all() and "50 ms late" in rig.health.message
    rig.supervisor.configure(rig.supervisor.settings.changed({"drive_delay": 0.04}))
    assert (late(2) != last).any()


def test_a_silent_wall_clock_holds_under_a_clock_that_stands_still(rig):
    rig.run(2)
    rig.supervisor.configure(rig.supervisor.settings.changed({"watchdog": 1e-9}))
    assert rig.supervisor.on_tick(rig.now).tolist() == START and rig.health.level == Level.STALE


@pytest.mark.parametrize("reason", [Reason.PAYLOAD, Reason.NEAR_LIMIT])
def test_a_known_load_goes_on_at_the_monitors_scale(rig, reason):
    rig.send(FAR)
    rig.run(40, status=verdict(Level.WARN, reason, 0.2))
    start = rig.tip
    rig.run(20, status=verdict(Level.WARN, reason, 0.2))
    assert np.linalg.norm(rig.tip - start) / 0.2 == pytest.approx(0.2 * 0.25, rel=0.2)


def test_a_failed_solve_holds_until_one_succeeds(rig, monkeypatch):
    def fail(*_):
        raise ControlError("no plan")

    rig.send(FAR)
    last = rig.run(10)[-1]
    with monkeypatch.context() as patch:
        patch.setattr(rig.supervisor.controller, "command", fail)
        assert rig.run(3).tolist() == [last.tolist()] * 3
        assert rig.health.level == Level.ERROR and "no plan" in rig.health.message
    assert (rig.run(5)[-1] != last).any() and rig.health.level == Level.WARN


@pytest.mark.slow
def test_an_oscillation_holds_until_it_is_enabled_anew(model):
    rig = Rig(model, {"drive_delay": 0.11}, {"force_limit": 1e6})
    rig.run(2)
    rig.supervisor.enable(True)
    outcomes, messages = rig.send(FAR), []
    while not outcomes and rig.now < 10 * SECOND:
        rig.run(10)
        messages.append(rig.health.message)
    assert any("began to ring" in message for message in messages[:-1])
    assert "drive_lag" in outcomes[0].message and "drive_lag" in rig.health.message
    assert not rig.send(NEAR)[0].success and not np.ptp(rig.run(50), axis=0).any()
    assert rig.health.level == Level.ERROR
    rig.supervisor.enable(True)
    assert "drive_lag" not in rig.health.message.partition("; refused")[0]
    assert not rig.send(NEAR)


@pytest.mark.parametrize(("interval", "expected"), [(STEP // 10, 10), (STEP, 100), (3 * STEP, 100)])
def test_at_most_one_state_of_a_period_gets_a_command(rig, interval, expected):
    state, jitter = rig.supervisor.interlock.state, np.random.default_rng(0).uniform(0, 0.25, 100)
    stamps = [state.stamp + round(interval * (k + 1 + each)) for k, each in enumerate(jitter)]
    sent = [rig.supervisor.on_state(state._replace(stamp=stamp), stamp) for stamp in stamps]
    assert sum(each is not None for each in sent) in (expected, expected + 1)


@pytest.mark.parametrize(
    ("positions", "fields", "words"),
    [
        ([0, math.nan, 0.5], {}, "not finite"),
        ([], {}, "no pose"),
        ([NEAR, FAR], {}, "2 poses and 0 times"),
        ([NEAR, FAR], {"times": [1, 0]}, "times"),
        ([NEAR, FAR], {"times": [0, math.nan]}, "times"),
        (FAR, {"tolerance": -1}, "tolerance"),
        (FAR, {"frame_id": "moon"}, "no transform connects 'moon'"),
    ],
)
def test_a_bad_goal_is_refused_and_the_last_one_stays(rig, monkeypatch, positions, fields, words):
    monkeypatch.setattr(goal_keeper, "_PATIENCE", 0)
    first, kept = rig.send(NEAR), rig.goal
    second = rig.send(positions, **fields)
    rig.supervisor.on_tick(rig.now)
    assert not second[0].success and words in second[0].message and words in rig.health.message
    assert not first and rig.supervisor.goals.active is kept


def test_a_goal_waits_for_its_transform_and_replaces_the_last(rig):
    first = rig.send(FAR)
    rig.run(5)
    second = rig.send([NEAR[1], -NEAR[0], 0], frame_id="table")
    assert not first and not second
    turned = [0, 0, NEAR[2], 0, 0, math.sqrt(0.5), math.sqrt(0.5)]
    rig.supervisor.goals.transforms.add("base_link", "table", 0, turned, static=True)
    rig.supervisor.on_tick(rig.now)
    assert "replaced" in first[0].message and 0.07 < first[0].distance < 0.09
    rig.run(150)
    assert second[0].success and np.linalg.norm(rig.tip - NEAR) < 1e-3


def test_a_pose_gives_its_z_axis_in_the_base_frame():
    goal = Goal([[1, 0, 0, 0, 2, 0, 2]])  # a quarter turn about y, not normalised
    goal.check()
    quarter_about_z = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 3], [0, 0, 0, 1]])
    positions, directions = goal.placed(quarter_about_z)
    assert positions.tolist() == [[0, 1, 3]] and directions.tolist() == [[0, 1, 0]]
    assert Goal(np.zeros((1, 7))).placed(np.eye(4))[1] is None


def test_a_target_out_of_reach_says_by_how_much(rig):
    outcomes = rig.send([-0.032, 0, 0.52])
    rig.run(200)
    assert not outcomes[0].success and outcomes[0].distance == pytest.approx(0.021, abs=1e-3)
    assert "out of reach by 21." in rig.health.message and rig.health.level == Level.WARN
    outcomes = rig.send([-0.032, 0, 0.52], tolerance=0.03)
    rig.run(120)
    assert outcomes[0].success


def test_options_that_do_not_suit_the_model_change_nothing(rig):
    before = rig.supervisor.settings
    with pytest.raises(InputError, match="max_inputs"):
        rig.supervisor.configure(before.changed({"max_inputs": [1, 2]}))
    assert rig.supervisor.settings is before and rig.supervisor.controller.options == before.options


@pytest.mark.parametrize(("stiffness", "drive"), [(4e5, 0), (2.5e4, 0), (4e5, 10), (3e7, 4)])
def test_the_energy_limit_is_learnt_from_the_bound(stiffness, drive):
    def status(energy, k=stiffness, force=drive):
        bound = peak(math.sqrt(2 * k * energy), force)
        return Forces(bound, 0, 30, 1, energy / 4, 3 * energy / 4)

    limit = EnergyLimit()
    for forces in (status(1e-3, 900, 2), status(2e-3, 900, 2), *map(status, (0, 1e-7, 3e-7))):
        limit.update(forces)
    limit.update(Forces(0, 0, 30, 1, 1, 1))  # the plate is out of reach
    limit.update(Forces())
    assert status(limit.joules).bound_force == pytest.approx(30, rel=1e-4)
