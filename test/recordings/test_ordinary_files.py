"""Files and topics as loggers, drivers and editors really write them."""

import warnings
from dataclasses import replace

import bag_support as bags
import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg
from support import MOTOR_ARM, SECOND, STEP

from softbot_models.cli import fit
from softbot_models.cli.main import main
from softbot_models.common import InputError
from softbot_models.pipeline.parameters.parameter_file import read_sections
from softbot_models.recordings import ReadOptions, TensionMap, read_recording
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.samples import MARKERS, TENSIONS
from softbot_models.rod import save_arm

ROWS = 30
STAMPS = (1_700_000_000 * SECOND + STEP * np.arange(ROWS)).tolist()
INPUTS = 1 + np.arange(2.0 * ROWS).reshape(ROWS, 2) / 16
_ALONG, _PHASE = np.arange(1, 5) / 10, np.arange(ROWS)[:, None] / 20
POINTS = np.stack(
    [_ALONG**2 * np.sin(_PHASE), _ALONG**2 * np.cos(_PHASE), _ALONG + 0.013195 + 0 * _PHASE], -1
).round(6)
LINES = ["t,u1,u2,x1,y1,z1\n"] + [
    ",".join(map(str, [row / 100, *INPUTS[row], *POINTS[row, -1]])) + "\n" for row in range(ROWS)
]


def read(tmp_path, lines, **options):
    (tmp_path / "run.txt").write_text("".join(lines))
    return read_recording(tmp_path / "run.txt", ReadOptions(**options))


def joined(rows, delimiter="\t"):
    return [delimiter.join(map(str, row)) + "\n" for row in rows]


def record(tmp_path, make, tensions=True):
    messages = [(topic, s, m) for row, s in enumerate(STAMPS) for topic, m in make(s, row)]
    ours = [("/tendon_tensions", s, bags.tensions(s, INPUTS[row])) for row, s in enumerate(STAMPS)]
    return bags.record(tmp_path / "bag", ours * tensions + messages)


def as_replayed(path, topic=MARKERS, **options):
    return np.array(
        [s.values for s in read_samples(path, ReadOptions(**options)) if s.topic == topic]
    )


@pytest.mark.parametrize("cell", ["", "NaN"])
@pytest.mark.parametrize("row", [0, 7, ROWS - 1])
def test_a_missing_input_drops_that_sample(tmp_path, cell, row):
    lines = LINES.copy()
    lines[row + 1] = lines[row + 1].replace(f",{INPUTS[row, 1]},", f",{cell},")
    with pytest.warns(UserWarning, match=f"1 samples in which u2 .* row {row + 2}"):
        (episode,) = read(tmp_path, lines)
        replayed = as_replayed(tmp_path / "run.txt", TENSIONS, tensions=TensionMap(scale=[2]))
        (poses,) = read(tmp_path, lines, settled=True)
    np.testing.assert_array_equal(episode.inputs, np.delete(INPUTS, row, 0))
    np.testing.assert_array_equal(replayed, 2 * episode.inputs)
    np.testing.assert_array_equal(episode.markers[:, 0], POINTS[row == 0 :, -1])
    np.testing.assert_array_equal(poses.markers[:, 0], np.delete(POINTS[:, -1], row, 0))


def test_an_input_that_is_always_missing_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no row has every input.*u2"):
        read(tmp_path, ["t,u1,u2\n0,1,\n1,2,\n"])


@pytest.mark.parametrize(("rest", "lengths"), [(LINES[11:], [ROWS]), (LINES[1:], [10, ROWS])])
def test_a_repeated_header_is_left_out(tmp_path, rest, lengths):
    head = [LINES[0], "s,N,N,m,m,m\n"]
    with pytest.warns(UserWarning, match="1 repeated headers"):
        episodes = read(tmp_path, [*head, *LINES[1:11], *head, *rest])
    assert [len(episode.times) for episode in episodes] == lengths
    np.testing.assert_array_equal(episodes[-1].inputs, INPUTS)


@pytest.mark.parametrize("header", [LINES[0], "__time,/a/data[0],/a/data[1],/b/x,/b/y,/b/z\n"])
@pytest.mark.parametrize("cut", range(1, 10))
def test_a_cut_last_number_is_left_out_and_a_whole_one_is_not(tmp_path, header, cut):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (episode,) = read(tmp_path, "".join([header, *LINES[1:]])[:-cut])
    assert any("is cut off" in str(each.message) for each in caught) == (cut > 1)
    np.testing.assert_array_equal(episode.markers[:, 0], POINTS[: ROWS - (cut > 1), -1])


def test_a_short_last_number_of_a_typed_file_is_kept_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="ends in '3' with no line break"):
        assert read(tmp_path, "t,u1\n0,1.5\n1,2.5\n2,3")[0].inputs[-1] == 3


@pytest.mark.parametrize(("motor_driven", "sign"), [(False, 1), (True, -1)])
def test_plotjuggler_may_name_its_clock_time(tmp_path, motor_driven, sign):
    series = [f"/joint_states/m{i}/{field}" for field in ("effort", "position") for i in (1, 2)]
    rows = [["time", *series, *(f"/mocap/tip/pose/position/{axis}" for axis in "xyz")]]
    for row in range(ROWS):
        joints = [""] * 4 if row % 2 else [*INPUTS[row], *-INPUTS[row]]
        rows.append([STAMPS[row] / 1e9, *joints, *POINTS[row, -1]])
    (episode,) = read(tmp_path, joined(rows, ","), motor_driven=motor_driven)
    np.testing.assert_array_equal(episode.inputs, sign * INPUTS[::2])
    np.testing.assert_array_equal(episode.markers[:, 0], POINTS[:, -1])


def test_a_qualisys_analog_file_has_a_frequency_for_each_channel(tmp_path):
    def analog(*rates):
        keys = [["FILE_VERSION", "2.0.0"], ["CHANNEL_NAMES", "A", "B"]]
        rows = [*keys, ["CHANNEL_FREQUENCIES", *rates], ["FP_GAIN", ""], *INPUTS]
        return read(tmp_path, joined(rows), columns={"u1": "A", "u2": "B"})[0]

    np.testing.assert_array_equal(analog(200, 200).inputs, INPUTS)
    assert analog(200, 200).times == pytest.approx(np.arange(ROWS) / 200)
    with pytest.raises(InputError, match="differ in frequency"):
        analog(200, 100)


@pytest.mark.parametrize("timed", [0, 1])
@pytest.mark.parametrize(("between", "end"), [([""], [""]), ([""], []), ([], []), ([], [""])])
def test_an_older_qualisys_6d_file_names_its_columns_once(tmp_path, timed, between, end):
    names = ["X", "Y", "Z", "Roll", "Pitch", "Yaw", "Residual", *(f"Rot[{i}]" for i in range(9))]
    rows = [["NO_OF_FRAMES", ROWS], ["FREQUENCY", 100], ["BODY_NAMES", "mid", "tip"]]
    rows.append(["Frame", "Time"] * timed + [f" {name}" for name in names])
    for row in range(ROWS):
        mid, tip = ([*p * 1000, 1, 2, 3, 0.4, *np.eye(3).ravel()] for p in POINTS[row, 2:])
        mid[6] = -1 if row == 5 else mid[6]
        rows.append([row + 1, row / 100] * timed + mid + between + tip + end)
    (tmp_path / "6d.tsv").write_text("".join(joined(rows)))
    (episode,) = read(tmp_path, LINES, marker_file=tmp_path / "6d.tsv", marker_delay=0)
    expected = POINTS[:, 2:].copy()
    expected[5, 0] = np.nan
    np.testing.assert_allclose(episode.markers, expected, atol=1e-12)


@pytest.mark.parametrize("frame", ["endo_sensor{}", "Sensor_{}_link"])
def test_a_frame_that_names_its_own_sensor_is_no_other_frame(tmp_path, frame):
    topics = [f"/em/sensor{index}" for index in range(4)]

    def make(stamp, row):
        return [
            (t, bags.body(stamp, POINTS[row, i], frame.format(i))) for i, t in enumerate(topics)
        ]

    seen = as_replayed(record(tmp_path, make), marker_topic=topics)
    np.testing.assert_array_equal(seen, POINTS.reshape(ROWS, -1))


def test_names_in_a_list_beside_the_points_give_their_order(tmp_path):
    fields = "std_msgs/Header header\nint32[] ids\nstring[] body_names\ngeometry_msgs/Point[] at"
    bags.STORE.register(get_types_from_msg(fields, "lab_msgs/msg/Beside"))
    names = ["disk1", "disk2", "disk3", "tip"]

    def make(stamp, row):
        points = [bags.pose(point).position for point in POINTS[row, ::-1]]
        parts = bags.header(stamp), np.arange(4, dtype=np.int32), names[::-1], points
        return [("/bodies", bags.make("lab_msgs/Beside", *parts))]

    seen = as_replayed(record(tmp_path, make), marker_field="at", marker_names=names)
    np.testing.assert_array_equal(seen, POINTS.reshape(ROWS, -1))


@pytest.mark.parametrize("hidden", [[0], [1], [3], [0, 2]])
@pytest.mark.parametrize("indices", ["from 0", "from 1", "back at the end", "stable"])
def test_an_index_that_shifts_hides_the_right_marker_also_in_a_replay(tmp_path, hidden, indices):
    expected = POINTS.copy()
    expected[10:20, hidden] = np.nan

    def make(stamp, row):
        listed = [index for index in range(4) if index not in hidden or not 10 <= row < 20]
        if indices == "back at the end" and row >= 20:
            listed.sort(key=hidden.__contains__)
        points = [POINTS[row, index] for index in listed]
        if indices != "stable" and row == 5:
            points.insert(1, np.array([1.0, 2.0, 0.5]))  # a reflection
        numbers = listed if indices == "stable" else range(indices == "from 1", 9)
        dots = [
            bags.make("mocap4r2_msgs/Marker", 1, number, "", bags.pose(point).position)
            for number, point in zip(numbers, points, strict=False)
        ]
        return [("/markers", bags.make("mocap4r2_msgs/Markers", bags.header(stamp), 0, dots))]

    path = record(tmp_path, make)
    names = [str(index + (indices == "from 1")) for index in range(4)]
    np.testing.assert_array_equal(as_replayed(path, marker_names=names), expected.reshape(ROWS, -1))
    (episode,) = read_recording(path, ReadOptions(marker_names=names))
    np.testing.assert_array_equal(episode.markers, expected)


def test_a_parameter_file_may_have_no_break_spaces(tmp_path):
    text = "/**:\n  ros__parameters:\n    tension_scale: [1, 2]\n"
    (tmp_path / "p.yaml").write_text(text.replace(" ", "\N{NO-BREAK SPACE}"), encoding="utf-8")
    assert read_sections(tmp_path / "p.yaml")[0].values == {"tension_scale": [1, 2]}


def motors(tmp_path, efforts):
    def make(stamp, row):
        state = replace(bags.joints(stamp, ["m1", "m2"], efforts), position=INPUTS[row])
        return [("/joint_states", state), ("/goals", state)][: 1 + (len(efforts) == 0)]

    return record(tmp_path, make, tensions=False)


@pytest.mark.parametrize("efforts", [[np.nan] * 2, [120.0, -37.0]])
def test_the_fit_of_a_motor_driven_arm_gets_the_positions(tmp_path, monkeypatch, efforts):
    def stop(episodes, *_, **__):
        given.extend(episodes)
        raise InputError("far enough")

    given = []
    monkeypatch.setattr(fit, "fit_model", stop)
    save_arm(MOTOR_ARM, arm := tmp_path / "arm.yaml")
    main(["fit", str(motors(tmp_path, efforts)), "--arm", str(arm), "-o", str(tmp_path / "m.npz")])
    np.testing.assert_array_equal(given[0].inputs, INPUTS)


def test_the_commands_of_a_motor_drive_are_positions_too(tmp_path):
    options = ReadOptions(
        tension_topic="/joint_states", recorded_commands="/goals", motor_driven=True
    )
    (episode,) = read_recording(motors(tmp_path, []), options)
    (commands,) = episode.measurements.values()
    np.testing.assert_array_equal(commands.values[-5:], INPUTS[-5:])


def test_a_named_field_beats_the_drive(tmp_path):
    options = ReadOptions(tensions=TensionMap("effort"), motor_driven=True)
    assert read_recording(motors(tmp_path, [3.0, 4.0]), options)[0].inputs[0].tolist() == [3, 4]


def test_efforts_that_are_all_nan_name_the_flag(tmp_path):
    with pytest.raises(InputError, match="--tension-field position"):
        read_recording(motors(tmp_path, [np.nan] * 2))
