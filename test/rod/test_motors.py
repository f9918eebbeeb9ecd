"""Arm format 3, and the rod behind its motors."""

from dataclasses import replace

import numpy as np
import pytest
from motor_support import PULLEY_ARM, SCALE, pulley_data
from numpy.testing import assert_allclose
from support import MOTOR_ARM

from softbot_models.common import InputError
from softbot_models.rod import Arm, Imu, arm_actuator, load_arm, plain_arm, save_arm, with_motors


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
