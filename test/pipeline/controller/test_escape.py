"""Getting out of a touch, with simulator, predictor, monitor and controller."""

import math

import numpy as np
import pytest
from supervisor_support import Rig
from support import STEP

from softbot_models.backbone.estimation.load import Cause
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.state import Mode, Sight
from softbot_models.pipeline.status import Reason

Y = np.array([0.0, 1.0, 0.0])
WALL = 0.01  # m along y
INSIDE, OUTSIDE = np.array([-0.031, 0.05, 0.4955]), np.array([-0.031, -0.04, 0.4966])


class Touched(Rig):
    """``force`` gives the N along y on the tip, from its y and that one's rate."""

    def __init__(self, model):
        super().__init__(model, {"marker_noise": 1e-4})
        self.force, self.forces, self.tips = lambda y, rate: 0.0, [], []
        self.run(60)
        self.supervisor.enable(True)

    def run(self, steps, **changes):
        commands = []
        for _ in range(steps):
            if len(self.tips) > 1:
                y, before = self.tips[-1][1], self.tips[-2][1]
                self.forces.append(self.force(y, 100 * (y - before)))
                self.arm.push(self.forces[-1] * Y, self.supervisor.model.arm.length, 0.01)
            commands += list(super().run(1, **changes))
            self.tips.append(self.tip)
        return np.array(commands)

    def speeds(self, steps):
        return 10 * np.linalg.norm(np.diff(self.tips[-steps::10], axis=0), axis=1)


def wall(y, rate):
    return min(-10 * (y - WALL) - 0.2 * rate, 0.0) * (y > WALL)


@pytest.fixture
def at_wall(model):
    rig = Touched(model)
    rig.force = wall
    rig.send(INSIDE)
    rig.run(150)
    assert rig.statuses[-1].reason == Reason.TOUCH and rig.forces[-1] < -0.02
    return rig


@pytest.fixture
def pushed(model):
    """A hand has pushed the tip away from its goal, and the arm has come to rest."""
    rig = Touched(model)
    rig.force = lambda y, rate: -0.08 - 0.2 * rate
    rig.run(120)
    assert rig.statuses[-1].reason == Reason.TOUCH
    return rig


def holds(rig, steps=15, **changes):
    return not np.ptp(rig.run(steps, **changes), axis=0).any() and rig.health.values["holding"]


def aside(rig, y):
    return rig.tip + y * Y


def test_only_a_new_goal_that_lowers_the_force_leads_away_from_a_wall(at_wall):
    rig = at_wall
    assert holds(rig) and "a new goal that lowers the force" in rig.health.message
    for goal in (INSIDE, aside(rig, 0.02), rig.tip + np.array([0.04, 0, 0])):
        rig.send(goal)
        assert holds(rig)
    assert "would not lower the force" in rig.health.message
    before, outcomes = rig.forces[-1], rig.send(OUTSIDE)
    rig.run(10)
    assert "backing out" in rig.health.message and rig.health.level == Level.WARN
    assert not rig.health.values["holding"]
    rig.run(290)
    assert outcomes[0].success and min(rig.forces[-300:]) > 1.15 * before


def test_it_moves_slowly_and_holds_once_the_force_grows(pushed):
    rig, goal = pushed, aside(pushed, -0.06)
    rig.send(goal)
    rig.run(80)
    assert 0.012 < rig.speeds(40).mean() < 0.024
    rig.force = lambda y, rate: -0.11 - 0.2 * rate
    rig.run(15)
    assert holds(rig, 50) and "the force has grown" in rig.health.message
    rig.send(goal + 1e-3)
    assert holds(rig)
    rig.send(goal - 0.02 * Y)
    assert not holds(rig)


def test_the_goal_from_before_the_touch_holds_even_if_it_would_lower_the_force(model):
    rig = Touched(model)
    rig.supervisor.configure(rig.supervisor.settings.changed({"max_speed": 0.01}))
    rig.send(far := np.array([-0.031, -0.12, 0.48]))
    rig.force = lambda y, rate: -0.08 - 0.2 * rate
    rig.run(120)
    assert holds(rig)
    rig.send(far)
    assert holds(rig)


def test_a_hand_that_lets_go_flings_the_arm_no_more_than_under_held_inputs(pushed, model):
    still = Touched(model)
    still.force = pushed.force
    still.run(120)
    pushed.send(aside(pushed, -0.05))
    for rig in (pushed, still):
        rig.run(80)
        rig.force = lambda y, rate: 0.0
        rig.run(100)
    assert pushed.speeds(100).max() < max(1.1 * still.speeds(100).max(), 0.3)
    assert max(status.level for status in pushed.statuses[-100:]) < Level.ERROR


def test_anything_but_a_known_touch_under_fresh_markers_holds(pushed):
    def load(**fields):
        return {"state": lambda s: s._replace(load=s.load._replace(**fields))}

    def status(**fields):
        return {"status": lambda s: s._replace(**fields)}

    rig = pushed
    rig.send(aside(rig, -0.08))
    for fault in (
        *(load(cause=cause) for cause in (Cause.TENDON, Cause.UNKNOWN, Cause.MARKERS)),
        load(force=np.full(3, math.nan)),
        load(force_covariance=np.eye(3)),
        load(arc_length=math.nan),
        load(watched=False),
        load(message=Sight.OVERDUE.value),
        {"state": lambda s: s._replace(mode=Mode.FREE_RUNNING)},
        {"state": lambda s: s._replace(in_range=False)},
        status(level=Level.ERROR),
        status(level=Level.STALE),
        status(reason=Reason.TENDON_FAULT),
        status(reason=Reason.UNEXPLAINED),
        status(message=Sight.LOST.value),
        {"status": lambda s: s._replace(forces=s.forces._replace(speed_scale=0.0))},
    ):
        assert not holds(rig, 4)
        rig.run(1, **fault)
        assert holds(rig, 3, **fault)
    last, state = rig.run(4)[-1], rig.supervisor.interlock.state
    late = state._replace(stamp=state.stamp + STEP)
    assert (rig.supervisor.on_state(late, late.stamp + 9 * STEP) == last).all()


def test_a_new_goal_leads_away_from_an_obstacle_above_that_passes_for_a_payload(model):
    rig, up = Rig(model, {"marker_noise": 1e-4}), np.array([1.0, 0, 0])
    rig.run(60)
    rig.supervisor.enable(True)
    heights, forces = [rig.tip[0]] * 2, []

    def run(steps):
        for _ in range(steps):
            forces.append(wall(heights[-1] - heights[0], 100 * (heights[-1] - heights[-2])))
            rig.arm.push(forces[-1] * up, model.arm.length, 0.01)
            rig.run(1)
            heights.append(rig.tip[0])

    rig.send([0.03, 0, 0.499])
    run(250)
    assert "the load has grown" in rig.health.message and rig.health.values["holding"]
    before, outcomes = forces[-1], rig.send([-0.06, 0, 0.4953])
    run(400)
    assert outcomes[0].success and min(forces[-400:]) > 1.15 * before
