"""The frames of the plate's pose and the carrier's twist, from a bag through the monitor."""

import itertools
import math

import bag_support as bags
import pytest
from support import SECOND, STEP

from softbot_models.contact.alarm import Level
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.status import Reason, Status
from softbot_models.recordings.reading import read_samples


@pytest.fixture
def judge(model, tmp_path):
    """Returns the last status for a step of tension, with a twist and a plate at its stamp."""
    names = itertools.count()

    def call(pull=0, twist=None, plate=None, predictor=None, **monitor):
        stamp = SECOND + STEP
        messages = [
            ("/tendon_tensions", SECOND, bags.tensions(SECOND, [0, 0, 0])),
            ("/tendon_tensions", stamp, bags.tensions(stamp, [pull, 0, 0])),
        ]
        if twist:
            messages.append(("/carrier_twist", stamp, bags.twist(stamp, *twist)))
        if plate:
            messages.append(("/plate_pose", stamp, bags.plate(stamp, *plate)))
        samples = read_samples(bags.record(tmp_path / f"bag{next(names)}", messages))
        outputs = Replay(model, predictor, monitor).run(samples)
        return [each.message for each in outputs if isinstance(each.message, Status)][-1]

    return call


@pytest.mark.parametrize("frame", ["", "base_link", "/base_link"])
def test_an_empty_frame_is_the_bases(judge, frame):
    status = judge(10, twist=(-0.1, frame), plate=(2, frame), carrier_mass=9)
    assert status.level == Level.OK and status.forces.distance == pytest.approx(1.5, abs=0.01)


def test_a_plate_in_another_frame_may_be_anywhere(judge):
    status = judge(10, plate=(2, "world"), plate_pose=[0, 0, 2, 0, 0, 0, 1])
    assert status.level == Level.ERROR and math.isnan(status.forces.distance)
    assert status.forces.bound_force == judge(10).forces.bound_force > 100
    at_rest = judge(plate=(2, "world"))
    assert (at_rest.level, at_rest.reason) == (Level.WARN, Reason.PLATE_FRAME)
    for each in (status, at_rest):
        assert "'world'" in each.message and "'base_link'" in each.message


@pytest.mark.parametrize(
    "settings", [{}, {"carrier_mass": 9}, {"carrier_mass": 9, "include_arm": False}]
)
def test_a_twist_in_another_frame_is_stale(judge, settings):
    status = judge(twist=(-0.1, "odom"), plate=(2, ""), **settings)
    assert (status.level, status.reason) == (Level.STALE, Reason.CARRIER_FRAME)
    assert "'odom'" in status.message and "'base_link'" in status.message


def test_the_state_names_the_base_frame_or_else_the_parameter_does(judge):
    renamed = {"predictor": {"frame_id": "arm1/base"}, "carrier_mass": 9}
    assert judge(twist=(0.01, "arm1/base"), **renamed).level == Level.OK
    assert judge(twist=(0.01, "base_link"), **renamed).reason == Reason.CARRIER_FRAME
    alone = {"include_arm": False, "carrier_mass": 9, "frame_id": "rover"}
    assert judge(twist=(0.01, "rover"), **alone).level == Level.OK
