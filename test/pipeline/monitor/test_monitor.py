import itertools
import math

import numpy as np
import pytest
from support import SECOND, STEP

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.status import Reason
from softbot_models.recordings.samples import PLATE, TWIST
from softbot_models.rod import equilibrium

STEP_UP = [[0, 0, 0]] * 5 + [[10, 0, 0]] * 400
FACING_X = (0, math.sqrt(0.5), 0, math.sqrt(0.5))


class Rig:
    """A predictor and a monitor at 100 Hz, on a clock that agrees with the stamps."""

    def __init__(self, model, **settings):
        self.predictor, self.monitor = (
            Predictor(model),
            Monitor(model, MonitorSettings(start_at_rest=True, **settings)),
        )
        self.stamp = SECOND

    def step(self, tensions=(0, 0, 0), twist=None, plate=None, **changes):
        self.stamp += STEP
        for topic, values in ((TWIST, twist), (PLATE, plate)):
            if values is not None:
                self.monitor.surroundings.add(topic, self.stamp, values)
        state = self.predictor.push(self.stamp, tensions)._replace(**changes)
        state = state if self.monitor.settings.include_arm else None
        return self.monitor.judge(self.stamp, state, self.stamp)[-1]

    def run(self, rows, **more):
        return [self.step(row, **more) for row in rows]


def forward(speed):
    return [0, 0, speed, 0, 0, 0]


def test_an_arm_at_rest_is_ok_at_any_tension(model):
    for tensions in itertools.product([-0.3, 0, 17, 35], repeat=3):
        status = Rig(model).step(tensions)
        assert status.level == Level.OK and status.forces.bound_force < 0.5
        assert status.forces.speed_scale == 1


def test_a_step_trips_before_the_arm_has_moved_and_releases_once(model):
    statuses = Rig(model).run(STEP_UP)
    levels = [status.level for status in statuses]
    assert levels.index(Level.ERROR) == 5 and statuses[5].forces.tip_speed < 1e-3
    assert [level for level, _ in itertools.groupby(levels)] == [
        Level.OK,
        Level.ERROR,
        Level.WARN,
        Level.OK,
    ]
    assert max(s.forces.series_force for s in statuses) < 1


def test_the_free_energy_covers_what_the_rod_can_release(model):
    energy, rod, rng = model.energy, model.readout.rod, np.random.default_rng(0)
    before, after = rng.uniform(0, 35, (2, 200, 3))
    true = [
        rod.potential_energy(rod.layout.still(equilibrium(rod, u), after)) for u in (before, after)
    ]
    ratio = energy.free_energy(model.system.rest(before), after) / (true[0] - true[1])
    assert ratio.min() > 1.1 and ratio.max() < 2.2


def test_the_tips_compliance_is_that_of_a_cantilever(model):
    straight = np.outer(np.linspace(0, 0.5, 21), [0, 0, 1])
    expected = 0.5**3 / 3 / model.arm.bending_stiffness
    assert model.energy.compliance(straight) == pytest.approx(
        np.diag([expected, expected, 0]), 2e-3
    )


@pytest.mark.parametrize(
    ("speed", "force", "level"), [(0.1, 189.74, 2), (0.045, 85.38, 1), (0.03, 56.92, 0)]
)
def test_the_carrier_alone_gives_the_scenario(model, speed, force, level):
    status = Rig(model, include_arm=False, carrier_mass=9).step(twist=forward(speed))
    assert status.forces[:2] == pytest.approx((force, force), abs=0.01) and status.level == level
    assert status.forces.speed_scale == pytest.approx(min(1, 100 / force), abs=1e-4)


def test_the_arms_mass_rides_on_the_carrier_and_a_drive_adds_to_both(model):
    status = Rig(model, carrier_mass=9, drive_force=10).step(twist=forward(0.1))
    assert status.forces.bound_force == pytest.approx(
        10 + math.hypot(10, 0.1 * math.sqrt(4e5 * (9 + model.arm.mass)))
    )


def test_a_turning_carrier_swings_the_arm(model):
    status = Rig(model, carrier_mass=1, carrier_inertia=0.01).step(twist=[0, 0, 0, 2, 0, 0])
    assert status.forces.tip_speed == pytest.approx(1.0, abs=0.01)
    assert status.forces.kinetic_energy == pytest.approx(2 * (0.01 + 0.034 * 0.25 / 3), rel=0.01)


def test_parameters_can_choose_and_set_the_series_estimate(model):
    rig = Rig(model, alarm_on="series", carrier_mass=1, series_mass=9, arm_stiffness=1e4)
    status = rig.step(twist=forward(0.1))
    assert status.forces.series_force == pytest.approx(29.63, abs=0.01) and status.level == Level.OK


def test_a_body_region_replaces_the_latch(model):
    status = Rig(model, include_arm=False, carrier_mass=4, body_region="abdomen").step(
        twist=forward(0.1)
    )
    assert (status.forces.bound_force, status.forces.force_limit) == pytest.approx((20, 110))


def test_an_error_can_be_held_until_a_reset(model):
    rig = Rig(model, hold_error=True)
    last = rig.run(STEP_UP)[-1]
    assert (last.level, last.reason, last.forces.speed_scale) == (Level.ERROR, Reason.HELD, 0)
    assert rig.monitor.reset() and rig.step([10, 0, 0]).level == Level.OK


def test_a_force_that_hovers_at_the_limit_does_not_flicker(model):
    rig = Rig(model, include_arm=False, carrier_mass=9)
    levels = {rig.step(twist=forward(0.0527 + 0.002 * (-1) ** i)).level for i in range(100)}
    assert levels == {Level.ERROR}


def test_only_motion_that_can_reach_the_plate_is_judged(model):
    near, far = (
        Rig(model, plate_pose=(x, 0, 0, *FACING_X)).run(STEP_UP[:12]) for x in (0.12, 0.55)
    )
    assert near[-1].level == Level.ERROR and {status.level for status in far} == {Level.OK}
    forces = near[-1].forces
    assert forces.closing_speed > 0.5
    assert forces.time_to_contact == pytest.approx(forces.distance / forces.closing_speed)
    assert far[0].forces.distance == pytest.approx(0.55)


def test_a_carrier_counts_only_while_it_closes_in(model):
    plate = [0, 0, 1.5, 0, 0, 0, 1]
    towards, away, along = (
        Rig(model, carrier_mass=9).step(twist=twist, plate=plate)
        for twist in (forward(0.1), forward(-0.1), [0.1, 0, 0, 0, 0, 0])
    )
    assert [towards.level, away.level, along.level] == [Level.ERROR, Level.OK, Level.OK]
    assert towards.forces.time_to_contact == pytest.approx(10, abs=0.05)


def test_a_moving_carrier_without_a_fresh_pose_may_hit_anywhere(model):
    rig = Rig(model, carrier_mass=9)
    assert rig.step(twist=forward(-0.1), plate=[0, 0, 1.5, 0, 0, 0, 1]).level == Level.OK
    last = rig.run([[0, 0, 0]] * 60, twist=forward(-0.1))[-1]
    assert last.level == Level.ERROR and math.isnan(last.forces.distance)
    fixed = Rig(model, carrier_mass=9, plate_pose=(0, 0, 1.5, 0, 0, 0, 1))
    assert fixed.step(twist=forward(-0.1)).level == Level.ERROR


def test_a_shape_through_the_plate_or_out_of_range_warns(model):
    assert Rig(model, plate_pose=(0, 0, 0.3, 0, 0, 0, 1)).step().reason == Reason.PAST_PLATE
    status = Rig(model).step([40, 0, 0])
    assert (status.level, status.reason) == (Level.WARN, Reason.OUT_OF_RANGE)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_id": "other"}, Reason.WRONG_MODEL),
        ({"velocities": np.full((21, 3), np.nan)}, Reason.INVALID_INPUT),
        ({"positions": np.zeros(0)}, Reason.INVALID_INPUT),
        ({"inputs": np.array([0, np.inf, 0])}, Reason.INVALID_INPUT),
    ],
)
def test_an_invalid_state_is_stale_and_the_next_valid_one_recovers(model, changes, reason):
    rig = Rig(model)
    status = rig.step(**changes)
    assert (status.level, status.reason, status.forces.speed_scale) == (Level.STALE, reason, 0)
    assert rig.step().level == Level.OK


def test_absent_old_and_future_input_is_stale(model):
    monitor = Monitor(model, MonitorSettings(start_at_rest=True))
    state = Predictor(model).push(9 * SECOND, [0, 0, 0])
    assert monitor.status.reason == Reason.NO_INPUT
    reasons = [monitor.judge(state.stamp, state, now * SECOND)[-1].reason for now in (11, 7, 9)]
    assert reasons == [Reason.OLD_INPUT, Reason.FUTURE_INPUT, Reason.NONE]
    assert monitor.expire(9 * SECOND + STEP) == []
    assert [status.reason for status in monitor.expire(10 * SECOND)] == [Reason.OLD_INPUT]


def test_a_configured_carrier_that_is_silent_or_not_finite_is_stale(model):
    rig = Rig(model, carrier_mass=9)
    assert rig.step().reason == Reason.NO_CARRIER
    assert rig.step(twist=forward(0)).level == Level.OK
    assert rig.run([[0, 0, 0]] * 60)[-1].reason == Reason.NO_CARRIER
    assert rig.step(twist=forward(math.nan)).reason == Reason.NO_CARRIER


def test_a_model_without_an_arm_needs_a_mass_and_says_what_is_missing(data_model):
    assert Rig(data_model).step([9] * 4).reason == Reason.NO_MASS
    statuses = Rig(data_model, arm_mass=0.05).run([[9] * 4] + [[25, 9, 9, 9]] * 20)
    assert statuses[0].level == Level.OK and "energy stored in the arm" in statuses[0].message
    assert max(status.forces.bound_force for status in statuses) > 10
