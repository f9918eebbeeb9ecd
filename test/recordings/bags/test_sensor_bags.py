"""Load cells, orientations and IMUs in a bag."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

pytest.importorskip("rosbags")
import bag_support as bags

from softbot_models.common import InputError
from softbot_models.recordings import Episode, ReadOptions, TensionMap, read_recording, write_csv
from softbot_models.recordings.bags.bag import open_bag
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.selection.topics import inputs_to_play

NAN, START = np.nan, 1_700_000_000 * 10**9
A, B = [0.6, 0, 0, 0.8], [0, 0.8, 0, 0.6]
INPUTS = {"/tendon_tensions": lambda t: bags.tensions(t, [1, 2])}
DRIVE = {"/joint_states": lambda t: bags.drive(t, ["m1", "m2"], [1, 2], [3, 4])}


@pytest.fixture
def read(tmp_path):
    """Record a message of each topic every 10 ms, and return the measurements and the warnings."""

    def measurements(topics, count=10, **options):
        if not (tmp_path / "bag").exists():
            stamps = [START + k * 10**7 for k in range(count)]
            messages = [(name, t, make(t)) for t in stamps for name, make in topics.items()]
            bags.record(tmp_path / "bag", messages)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            (episode,) = read_recording(tmp_path / "bag", ReadOptions(**options))
        return episode.measurements, "\n".join(str(each.message) for each in caught)

    return measurements


def firsts(measured):
    return {name: series.values[0].tolist() for name, series in measured.items()}


@pytest.mark.parametrize("markers", [0, 2])
def test_convert_keeps_every_sensor_from_a_csv_file_to_a_bag_and_back(softbot, tmp_path, markers):
    times, rng = 1 + np.arange(12) / 100, np.random.default_rng(0)
    turns = Rotation.random(36, random_state=0).as_quat().reshape(12, 12).round(6)
    points = (rng.normal(0, 1e-3, (12, 2, 3)) + np.array([[0, 0, 0.1], [0, 0, 0.2]])).round(6)
    points[3, 0] = turns[3, :4] = NAN
    measured = {
        "commands": (times, np.ones((12, 2))),
        "load_cells": (times[::2], np.tile([1.5, NAN], (6, 1))),
        "orientations": (times, turns[:, :8]),
        "imu2": (times[::3], turns[::3, 8:]),
    }
    episode = Episode.from_rows(times, np.ones((12, 2)), points[:, :markers])
    write_csv([replace(episode, measurements=measured)], tmp_path / "in.csv")
    status, out, err = softbot("convert", "in.csv", "-o", "run.mcap")
    assert (status, err) == (0, "") and "33.33 Hz" in out and "orientation 2" in out
    status, out, err = softbot("convert", "run.mcap", "-o", "out.csv")
    assert (status, err) == (0, "") and "/imu2 (sensor_msgs/Imu)" in out
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "in.csv").read_text()
    of_file, of_bag = (
        sorted(repr(s._replace(values=list(s.values))) for s in read_samples(tmp_path / name))
        for name in ("in.csv", "run.mcap")
    )
    assert of_file == of_bag
    with open_bag(tmp_path / "run.mcap") as bag:
        assert "/tension_commands" not in {topic.name for topic in bag.topics}
        assert inputs_to_play(bag, ReadOptions(), "/arm")["imu2"] == {"/imu2": "/arm/imu2"}


def test_imus_go_by_their_names_without_raw_twins_and_cameras(read):
    def imu(turn):
        return lambda t: bags.imu(t, turn)

    names = {"/s10/data": B, "/s2/data": A, "/s2/data_raw": B, "/camera/imu": B}
    topics = INPUTS | {name: imu(turn) for name, turn in names.items()}
    measured, notes = read(topics)
    assert firsts(measured) == {"imu1": A, "imu2": B}
    assert "took /s2/data, /s10/data" in notes and "left out the IMUs /camera/imu" in notes
    assert firsts(read(topics, imu_topic=["/s10/data", "/s2/data"])[0]) == {"imu1": B, "imu2": A}
    assert read(topics, imu_topic="none") == ({}, "")


def test_a_raw_imu_on_its_own_clock_gives_an_orientation_on_that_of_the_inputs(read):
    raw = {"/imu1": lambda t: bags.imu(t - START + 10**9, force=(0, 9.8, 0), absent=[0])}
    measured, notes = read(INPUTS | raw, 80)
    times, values = measured["imu1"]
    assert times[-1] == pytest.approx(0.79) and "moved them onto that clock" in notes
    assert_allclose(Rotation.from_quat(values[-1]).apply([0, 1, 0]), [0, 0, 1], atol=1e-6)


def test_efforts_are_load_cells_only_beside_positions(read):
    measured, notes = read(DRIVE, motor_driven=True, load_cells=TensionMap(scale=[2]))
    assert firsts(measured) == {"load_cells": [6, 8]} and "took the joints' efforts" in notes
    assert len(measured["load_cells"].times) == 10
    assert read(DRIVE) == read(DRIVE, motor_driven=True, load_cell_topic="none") == ({}, "")
    named, notes = read(DRIVE, motor_driven=True, load_cell_topic="/joint_states")
    assert firsts(named) == {"load_cells": [3, 4]} and not notes


@pytest.mark.parametrize(
    "cells",
    [
        {"/load_cells": lambda _: bags.floats([5, 6])},
        {f"/cell{k}": lambda t, k=k: bags.wrench(t, (0, 0, k + 4)) for k in (2, 1)},
    ],
)
def test_load_cells_on_topics_of_their_own_beat_the_efforts(read, cells):
    assert firsts(read(DRIVE | cells, motor_driven=True)[0]) == {"load_cells": [5, 6]}


def test_load_cells_may_be_a_field_of_the_inputs_own_type(read):
    topics = {"/motors": lambda t: bags.motors(t, [1, 2, 7, 8])}
    inputs, cells = (TensionMap("motors.force", order) for order in ([0, 1], [3, 2]))
    assert firsts(read(topics, tensions=inputs, load_cells=cells)[0]) == {"load_cells": [8, 7]}


@pytest.mark.parametrize(
    "topic, make, why",
    [
        ("/load_cells", lambda _: bags.floats([1, 2, 3]), "not one for each input"),
        ("/load_cells", lambda t: bags.motors(t, [1, 2]), "give --load-cell-field"),
        ("/imu1", bags.imu, "neither an orientation"),
    ],
)
def test_a_sensor_that_cannot_be_used_is_named_and_the_rest_is_read(read, topic, make, why):
    measured, notes = read(INPUTS | {topic: make})
    assert not measured and why in notes


def test_a_sensor_that_a_flag_names_must_give_something(read):
    with pytest.raises(InputError, match="imu1 on /imu: it has neither"):
        read(INPUTS | {"/imu": bags.imu}, imu_topic="/imu")


def test_markers_that_change_places_or_vanish_take_their_orientations_along(read):
    def poses(stamp):
        k = (stamp - START) // 10**7
        order = {4: [2, 1, 0], 6: [0, 2]}.get(k, [0, 1, 2])
        points = [[k * 1e-3, 0, 0.1 + 0.1 * index] for index in order]
        return bags.turned(bags.markers(stamp, points), *([A, A, B][index] for index in order))

    expected = np.tile(A + A + B, (10, 1))
    expected[6, 4:8] = NAN
    assert_array_equal(read(INPUTS | {"/markers": poses})[0]["orientations"].values, expected)
    assert not read({}, no_orientations=True)[0]
