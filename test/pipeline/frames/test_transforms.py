"""The transform buffer."""

import math

import numpy as np
import pytest
from support import SECOND
from tf_support import WORLD_FROM_BASE, placed, pose

from softbot_models.pipeline.frames.transforms import PATIENCE, TransformBuffer, UnknownFrame

MS = SECOND // 1000


def sliding(stamps, buffer=None, offset=0):
    """Return a buffer in which `base` is as many metres along x as seconds have passed."""
    buffer = buffer or TransformBuffer()
    for stamp in stamps:
        buffer.add("odom", "base", stamp, [stamp / SECOND + offset, 0, 0, 0, 0, 0, 1])
    return buffer


def x_at(buffer, stamp):
    return buffer.lookup("odom", "base", stamp)[0, 3]


def test_a_lookup_goes_up_one_branch_and_down_another_whatever_the_slashes():
    buffer, mast, camera = TransformBuffer(), placed((0, 1, 2), (1, 0, 0)), placed(turn=(0, 2, 1))
    buffer.add("/world", "base", 0, pose(WORLD_FROM_BASE), static=True)
    buffer.add("mast", "/camera", 0, pose(camera), static=True)
    buffer.add("world", "mast", SECOND, pose(mast))
    expected = np.linalg.inv(WORLD_FROM_BASE) @ mast @ camera
    assert buffer.lookup("/base", "camera", SECOND) == pytest.approx(expected)
    assert buffer.route("base", "camera") == ("world", True)
    assert buffer.route("mast", "camera") == ("mast", False)
    with pytest.raises(UnknownFrame, match="no transform connects 'moon' and 'base'"):
        buffer.lookup("base", "moon", SECOND)


@pytest.mark.parametrize("sign", [1, -1])
def test_poses_are_interpolated_the_shorter_way_in_any_order_of_arrival(sign):
    buffer, end = TransformBuffer(), pose(placed((4, 0, 0), (0, 0, 2)))
    buffer.add("odom", "base", 1200 * MS, [*end[:3], *np.multiply(end[3:], sign * 1.02)])
    buffer.add("odom", "base", 1000 * MS, pose(placed()))
    assert buffer.lookup("odom", "base", 1050 * MS) == pytest.approx(placed((1, 0, 0), (0, 0, 0.5)))


def test_a_pose_holds_for_50_ms_and_no_long_gap_is_bridged():
    buffer = sliding([SECOND, 2 * SECOND, 9 * SECOND])
    assert [x_at(buffer, ms * MS) for ms in (950, 2050, 9050)] == [1, 2, 9]
    for ms in (949, 5000, 9051):
        with pytest.raises(UnknownFrame, match="'base' in 'odom' has no pose near"):
            x_at(buffer, ms * MS)


@pytest.mark.parametrize(("step", "kept"), [(100 * MS, 29 * SECOND), (MS, 3 * SECOND)])
def test_the_history_is_bounded(step, kept):
    buffer = sliding(range(0, 5001 * step, step))
    assert x_at(buffer, 5000 * step - kept) == pytest.approx((5000 * step - kept) / SECOND)
    with pytest.raises(UnknownFrame):
        x_at(buffer, 5000 * step - kept - 2 * SECOND)


def test_after_a_jump_back_the_pass_before_serves_for_a_moment_only():
    buffer = sliding(range(SECOND, 5001 * MS, 100 * MS))
    sliding([SECOND, 1100 * MS], buffer, offset=10)
    assert (x_at(buffer, 1050 * MS), x_at(buffer, 5 * SECOND)) == pytest.approx((11.05, 5))
    sliding([2100 * MS], buffer, offset=10)
    with pytest.raises(UnknownFrame):
        x_at(buffer, 5 * SECOND)
    buffer.forget_after(SECOND)
    with pytest.raises(UnknownFrame):
        x_at(buffer, 2100 * MS)


@pytest.mark.parametrize("stray", [1, 1000 * SECOND])
def test_a_stray_stamp_does_no_harm(stray):
    buffer = sliding([5000 * MS, 5100 * MS, stray, 5200 * MS, 5300 * MS])
    assert x_at(buffer, 5250 * MS) == pytest.approx(5.25)


@pytest.mark.parametrize(
    ("parent", "child", "values", "why"),
    [
        ("odom", "base", [math.nan, 0, 0, 0, 0, 0, 1], "finite"),
        ("odom", "base", [5, 0, 0, 0, 0, 0, math.inf], "finite"),
        ("odom", "base", [5, 0, 0, 0, 0, 0, 0], "norm 0"),
        ("base", "odom", [5, 0, 0, 0, 0, 0, 1], "its own ancestor"),
        ("base", "/base", [5, 0, 0, 0, 0, 0, 1], "its own ancestor"),
        ("", "base", [5, 0, 0, 0, 0, 0, 1], "no name"),
    ],
)
def test_a_bad_transform_is_counted_and_changes_nothing(parent, child, values, why):
    buffer = sliding([SECOND])
    buffer.add(parent, child, SECOND, values)
    assert buffer.tally.refused == 1 and why in buffer.tally.reason
    assert x_at(buffer, SECOND) == 1


def test_only_a_transform_that_may_still_come_is_awaited():
    buffer = sliding([SECOND])
    awaited = [buffer.awaits("base", "odom", ms * MS) for ms in (1000, 1010, 2000)]
    assert awaited == [False, True, False]
    assert not buffer.awaits("base", "odom", 1010 * MS, slack=10 * MS)
    assert buffer.awaits("base", "moon", SECOND)
    assert not buffer.awaits("base", "moon", SECOND + PATIENCE)
