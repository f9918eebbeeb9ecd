"""Orientations, load cells and IMUs, from one message at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from swinging_imu import swinging, tilt_errors

pytest.importorskip("rosbags")
import bag_support as bags

from softbot_models.common import InputError
from softbot_models.pipeline.parameters.input_settings import InputSettings, as_parameters
from softbot_models.recordings import ReadOptions, TensionMap
from softbot_models.recordings.messages.imu_reader import ImuReader
from softbot_models.recordings.messages.load_cell_reader import EffortReader, LoadCellReader
from softbot_models.recordings.messages.marker_reader import MarkerReader
from softbot_models.recordings.messages.tension_reader import TensionReader

NAN, MS = np.nan, 10**6
A, B, NONE, UPRIGHT = [0.6, 0, 0, 0.8], [0, 0.8, 0, 0.6], [NAN] * 4, [0, 0, 0, 1]


def add(reader, message, topic="a", stamp=1000 * MS):
    return reader.add(topic, message.__msgtype__, message, stamp, stamp)


def test_only_a_body_that_is_seen_and_turned_has_an_orientation():
    points = [[0, 0, 1], [NAN] * 3, [0, 0, 0], [0, 0, 2], [0, 0, 3]]
    message = bags.turned(bags.markers(1, points), A, A, A, UPRIGHT, [0, 8, 0, 6])
    (seen,) = add(MarkerReader(["a"]), message)
    assert_allclose(seen.orientations, A + 3 * NONE + B)
    assert add(MarkerReader(["a"]), bags.markers(1, points))[0].orientations == ()
    assert_allclose(add(MarkerReader(["a"], ["5", "1"]), message)[0].orientations, B + A)


def test_named_bodies_take_their_orientations_along():
    on_tf = bags.turned(bags.frames(1, {"tip": [0, 0, 2], "mid": [0, 0, 1]}), B, A)
    assert add(MarkerReader(["a"], ["mid", "tip"]), on_tf)[0].orientations == A + B
    reader = MarkerReader(["mid", "tip"])
    assert not add(reader, bags.turned(bags.body(1, [0, 0, 2]), B), "tip")
    assert add(reader, bags.turned(bags.body(1, [0, 0, 1]), A), "mid")[0].orientations == A + B


def test_a_body_that_repeats_has_no_orientation():
    reader = MarkerReader(["a"], ["mid", "tip"])
    for k in range(1, 9):
        message = bags.frames(k * 10 * MS, {"mid": [k / 100, 0, 1], "tip": [0, 0, 2]})
        (seen,) = add(reader, bags.turned(message, A, B))
    assert_array_equal(seen.orientations, A + NONE)


def test_a_silent_load_cell_is_nan_and_the_others_go_on():
    reader, rows = LoadCellReader(TensionMap(order=[1, 0], scale=[2]), ["a", "b"]), []
    for k in range(1, 31):
        for topic in "ab" if k < 5 else "a":
            message = bags.wrench(0, (0, 0, 1 + "ab".index(topic)))
            rows += [each.values for each in add(reader, message, topic, k * 10 * MS)]
    assert_array_equal(rows[:8], [[4, 2]] * 5 + [[NAN, 2]] * 3)


def test_errors_name_the_load_cells_own_parameters():
    (sample,) = add(LoadCellReader(TensionMap(order=[5]), ["a"]), bags.floats([1]))
    assert sample.error.startswith("load_cell_order needs index 5")
    assert as_parameters("--load-cell-topic, --imu-topic") == "load_cell_topics, imu_topics"
    with pytest.raises(InputError, match="load_cell_order has a repeated"):
        InputSettings(load_cell_order=(1, 1))
    settings = InputSettings(imu_topics=("none",), load_cell_topics=("f",), load_cell_scale=(2.0,))
    found = settings.reading(ReadOptions(), namespace="/arm")
    assert (found.imu_topic, found.load_cell_topic, found.load_cells.scale) == (
        "none",
        "/arm/f",
        (2,),
    )


@pytest.mark.parametrize("order", [["m2", "m1"], [1, 0]])
@pytest.mark.parametrize("motors", [True, False])
def test_efforts_beside_positions_are_load_cells_in_the_inputs_order(order, motors):
    inputs = TensionReader(TensionMap(order=order, scale=[9]), ["a"], motor_driven=motors)
    reader, found = EffortReader(TensionMap(scale=[2]), inputs), []
    for efforts in ([0, 0], [], [NAN, NAN], [3, 4], [0, NAN]):
        message = bags.drive(1, ["m1", "m2"], [1, 2], efforts)
        add(inputs, message)
        found += [each.values for each in add(reader, message)]
    assert_array_equal(found, [[8, 6], [NAN, 0]] * motors)
    other = bags.drive(1, ["wheel"], [1], [5])
    add(inputs, other)
    assert not add(reader, other)


def test_an_imus_own_orientation_is_taken_and_never_mixed_with_the_filters():
    reader, up = ImuReader(), (0, 0, 9.8)
    assert reader.add(bags.imu(0, A, force=up), 0) == A and not reader.note
    assert not any(reader.add(bags.imu(0, force=up), k * 10 * MS) for k in range(100))
    assert "stopped" in reader.note


@pytest.mark.parametrize("unfilled", [{"turn": A, "absent": [0]}, {"turn": [0] * 4}, {}])
@pytest.mark.parametrize("up", [(0, 0, -1), (0.6, 0, 0.8)])
def test_without_an_orientation_up_is_found_at_rest_and_anew_after_a_gap(unfilled, up):
    reader = ImuReader()
    for start, axis in ((5000, up), (0, (0, 1, 0))):
        message = bags.imu(0, rates=(0.01, -0.01, 0.02), force=9.81 * np.array(axis), **unfilled)
        turns = [reader.add(message, (start + 10 * k) * MS) for k in range(200)]
        assert not turns[0] and turns[80]
        assert_allclose(Rotation.from_quat(turns[-1]).apply(axis), [0, 0, 1], atol=2e-3)
        assert (
            Rotation.from_quat(turns[-1]) * Rotation.from_quat(turns[100]).inv()
        ).magnitude() < 3e-3


@pytest.mark.parametrize(
    "fields, why",
    [
        ({"force": (0, 0, 9.8), "absent": [1]}, "neither"),
        ({"force": (0, 0, 1)}, "not in m/s"),
        ({"force": (0, 0, 9.8), "rates": (NAN, 0, 0)}, "not finite"),
    ],
)
def test_an_imu_that_gives_nothing_says_why(fields, why):
    reader = ImuReader()
    assert not any(reader.add(bags.imu(0, **fields), k * 10 * MS) for k in range(100))
    assert why in reader.note


@pytest.mark.parametrize("rest", [0, 2])
def test_the_tilt_of_a_swinging_arm_is_found_despite_its_own_acceleration(rest):
    times, true, rates, forces = swinging(11, 25, rest)
    reader = ImuReader()
    turns = [
        reader.add(bags.imu(0, rates=rate, force=force), round(time * 1e9))
        for time, rate, force in zip(times, rates.tolist(), forces.tolist(), strict=True)
    ]
    given = np.flatnonzero([bool(turn) for turn in turns])
    errors = tilt_errors(true[given], Rotation.from_quat([turns[row] for row in given]))
    assert times[given[0]] < (1 if rest else 15) and np.sqrt(np.mean(errors**2)) < 0.6
    assert np.abs(np.linalg.norm(forces, axis=1) - 9.81).max() > 2
