"""Load cells, orientations and IMUs in a CSV file."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softbot_models.common import InputError
from softbot_models.recordings import Episode, ReadOptions, TensionMap, read_recording, write_csv
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.samples import episode_samples

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan
A, B = [0.6, 0, 0, 0.8], [0, 0.8, 0, 0.6]
BODIES = (
    "t,u1,x1,y1,z1,x2,y2,z2,qx1,qy1,qz1,qw1,qx2,qy2,qz2,qw2\n0,1,0,0,1,0,0,2,.6,0,0,.8,0,.8,0,.6\n"
)


@pytest.fixture
def read(tmp_path):
    def measurements(text, **options):
        (tmp_path / "run.csv").write_text(text)
        return read_recording(tmp_path / "run.csv", ReadOptions(**options))[0].measurements

    return measurements


@pytest.mark.parametrize("markers", [0, 1])
def test_each_stream_keeps_its_own_rate_through_a_file_and_its_samples(tmp_path, markers):
    times = np.arange(4) / 100
    measured = {
        "load_cells": (times[::2], np.array([[1, NAN], [3, 4]])),
        "orientations": (times[1:], np.array([A, B, A])),
        "imu2": (np.array([0.005, 0.01, 0.025]), np.array([B, A, B])),
    }
    episode = Episode.from_rows(times, np.ones((4, 2)), np.ones((4, markers, 3)))
    write_csv([replace(episode, measurements=measured)], path := tmp_path / "run.csv")
    (back,) = read_recording(path)
    assert back.markers.shape[1] == markers and back.measurements.keys() == measured.keys()
    samples = list(read_samples(path))
    for name, (stamps, values) in measured.items():
        assert_allclose(np.column_stack(back.measurements[name]), np.c_[stamps, values])
        rows = [[s.stamp / 1e9 - 1, *s.values] for s in samples if s.topic == name]
        assert_allclose(rows, np.c_[stamps, values])
    assert repr(list(episode_samples([back]))) == repr(samples)
    assert not read_recording(path, ReadOptions(markers=False))[0].measurements
    (blind,) = read_recording(path, ReadOptions(marker_topic="none"))
    assert not blind.markers.size and [*blind.measurements] == ["load_cells", "imu2"]
    none = ReadOptions(load_cell_topic="none", imu_topic="none", no_orientations=True)
    assert not read_recording(path, none)[0].measurements


def test_a_faster_sensor_has_rows_without_inputs(read):
    times, _ = read("t,u1,tension1\n0,1,2\n0.005,,3\n0.01,1,4\n")["load_cells"]
    assert times.tolist() == [0, 0.005, 0.01]


def test_an_imus_columns_may_be_spelt_as_words(read):
    found = read("t,u1,IMU 1 Qw,Imu1 Qx,imu_1_qy,imu1.qz\n0,1,0.8,0.6,0,0\n")
    assert found["imu1"].values.tolist() == [A]


def test_an_orientation_that_is_always_the_identity_is_none(read):
    head = "t,u1,qx1,qy1,qz1,qw1,qx2,qy2,qz2,qw2\n0,1,0,0,0,1,0,0,0,1\n"
    assert not read(head + "1,1,0,0,0,1,0,0,0,0\n")
    values = read(head + "1,1,0,0,0,1,6,0,0,8\n")["orientations"].values
    assert_allclose(values, [[NAN] * 4 + [0, 0, 0, 1], [NAN] * 4 + A])


def test_markers_take_their_orientations_along(read):
    swapped = {f"{axis}{k}": f"{axis}{3 - k}" for axis in "xyz" for k in (1, 2)}
    assert read(BODIES, columns=swapped)["orientations"].values.tolist() == [B + A]
    own = "t,u1,b_x,b_y,b_z,b_qx,b_qy,b_qz,b_qw,c_x,c_y,c_z\n0,1,0,0,2,.6,0,0,.8,0,0,1\n"
    assert_array_equal(read(own, marker_names=["c", "b"])["orientations"].values, [[NAN] * 4 + A])


def test_a_second_file_gives_the_orientations_and_the_first_its_load_cells(read, tmp_path):
    (tmp_path / "markers.csv").write_text(BODIES)
    second = {"marker_file": tmp_path / "markers.csv", "marker_delay": 0.5}
    found = read("t,u1,F\n0,1,5\n1,1,6\n", columns={"tension1": "F"}, **second)
    assert np.column_stack(found["orientations"]).tolist() == [[0.5, *A, *B]]
    assert found["load_cells"].values.tolist() == [[5], [6]]


def test_load_cells_follow_the_tendons_order_and_have_a_scale_of_their_own(read):
    text, turned = (
        "t;u1;u2;u3;Tension_1 (N);tension3\n0;1;2;3;4,5;6\n",
        TensionMap("", [2, 0, 1], [9]),
    )
    found = read(text, tensions=turned, load_cells=TensionMap(scale=[2], offset=[1]))
    assert_array_equal(found["load_cells"].values, [[13, 10, NAN]])
    with pytest.raises(InputError, match="load_cell_scale has 2 values"):
        read(text, load_cells=TensionMap(scale=[1, 2]))


@pytest.mark.parametrize(
    "columns, cells, why",
    [
        ("tension1", "ERR", "values of load_cells that are no finite numbers"),
        ("tension1,tension2", "1,2", "there are 1 inputs"),
        ("tension1,tension1", "1,2", "appears twice"),
        ("imu1_qx,imu1_qy,imu1_qz", "1,0,0", "needs each of"),
        ("x1,y1,z1,qx2,qy2,qz2,qw2", "1,1,1,1,0,0,0", "no marker is known to be theirs"),
    ],
)
def test_a_sensor_that_cannot_be_used_is_named_and_the_rest_is_read(read, columns, cells, why):
    with pytest.warns(UserWarning, match=why):
        assert not read(f"t,u1,{columns}\n0,1,{cells}\n")


def test_settled_poses_get_each_sensor_as_it_was_last_read():
    cells = {"load_cells": ([0.2, 0.9, 1.5, 2.5], [[1], [2], [NAN], [4]])}
    poses = Episode([0, 1, 2], np.ones((3, 1)), [], [], measurements=cells).as_poses()
    assert_array_equal(poses.measurements["load_cells"].values, [[2], [NAN], [4]])
