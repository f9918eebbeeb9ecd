"""Arm format 3, and the rod behind its motors."""

from dataclasses import replace

import numpy as np
import pytest
from motor_support import PULLEY_ARM, SCALE, pulley_data
from numpy.testing import assert_allclose
from support import MOTOR_ARM

from softbot_models.common import InputError
from softbot_models.rod import (
    Arm,
    Imu,
    Rod,
    Simulator,
    arm_actuator,
    equilibrium,
    load_arm,
    plain_arm,
    save_arm,
    simulate,
    with_motors,
)


def test_an_arm_with_motors_comes_back_as_it_was_saved(tmp_path):
    arm = replace(PULLEY_ARM, imus=[Imu(0.2)], fixed=["gravity", "motors[0].lag"])
    save_arm(arm, tmp_path / "arm.yaml")
    assert load_arm(tmp_path / "arm.yaml") == arm
    assert (arm.to_dict()["format_version"], arm.input_count) == (3, 2)
    assert_allclose(arm.input_range, [[-50, -30], [50, 40]])


def test_no_scale_or_offset_counts_twice():
    pulls = arm_actuator(PULLEY_ARM).steady_outputs(np.array([10.0, -20.0]))
    assert_allclose(plain_arm(PULLEY_ARM).pulled(pulls), 0.001 + SCALE * np.r_[10, -20, -10, 20])
    assert_allclose(plain_arm(PULLEY_ARM).input_range[:, 3], 0.001 + SCALE * np.r_[-40, 30])


def test_a_plain_arm_needs_no_actuator_and_can_be_given_one():
    tendons = [replace(t, pull_scale=-1.0, pull_offset=0.002) for t in MOTOR_ARM.tendons]
    arm = replace(MOTOR_ARM, tendons=tendons)
    assert (arm_actuator(arm), plain_arm(arm)) == (None, arm)
    assert_allclose(with_motors(arm).input_range, arm.input_range)
    pulls = arm_actuator(with_motors(arm)).steady_outputs(arm.input_range)
    assert_allclose(pulls, arm.pulled(arm.input_range))


def test_fixed_pins_all_below_a_path():
    arm = replace(PULLEY_ARM, fixed=["gravity", "mass", "tendons.offset", "motors[1]"])
    pinned = ["gravity[2]", "sections[0].mass", "tendons[3].offset", "motors[1].lag"]
    free = ["payload", "sections[0].length", "tendons[3].pull_offset", "motors[0].lag"]
    assert [path for path in pinned + free if arm.is_fixed(path)] == pinned


def test_fixed_names_a_force_element_by_its_key():
    creep, loop = [{"share": 0.1, "time": t} for t in (1, 9)], [{"share": 0.1, "reach": 0.3}]
    more = {"creep": creep, "hysteresis": loop, "fixed": ["creep[1].time", "hysteresis"]}
    arm = Arm.from_dict({**pulley_data(), **more})
    paths = "elements[0].time", "elements[1].time", "elements[1].share", "elements[2].reach"
    assert [arm.is_fixed(path) for path in paths] == [False, True, False, True]
    assert Arm.from_dict(arm.to_dict()) == arm


@pytest.mark.parametrize(
    ("where", "change", "cause"),
    [
        ((), {"format_version": 2}, "format_version must be 3 for motors"),
        ((), {"fixed": ["gravty"]}, "Did you mean 'gravity'"),
        ((), {"fixed": ["sections[1].mass"]}, "sections has 1 entries, and an index counts from 0"),
        ((), {"fixed": ["payload.x"]}, "payload is a single value"),
        ((), {"fixed": "gravity"}, "fixed must be a list"),
        ((), {"imus": [{"arc_length": 0.4}]}, "imu 1: arc_length 0.4 is beyond"),
        ((), {"motors": [{}, {}, {}]}, "motor 3 winds no tendon"),
        (("tendons", 1), {"motor": 3}, "tendon 2: its motor is 3, and there are 2"),
        (("tendons", 1), {"motor": 0}, "tendon 2: motor must be at least 1"),
        (("tendons", 1), {"motor": None}, "tendon 2 lacks motor"),
        (("tendons", 0), {"pull_scale": 1}, "tendon 1: its motor's range pulls it by 50"),
        (("tendons", 0), {"pull_range": [0.02, 0.03]}, "motor 1: .* leave no room"),
        (("motors", 1), {"lag": 200}, "motor 2: lag must be at most"),
        (("motors", 1), {"range": [1, 0]}, "motor 2: range must rise"),
        (("motors", 1), {"backlash": 70}, "motor 2: a backlash of 70"),
    ],
)
def test_a_bad_description_is_refused_by_key(where, change, cause):
    data = pulley_data()
    (data[where[0]][where[1]] if where else data).update(change)
    with pytest.raises(InputError, match=cause):
        Arm.from_dict(data)


TIMES = 0.01 * np.arange(61)
MOVES = np.repeat([[0.0, 0.0], [30, -10], [5, 20], [8, 20]], [1, 20, 20, 20], axis=0)


def test_the_simulator_runs_the_motors_as_the_model_does():
    tips = simulate(PULLEY_ARM, TIMES, MOVES, [0.3])
    pulls = arm_actuator(PULLEY_ARM).response(MOVES, 0.01)
    assert_allclose(tips, simulate(plain_arm(PULLEY_ARM), TIMES, pulls, [0.3]), atol=5e-4)
    assert_allclose(tips[:4, 0, 0], 0, atol=1e-9)  # the dead time
    assert tips[:, 0, 0].max() > 0.04


def test_it_does_not_matter_how_held_inputs_are_split_into_rows():
    rows = [0, 1, 1, 8, 21, 41, 44, 60]
    tips = simulate(PULLEY_ARM, TIMES[rows], MOVES[rows], [0.3])
    assert_allclose(tips, simulate(PULLEY_ARM, TIMES, MOVES, [0.3])[rows], atol=4e-4)


def test_a_batch_of_arms_rests_behind_each_ones_motors():
    tendons = [replace(t, pull_scale=2 * t.pull_scale) for t in PULLEY_ARM.tendons]
    rod = Rod([PULLEY_ARM, replace(PULLEY_ARM, tendons=tendons)])
    first, second = equilibrium(rod, [[20, -10], [10, -5]])
    assert_allclose(first, second, atol=1e-6)
    assert_allclose(Simulator(rod, [[20, -10], [10, -5]]).q, [first, second])
    with pytest.raises(InputError, match="2 finite inputs, one for each motor"):
        equilibrium(rod, np.zeros(4))
