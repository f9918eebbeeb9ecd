"""`softbot convert`, and the rows that it writes."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest

from softbot_models.recordings import Episode, read_recording, write_bag, write_csv
from softbot_models.recordings.csv.writer import on_common_rows

DATE = 1_741_080_600_123_456_789
NAN = np.nan


def sampled(times, marker_times, **more):
    """Return an episode whose input and whose marker's x count the samples, from 1."""
    inputs = 1.0 + np.arange(len(times))[:, None]
    markers = np.full((len(marker_times), 1, 3), 0.5)
    markers[:, 0, 0] = (1 + np.arange(len(marker_times))) / 1000
    return Episode(times, inputs, marker_times, markers, **more)


def test_each_sampled_time_is_a_row_with_held_inputs():
    rows, left_out = on_common_rows(sampled([0, 0.01, 0.02], [-0.0004, 0.004, 0.0209]))
    assert rows.times.tolist() == [0, 0.004, 0.01, 0.02] and not left_out
    assert rows.inputs[:, 0].tolist() == [1, 1, 2, 3]
    np.testing.assert_array_equal(rows.markers[:, 0, 0], [0.001, 0.002, NAN, 0.003])


def test_markers_that_come_one_by_one_share_a_row():
    markers = np.array([[[1, 1, 1], [NAN] * 3], [[NAN] * 3, [2, 2, 2]]])
    rows, left_out = on_common_rows(Episode([0], [[1]], [1e-4, 2e-4], markers))
    assert rows.markers.tolist() == [[[1, 1, 1], [2, 2, 2]]] and not left_out


@pytest.mark.parametrize("rate, kept", [(1000, 100), (2000, 50), (10_000, 10)])
def test_fast_samples_become_a_row_each_millisecond(rate, kept):
    rows, left_out = on_common_rows(sampled(np.arange(100) / rate, []))
    assert len(rows.times) == kept and rows.inputs[-1] == 100 and left_out.total() == 100 - kept


def test_no_input_is_made_up_for_markers_outside_the_inputs():
    times = np.r_[100:200, 400:500] / 100
    rows, left_out = on_common_rows(sampled(times, np.arange(600) / 100 + 0.004))
    assert list(left_out.values()) == [100, 200, 100]
    assert [len(part.times) for part in rows.split_at_gaps()] == [200, 200]


def test_a_bag_reads_back_with_its_dates_and_its_gap(softbot, tmp_path):
    pytest.importorskip("rosbags")
    times = np.r_[0:100, 300:400] / 100
    write_bag([sampled(times, times[::2] + 0.003, origin=DATE)], tmp_path / "bag")
    status, out, _ = softbot("convert", "bag", "-o", "out.csv")
    assert status == 0 and "a gap of 2.01 s" in out and "2025-03-04 09:30:00.123 UTC" in out
    assert "100 Hz" in out and "50 Hz" in out and "wrote 300 rows" in out
    for before, after in zip(read_recording("bag"), read_recording("out.csv"), strict=True):
        seen = np.isfinite(after.markers[:, 0, 0])
        shift = (after.origin - before.origin) / 1e9
        np.testing.assert_allclose(after.marker_times[seen] + shift, before.marker_times, atol=1e-9)
        np.testing.assert_array_equal(after.markers[seen], before.markers)
        np.testing.assert_array_equal(np.unique(after.inputs), before.inputs[:, 0])
    assert softbot("convert", "out.csv", "-o", "again.csv")[0] == 0
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "out.csv").read_text()


def test_millimetres_become_metres_or_are_refused(softbot, tmp_path):
    (tmp_path / "in.csv").write_text("t,u1,x1,y1,z1,x2,y2,z2\n0,1,0,0,1,0,0,500\n1,2,,,,0,9,500\n")
    status, _, err = softbot("convert", "in.csv", "-o", "out.csv")
    assert status == 2 and "--length-unit mm" in err and not (tmp_path / "out.csv").exists()
    status, out, _ = softbot("convert", "in.csv", "-o", "out.csv", "--length-unit", "mm")
    assert status == 0 and "50 %" in out
    assert (tmp_path / "out.csv").read_text().splitlines()[-1] == "1.0,2.0,,,,0,0.009,0.5"


def test_settled_poses_keep_their_rows_however_close_in_time(softbot, tmp_path):
    write_csv([sampled([0, 1e-4, 9000], [0, 1e-4, 9000])], tmp_path / "in.csv")
    status, out, _ = softbot("convert", "in.csv", "-o", "out.csv", "--settled")
    assert status == 0 and "Hz" not in out
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "in.csv").read_text()


def test_names_of_episodes_stay_text(softbot, tmp_path):
    (tmp_path / "in.csv").write_text('t,u1,episode\n0,1,=1+1\n0,1,"a,\x1b[2J\rb"\n', newline="")
    status, out, _ = softbot("convert", "in.csv", "-o", "out.csv")
    assert status == 0 and "\x1b" not in out and "no markers" in out
    with open(tmp_path / "out.csv", newline="") as stream:
        assert [row[-1] for row in csv.reader(stream)] == ["episode", "'=1+1", "a,\x1b[2J\rb"]


def test_episodes_of_one_name_stay_apart(tmp_path):
    episode = sampled([0, 1], [0, 1], name="run")
    write_csv(
        [episode, episode, replace(episode, name="4"), replace(episode, name="")], tmp_path / "a"
    )
    assert len(read_recording(tmp_path / "a")) == 4


@pytest.mark.parametrize("flags", [["-o", "in.csv"], ["-o", "m.csv", "--marker-file", "m.csv"]])
def test_no_input_is_written_over(softbot, tmp_path, flags):
    for name in ("in.csv", "m.csv"):
        (tmp_path / name).write_text("t,u1\n0,1\n")
    status, _, err = softbot("convert", "in.csv", *flags)
    assert status == 2 and "would replace" in err


def sources_in(out):
    """Return the rows of the first table, by stream."""
    rows = [re.split(r"  +", line) for line in out.split("\n\n")[0].splitlines()[1:]]
    return {stream: rest for stream, *rest in rows}


def test_the_columns_that_were_read_are_named_in_the_arms_order(softbot, tmp_path):
    (tmp_path / "in.csv").write_text(
        "time_ms,A,B,tip_x,tip_y,tip_z\nms,N,N,mm,mm,mm\n0,1,2,0,0,500\n"
    )
    flags = ["--columns", "u1=A", "u2=B", "--tendon-order", 1, 0, "--tension-scale", 2]
    assert sources_in(softbot("convert", "in.csv", "-o", "out.csv", *flags)[1]) == {
        "t": ["time_ms", "ms"],
        "u1": ["B", "as recorded, then scaled"],
        "u2": ["A", "as recorded, then scaled"],
        "marker 1": ["tip_x, tip_y, tip_z", "mm"],
    }


def test_the_points_of_an_export_in_a_second_file_are_named(softbot, tmp_path):
    (tmp_path / "in.csv").write_text("t,u1\n0,1\n0.01,2\n")
    (tmp_path / "vicon.csv").write_text(
        "Trajectories\n100\n,,Arm:tip,,,Arm:mid,,\nFrame,Sub Frame,X,Y,Z,X,Y,Z\n"
        ",,mm,mm,mm,mm,mm,mm\n" + "".join(f"{k},0,{k},0,500,{k},0,250\n" for k in range(1, 6))
    )
    flags = ["--marker-file", "vicon.csv", "--marker-names", "mid", "tip"]
    out = softbot("convert", "in.csv", "-o", "out.csv", *flags)[1]
    found = sources_in(out)
    assert (found["marker 1"], found["marker 2"]) == (["Arm:mid", "mm"], ["Arm:tip", "mm"])
    assert "left out 2 samples of markers after the last input" in out


def test_a_bags_topics_are_named_and_its_early_markers_counted(softbot, tmp_path):
    pytest.importorskip("rosbags")
    import bag_support as bags

    stamps = [DATE + k * 10**7 for k in range(10)]
    messages = [("/dots", t, bags.markers(t, [(k / 1e3, 0, 0.5)])) for k, t in enumerate(stamps)]
    messages += [("/cells", t, bags.tensions(t, [1, 2])) for t in stamps[3:]]
    bags.record(tmp_path / "bag", [*messages, ("/plate_pose", DATE, bags.plate(DATE, 1))])
    out = softbot("convert", "bag", "-o", "out.csv")[1]
    assert sources_in(out) == {
        "inputs": ["/cells (softbot_models/TendonTensions)", "as recorded"],
        "markers": ["/dots (geometry_msgs/PoseArray)", "m"],
        "not written": ["/plate_pose (geometry_msgs/PoseStamped)"],
    }
    assert "left out 3 samples of markers" in out and "wrote 7 rows" in out
