from dataclasses import replace

import numpy as np
import pytest

from softbot_models.backbone.identification.excitation import PullLevels, excitation
from softbot_models.common import InputError
from softbot_models.files import shipped
from softbot_models.rod import load_arm


@pytest.fixture(scope="module")
def motors():
    return load_arm(shipped("config/two_sections.yaml"))


def with_tendons(arm, **changes):
    return replace(arm, tendons=tuple(replace(tendon, **changes) for tendon in arm.tendons))


@pytest.mark.parametrize(("duration", "rate"), [(5, 0.1), (30, 0.01), (60, None)])
def test_pulls_keep_to_their_range_and_rate_and_start_and_end_at_zero(motors, duration, rate):
    script, (least, most) = excitation(motors, duration, rate_limit=rate), motors.input_range
    assert script.duration == duration and not script.inputs[[0, -1]].any()
    assert np.all(script.inputs >= least) and np.all(script.inputs <= most)
    assert np.abs(np.diff(script.inputs, axis=0)).max() <= (rate or 0.04) / 100 * (1 + 1e-9)
    assert np.all(np.ptp(script.inputs, axis=0) > (0.1 if rate else 0.6) * (most - least))


@pytest.mark.parametrize(("gravity", "limit"), [((0, 0, 9.81), 50), ((-9.81, 0, 0), 14)])
def test_the_tendons_neither_fight_nor_all_go_slack(motors, gravity, limit):
    arm = with_tendons(replace(motors, gravity=gravity), max_tension=limit)
    pulls = excitation(arm, 20).inputs[100:-100:20]
    tensions = PullLevels(arm, 0.0, None).tensions(pulls)
    assert 0.3 * limit < tensions.max() < 0.85 * limit
    assert (tensions > 0).sum(axis=1).min() >= 3


def test_the_amplitude_of_pulls_is_in_metres(motors):
    assert 0.005 < np.ptp(excitation(motors, 30, amplitude=0.003).inputs, axis=0).max() < 0.00601
    with pytest.raises(InputError, match="it is in m"):
        excitation(motors, amplitude=20)


def test_a_missing_or_useless_pull_range_is_named(motors):
    with pytest.warns(UserWarning, match="no pull_range for tendon 1, 2"):
        excitation(with_tendons(motors, pull_range=None), 5)
    with pytest.raises(InputError, match=r"its pull_range is 0\.01 to 0\.02"):
        excitation(with_tendons(motors, pull_range=(0.01, 0.02)))
